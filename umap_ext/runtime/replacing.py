"""Replace a file in one step."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from umap_ext.runtime.partials import partial_path


@contextmanager
def replacing(path: str | os.PathLike[str], what: str = "the file") -> Iterator[Path]:
    """Yield an empty file to write, which takes the place of `path` once it is whole and on disk.

    Its name ends as that of `path` does, for writers that go by the suffix.
    """
    target = Path(path).resolve()
    try:
        with partial_path(target.parent, "".join(target.suffixes[-2:])[-32:]) as partial:
            partial.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, partial)
            yield partial
            with open(partial, "r+b") as file:
                os.fsync(file.fileno())
            partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"Could not save {what}: {error.strerror or error}", str(path)) from error
