"""Measure recall on a sample of rows that is searched exactly."""

from dataclasses import dataclass

import numpy as np

from umap_ext.neighbors.contract import rank
from umap_ext.neighbors.space import Space
from umap_ext.neighbors.tuning import STANDARD_ERRORS
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows


@dataclass(frozen=True)
class Recall:
    mean: float
    error: float  # the standard error of the mean
    low: float  # the 5th percentile

    @property
    def at_least(self) -> float:
        return self.mean - STANDARD_ERRORS * self.error

    @classmethod
    def of(cls, shares: Array, count: int) -> Recall:
        """Estimate it for `count` rows from the shares that some of them have found."""
        error = shares.std() * np.sqrt((1 - len(shares) / count) / len(shares))
        return cls(float(shares.mean()), float(error), float(np.quantile(shares, 0.05)))


@dataclass(frozen=True)
class RecallSample:
    space: Space
    ids: Ids
    queries: Rows
    truth: Ids
    radii: Floats  # the score of each sampled row's last true neighbour

    @classmethod
    def draw(cls, space: Space, k: int, size: int, seed: int) -> RecallSample:
        count = space.rows.shape[0]
        drawn = np.random.default_rng(seed).choice(count, min(size, count), replace=False)
        ids = np.sort(drawn.astype(np.int32))
        queries = space.rows[ids]
        truth, scores = rank(space, queries, space.exact(queries, k), k, ids)
        return cls(space, ids, queries, truth, scores[:, -1:])

    def found(self, candidates: Array) -> Array:
        """Count each sampled row's true neighbours among its candidates. A tie with the last one counts."""
        found, scores = rank(self.space, self.queries, candidates, self.truth.shape[1], self.ids)
        near = (found >= 0) & (scores <= self.radii)
        near[:, 0] = True
        return near.sum(axis=1)

    def measure(self, candidates: Array) -> Recall:
        return Recall.of(self.found(candidates) / self.truth.shape[1], self.space.rows.shape[0])
