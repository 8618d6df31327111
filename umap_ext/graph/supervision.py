"""Weigh a fuzzy graph by numeric, ordinal or string targets. Class labels go through `graph.labels`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from umap_ext.data.blocks import BLOCK_VALUES
from umap_ext.data.targets import Labels, Targets, is_known
from umap_ext.graph.fuzzy import build_fuzzy_graph
from umap_ext.graph.operations import edge_heads, over_all_rows, reweight
from umap_ext.graph.tuning import EDGE_PENALTY, EDGES_PER_STEP, MAX_STEP, MISSING_PENALTY, TARGET_GRAPH_POWER
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.runtime.arrays import Array, Csr, Ids

MAX_PENALTY = 60.0  # a row whose neighbours all differ from it must keep some edge

type Measure = Callable[[Ids, Ids], Array]


@dataclass(frozen=True)
class Supervision:
    """`UMAP`'s `target_` parameters."""

    metric: Any
    metric_kwds: dict[str, Any]
    weight: float  # 0 ignores the targets, 1 puts them first
    n_neighbors: int
    seed: int

    @property
    def weight_ratio(self) -> float:
        """The weight of the targets over that of the data."""
        return self.weight / max(1 - self.weight, 1e-9)


def supervise(edges: Csr, targets: Targets, options: Supervision) -> Csr:
    known, heads, tails = is_known(targets), edge_heads(edges), edges.indices
    both = known[heads] & known[tails]
    if isinstance(targets, Labels) or options.metric in ("ordinal", "count"):
        distances = _discrete_distances(targets, heads[both], tails[both], known, options)
        return _penalised(edges, both, distances, options)
    rows, places = np.flatnonzero(known).astype(np.int32), np.cumsum(known, dtype=np.int32) - 1
    values, metric = targets[rows], (options.metric, options.metric_kwds)
    index = GeneralizedIndex(values, options.n_neighbors, *metric, random_state=options.seed, n_jobs=None)
    measure, pairs = partial(_measure, index, values), (places[heads[both]], places[tails[both]])
    distances = _ranked_distances(measure, index.space.repeats.inverse, *pairs, options.seed)
    distances = _with_short_steps(distances, _along_one_axis(measure, len(values)), *pairs)
    share = np.float32(min(options.weight**TARGET_GRAPH_POWER, 0.999))  # the rest links rows without targets
    by_targets = _graph_of_targets(index, rows, len(known))
    mixed = (1 - share) * _penalised(edges, both, distances, options) + share * by_targets
    return reweight(mixed, mixed.data)


def _penalised(edges: Csr, both: Array, distances: Array, options: Supervision) -> Csr:
    """`distances` are between the targets of the edges whose ends `both` have one."""
    penalties = np.full(edges.nnz, MISSING_PENALTY * min(options.weight_ratio, 1))
    penalties[both] = np.minimum(EDGE_PENALTY * options.weight_ratio * distances, MAX_PENALTY)
    return reweight(edges, edges.data * np.exp(-penalties))


def _discrete_distances(
    targets: Targets, heads: Array, tails: Array, known: Array, options: Supervision
) -> Array:
    from umap_ext.upstream.distances import discrete_distances

    if isinstance(targets, Labels):
        classes, codes = targets.classes, np.maximum(targets.codes, 0)
    elif targets.shape[1] == 1:
        values, codes = np.unique(np.where(known, targets[:, 0], targets[known][0]), return_inverse=True)
        classes = values.tolist()
    else:
        raise ValueError(f"target_metric={options.metric!r} needs one value for each row")
    keys = codes[heads].astype(np.int64) * len(classes) + codes[tails]
    pairs, places = np.unique(keys, return_inverse=True)
    left, right = np.divmod(pairs, len(classes))
    return discrete_distances(options.metric, options.metric_kwds, classes, codes[known], left, right)[places]


def _measure(index: GeneralizedIndex, values: Array, ones: Ids, others: Ids) -> Array:
    """Return the distances between pairs of targets."""
    space, distinct = index.space, index.space.repeats.inverse
    if space.metric.is_precomputed:  # the index keeps only the nearest
        return values[ones, others]
    step = max(BLOCK_VALUES // index.n_features, 1)
    runs = (slice(start, start + step) for start in range(0, len(ones), step))
    scores = [space.scores(space.rows[distinct[ones[run]]], distinct[others[run], None]) for run in runs]
    return space.to_distances(np.concatenate(scores))[:, 0]


def _ranked_distances(measure: Measure, distinct: Ids, left: Ids, right: Ids, seed: int) -> Array:
    """Give the distances of pairs from 0 to 2, by their rank among those of any two unequal targets.

    Ranks make the unit of the targets irrelevant, and a long tail harmless.
    """
    if not len(left):
        return np.zeros(0)
    ones, others = np.random.default_rng(seed).integers(len(distinct), size=(2, 4096))
    sampled = np.sort(measure(ones, others)[distinct[ones] != distinct[others]])
    ranks = np.searchsorted(sampled, measure(left, right), "right") + 1
    return np.where(distinct[left] == distinct[right], 0, 2 * ranks / (len(sampled) + 1))


def _along_one_axis(measure: Measure, count: int) -> Array:
    """Return each target's distance from an extreme one, which for one column keeps their order."""
    everyone = np.arange(count, dtype=np.int32)
    extreme = measure(everyone, np.zeros_like(everyone)).argmax()
    return measure(everyone, np.full_like(everyone, extreme))


def _with_short_steps(distances: Array, positions: Array, heads: Ids, tails: Ids) -> Array:
    """Bring each row near its neighbours with the next higher and the next lower target.

    A gap among the targets of a cluster, as between whole numbers, would otherwise cut it in two.
    """
    # One step would not hold against many edges, so a long list is split into parts that each have their own.
    parts = max(round(len(heads) / len(positions) / EDGES_PER_STEP), 1)
    lists = parts * heads.astype(np.int64) + np.arange(len(heads)) % parts
    differences = positions[tails] - positions[heads]
    sides, gaps = 2 * lists + (differences > 0), np.where(differences == 0, np.inf, np.abs(differences))
    least = np.full(2 * parts * len(positions), np.inf, gaps.dtype)
    np.minimum.at(least, sides, gaps)
    steps = np.flatnonzero((gaps == least[sides]) & (differences != 0))
    # Neighbours with equal targets share the weight of one step.
    longest = MAX_STEP + np.log(np.bincount(sides[steps])[sides[steps]]) / EDGE_PENALTY
    distances[steps] = np.minimum(distances[steps], longest)
    return distances


def _graph_of_targets(index: GeneralizedIndex, rows: Ids, count: int) -> Csr:
    """Link the rows whose targets are nearest."""
    repeats, (indices, distances) = index.space.repeats, index.distinct_graph
    # A value with n_neighbors copies is near nothing else, so whole numbers act as classes do.
    copies = repeats.copies.sizes[indices]
    near = np.cumsum(copies, axis=1) - copies < index.n_neighbors
    edges = build_fuzzy_graph(Neighbors(indices, np.where(near, distances, np.float32(np.inf)))).edges
    original = np.arange(count, dtype=np.int32)
    rare = repeats.copies.sizes[repeats.inverse] < index.n_neighbors
    original[rows[rare]] = rows[repeats.first[repeats.inverse[rare]]]
    return over_all_rows(edges, rows[repeats.first], original)
