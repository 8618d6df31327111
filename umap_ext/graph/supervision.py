"""Reshape a fuzzy graph by targets that have distances. Plain classes go through `umap_ext.labels`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from umap_ext.graph.fuzzy import fuzzy_graph
from umap_ext.graph.operations import RowGraph, edge_heads, intersection_weights, over_all_rows, reconnect
from umap_ext.inputs.targets import UNLABELLED, Labels, Targets
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.runtime.arrays import Array, Rows

DISCRETE_VALUES = ("ordinal", "count")
PENALTY = 5.0  # at even weight, an edge between classes is multiplied by exp(-PENALTY)
UNKNOWN_PENALTY = 1.0
LARGEST_PENALTY = 60.0  # a row whose neighbours all differ from it must keep some edge


@dataclass(frozen=True)
class Supervision:
    metric: Any
    metric_kwds: dict[str, Any]
    weight: float  # 0 ignores the targets, 1 puts them first
    n_neighbors: int
    seed: int

    @property
    def odds(self) -> float:
        return self.weight / max(1 - self.weight, 1e-9)


def supervise(edges: Rows, targets: Targets, how: Supervision) -> Rows:
    known = targets.codes != UNLABELLED if isinstance(targets, Labels) else np.isfinite(targets.sum(axis=1))
    if how.weight == 0 or not known.any():
        return edges
    if not isinstance(targets, Labels) and how.metric not in DISCRETE_VALUES:
        return _intersect_with_values(edges, targets, known, how)
    heads, tails = edge_heads(edges), edges.indices
    odds = how.odds
    penalties = np.where(
        known[heads] & known[tails],
        np.minimum(PENALTY * odds * _discrete_distances(targets, heads, tails, known, how), LARGEST_PENALTY),
        UNKNOWN_PENALTY * min(odds, 1),
    )
    return reconnect(edges, edges.data * np.exp(-penalties))


def _discrete_distances(
    targets: Targets, heads: Array, tails: Array, known: Array, how: Supervision
) -> Array:
    from umap_ext.upstream.distances import discrete_distances

    if isinstance(targets, Labels):
        classes, codes = targets.classes, np.maximum(targets.codes, 0)
    elif targets.shape[1] == 1:
        values, codes = np.unique(np.where(known, targets[:, 0], targets[known][0]), return_inverse=True)
        classes = values.tolist()
    else:
        raise ValueError(f"target_metric={how.metric!r} needs one value for each row")
    pairs, places = np.unique(
        codes[heads].astype(np.int64) * len(classes) + codes[tails], return_inverse=True
    )
    left, right = np.divmod(pairs, len(classes))
    return discrete_distances(how.metric, how.metric_kwds, classes, codes[known], left, right)[places]


def _intersect_with_values(edges: Rows, values: Array, known: Array, how: Supervision) -> Rows:
    """Intersect with the fuzzy graph of the targets themselves."""
    if np.count_nonzero(known) < 2:
        return edges
    rows, count = np.flatnonzero(known).astype(np.int32), len(known)
    index = GeneralizedIndex(
        values[rows], how.n_neighbors, how.metric, how.metric_kwds, random_state=how.seed, n_jobs=None
    )
    repeats, original = index.space.repeats, np.arange(count, dtype=np.int32)
    original[rows] = rows[repeats.first[repeats.inverse]]
    # A value with n_neighbors copies is near nothing else, so whole numbers act as classes do.
    indices, distances = index.distinct_graph
    copies = repeats.copies.sizes[indices]
    distances = np.where(np.cumsum(copies, axis=1) - copies < how.n_neighbors, distances, np.float32(np.inf))
    alone = np.arange(count, dtype=np.int32)  # copies of a target are near each other, but gain no edge
    between = fuzzy_graph(Neighbors(indices, distances)).edges
    among_targets = RowGraph(over_all_rows(between, rows[repeats.first], alone), original)
    support, among_rows = (edges + among_targets.edges).sorted_indices(), RowGraph(edges, alone)
    heads, tails = edge_heads(support), support.indices
    by_rows, by_targets = among_rows.weights(heads, tails), among_targets.weights(heads, tails)
    weights = intersection_weights(by_rows, by_targets, (among_rows.trace, among_targets.trace), how.weight)
    return reconnect(support, weights)
