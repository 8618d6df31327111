"""Call Faiss safely: its threads, its errors, and its indexes as bytes."""

import contextlib
import io
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from umap_ext.runtime.arrays import Array
from umap_ext.runtime.forks import forked_with_faiss
from umap_ext.runtime.openmp import adaptive_waiting

ON_DISK_TAG = b"ilod"  # opens inverted lists that are kept in another file
INNER_PARTS = {
    "index": "",
    "base_index": "",
    "storage": "",
    "quantizer": "quantizer_",
    "refine_index": "refine_",
}

_lock = threading.Lock()


def settings_lock() -> contextlib.AbstractContextManager[Any]:
    """Return the lock under which settings are made and used, since they outlast the call."""
    return _lock


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@contextlib.contextmanager
def faiss_threads(count: int) -> Iterator[None]:
    """Set Faiss's thread count for the calling thread. OpenMP hangs in a forked child with more than one."""
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1 if forked_with_faiss() else count)
    try:
        with adaptive_waiting(faiss.omp_get_max_threads()):
            yield
    finally:
        faiss.omp_set_num_threads(before)


@contextlib.contextmanager
def explained(failure: str) -> Iterator[None]:
    """Turn an error of Faiss into a ValueError that keeps its reason and drops its C++ location."""
    try:
        yield
    except (RuntimeError, MemoryError, IndexError) as error:
        reason = re.sub(r"(?s)^.*\.(cpp|h):\d+: (Error: )?", "", str(error)).strip()
        if isinstance(error, MemoryError):
            reason = "it needs too much memory"
        elif reason == "stoi":
            reason = "a number in it is too large"
        elif "multiple of the number of subquantizers" in reason:
            reason = (
                "the number of sub-quantisers must divide the width; a prefix such as Pad changes the width"
            )
        raise ValueError(f"{failure}: {reason}") from error


def to_bytes(index: Any) -> Array:
    import faiss

    return faiss.serialize_index(index)


def from_bytes(data: Array, failure: str = "The stored Faiss index is damaged") -> Any:
    """Read an index, refusing one that would open a file or claims far more memory than its bytes."""
    import faiss

    stream = io.BytesIO(np.ascontiguousarray(data, np.uint8).data)

    def read(size: int) -> bytes:
        # Faiss asks for each tag on its own, so the same bytes inside a vector do not match.
        if (piece := stream.read(size)) == ON_DISK_TAG:
            raise ValueError("The stored Faiss index keeps its lists in another file, so it is not loaded")
        return piece

    with settings_lock(), faiss_threads(1), explained(failure):
        limit = faiss.get_deserialization_vector_byte_limit()
        faiss.set_deserialization_vector_byte_limit(min(limit, 2**31 + 4 * data.size))
        try:
            return faiss.read_index(faiss.PyCallbackIOReader(read))
        finally:
            faiss.set_deserialization_vector_byte_limit(limit)


def parts(index: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield an index and those inside it, with the prefix of their settings. They die with `index`."""
    import faiss

    part = faiss.downcast_index(index)
    yield prefix, part
    for name, step in INNER_PARTS.items():
        if isinstance(inner := getattr(part, name, None), faiss.Index):
            yield from parts(inner, prefix + step)


def transforms(part: Any) -> list[Any]:
    """Return the transforms that one part applies to its rows."""
    import faiss

    if not isinstance(part, faiss.IndexPreTransform):
        return []
    return [faiss.downcast_VectorTransform(part.chain.at(step)) for step in range(part.chain.size())]
