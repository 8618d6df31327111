"""Know when OpenMP is unsafe: its threads do not survive a fork, but it believes that they did."""

import os
import sys

_inherited: set[str] = set()


def _note_inheritance() -> None:
    if "faiss" in sys.modules:
        _inherited.add("faiss")
    if getattr(sys.modules.get("numba.np.ufunc.parallel"), "_threading_layer", None) == "omp":
        _inherited.add("numba")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_inheritance)


def forked_with_faiss() -> bool:
    return "faiss" in _inherited


def require_numba_threads(user: str) -> None:
    """Raise an error where numba's parallel code would kill the process."""
    if "numba" in _inherited:
        raise RuntimeError(
            f"{user} cannot run here: this process was forked from one that had started numba's OpenMP "
            "threads. Start workers with the 'spawn' or 'forkserver' method instead."
        )
