"""Positive samples: a table of each vertex's edges, drawn in proportion to their weight.

Every vertex gets the same number in an epoch, so sixteen vertices move in one vector and the cost does not
grow with `n_neighbors`.
"""

from typing import NamedTuple

import numpy as np

from umap_ext.layout.tuning import POSITIVE_SAMPLES
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, aligned_full, round_up
from umap_ext.runtime.devices import gpu_dispatch
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.vectors import LANES, prefetch


class EdgeSamples(NamedTuple):
    neighbors: Array  # period x blocks x POSITIVE_SAMPLES x LANES; epoch e uses entry e modulo the period
    shares: Floats  # of each vertex's weight that leaves it, rather than looping back


def csr_parts(edges: Csr) -> tuple[Array, Array, Floats]:
    """Return row starts, columns and weights. Unsigned columns spare numba its test for negative indices."""
    return (
        edges.indptr.astype(np.uint64),
        edges.indices.astype(np.int32, copy=False).view(np.uint32),
        edges.data,
    )


@gpu_dispatch("sampling")
def sample_edges(edges: Csr, order: Ids, period: int, rng: np.random.Generator) -> EdgeSamples:
    """Draw samples for `period` epochs. In them, vertex `order[i]` is numbered i."""
    blocks, numbers = round_up(len(order), LANES) // LANES, np.empty(len(order), np.uint32)
    numbers[order] = np.arange(len(order))
    neighbors = aligned_full((period, blocks, POSITIVE_SAMPLES, LANES), 0, np.uint32)
    table = EdgeSamples(neighbors, np.zeros(blocks * LANES, np.float32))
    arguments = order, numbers, *csr_parts(edges), rng.random(len(order), np.float32)

    def draw(start: int, stop: int) -> None:
        drawn = np.zeros(period * POSITIVE_SAMPLES + 2, np.uint32)
        _draw(start * LANES, min(stop * LANES, len(order)), *arguments, drawn, *table)

    run_kernel(draw, blocks, LANES * (2 * period * POSITIVE_SAMPLES + 3 * edges.nnz / len(order)))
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
    """Sample systematically: evenly spaced marks along a vertex's weights, dealt out over the epochs."""
    period = len(table)
    for number in range(start, stop):
        prefetch_edges(order, number, starts, columns, weights)
        vertex, total, leaving = order[number], 0.0, 0.0
        for edge in range(starts[vertex], starts[vertex + 1]):
            total += weights[edge]
            leaving += weights[edge] * (columns[edge] != vertex)
        for slot in range(len(drawn)):
            drawn[slot] = 0
        # Each edge writes itself at its first mark; the marks between take the last edge written.
        reached = np.float64(offsets[number])
        per_weight = period * POSITIVE_SAMPLES / leaving if leaving > 0 else 0.0
        for edge in range(starts[vertex], starts[vertex + 1]):
            if columns[edge] != vertex:
                drawn[np.uint32(reached)] = numbers[columns[edge]] + 1
                reached += weights[edge] * per_weight
        neighbor = number + 1
        for sample in range(POSITIVE_SAMPLES):
            for epoch in range(period):
                neighbor = drawn[sample * period + epoch] if drawn[sample * period + epoch] else neighbor
                table[epoch, number // LANES, sample, number % LANES] = neighbor - 1
        shares[number] = leaving / total if total > 0 else 0.0
