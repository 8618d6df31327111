"""Check neighbour lists that the user has computed."""

import warnings
from typing import Any

import numpy as np

from umap_ext.neighbors.contract import Neighbors


def check_given(precomputed_knn: Any, count: int, k: int) -> Neighbors | None:
    """Return the nearest `k` of umap-learn's `precomputed_knn`, or None if there is none that fits."""
    if precomputed_knn is None:
        return None
    if len(precomputed_knn) not in (2, 3):
        raise ValueError("precomputed_knn must be (indices, distances), with or without a third item")
    if precomputed_knn[0] is None and precomputed_knn[1] is None:
        return None
    indices, distances = np.asarray(precomputed_knn[0]), np.asarray(precomputed_knn[1])
    if indices.ndim != 2 or indices.shape != distances.shape or indices.dtype.kind not in "iu":
        raise ValueError(
            "precomputed_knn must hold integer indices and distances of one two-dimensional shape, "
            f"not {indices.dtype} {indices.shape} and {distances.dtype} {distances.shape}"
        )
    if len(indices) != count or indices.shape[1] < min(k, count):
        warnings.warn(
            f"precomputed_knn has shape {indices.shape}, but {count} rows with {k} neighbours are needed. "
            "The neighbours are searched for instead.",
            stacklevel=4,
        )
        return None
    if indices.min() < -1 or indices.max() >= count:
        raise ValueError(f"precomputed_knn has an index outside -1 to {count - 1}")
    distances = np.where(indices < 0, np.inf, distances).astype(np.float32)
    if np.isnan(distances).any():
        raise ValueError("precomputed_knn has a distance that is NaN")
    own = np.arange(count)[:, None]
    indices = np.where(indices < 0, own, indices).astype(np.int32)
    # A repeated neighbour would become a repeated edge.
    by_id = np.argsort(indices, axis=1, kind="stable")
    lines, places = np.nonzero(np.diff(np.take_along_axis(indices, by_id, axis=1), axis=1) == 0)
    distances[lines, by_id[lines, places + 1]], indices[lines, by_id[lines, places + 1]] = np.inf, lines
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return Neighbors(*(np.take_along_axis(table, nearest, axis=1) for table in (indices, distances)))
