"""Build a sparse matrix whose size is not known in advance, without ever holding it twice."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from umap_ext.runtime.arrays import Array, Csr, Floats, Ids
from umap_ext.runtime.heap import return_freed_memory
from umap_ext.runtime.threads import run_kernel

PENDING_ENTRIES = 2**22  # entries that wait to be copied into place


def square_matrix(
    fill: Callable[[int, int, Array], tuple[Ids, Floats]], count: int, most: int, cost: float
) -> Csr:
    """`fill(start, stop, sizes)` returns the columns and values of those rows, and notes each row's size.

    There are at most `most` entries, and a row takes about `cost` ns. Unused room is never touched.
    """
    sizes, used = np.zeros(count + 1, np.int64), 0
    columns, values = np.empty(most, np.int32), np.empty(most, np.float32)
    for first in range(0, count, step := max(count * PENDING_ENTRIES // max(most, 1), 1)):

        def block(start: int, stop: int, first: int = first) -> tuple[Ids, Floats]:
            return fill(first + start, first + stop, sizes[1:])

        for part in run_kernel(block, min(step, count - first), cost):
            columns[used : used + len(part[0])], values[used : used + len(part[0])] = part
            used += len(part[0])
    if step < count:
        return_freed_memory()
    columns.resize(used, refcheck=False)
    values.resize(used, refcheck=False)
    return sparse.csr_matrix((values, columns, np.cumsum(sizes)), (count, count))
