"""Local outlier scores: how far a row's listed neighbours are, beside how far theirs are from them.

A row that stands out in this is an outlier, or else the search has missed the rows that are near it.
"""

from dataclasses import dataclass

import numpy as np

from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.tuning import OUTLIER_QUANTILE
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import run_kernel

SCORED_NEIGHBORS = 15  # the row itself among them


def outlier_scores(graph: Neighbors) -> Floats:
    """Return three scores: a row's mean distance, its ratio to its neighbours', and that of the least.

    The first shows a loose minority, the second a row apart from its group, the last one from a tiny group.
    """
    return _scores(graph, np.zeros(len(graph.indices), np.int32))[0]


@dataclass(frozen=True)
class OutlierLimits:
    """The indexed rows' scores, with which queries are compared. `own` is the row that each equals, or -1."""

    n_neighbors: int
    radii: Floats
    usual: Array  # few rows have a higher mean distance, or ratio
    highest_ratio: float

    @classmethod
    def of(cls, graph: Neighbors) -> OutlierLimits:
        scores, radii = _scores(graph, np.zeros(len(graph.indices), np.int32))
        usual = np.quantile(scores[:2], OUTLIER_QUANTILE, 1, method="lower", keepdims=True)
        return cls(min(graph.indices.shape[1], SCORED_NEIGHBORS), radii, usual, scores[1].max())

    def exceeded(self, lists: Neighbors, own: Ids) -> tuple[Array, Array]:
        """Return which queries score above most indexed rows, and which above all of them."""
        scores = _scores(lists, own, self.radii)[0]
        return (scores[:2] > self.usual).any(axis=0), scores[1] > self.highest_ratio


def _scores(lists: Neighbors, own: Ids, indexed_radii: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the scores, and each list's radii: its mean distance and its least."""
    radii, out = np.empty((len(own), 2), np.float32), np.empty((3, len(own)), np.float32)
    run_kernel(_mean_and_least, len(own), SCORED_NEIGHBORS, lists.distances, own, radii)
    theirs = radii if indexed_radii is None else indexed_radii
    run_kernel(_compare, len(own), 4 * SCORED_NEIGHBORS, lists.indices, own, radii, theirs, out)
    return out, radii


@kernel
def _mean_and_least(start: int, stop: int, distances: Floats, own: Ids, out: Floats) -> None:
    others = min(distances.shape[1], SCORED_NEIGHBORS) - 1
    for row in range(start, stop):
        first, total = int(own[row] >= 0), np.float32(0)
        for place in range(first, first + others):
            total += distances[row, place]
        out[row, 0], out[row, 1] = total / others, distances[row, first]


@kernel
def _compare(start: int, stop: int, ids: Ids, own: Ids, radii: Floats, theirs: Floats, out: Floats) -> None:
    others = min(ids.shape[1], SCORED_NEIGHBORS) - 1
    for row in range(start, stop):
        first, means, leasts = int(own[row] >= 0), np.float32(0), np.float32(0)
        for place in range(first, first + others):
            neighbor = np.uint32(ids[row, place])
            means, leasts = means + theirs[neighbor, 0], leasts + theirs[neighbor, 1]
        mean, least, count = radii[row, 0], radii[row, 1], np.float32(others)
        for line, score in enumerate((mean, mean / means * count, least / leasts * count)):
            out[line, row] = score if score < np.inf else 0  # a row that the metric cannot compare
