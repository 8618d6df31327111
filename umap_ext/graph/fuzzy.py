"""The symmetric fuzzy graph of a set of neighbour lists."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.graph.memberships import memberships
from umap_ext.neighbors.contract import Neighbors
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids
from umap_ext.runtime.devices import gpu_dispatch
from umap_ext.runtime.jit import formula, kernel
from umap_ext.runtime.matrices import square_matrix
from umap_ext.runtime.threads import run_kernel


@dataclass(frozen=True)
class FuzzyGraph:
    edges: Csr  # symmetric CSR, float32, with sorted columns
    sigmas: Floats
    rhos: Floats


def disconnect(neighbors: Neighbors, limit: float, undefined: Array, undefined_neighbors: Array) -> Neighbors:
    """Put at an infinite distance the pairs from `limit` on, and those that the metric cannot compare."""
    if neighbors.distances[:, -1].max() < limit and not undefined.any() and not undefined_neighbors.any():
        return neighbors
    cut = (neighbors.distances >= limit) | undefined[:, None] | undefined_neighbors[neighbors.indices]
    return Neighbors(neighbors.indices, np.where(cut, np.float32(np.inf), neighbors.distances))


@gpu_dispatch("graph")
def build_fuzzy_graph(
    neighbors: Neighbors, local_connectivity: float = 1.0, union_share: float = 1.0
) -> FuzzyGraph:
    graph = directed_graph(neighbors, local_connectivity)
    return replace(graph, edges=symmetrise(graph.edges, union_share))


def directed_graph(neighbors: Neighbors, local_connectivity: float) -> FuzzyGraph:
    weights, sigmas, rhos = memberships(neighbors.distances, local_connectivity)
    weights[neighbors.indices == np.arange(len(weights), dtype=np.int32)[:, None]] = 0
    return FuzzyGraph(as_matrix(neighbors.indices, weights, len(weights)), sigmas, rhos)


def as_matrix(indices: Ids, values: Floats, columns: int) -> Csr:
    """Return lists as a CSR matrix with sorted columns. Zeros stay stored."""
    count, k = indices.shape
    out_indices, out_values = np.empty_like(indices), np.empty_like(values)

    def sort(start: int, stop: int) -> None:
        pairs = (indices[start:stop].astype(np.int64) << 32) | values[start:stop].view(np.uint32)
        pairs.sort(axis=1)
        out_indices[start:stop], out_values[start:stop].view(np.uint32)[:] = pairs >> 32, pairs

    run_kernel(sort, count, 8 * k)
    return sparse.csr_matrix(
        (out_values.ravel(), out_indices.ravel(), np.arange(count + 1) * k), (count, columns)
    )


def symmetrise(directed: Csr, union_share: float = 1.0) -> Csr:
    """Blend the fuzzy union of each edge and its reverse with their intersection. Columns must be sorted."""
    reverse, count = directed.T.tocsr(), directed.shape[0]
    parts = [
        (m.indptr.astype(np.int64), m.indices.astype(np.int32, copy=False), m.data)
        for m in (directed, reverse)
    ]

    def merge(start: int, stop: int, sizes: Array) -> tuple[Ids, Floats]:
        most = sum(starts[stop] - starts[start] for starts, _, _ in parts) + 1
        columns, weights = np.empty(most, np.int32), np.empty(most, np.float32)
        used = _merge(start, stop, *parts[0], *parts[1], np.float32(union_share), sizes, columns, weights)
        return columns[:used], weights[:used]

    return square_matrix(merge, count, 2 * directed.nnz, 1 + 8 * directed.nnz / count)


@formula
def blend(a: Any, b: Any, union_share: Any, intersection_share: Any) -> Any:
    return union_share * (a + b - a * b) + intersection_share * (a * b)


@kernel
def _merge(
    start: int,
    stop: int,
    out_starts: Array,
    out_columns: Ids,
    out_weights: Floats,
    in_starts: Array,
    in_columns: Ids,
    in_weights: Floats,
    union_share: np.float32,
    sizes: Array,
    columns: Ids,
    weights: Floats,
) -> int:
    used, one = np.uint64(0), np.uint64(1)
    for row in range(start, stop):
        before = used
        left, left_end = np.uint64(out_starts[row]), np.uint64(out_starts[row + 1])
        right, right_end = np.uint64(in_starts[row]), np.uint64(in_starts[row + 1])
        while left < left_end and right < right_end:  # no branch inside: which side is next is a coin toss
            from_left = out_columns[left] <= in_columns[right]
            from_right = in_columns[right] <= out_columns[left]
            a, b = out_weights[left] * np.float32(from_left), in_weights[right] * np.float32(from_right)
            weight = blend(a, b, union_share, np.float32(1) - union_share)
            columns[used], weights[used] = min(out_columns[left], in_columns[right]), weight
            used += np.uint64(weight > 0)
            left += np.uint64(from_left)
            right += np.uint64(from_right)
        if left == left_end:
            rest_columns, rest_weights = in_columns[right:right_end], in_weights[right:right_end]
        else:
            rest_columns, rest_weights = out_columns[left:left_end], out_weights[left:left_end]
        for place in range(len(rest_columns)):
            columns[used], weights[used] = rest_columns[place], union_share * rest_weights[place]
            used += one if weights[used] > 0 else np.uint64(0)
        sizes[row] = used - before
    return int(used)
