"""Errors that name the file, and the option that settles them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


def shown(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:37] + "...")


class OptionNeeded(ValueError):
    """Made of a cause, advice for the command line, and perhaps advice for `scale.open_rows`."""

    def __str__(self) -> str:
        return ". ".join(self.args[:2])


@contextlib.contextmanager
def errors_naming(path: Path, from_python: bool = False) -> Iterator[None]:
    """Put the file's name in front of whatever is wrong with it."""
    try:
        yield
    except ImportError, MemoryError:
        raise
    except ValueError as error:
        parts = [str(error)]
        if from_python and isinstance(error, OptionNeeded):
            parts = [error.args[0], *error.args[2:], "Name the features with columns=[...]"]
        raise ValueError(f"{path}: {'. '.join(parts)}") from (None if from_python else error)
    except Exception as error:  # given a damaged file, each library raises errors of its own
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ValueError(f"{path} cannot be read: {cause}") from error
