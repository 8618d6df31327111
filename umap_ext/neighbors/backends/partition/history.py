"""Remember which cells each query has probed, in a bounded number of bits.

Beyond that number, cells share a bit, and now and then one is passed over that was never probed.
"""

import numpy as np

from umap_ext.runtime.arrays import Array, Ids
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_kernel

MOST_BITS = 2048


def new_history(count: int, cell_count: int) -> Array:
    return np.zeros((count, -(-min(cell_count, MOST_BITS) // 64)), np.int64)


@inlined
def was_probed(history: Array, cell: int) -> np.bool_:
    return (history[(cell & (MOST_BITS - 1)) >> 6] >> (cell & 63)) & 1 != 0


def claim(history: Array, cells: Ids, count: int) -> Ids:
    """Return the first `count` of each query's `cells` that it has not probed, and note them as probed."""
    out = np.full((len(cells), count), -1, np.int32)
    run_kernel(_claim, len(cells), 2 * cells.shape[1], history, cells, out)
    return out


@kernel
def _claim(start: int, stop: int, history: Array, cells: Ids, out: Ids) -> None:
    for query in range(start, stop):
        chosen = 0
        for cell in cells[query]:
            if cell >= 0 and chosen < out.shape[1] and not was_probed(history[query], cell):
                history[query, (cell & (MOST_BITS - 1)) >> 6] |= 1 << (cell & 63)
                out[query, chosen] = cell
                chosen += 1
