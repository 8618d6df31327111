"""Warnings that point at the user's line, however deep in the package they arise."""

import sys
import warnings
from pathlib import Path


def warn(message: str) -> None:
    wrappers = getattr(sys.modules.get("sklearn"), "__path__", ())  # it wraps `transform` and `fit_transform`
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parents[1]), *wrappers))
