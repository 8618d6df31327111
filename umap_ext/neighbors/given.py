"""Neighbour lists that the user has computed: their checks, and how they grow."""

from typing import Any

import numpy as np

from umap_ext.neighbors.contract import Neighbors, enforce, nearest_of
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.warnings import warn

SAMPLE, COMPARED = 64, 32  # the rows, and the neighbours of each, that are measured again
MIN_AGREEMENT = 0.9  # the share of the pairs that must agree
ROUNDING = 1e-3


def check_given(precomputed_knn: Any, count: int, k: int) -> Neighbors | None:
    """Return the nearest `k` of umap-learn's `precomputed_knn`, or None if there is none that fits."""
    if precomputed_knn is None:
        return None
    if len(precomputed_knn) not in (2, 3):
        raise ValueError("precomputed_knn must be (indices, distances), with or without a third item")
    if precomputed_knn[0] is None and precomputed_knn[1] is None:
        return None
    shape = np.shape(precomputed_knn[0])
    if len(shape) == 2 and (shape[0] != count or shape[1] < min(k, count)):
        warn(
            f"precomputed_knn has shape {shape}, but {count} rows with {k} neighbours are needed. "
            "The neighbours are searched for instead."
        )
        return None
    return check_lists(precomputed_knn[0], precomputed_knn[1], "precomputed_knn", k)


def check_lists(indices: Any, distances: Any, name: str, k: int | None = None) -> Neighbors:
    """Return sorted copies of all rows' lists. A gap becomes the row itself, at an infinite distance."""
    indices, distances = np.asarray(indices), np.asarray(distances)
    kinds_fit = indices.dtype.kind in "iu" and distances.dtype.kind in "iuf"
    if indices.ndim != 2 or indices.shape != distances.shape or not (kinds_fit and indices.size):
        raise ValueError(
            f"{name} must hold integer indices and distances of one two-dimensional shape, "
            f"not {indices.dtype} {indices.shape} and {distances.dtype} {distances.shape}"
        )
    gaps = (indices == -1) | ((indices == len(indices)) & (distances == np.inf))  # the latter from a KDTree
    if indices.min() < -1 or indices.max(where=~gaps, initial=0) >= len(indices):
        raise ValueError(
            f"{name} has an index outside -1 to {len(indices) - 1}: it must list the neighbours of "
            f"{len(indices)} rows among those same rows"
        )
    distances = np.where(gaps, np.inf, distances).astype(np.float32)
    if not distances.min() > -np.inf:
        raise ValueError(f"{name} has a distance that is NaN or minus infinity")
    _reject_similarities(indices, distances, name)
    own = np.arange(len(indices))[:, None]
    # Rounding leaves a row just off itself, and it would then count as its own nearest neighbour.
    distances[(indices == own) & (distances > 0) & (distances < np.inf)] = 0
    return _nearest(np.where(gaps, own, indices).astype(np.int32), distances, k)


def _reject_similarities(indices: Array, distances: Floats, name: str) -> None:
    """Searches list the best row first, so values that fall along every list are no distances."""
    rows = np.arange(0, len(indices), len(indices) // SAMPLE + 1)
    values, own = np.where(np.isinf(distances[rows]), np.nan, distances[rows]), indices[rows] == rows[:, None]
    steps = np.diff(values, axis=1)
    self_is_largest = (own & (values > values.mean(axis=1, keepdims=True))).any(axis=1).mean() > 0.5
    if self_is_largest or (not own.any() and (steps < 0).sum() > 100 * ((steps > 0).sum() + 1)):
        raise ValueError(
            f"{name} must hold distances, but its nearest neighbours have the largest values, as "
            "with similarities or inner products. Pass distances, such as 1 - similarity."
        )


def _nearest(indices: Ids, distances: Floats, k: int | None) -> Neighbors:
    """Keep the nearest `k` of each list, each once. The arguments are used up."""
    # A repeated neighbour would become a repeated edge.
    by_id = np.argsort(indices, axis=1, kind="stable")
    lines, places = np.nonzero(np.diff(np.take_along_axis(indices, by_id, axis=1), axis=1) == 0)
    distances[lines, by_id[lines, places + 1]], indices[lines, by_id[lines, places + 1]] = np.inf, lines
    return nearest_of(indices, distances, k)


def follows_metric(given: Neighbors, space: Space) -> bool:
    """Say whether the lists could come from a search of these rows under this metric, even a rough one.

    That is so if the metric puts their entries in the same order, or if they are its nearest rows.
    """
    ids, counted, stated, measured = _measured_sample(given, space)
    if not counted.any():
        return True
    if ((measured == 0) & (stated > 0.05 * stated[counted].mean()))[counted].mean() > 1 - MIN_AGREEMENT:
        return False  # the lists separate rows that X does not tell apart
    with np.errstate(invalid="ignore"):
        rising = counted[:, :-1] & counted[:, 1:] & (np.diff(stated) > ROUNDING * np.abs(stated[:, 1:]))
        if rising.sum() >= len(ids) and (np.diff(measured) > 0)[rising].mean() >= MIN_AGREEMENT:
            return True
    queries, k = space.rows[ids], min(stated.shape[1] + 1, space.rows.shape[0])
    nearest = enforce(space, queries, space.exact(queries, k), k, ids).distances
    radii = np.take_along_axis(nearest, np.minimum(counted.sum(axis=1, keepdims=True), k - 1), axis=1)
    return bool((measured <= (1 + ROUNDING) * radii)[counted].mean() >= MIN_AGREEMENT)


def has_true_distances(given: Neighbors, space: Space) -> bool:
    """Say whether the lists hold the very distances that the metric gives."""
    _, counted, stated, measured = _measured_sample(given, space)
    return bool(
        np.isclose(stated[counted], measured[counted], ROUNDING, 0).sum() >= MIN_AGREEMENT * counted.sum()
    )


def _measured_sample(given: Neighbors, space: Space) -> tuple[Ids, Array, Floats, Floats]:
    """Return some stored rows, which entries of their lists count, and the given and the true distances."""
    count, stored = len(given.indices), space.repeats.inverse
    rows = np.sort(np.random.default_rng(0).choice(count, min(count, SAMPLE), replace=False))
    listed, stated = given.indices[rows, :COMPARED], given.distances[rows, :COMPARED]
    counted = (listed != rows[:, None]) & np.isfinite(stated)
    return stored[rows], counted, stated, space.between(stored[rows], stored[listed])


def with_new_rows(given: Neighbors, index: GeneralizedIndex) -> Neighbors:
    """Extend lists to the rows that were added to `index`. Only a nearer new row displaces a given one."""
    space, known, stored = index.space, len(given.indices), index.space.repeats.inverse
    own = np.arange(len(index), dtype=np.int32)[:, None]
    kept = np.repeat(own, given.indices.shape[1], axis=1)
    lengths = np.full(kept.shape, np.inf, np.float32)
    kept[:known], lengths[known:, 0] = given.indices, 0
    # The given distances may be in other units, such as squares.
    for start in range(0, known, size := space.batch_size(kept.shape[1])):
        run = slice(start, min(start + size, known))
        measured = np.where(kept[run] == own[run], 0, space.between(stored[run], stored[kept[run]]))
        lengths[run] = np.where(np.isfinite(given.distances[run]), measured, np.inf)
    found = space.repeats.first[index.distinct_graph.indices[stored]]
    both_old = (own < known) & (found < known)
    return _nearest(
        np.hstack([kept, np.where(both_old, own, found)]),
        np.hstack([lengths, np.where(both_old, np.float32(np.inf), index.distinct_graph.distances[stored])]),
        min(index.n_neighbors, len(index)),
    )
