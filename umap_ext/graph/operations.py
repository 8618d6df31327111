"""Set operations on fuzzy graphs over the same vertices."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from umap_ext.graph.fuzzy import symmetrise
from umap_ext.graph.tuning import UNSHARED_WEIGHT
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids

DEFAULT_DEGREE = np.log2(15)  # the sum of a row's memberships, at the default n_neighbors


@dataclass(frozen=True)
class RowGraph:
    """A graph over all rows, in which only the first of several equal rows has their edges."""

    edges: Csr
    original: Ids  # for each row, the first one equal to it

    def weights(self, heads: Array, tails: Array) -> Array:
        """Return the weight between pairs of rows, which is 1 between copies."""
        heads, tails = self.original[heads], self.original[tails]
        stored = np.asarray(self.edges[heads, tails], np.float64).ravel() if len(heads) else np.zeros(0)
        return np.where(heads == tails, 1.0, stored)


def edge_heads(edges: Csr) -> Ids:
    return np.repeat(np.arange(edges.shape[0], dtype=np.int32), np.diff(edges.indptr))


def with_weights(edges: Csr, weights: Array) -> Csr:
    values = weights.astype(np.float32, copy=False)
    return sparse.csr_matrix((values, edges.indices, edges.indptr), edges.shape)


def over_all_rows(edges: Csr, first: Ids, original: Ids) -> Csr:
    """Renumber a graph of distinct rows by their `first` appearances, and tie each copy to its original."""
    count = len(original)
    if count == len(first):
        return edges
    sizes = np.zeros(count + 1, np.int64)
    sizes[first + 1] = np.diff(edges.indptr)
    copies = np.flatnonzero(original != np.arange(count))
    ends = np.concatenate([copies, original[copies]]), np.concatenate([original[copies], copies])
    ties = sparse.csr_matrix((np.ones(2 * len(copies), np.float32), ends), (count, count))
    return sparse.csr_matrix((edges.data, first[edges.indices], np.cumsum(sizes)), (count, count)) + ties


def reweight(edges: Csr, weights: Array, cap_degrees: bool = False) -> Csr:
    """Give edges new weights, scaled so that each vertex again has one of weight 1 (local connectivity).

    `cap_degrees` also raises each vertex's weights to the power at which their sum is at most the default.
    """
    sizes, strongest = np.diff(edges.indptr), np.zeros(edges.shape[0], weights.dtype)
    filled = sizes > 0
    if edges.nnz:
        strongest[filled] = np.maximum.reduceat(weights, edges.indptr[:-1][filled])
    weights = weights / np.repeat(np.maximum(strongest, np.finfo(weights.dtype).tiny), sizes)
    if cap_degrees:
        weights = _with_capped_degrees(weights, edge_heads(edges), edges.shape[0], DEFAULT_DEGREE)
    return symmetrise(with_weights(edges, weights))


def _with_capped_degrees(weights: Array, heads: Ids, count: int, degree: float) -> Floats:
    """The power is at least 1, or a vertex with few edges would count a faint one in full."""
    gaps, powers = -np.log(np.maximum(weights, 1e-300)), np.ones(count)
    for _ in range(16):  # Newton's steps on the logarithm of each sum, as for memberships
        weights = np.exp(-gaps * powers[heads])
        totals, slopes = np.bincount(heads, weights, count), np.bincount(heads, weights * gaps, count)
        steps = np.log(np.maximum(totals / degree, 1)) * totals / np.maximum(slopes, 1e-30)
        powers = np.minimum(powers + steps, 1e3)
    return weights


def combine(left: RowGraph, right: RowGraph, operator: str) -> RowGraph:
    """Return the intersection ("*"), the union ("+") or the difference ("-") of two graphs."""
    count = len(left.original)
    pairs = left.original.astype(np.int64) * count + right.original
    _, earliest, inverse = np.unique(pairs, return_index=True, return_inverse=True)
    original, first = earliest[inverse].astype(np.int32), np.sort(earliest).astype(np.int32)
    support = (left.edges if operator == "-" else left.edges + right.edges)[first][:, first].sorted_indices()
    heads, tails = first[edge_heads(support)], first[support.indices]
    a, b = left.weights(heads, tails), right.weights(heads, tails)
    if operator == "-":
        weights = a * np.maximum(1 - b, 1e-8)  # so that the graph does not fall apart
    elif operator == "+":
        weights = a + b - a * b
    else:
        # Or the graph with more neighbours would decide the map. Degrees count both directions.
        a_capped, b_capped = (_with_capped_degrees(side, heads, count, 2 * DEFAULT_DEGREE) for side in (a, b))
        weights = np.sqrt(a * b) + UNSHARED_WEIGHT * (a_capped + b_capped - a_capped * b_capped)
    return RowGraph(over_all_rows(reweight(support, weights, operator != "-"), first, original), original)
