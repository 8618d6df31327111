"""Sparse rows under a metric that reduces to Euclidean distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from umap_ext.data.rows import as_canonical_csr, reject_non_finite
from umap_ext.neighbors.spaces.base import Metric, Space
from umap_ext.neighbors.spaces.reductions import FIXED, VOID, Reduction
from umap_ext.neighbors.spaces.tables import SQUARES, csr_arrays, search_by_tables
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import for_blocks

SPARSE_METRICS = ("euclidean", "sqeuclidean", "cosine", "hellinger")


@dataclass
class SparseSpace(Space):
    metric: Metric
    geometry = "euclidean"
    by_tables = True

    @cached_property
    def reduction(self) -> Reduction:
        return FIXED[str(self.metric.name)]

    def prepare(self, X: Rows) -> Rows:
        rows = as_canonical_csr(X, np.float64)
        reject_non_finite(rows)
        if self.reduction.transform:
            rows.data = self.reduction.transform(rows.data)
        if self.reduction.unit_length:
            lengths, counts = np.sqrt(_squared_lengths(rows)), np.diff(rows.indptr)
            rows.data /= np.repeat(lengths, counts)
            if len(empty := np.flatnonzero(counts == 0)):
                rows += sparse.csr_matrix((np.full(len(empty), VOID), (empty, 0 * empty)), rows.shape)
        elif rows.nnz and not 1e-15 < np.abs(rows.data).max() < 1e15:
            raise ValueError("Input X has values that are too large or too small for float32: rescale it")
        return as_canonical_csr(rows, np.float32)

    def residue_of(self, X: Rows) -> Rows:
        return as_canonical_csr(X, np.float32) if self.reduction.unit_length else None

    def scores(self, queries: Rows, candidates: Ids, order: Ids | None = None) -> Floats:
        out = np.empty(candidates.shape, np.float32)

        def score(start: int, stop: int) -> None:
            spread = np.zeros(queries.shape[1], np.float32)
            _score_candidates(
                start, stop, csr_arrays(queries), csr_arrays(self.rows), candidates, spread, out
            )

        for_blocks(score, len(out), 2**14 // candidates.shape[1])
        return out

    def finish(self, scores: Floats) -> Floats:
        return self.reduction.finish(scores)

    def undefined(self, rows: Rows) -> Array:
        if not self.reduction.unit_length:
            return super().undefined(rows)
        return rows.data[rows.indptr[:-1]] == VOID

    def exact(self, queries: Rows, k: int) -> Ids:
        return search_by_tables(queries, self.rows, k, SQUARES)


def _squared_lengths(rows: Rows) -> Array:
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    return np.bincount(owners, rows.data**2, rows.shape[0])


@kernel
def _score_candidates(
    start: int,
    stop: int,
    queries: tuple[Array, ...],
    rows: tuple[Array, ...],
    candidates: Ids,
    spread: Floats,
    out: Floats,
) -> None:
    query_starts, query_columns, query_values = queries
    starts, columns, values = rows
    for query in range(start, stop):
        length = 0.0
        for entry in range(query_starts[query], query_starts[query + 1]):
            spread[query_columns[entry]] = query_values[entry]
            length += np.float64(query_values[entry]) ** 2
        for place in range(candidates.shape[1]):
            row = max(candidates[query, place], 0)
            differing = shared = 0.0
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                own = np.float64(spread[np.uint64(columns[entry])])
                differing += (own - values[entry]) ** 2
                shared += own**2
            out[query, place] = differing + max(length - shared, 0.0)
        for entry in range(query_starts[query], query_starts[query + 1]):
            spread[query_columns[entry]] = 0
