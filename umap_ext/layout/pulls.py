"""A table of the neighbours that pull each vertex, drawn in proportion to edge weight.

Every vertex gets the same number of pulls in an epoch, so sixteen vertices move in one vector and
the cost does not grow with `n_neighbors`.
"""

from typing import NamedTuple

import numpy as np

from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, aligned_full, round_up
from umap_ext.runtime.devices import gpu_dispatch
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.vectors import LANES, prefetch

PULLS = 8  # in one epoch


class PullTable(NamedTuple):
    neighbors: Array  # turns x blocks x PULLS x LANES; epoch e uses turn e modulo their number
    shares: Floats  # of each vertex's weight that leaves it, rather than looping back


def csr_parts(edges: Csr) -> tuple[Array, Array, Floats]:
    """Return row starts, columns and weights. Unsigned columns spare numba its test for negative indices."""
    return (
        edges.indptr.astype(np.uint64),
        edges.indices.astype(np.int32, copy=False).view(np.uint32),
        edges.data,
    )


@gpu_dispatch("pulls")
def pull_table(edges: Csr, order: Ids, turns: int, rng: np.random.Generator) -> PullTable:
    """Draw the table. In it, vertex `order[i]` is numbered i."""
    blocks, numbers = round_up(len(order), LANES) // LANES, np.empty(len(order), np.uint32)
    numbers[order] = np.arange(len(order))
    table = PullTable(
        aligned_full((turns, blocks, PULLS, LANES), 0, np.uint32), np.zeros(blocks * LANES, np.float32)
    )
    arguments = order, numbers, *csr_parts(edges), rng.random(len(order), np.float32)

    def draw(start: int, stop: int) -> None:
        drawn = np.zeros(turns * PULLS + 2, np.uint32)
        _draw(start * LANES, min(stop * LANES, len(order)), *arguments, drawn, *table)

    run_kernel(draw, blocks, LANES * (2 * turns * PULLS + 3 * edges.nnz / len(order)))
    return table


@inlined
def prefetch_edges(order: Ids, place: int, starts: Array, columns: Array, weights: Floats) -> None:
    """Ask for the edges of the vertices that will soon be visited."""
    prefetch(starts, order[min(place + 8, len(order) - 1)])
    soon = np.int64(starts[order[min(place + 4, len(order) - 1)]])
    for line in range(0, 2 * LANES, LANES):
        prefetch(columns, soon + line)
        prefetch(weights, soon + line)


@kernel
def _draw(
    start: int,
    stop: int,
    order: Ids,
    numbers: Array,
    starts: Array,
    columns: Array,
    weights: Floats,
    offsets: Floats,
    drawn: Array,
    table: Array,
    shares: Floats,
) -> None:
    """Sample systematically: evenly spaced marks along a vertex's weights, dealt out over the turns."""
    turns = len(table)
    for number in range(start, stop):
        prefetch_edges(order, number, starts, columns, weights)
        vertex, total, leaving = order[number], 0.0, 0.0
        for edge in range(starts[vertex], starts[vertex + 1]):
            total += weights[edge]
            leaving += weights[edge] * (columns[edge] != vertex)
        for slot in range(len(drawn)):
            drawn[slot] = 0
        # Each edge writes itself at its first mark; the marks between take the last edge written.
        reached, per_weight = np.float64(offsets[number]), turns * PULLS / leaving if leaving > 0 else 0.0
        for edge in range(starts[vertex], starts[vertex + 1]):
            if columns[edge] != vertex:
                drawn[np.uint32(reached)] = numbers[columns[edge]] + 1
                reached += weights[edge] * per_weight
        neighbor = number + 1
        for pull in range(PULLS):
            for turn in range(turns):
                neighbor = drawn[pull * turns + turn] if drawn[pull * turns + turn] else neighbor
                table[turn, number // LANES, pull, number % LANES] = neighbor - 1
        shares[number] = leaving / total if total > 0 else 0.0
