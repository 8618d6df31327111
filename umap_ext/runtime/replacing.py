"""Replace a file atomically, and remove the partial files of writers that were killed.

Beside each is a lock file, which its writer holds open. The system releases it however that ends.
"""

import contextlib
import os
import platform
import re
import shutil
import sys
import time
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

if sys.platform != "win32":  # where an open file cannot be deleted, and so needs no further lock
    import fcntl

NAME = re.compile(r"(\.umap_ext-([0-9a-f]{8})-[0-9a-f]{32})\.(lock|partial.*)")
DAY = 86_400  # another machine's locks may not show here, so its files must also be this many seconds old


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], what: str = "the file") -> Iterator[Path]:
    """Yield an empty file to write, which takes the place of `path` once it is whole and on disk.

    Its name ends as that of `path` does, for writers that go by the suffix.
    """
    target = Path(path).resolve()
    try:
        with _partial_path(target.parent, "".join(target.suffixes[-2:])[-32:]) as partial:
            partial.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, partial)
            yield partial
            with open(partial, "r+b") as file:
                os.fsync(file.fileno())
            partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"Could not save {what}: {error.strerror or error}", str(path)) from error


@contextlib.contextmanager
def _partial_path(folder: Path, suffix: str) -> Iterator[Path]:
    """Yield a new name for a file, which is removed at the end unless it has been renamed."""
    _remove_abandoned(folder)
    lock, held = _new_lock(folder)
    partial = lock.with_suffix(f".partial{suffix}")
    try:
        with held:
            yield partial
    finally:
        _remove(partial)
        _remove(lock)


def _remove_abandoned(folder: Path) -> None:
    with contextlib.suppress(OSError):  # a folder may be writable and not readable
        for match in filter(None, map(NAME.fullmatch, os.listdir(folder))):
            path, lock = folder / match[0], folder / f"{match[1]}.lock"
            with contextlib.suppress(OSError):  # it is in use, gone, or another user's
                if match[2] == _machine() or time.time() - path.stat().st_mtime > DAY:
                    _delete_unless_held(lock)
                    _remove(path)


def _machine() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def _new_lock(folder: Path) -> tuple[Path, IO[bytes]]:
    while True:
        lock = folder / f".umap_ext-{_machine()}-{uuid.uuid4().hex}.lock"
        held = lock.open("xb")
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # on a file system without locks, nothing is ever removed
                fcntl.flock(held, fcntl.LOCK_EX)
        if lock.exists():  # until it was locked, it looked abandoned
            return lock, held
        held.close()


def _delete_unless_held(lock: Path) -> None:
    """Raise OSError if its writer is alive."""
    with contextlib.suppress(FileNotFoundError), contextlib.ExitStack() as opened:
        if sys.platform != "win32":
            fcntl.flock(opened.enter_context(lock.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        lock.unlink()


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # the next writer tries again
        path.unlink()
