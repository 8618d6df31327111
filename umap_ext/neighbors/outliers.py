"""How far a row's listed neighbours are, beside how far theirs are from them.

A row that stands out in this is an outlier, or else the search has missed the rows that are near it.
"""

from dataclasses import dataclass

import numpy as np

from umap_ext.neighbors.contract import Neighbors
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import run_kernel

COMPARED = 15  # places of a list, the row's own among them
USUAL_SHARE = 0.95


def outlier_scores(graph: Neighbors) -> Floats:
    """Return three lines: a row's mean distance, its ratio to its neighbours', and that of the least.

    The first shows a loose minority, the second a row apart from its group, the last one from a tiny group.
    """
    own = np.zeros(len(graph.indices), np.int32)
    spans = _spans(graph, own)
    return _scores(graph, own, spans, spans)


@dataclass(frozen=True)
class OutlierLimits:
    """The indexed rows' scores, by which queries are judged. `own` is the row that each equals, or -1."""

    compared: int
    spans: Floats
    usual: Array  # few rows have a higher mean distance, or ratio
    highest_ratio: float

    @classmethod
    def of(cls, graph: Neighbors) -> OutlierLimits:
        scores, spans = outlier_scores(graph)[:2], _spans(graph, np.zeros(len(graph.indices), np.int32))
        usual = np.quantile(scores, USUAL_SHARE, 1, method="lower", keepdims=True)
        return cls(min(graph.indices.shape[1], COMPARED), spans, usual, scores[1].max())

    def unusual(self, lists: Neighbors, own: Ids) -> Array:
        return (_scores(lists, own, _spans(lists, own), self.spans)[:2] > self.usual).any(axis=0)

    def beyond_all(self, lists: Neighbors, own: Ids) -> Array:
        return _scores(lists, own, _spans(lists, own), self.spans)[1] > self.highest_ratio


def _spans(lists: Neighbors, own: Ids) -> Floats:
    out = np.empty((len(own), 2), np.float32)
    run_kernel(_mean_and_least, len(own), COMPARED, lists.distances, own, out)
    return out


def _scores(lists: Neighbors, own: Ids, spans: Floats, indexed_spans: Floats) -> Floats:
    out = np.empty((3, len(own)), np.float32)
    run_kernel(_compare, len(own), 4 * COMPARED, lists.indices, own, spans, indexed_spans, out)
    return out


@kernel
def _mean_and_least(start: int, stop: int, distances: Floats, own: Ids, out: Floats) -> None:
    others = min(distances.shape[1], COMPARED) - 1
    for row in range(start, stop):
        first, total = int(own[row] >= 0), np.float32(0)
        for place in range(first, first + others):
            total += distances[row, place]
        out[row, 0], out[row, 1] = total / others, distances[row, first]


@kernel
def _compare(
    start: int, stop: int, indices: Ids, own: Ids, spans: Floats, theirs: Floats, out: Floats
) -> None:
    others = min(indices.shape[1], COMPARED) - 1
    for row in range(start, stop):
        first, means, leasts = int(own[row] >= 0), np.float32(0), np.float32(0)
        for place in range(first, first + others):
            neighbor = np.uint32(indices[row, place])
            means, leasts = means + theirs[neighbor, 0], leasts + theirs[neighbor, 1]
        mean, least = spans[row, 0], spans[row, 1]
        for line, score in enumerate(
            (mean, mean / means * np.float32(others), least / leasts * np.float32(others))
        ):
            out[line, row] = score if score < np.inf else 0  # a row that the metric cannot compare
