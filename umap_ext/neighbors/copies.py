"""From neighbours among distinct rows to neighbours among all rows."""

import numpy as np

from umap_ext.data.repeats import Repeats
from umap_ext.neighbors.contract import Neighbors
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import run_kernel


def with_copies(distinct: Neighbors, repeats: Repeats, k: int, of_indexed_rows: bool) -> Neighbors:
    """Replace each neighbour by its copies, until there are `k`."""
    if not repeats.any:
        return distinct
    count = len(repeats.inverse) if of_indexed_rows else len(distinct.indices)
    lines = repeats.inverse if of_indexed_rows else np.arange(count, dtype=np.int32)
    out = Neighbors(np.empty((count, k), np.int32), np.empty((count, k), np.float32))
    copies = repeats.copies
    run_kernel(_expand, count, 4 * k, lines, of_indexed_rows, *distinct, copies.members, copies.starts, *out)
    return out


@kernel
def _expand(
    start: int,
    stop: int,
    lines: Ids,
    self_first: bool,
    neighbors: Ids,
    distances: Floats,
    members: Ids,
    starts: Array,
    out: Ids,
    out_distances: Floats,
) -> None:
    for row in range(start, stop):
        out[row, 0], out_distances[row, 0], filled = row, 0, int(self_first)
        for place in range(neighbors.shape[1]):
            neighbor = neighbors[lines[row], place]
            for copy in members[starts[neighbor] : starts[neighbor + 1]]:
                if filled == out.shape[1]:
                    break
                if not (self_first and copy == row):
                    out[row, filled], out_distances[row, filled] = copy, distances[lines[row], place]
                    filled += 1
