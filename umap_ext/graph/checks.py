"""Check a graph that a user has made, and give it the form of our own."""

from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.data.rows import MAX_ROWS
from umap_ext.graph.operations import edge_heads
from umap_ext.runtime.arrays import Array, Csr

ROUNDING = 1e-4  # by which a weight may differ from its reverse, as a share of it
FAINTEST = 1e-30  # a weaker edge is raised to this share of the strongest, so that float32 keeps it


def check_graph(graph: Any) -> Csr:
    """Return a symmetric float32 copy with sorted columns, no loops, no zeros and a largest weight of 1."""
    if not sparse.issparse(graph):
        raise TypeError(
            f"graph must be a scipy sparse matrix of weights, not a {type(graph).__name__}. Convert an "
            "adjacency matrix with scipy.sparse.csr_array; to map rows or distances, use UMAP."
        )
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1] or not 0 < graph.shape[0] <= MAX_ROWS:
        raise ValueError(f"graph must be square, with 1 to {MAX_ROWS:,} vertices, not of shape {graph.shape}")
    if graph.dtype.kind not in "buif":
        raise ValueError(f"graph must hold real weights, not {graph.dtype}")
    wide: Any = np.float32 if graph.dtype == np.float32 else np.float64
    edges = sparse.csr_matrix(graph.astype(wide, copy=True))
    edges.check_format(full_check=True)  # the kernels test no bounds
    edges.sum_duplicates()
    edges.data[edge_heads(edges) == edges.indices] = 0
    edges.eliminate_zeros()
    if (bad := ~((edges.data > 0) & (edges.data < np.inf))).any():
        row, column = _first(edges, bad)
        raise ValueError(
            f"Weights must be finite and 0 or more, but graph[{row}, {column}] is {edges[row, column]:g}"
        )
    reverse = edges.T.tocsr()
    if not (_same_pattern(edges, reverse) and np.allclose(edges.data, reverse.data, ROUNDING, 0)):
        excess = abs(edges - reverse) - ROUNDING * reverse
        row, column = _first(excess, excess.data > 0)
        raise ValueError(
            f"graph must be symmetric, but graph[{row}, {column}] is {edges[row, column]:g} and "
            f"graph[{column}, {row}] is {edges[column, row]:g}. Use graph.maximum(graph.T), or make a "
            "graph of neighbour lists with fuzzy_graph."
        )
    weights = np.maximum(edges.data, reverse.data)
    weights = np.maximum(weights / weights.max(initial=0), FAINTEST).astype(np.float32, copy=False)
    return sparse.csr_matrix((weights, edges.indices.astype(np.int32, copy=False), edges.indptr), edges.shape)


def _same_pattern(one: Csr, other: Csr) -> bool:
    return np.array_equal(one.indptr, other.indptr) and np.array_equal(one.indices, other.indices)


def _first(matrix: Csr, marked: Array) -> tuple[int, int]:
    at = marked.argmax()
    return int(np.searchsorted(matrix.indptr, at, "right")) - 1, int(matrix.indices[at])
