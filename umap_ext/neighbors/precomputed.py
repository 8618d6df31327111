"""Distances that the user has computed: each row holds its distances to the indexed rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from umap_ext.data.equal_distances import first_copies
from umap_ext.data.lazy import StoredRows
from umap_ext.data.repeats import Repeats
from umap_ext.data.rows import MAX_ROWS, as_dense, reject_non_finite
from umap_ext.data.similarities import reject_similar_queries, reject_similarities
from umap_ext.distances.encoding import Encoding
from umap_ext.distances.table import Metric
from umap_ext.neighbors.contract import FAR
from umap_ext.neighbors.space import Space, landmarks, saved_inverse, saved_metric
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, Rows
from umap_ext.runtime.threads import for_blocks
from umap_ext.runtime.top_k import EMPTY, empty_top_k, insert_block, key_ids
from umap_ext.storage.archive import State
from umap_ext.storage.checks import shaped

# As shares of a list's longest distance:
SAME = 1e-4  # the rounding by which two lists of one row may differ
NEAR_ZERO = 0.05  # and that of a row's distance to itself, which a square root has enlarged


@dataclass(frozen=True, eq=False)
class ShortlistEncoding(Encoding[Array]):
    """A row becomes the list of its `length` nearest distinct rows, so the matrix is never copied.

    A distance that a sparse matrix does not store is infinite.
    """

    kind = "precomputed"
    length: int
    repeats: Repeats  # among the columns

    def encode(self, X: Rows) -> Array:
        keys = empty_top_k(X.shape[0], self.length)

        def fill(start: int, stop: int) -> None:
            if isinstance(block := X[start:stop], np.ndarray):
                _reject_negative(block := block[:, self.repeats.first] if self.repeats.any else block)
                insert_block(keys[start:stop], np.ascontiguousarray(np.minimum(block, FAR), np.float32), 0)
            else:
                _reject_negative(block.data)
                _list_stored(block, self.repeats, keys[start:stop])

        for_blocks(fill, len(keys), 4096 if sparse.issparse(X) else 2**20 // X.shape[1])
        return keys

    def decode(self, rows: Array, residue: Rows | None, ids: Ids) -> Array:
        raise ValueError("A precomputed metric has no rows to return to")

    def scores(self, queries: Array, rows: Array, candidates: Ids, order: Ids | None) -> Floats:
        # Candidates come from `exact`, so each stands in its own place in the list.
        distances = _distances(queries[:, : candidates.shape[1]])
        out = np.full(candidates.shape, np.inf, np.float32)
        out[:, : distances.shape[1]] = distances
        return out


class PrecomputedSpace(Space):
    rows: Array
    residue: Floats  # each row's distances to the landmarks

    @classmethod
    def of_matrix(cls, X: Rows, metric: Metric, k: int) -> Self:
        if X.shape[0] != X.shape[1]:
            reject_non_finite(X)
            raise ValueError(f"A precomputed distance matrix must be square, not {X.shape[0]} x {X.shape[1]}")
        reject_similarities(X)
        repeats = Repeats.of(first_copies(X), np.zeros(X.shape[0], np.uint64))
        encoding, first = ShortlistEncoding(metric, X.shape[1], max(4 * k, 128), repeats), repeats.first
        rows = encoding.encode(X)[first]
        residue = np.minimum(as_dense(X[:, first[landmarks(len(first))]][first]), FAR).astype(np.float32)
        if sparse.issparse(X):
            residue[residue == 0] = FAR
        return cls(encoding, rows, repeats, encoding.undefined(rows), residue)

    @classmethod
    def from_plain(cls, state: State, width: int) -> Self:
        rows = shaped(state["rows"], np.int64, None, None)
        repeats = Repeats(saved_inverse(state), np.zeros(len(rows), np.uint64))
        encoding = ShortlistEncoding(saved_metric(state), width, rows.shape[1], repeats)
        return cls(encoding, rows, repeats, encoding.undefined(rows), state["residue"])

    def with_rows(self, X: Rows) -> Self:
        raise ValueError("Rows cannot be added under a precomputed metric: fit the larger matrix instead")

    def to_landmarks(self, ids: Ids) -> Floats:
        return self.residue[ids]

    def between(self, ids: Ids, others: Ids) -> Floats:
        """Beyond a row's list the distance is taken as infinite."""
        keys = self.rows[ids, : max(int((key_ids(self.rows[np.unique(ids)]) >= 0).sum(axis=1).max()), 1)]
        listed = key_ids(keys)[:, None, :] == others[:, :, None]
        distances = np.take_along_axis(_distances(keys), listed.argmax(axis=2), axis=1)
        return np.where(ids[:, None] == others, 0, np.where(listed.any(axis=2), distances, np.inf))

    def prepare(self, X: Rows) -> Rows:
        distinct = self.repeats.inverse
        reject_similar_queries(
            X,
            self.repeats.first[landmarks(len(self.rows))],
            lambda ids, places: self.residue[distinct[ids], places],
            lambda ids, others: self.between(distinct[ids], distinct[others, None]),
        )
        return self.encoding.encode(X)

    def find(self, queries: Rows) -> Ids:
        queries, found = as_dense(queries), np.full(queries.shape[0], -1, np.int32)
        radius, nearest = _radius(queries), _distances(queries[:, 0])
        pending = np.flatnonzero(nearest <= NEAR_ZERO * radius)
        for keys in queries.T:
            tied = _distances(keys[pending]) <= nearest[pending] + SAME * radius[pending]
            if not len(pending := pending[tied & (found[pending] < 0)]):
                break
            ids = key_ids(keys[pending])
            same = (queries[pending] == self.rows[ids]).all(axis=1)
            same[~same] = _same_lists(queries[pending[~same]], self.rows[ids[~same]], ids[~same])
            found[pending[same]] = ids[same]
        return found

    def exact(self, queries: StoredRows, k: int) -> Ids:
        if k > queries.shape[1]:
            raise ValueError(
                f"A precomputed index answers for at most {queries.shape[1]} neighbours, not {k}"
            )
        listed = key_ids(np.asarray(queries)[:, : k + 1])
        if (listed >= 0).all():
            return listed
        spare = np.arange(min(2 * k + 1, len(self.rows)), dtype=np.int32)  # at infinite distance
        unlisted = np.where((listed[:, :, None] == spare).any(axis=1), np.int32(-1), spare)
        return np.hstack(
            [listed, np.full((len(listed), queries.shape[1] - listed.shape[1]), -1, np.int32), unlisted]
        )


def _reject_negative(values: Array) -> None:
    if not (values >= 0).all():
        cause = "NaN" if np.isnan(values).any() else "Negative values"
        raise ValueError(f"{cause} in data that should be precomputed distances")


def _distances(keys: Array) -> Floats:
    """An unfilled place gives the largest float32."""
    return (keys >> 32).astype(np.int32).view(np.float32)


def _radius(keys: Array) -> Floats:
    """Return the longest finite distance in each list."""
    distances = _distances(keys)
    return distances.max(axis=1, where=distances < FAR, initial=0)


def _list_stored(block: Csr, repeats: Repeats, keys: Array) -> None:
    owners, columns = np.repeat(np.arange(len(keys)), np.diff(block.indptr)), repeats.inverse[block.indices]
    bits = np.minimum(block.data + 0, FAR).astype(np.float32).view(np.int32).astype(np.int64)
    stored = (bits << 32) | columns
    order = np.lexsort((stored, owners))
    if repeats.any:  # a row may list any of the copies, or several
        once = np.unique((owners << 32 | columns)[order], return_index=True)[1]
        order = order[np.sort(once)]
    owners = owners[order]
    sizes = np.bincount(owners, minlength=len(keys))
    places = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[owners]
    near = places < keys.shape[1]
    keys[:] = EMPTY
    keys[owners[near], places[near]] = stored[order[near]]


def _same_lists(queries: Array, fitted: Array, own: Ids) -> Array:
    """Compare lists as far as both reach. Rounding may reorder them, and row `own` may be left out."""
    radius = np.minimum(_radius(queries), _radius(fitted))[:, None].astype(np.float64)

    def nearness(keys: Array) -> Csr:
        ids = key_ids(keys)
        values = np.where(ids == own[:, None], 0, np.maximum(radius - _distances(keys), 0))
        lines, places = np.nonzero(values)
        return sparse.csr_matrix((values[lines, places], (lines, ids[lines, places])), (len(keys), MAX_ROWS))

    gaps, widest = (nearness(queries) - nearness(fitted)).tocoo(), np.zeros(len(own))
    np.maximum.at(widest, gaps.row, np.abs(gaps.data))
    return widest <= SAME * radius[:, 0]
