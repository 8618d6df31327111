"""How good a neighbour graph or a map is."""

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from benchmarks.datasets import Dataset
from umap_ext import metrics
from umap_ext.runtime.arrays import Array

RECALL_SAMPLE = 1000
SCORE_SAMPLE = 2000
SCORE_NEIGHBORS = 15
SCORES = ("trustworthiness", "continuity", "neighborhood_hit")


def map_scores(data: Dataset, positions: Array, sample_size: int | None = SCORE_SAMPLE) -> dict[str, float]:
    """Return `SCORES`, on a sample that is the same for every map. Without labels there is no hit."""
    names = SCORES[:2] if data.y is None else SCORES
    return metrics.projection_scores(
        data.X, positions, data.y, SCORE_NEIGHBORS, metric=data.metric, only=names, sample_size=sample_size
    )


class TrueNeighbors:
    """For a fixed sample of rows, all rows as near as the k-th, so that a tie counts as found.

    They come from scikit-learn's brute force, so a fault in our own search cannot pass for recall.
    """

    def __init__(self, data: Dataset, k: int) -> None:
        count = data.X.shape[0]
        self.k, self.rows = k, np.random.default_rng(0).permutation(count)[:RECALL_SAMPLE]
        self.accepted: list[Array] = []
        for distances in pairwise_distances_chunked(data.X[self.rows], data.X, metric=data.metric):
            for line in distances:
                radius = np.partition(line, k - 1)[k - 1]
                self.accepted.append(np.flatnonzero(line <= radius * (1 + 1e-5) + 1e-6))  # float32 rounding

    def recall(self, indices: Array) -> float:
        """Of a graph that lists each row among its own neighbours, nearest first."""
        return self.sample_recall(indices[self.rows])

    def sample_recall(self, indices: Array) -> float:
        """The same, from the neighbours of `self.rows` alone."""
        pairs = zip(indices[:, : self.k], self.accepted, strict=True)
        return float(np.mean([len(np.intersect1d(found, true)) for found, true in pairs]) / self.k)
