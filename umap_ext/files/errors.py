"""Errors that name the file, and the option that settles them."""

import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa


class OptionNeeded(ValueError):
    """Made of a cause, advice for the command line, and perhaps advice for `scale.open_rows`."""

    def __str__(self) -> str:
        return ". ".join(self.args[:2])


@contextlib.contextmanager
def errors_naming(path: Path, from_python: bool = False) -> Iterator[None]:
    """Put the file's name in front of whatever is wrong with it."""
    try:
        yield
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        raise ValueError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from error
    except ValueError as error:
        parts = [str(error)]
        if from_python and isinstance(error, OptionNeeded):
            parts = [error.args[0], *error.args[2:], "Name the features with columns=[...]"]
        raise ValueError(f"{path}: {'. '.join(parts)}") from (None if from_python else error)
