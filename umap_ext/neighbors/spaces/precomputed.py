"""Distances that the user has computed: each row holds its distances to the indexed rows."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from umap_ext.data.equal_distances import first_copies
from umap_ext.data.repeats import Repeats
from umap_ext.data.rows import MAX_ROWS, as_dense, reject_non_finite
from umap_ext.data.similarities import reject_similar_queries, reject_similarities
from umap_ext.neighbors.contract import FAR
from umap_ext.neighbors.spaces.base import Metric, Space, landmarks
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.threads import for_blocks
from umap_ext.runtime.top_k import EMPTY, empty_top_k, insert_block, key_ids

# As shares of a shortlist's longest distance:
SAME = 1e-4  # the rounding by which two lists of one row may differ
NEAR_ZERO = 0.05  # and that of a row's distance to itself, which a square root has enlarged


@dataclass
class PrecomputedSpace(Space):
    """A prepared row is the shortlist of its `kept` nearest rows, so the matrix is never copied.

    A distance that a sparse matrix does not store is infinite.
    """

    metric: Metric
    kept: int

    def with_rows(self, X: Rows) -> Self:
        if hasattr(self, "repeats"):
            raise ValueError("Rows cannot be added under a precomputed metric: fit the larger matrix instead")
        if X.shape[0] != X.shape[1]:
            reject_non_finite(X)
            raise ValueError(f"A precomputed distance matrix must be square, not {X.shape[0]} x {X.shape[1]}")
        reject_similarities(X)
        space, original = copy.copy(self), first_copies(X)
        is_first = original == np.arange(len(original))
        space.repeats = Repeats(
            (np.cumsum(is_first, dtype=np.int32) - 1)[original], np.zeros(is_first.sum(), np.uint64)
        )
        space.rows = space._shortlists(X)[is_first]
        space.undefined_rows = space.undefined(space.rows)
        columns = X[:, space.repeats.first[landmarks(len(space.rows))]][is_first]
        space.residue = np.minimum(as_dense(columns), FAR).astype(np.float32)
        if sparse.issparse(X):
            space.residue[space.residue == 0] = FAR
        return space

    def to_landmarks(self, ids: Ids) -> Floats:
        return self.residue[ids]

    def between(self, ids: Ids, others: Ids) -> Floats:
        """Beyond a row's shortlist the distance is taken as infinite."""
        keys = self.rows[ids, : max(int((key_ids(self.rows[np.unique(ids)]) >= 0).sum(axis=1).max()), 1)]
        listed = key_ids(keys)[:, None, :] == others[:, :, None]
        distances = np.take_along_axis(_distances(keys), listed.argmax(axis=2), axis=1)
        return np.where(ids[:, None] == others, 0, np.where(listed.any(axis=2), distances, np.inf))

    def prepare(self, X: Rows) -> Array:
        distinct = self.repeats.inverse
        reject_similar_queries(
            X,
            self.repeats.first[landmarks(len(self.rows))],
            lambda ids, places: self.residue[distinct[ids], places],
            lambda ids, others: self.between(distinct[ids], distinct[others, None]),
        )
        return self._shortlists(X)

    def _shortlists(self, X: Rows) -> Array:
        keys = empty_top_k(X.shape[0], self.kept)
        columns = self.repeats.first if self.repeats.any and not sparse.issparse(X) else slice(None)

        def fill(start: int, stop: int) -> None:
            block = X[start:stop][:, columns]
            values = block.data if sparse.issparse(block) else block
            if not (values >= 0).all():
                cause = "NaN" if np.isnan(values).any() else "Negative values"
                raise ValueError(f"{cause} in data that should be precomputed distances")
            if sparse.issparse(block):
                _list_stored(block, self.repeats, keys[start:stop])
            else:
                insert_block(keys[start:stop], np.ascontiguousarray(np.minimum(block, FAR), np.float32), 0)

        for_blocks(fill, len(keys), 4096 if sparse.issparse(X) else 2**20 // X.shape[1])
        return keys

    def find(self, queries: Array) -> Ids:
        found, reach, nearest = (
            np.full(len(queries), -1, np.int32),
            _reach(queries),
            _distances(queries[:, 0]),
        )
        asking = np.flatnonzero(nearest <= NEAR_ZERO * reach)
        for keys in queries.T:
            tied = _distances(keys[asking]) <= nearest[asking] + SAME * reach[asking]
            if not len(asking := asking[tied & (found[asking] < 0)]):
                break
            ids = key_ids(keys[asking])
            same = (queries[asking] == self.rows[ids]).all(axis=1)
            same[~same] = _same_lists(queries[asking[~same]], self.rows[ids[~same]], ids[~same])
            found[asking[same]] = ids[same]
        return found

    def restore(self, ids: Ids) -> Array:
        raise ValueError("A precomputed metric has no rows to return to")

    def scores(self, queries: Array, candidates: Ids, order: Ids | None = None) -> Floats:
        # Candidates come from `exact`, so each stands in its own place in the shortlist.
        distances = _distances(queries[:, : candidates.shape[1]])
        out = np.full(candidates.shape, np.inf, np.float32)
        out[:, : distances.shape[1]] = distances
        return out

    def exact(self, queries: Array, k: int) -> Ids:
        if k > queries.shape[1]:
            raise ValueError(
                f"A precomputed index answers for at most {queries.shape[1]} neighbours, not {k}"
            )
        listed = key_ids(queries[:, : k + 1])
        if (listed >= 0).all():
            return listed
        spare = np.arange(min(2 * k + 1, len(self.rows)), dtype=np.int32)  # at infinite distance
        unlisted = np.where((listed[:, :, None] == spare).any(axis=1), np.int32(-1), spare)
        return np.hstack(
            [listed, np.full((len(listed), queries.shape[1] - listed.shape[1]), -1, np.int32), unlisted]
        )


def _distances(keys: Array) -> Floats:
    """An unfilled place gives the largest float32."""
    return (keys >> 32).astype(np.int32).view(np.float32)


def _reach(keys: Array) -> Floats:
    """Return the longest finite distance in each shortlist."""
    distances = _distances(keys)
    return distances.max(axis=1, where=distances < FAR, initial=0)


def _list_stored(block: Rows, repeats: Repeats, keys: Array) -> None:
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
    """Compare shortlists as far as both reach. Rounding may reorder them, and row `own` may be left out."""
    reach = np.minimum(_reach(queries), _reach(fitted))[:, None].astype(np.float64)

    def nearness(keys: Array) -> Rows:
        ids = key_ids(keys)
        values = np.where(ids == own[:, None], 0, np.maximum(reach - _distances(keys), 0))
        lines, places = np.nonzero(values)
        return sparse.csr_matrix((values[lines, places], (lines, ids[lines, places])), (len(keys), MAX_ROWS))

    gaps, widest = (nearness(queries) - nearness(fitted)).tocoo(), np.zeros(len(own))
    np.maximum.at(widest, gaps.row, np.abs(gaps.data))
    return widest <= SAME * reach[:, 0]
