"""Warnings that point at the user's line, however deep in the package they arise."""

import warnings
from pathlib import Path


def warn(message: str) -> None:
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parents[1]),))
