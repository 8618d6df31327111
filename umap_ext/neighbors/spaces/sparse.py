"""Sparse rows under a metric that reduces to Euclidean distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from umap_ext.inputs.rows import as_canonical_csr, reject_non_finite
from umap_ext.neighbors.shortlists import offer_block
from umap_ext.neighbors.spaces.base import Metric, Space, search_in_tiles
from umap_ext.neighbors.spaces.reductions import FIXED, VOID, Reduction
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows, aligned_full
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import for_blocks
from umap_ext.runtime.vectors import LANES, load, splat, store

SPARSE_METRICS = ("euclidean", "sqeuclidean", "cosine", "hellinger")
BLOCK = 2 * LANES  # queries that meet a row together, one to a lane
SPARE = 8  # products round in float32, so a few more rows go on to be scored exactly


@dataclass
class SparseSpace(Space):
    metric: Metric
    geometry = "euclidean"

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
            _score_candidates(start, stop, _parts(queries), _parts(self.rows), candidates, spread, out)

        for_blocks(score, len(out), 2**14 // candidates.shape[1])
        return out

    def finish(self, scores: Floats) -> Floats:
        return self.reduction.finish(scores)

    def undefined(self, rows: Rows) -> Array:
        if not self.reduction.unit_length:
            return super().undefined(rows)
        return rows.data[rows.indptr[:-1]] == VOID

    def exact(self, queries: Rows, k: int) -> Ids:
        return search_in_tiles(self.offer_rows, queries, self.rows.shape[0], k + SPARE, BLOCK, 2**15)

    def offer_rows(self, keys: Array, queries: Rows, start: int, stop: int) -> None:
        # The queries become a dense table of the columns that they use; all others share line 0.
        line_of = np.zeros(queries.shape[1], np.int32)
        used = np.unique(queries.indices)
        line_of[used] = np.arange(1, len(used) + 1)
        table = aligned_full((len(used) + 1, BLOCK), 0, np.float32)
        table[line_of[queries.indices], np.repeat(np.arange(len(keys)), np.diff(queries.indptr))] = (
            queries.data
        )
        scores = np.empty((stop - start, BLOCK), np.float32)
        _score_table(start, _parts(self.rows), line_of, table, scores)
        offer_block(keys, np.ascontiguousarray(scores.T), start)


def _parts(rows: Rows) -> tuple[Array, Array, Floats]:
    return rows.indptr, rows.indices, rows.data


def _squared_lengths(rows: Rows) -> Array:
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
    return np.bincount(owners, rows.data**2, rows.shape[0])


@kernel
def _score_table(first: int, rows: tuple[Array, ...], line_of: Ids, table: Floats, out: Floats) -> None:
    """Write |row|^2 - 2 row.query, which orders rows as their distance from the query does."""
    starts, columns, values = rows
    for row in range(len(out)):
        low = high = splat(np.float32(0))
        length = np.float32(0)
        for entry in range(np.uint64(starts[first + row]), np.uint64(starts[first + row + 1])):
            line, value = line_of[np.uint64(columns[entry])] * BLOCK, values[entry]
            low += load(table, line) * value
            high += load(table, line + LANES) * value
            length += value * value
        store(out, row * BLOCK, length - low * 2)
        store(out, row * BLOCK + LANES, length - high * 2)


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
