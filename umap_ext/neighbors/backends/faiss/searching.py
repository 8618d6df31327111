"""Search an index on our own threads, so that no answer depends on their number."""

from typing import Any

import numpy as np

from umap_ext.neighbors.backends.faiss.effort import Effort
from umap_ext.neighbors.backends.faiss.library import faiss_threads, settings_lock
from umap_ext.runtime.arrays import Floats, Ids
from umap_ext.runtime.threads import for_blocks

WIDENINGS = (4, 16, 64)  # factors on the settings, tried in turn
MAX_HELD = 2**18  # candidates of one block of queries


def search(index: Any, effort: Effort, queries: Floats, k: int, one_by_one: bool) -> Ids:
    """Return candidates, widening the search for each query that finds fewer than `k`.

    Faiss picks its arithmetic by the size of a batch. Asked `one_by_one`, it cannot.
    """
    found = _search(index, effort, queries, k, 1, one_by_one)
    for widening in WIDENINGS:
        if not len(short := np.flatnonzero((found >= 0).sum(axis=1) < min(k, index.ntotal))):
            break
        found[short] = _search(index, effort, queries[short], k, widening, one_by_one)
    return found


def _search(index: Any, effort: Effort, queries: Floats, k: int, widening: int, one_by_one: bool) -> Ids:
    import faiss

    def search_block(start: int, stop: int) -> None:
        step = 1 if one_by_one else stop - start
        distances, labels = np.empty((step, fetch), np.float32), np.full((stop - start, fetch), -1, np.int64)
        into, pointer = faiss.swig_ptr(distances), faiss.swig_ptr
        with faiss_threads(1):
            for at in range(start, stop, step):
                index.search_c(step, pointer(queries[at]), fetch, into, pointer(labels[at - start]))
        found[start:stop] = np.where((labels >= 0) & (labels < index.ntotal), labels, -1)

    if queries.shape[1] != index.d:
        raise ValueError(f"The Faiss index holds rows of width {index.d}, not {queries.shape[1]}")
    queries = np.ascontiguousarray(queries, np.float32)
    with settings_lock():
        fetch, held = effort.apply(index, k, widening)
        found = np.empty((len(queries), fetch), np.int32)
        # The recall sample is small, and should still be shared among threads.
        block = min(256 if len(queries) > 1024 else 32, MAX_HELD // held)
        for_blocks(search_block, len(queries), block)
    return found
