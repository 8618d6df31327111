"""Build an IVF index on our own threads, which unlike Faiss's never change the result."""

from typing import Any

import numpy as np

from umap_ext.neighbors.backends.faiss import building
from umap_ext.neighbors.backends.faiss.library import explained, faiss_threads, parts
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.neighbors.kmeans import kmeans
from umap_ext.runtime.arrays import Floats
from umap_ext.runtime.threads import for_blocks, thread_count

SHARD_BYTES = 2**28  # for the centroids and tables that each thread's shard copies


def can_build(spec: building.IndexSpec, rows: Floats) -> bool:
    """Say whether a known safe index has lists over the rows themselves, and enough rows to share out."""
    return spec.string.startswith("IVF") and spec.metric == "L2" and len(rows) > building.chunk_size(rows)


def build(spec: building.IndexSpec, rows: Floats) -> Any:
    import faiss

    with faiss_threads(1), explained(spec.failure_on(rows)):
        index = building.empty(spec, *rows.shape)
        lists = next(part for _, part in parts(index) if isinstance(part, faiss.IndexIVF))
        sample = building.training_rows(spec, rows)
        initial = sample[np.random.default_rng(spec.seed).choice(len(sample), lists.nlist, replace=False)]
        centroids = kmeans(sample, initial, lambda to: exact_euclidean(sample, to, 1)[:, 0], lists.cp.niter)
        lists.quantizer.add(centroids)  # Faiss then keeps them
        building.train(index, spec, sample)
        if isinstance(lists, faiss.IndexIVFFastScan):  # merging its packed lists writes out of bounds
            building.add(lists, spec.string, rows, spec.seed, 1)
        else:
            _fill(lists, rows)
        if isinstance(index, faiss.IndexRefine):
            building.add(index.refine_index, spec.string, rows, spec.seed, 1)
            index.ntotal = lists.ntotal
    return index


def _fill(lists: Any, rows: Floats) -> None:
    """Add each chunk to an empty copy of the index, and merge the copies in order."""
    import faiss

    blank, size = faiss.clone_index(lists), building.chunk_size(rows)
    table = lists.precomputed_table.size() if hasattr(lists, "precomputed_table") else 0
    at_once = min(thread_count(), max(SHARD_BYTES // (4 * (lists.nlist * lists.d + table)), 1))
    for first in range(0, len(rows), at_once * size):
        run = rows[first : first + at_once * size]

        def shard(start: int, stop: int, run: Floats = run, first: int = first) -> Any:
            with faiss_threads(1):
                part = faiss.clone_index(blank)
                part.add_with_ids(run[start:stop], np.arange(first + start, first + stop, dtype=np.int64))
            return part

        for part in for_blocks(shard, len(run), size):
            lists.merge_from(part, 0)
