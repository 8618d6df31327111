"""Sparse rows under a metric that reduces to Euclidean distance, and the kernels for sparse rows."""

import numpy as np
from scipy import sparse

from umap_ext.data.rows import as_canonical_csr, reject_non_finite
from umap_ext.distances.encoding import ReducedEncoding
from umap_ext.distances.reductions import ZERO_ROW
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, Rows, aligned_full
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import for_blocks
from umap_ext.runtime.vectors import LANES, Lanes, absolute, load, splat, store

KERNELS = ("euclidean", "manhattan", "jaccard")
EUCLIDEAN, MANHATTAN, JACCARD = range(len(KERNELS))
QUERY_BLOCK = 2 * LANES  # queries that meet a row together, one to a lane


class SparseEncoding(ReducedEncoding[Csr]):
    kind = "sparse"

    def encode(self, X: Rows) -> Csr:
        rows = as_canonical_csr(X, np.float64)
        reject_non_finite(rows)
        if self.reduction.transform:
            rows.data = self.reduction.transform(rows.data)
        if self.reduction.unit_length:
            counts = np.diff(rows.indptr)
            owners = np.repeat(np.arange(len(counts)), counts)
            rows.data /= np.sqrt(np.bincount(owners, rows.data**2, len(counts)))[owners]
            if len(empty := np.flatnonzero(counts == 0)):
                rows = rows + sparse.csr_matrix(
                    (np.full(len(empty), ZERO_ROW), (empty, 0 * empty)), rows.shape
                )
        elif rows.nnz and not 1e-15 < np.abs(rows.data).max() < 1e15:
            raise ValueError("Input X has values that are too large or too small for float32: rescale it")
        return as_canonical_csr(rows, np.float32)

    def scores(self, queries: Csr, rows: Csr, candidates: Ids, order: Ids | None) -> Floats:
        out = np.empty(candidates.shape, np.float32)

        def score(start: int, stop: int) -> None:
            dense = np.zeros(queries.shape[1], np.float32)
            _score_candidates(start, stop, csr_arrays(queries), csr_arrays(rows), candidates, dense, out)

        for_blocks(score, len(out), 2**14 // candidates.shape[1])
        return out

    def undefined(self, rows: Rows) -> Array:
        if isinstance(rows, np.ndarray) or not self.reduction.unit_length:
            return super().undefined(rows)
        return rows.data[rows.indptr[:-1]] == ZERO_ROW

    def residue(self, X: Rows) -> Csr | None:
        return as_canonical_csr(X, np.float32) if self.reduction.unit_length else None


def csr_arrays(rows: Csr) -> tuple[Array, Array, Floats]:
    return rows.indptr, rows.indices, rows.data


def ordering_scores(name: str, queries: Csr, rows: Csr, start: int, stop: int) -> Floats:
    """Return scores that order a run of rows as their distance from each of a block of queries does.

    The queries become a dense table with a line for each column that they use. All others share line 0.
    """
    line_of, used = np.zeros(queries.shape[1], np.int32), np.unique(queries.indices)
    line_of[used] = np.arange(1, len(used) + 1)
    table = aligned_full((len(used) + 1, QUERY_BLOCK), 0, np.float32)
    sizes = np.zeros(QUERY_BLOCK, np.float32)
    sizes[: queries.shape[0]] = counts = np.diff(queries.indptr)
    owners = np.repeat(np.arange(len(counts)), counts)
    table[line_of[queries.indices], owners] = 1 if name == "jaccard" else queries.data
    scores = np.empty((stop - start, QUERY_BLOCK), np.float32)
    _score_table(KERNELS.index(name), start, csr_arrays(rows), line_of, table, sizes, scores)
    return np.ascontiguousarray(scores.T)


@inlined
def _term(kind: int, value: np.float32, queries: Lanes) -> Lanes:
    """What a row's value adds to the distance that each query has from an empty row."""
    if kind == EUCLIDEAN:
        return (value - queries * 2) * value
    return absolute(queries - value) - absolute(queries) if kind == MANHATTAN else queries


@kernel
def _score_table(
    kind: int, first: int, rows: tuple[Array, ...], line_of: Ids, table: Floats, sizes: Floats, out: Floats
) -> None:
    starts, columns, values = rows
    for row in range(len(out)):
        low = high = splat(np.float32(0))
        start, stop = np.uint64(starts[first + row]), np.uint64(starts[first + row + 1])
        for entry in range(start, stop):
            line = line_of[np.uint64(columns[entry])] * QUERY_BLOCK
            low += _term(kind, values[entry], load(table, line))
            high += _term(kind, values[entry], load(table, line + LANES))
        if kind == JACCARD:  # the shared columns, over those of both; two empty rows have none
            size = np.float32(stop - start) + np.float32(1e-9)
            low, high = 1 - low / (load(sizes, 0) + size), 1 - high / (load(sizes, LANES) + size)
        store(out, row * QUERY_BLOCK, low)
        store(out, row * QUERY_BLOCK + LANES, high)


@kernel
def _score_candidates(
    start: int,
    stop: int,
    queries: tuple[Array, ...],
    rows: tuple[Array, ...],
    candidates: Ids,
    dense: Floats,
    out: Floats,
) -> None:
    query_starts, query_columns, query_values = queries
    starts, columns, values = rows
    for query in range(start, stop):
        length = 0.0
        for entry in range(query_starts[query], query_starts[query + 1]):
            dense[query_columns[entry]] = query_values[entry]
            length += np.float64(query_values[entry]) ** 2
        for place in range(candidates.shape[1]):
            row = max(candidates[query, place], 0)
            differing = shared = 0.0
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                own = np.float64(dense[np.uint64(columns[entry])])
                differing += (own - values[entry]) ** 2
                shared += own**2
            out[query, place] = differing + max(length - shared, 0.0)
        for entry in range(query_starts[query], query_starts[query + 1]):
            dense[query_columns[entry]] = 0
