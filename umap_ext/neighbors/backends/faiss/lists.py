"""Build an inverted-list index on our own threads, which unlike Faiss's never change the result."""

from typing import Any

import numpy as np

from umap_ext.neighbors.backends.faiss import building
from umap_ext.neighbors.backends.faiss.library import explained, faiss_threads, parts
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.runtime.arrays import Floats
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.threads import for_blocks, thread_count

SHARD_BYTES = 2**28  # for the centres and tables that each thread's shard copies


def suits(plan: building.Plan, rows: Floats) -> bool:
    """Say whether a familiar index has lists over the rows themselves, and enough rows to share out."""
    return plan.string.startswith("IVF") and plan.metric == "L2" and len(rows) > building.chunk_size(rows)


def build(plan: building.Plan, rows: Floats) -> Any:
    import faiss

    with faiss_threads(1), explained(plan.failure_on(rows)):
        index = building.empty(plan, *rows.shape)
        lists = next(part for _, part in parts(index) if isinstance(part, faiss.IndexIVF))
        sample = building.training_rows(plan, rows)
        lists.quantizer.add(_centres(sample, lists.nlist, lists.cp.niter, plan.seed))  # Faiss then keeps them
        building.train(index, plan, sample)
        if isinstance(lists, faiss.IndexIVFFastScan):  # merging its packed lists writes out of bounds
            building.add(lists, plan.string, rows, plan.seed, 1)
        else:
            _fill(lists, rows)
        if isinstance(index, faiss.IndexRefine):
            building.add(index.refine_index, plan.string, rows, plan.seed, 1)
            index.ntotal = lists.ntotal
    return index


def _centres(rows: Floats, count: int, rounds: int, seed: int) -> Floats:
    centres = rows[np.random.default_rng(seed).choice(len(rows), count, replace=False)]
    for _ in range(rounds):
        cells = Groups.of(exact_euclidean(rows, centres, 1)[:, 0], count)
        centres = np.where(cells.sizes[:, None] > 0, cells.means(rows), centres)
    return centres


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
