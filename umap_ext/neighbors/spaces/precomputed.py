"""Distances that the user has computed: each row holds its distances to the indexed rows."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from umap_ext.inputs.repeats import Repeats
from umap_ext.inputs.rows import as_dense, reject_non_finite
from umap_ext.neighbors.contract import FAR
from umap_ext.neighbors.shortlists import EMPTY, empty_shortlists, listed_ids, offer_block
from umap_ext.neighbors.spaces.base import Metric, Space, landmarks
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.threads import for_blocks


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
        space, original = copy.copy(self), _originals(X)
        is_first = original == np.arange(len(original))
        space.repeats = Repeats(
            (np.cumsum(is_first, dtype=np.int32) - 1)[original], np.zeros(is_first.sum(), np.uint64)
        )
        space.rows = space.prepare(X)[is_first]
        space.undefined_rows = space.undefined(space.rows)
        columns = X[:, space.repeats.first[landmarks(len(space.rows))]][is_first]
        space.residue = np.minimum(as_dense(columns), FAR).astype(np.float32)
        if sparse.issparse(X):
            space.residue[space.residue == 0] = FAR
        return space

    def to_landmarks(self, ids: Ids) -> Floats:
        return self.residue[ids]

    def prepare(self, X: Rows) -> Array:
        keys = empty_shortlists(X.shape[0], self.kept)
        columns = self.repeats.first if self.repeats.any else slice(None)

        def fill(start: int, stop: int) -> None:
            block = X[start:stop][:, columns]
            values = block.data if sparse.issparse(block) else block
            if not (values >= 0).all():
                cause = "NaN" if np.isnan(values).any() else "Negative values"
                raise ValueError(f"{cause} in data that should be precomputed distances")
            if sparse.issparse(block):
                _list_stored(block, keys[start:stop])
            else:
                offer_block(keys[start:stop], np.ascontiguousarray(np.minimum(block, FAR), np.float32), 0)

        for_blocks(fill, len(keys), 4096 if sparse.issparse(X) else 2**20 // X.shape[1])
        return keys

    def find(self, queries: Array) -> Ids:
        return np.where(queries[:, 0] >> 32 == 0, listed_ids(queries[:, 0]), np.int32(-1))

    def restore(self, ids: Ids) -> Array:
        raise ValueError("A precomputed metric has no rows to return to")

    def scores(self, queries: Array, candidates: Ids, order: Ids | None = None) -> Floats:
        # Candidates come from `exact`, so each stands in its own place in the shortlist.
        distances = (queries[:, : candidates.shape[1]] >> 32).astype(np.int32).view(np.float32)
        out = np.full(candidates.shape, np.inf, np.float32)
        out[:, : distances.shape[1]] = distances
        return out

    def exact(self, queries: Array, k: int) -> Ids:
        if k > queries.shape[1]:
            raise ValueError(
                f"A precomputed index answers for at most {queries.shape[1]} neighbours, not {k}"
            )
        listed = listed_ids(queries[:, : k + 1])
        if (listed >= 0).all():
            return listed
        spare = np.arange(min(2 * k + 1, len(self.rows)), dtype=np.int32)  # at infinite distance
        unlisted = np.where((listed[:, :, None] == spare).any(axis=1), np.int32(-1), spare)
        return np.hstack(
            [listed, np.full((len(listed), queries.shape[1] - listed.shape[1]), -1, np.int32), unlisted]
        )


def _list_stored(block: Rows, keys: Array) -> None:
    counts = np.diff(block.indptr)
    bits = np.minimum(block.data + 0, FAR).astype(np.float32).view(np.int32).astype(np.int64)
    stored, owners = (bits << 32) | block.indices, np.repeat(np.arange(len(keys)), counts)
    places = np.arange(len(stored)) - block.indptr[owners]
    near = places < keys.shape[1]
    keys[:] = EMPTY
    keys[owners[near], places[near]] = stored[np.lexsort((stored, owners))][near]


def _originals(X: Rows) -> Array:
    """Return for each row the first one at distance 0 from it."""
    original = np.arange(X.shape[0])
    if sparse.issparse(X):
        zeros = np.flatnonzero(X.data == 0)
        np.minimum.at(original, np.searchsorted(X.indptr, zeros, side="right") - 1, X.indices[zeros])
    else:

        def look(start: int, stop: int) -> None:
            zeros = X[start:stop, :stop] == 0
            zeros[np.arange(stop - start), np.arange(start, stop)] = True
            original[start:stop] = zeros.argmax(axis=1)

        for_blocks(look, len(original), 2**20 // len(original))
    while (original[original] != original).any():
        original = original[original]
    return original
