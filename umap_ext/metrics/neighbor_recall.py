"""Compare a neighbour graph with the exact one."""

from typing import Any

import numpy as np

from umap_ext.runtime.arrays import Array
from umap_ext.runtime.threads import for_blocks


def recall(
    indices: Any,
    exact_indices: Any,
    *,
    distances: Any = None,
    exact_distances: Any = None,
    per_row: bool = False,
) -> Any:
    """Return k-recall@k: the share of each row's k true neighbours that were found.

    Parameters
    ----------
    indices : array-like of shape (n_samples, k)
        The neighbours found. -1 is a gap, and a neighbour listed twice counts once.
    exact_indices : array-like of shape (n_samples, k or more)
        The true neighbours, nearest first.
    distances, exact_distances : array-like, optional
        Their true distances. Given both, a neighbour that ties with the last true one counts as found.
    per_row : bool, default=False
        Return each row's recall instead of the mean.

    Returns
    -------
    float, or ndarray of shape (n_samples,)

    Examples
    --------
    >>> from umap_ext import metrics
    >>> metrics.recall([[0, 1], [1, 3]], [[0, 1], [1, 2]])
    0.75
    >>> metrics.recall([[1, 3]], [[1, 2]], distances=[[0, 5]], exact_distances=[[0, 5]])
    1.0
    """
    found, exact = _check_ids(indices, "indices"), _check_ids(exact_indices, "exact_indices")
    count, k = found.shape
    if len(exact) != count or exact.shape[1] < k:
        raise ValueError(f"indices of shape {found.shape} need as many exact_indices, not {exact.shape}")
    tied = np.zeros(found.shape, bool)
    if distances is not None or exact_distances is not None:
        if np.shape(distances) != found.shape or np.shape(exact_distances) != exact.shape:
            raise ValueError("Give both distances and exact_distances, each in the shape of its indices")
        tied = np.asarray(distances) <= np.asarray(exact_distances)[:, k - 1 : k]

    def count_found(start: int, stop: int) -> Array:
        listed = found[start:stop]
        right = np.hstack([exact[start:stop, :k], np.where(tied[start:stop], listed, -1)])
        return _distinct(listed) + _distinct(right) - _distinct(np.hstack([listed, right]))

    shares = np.concatenate(for_blocks(count_found, count, 2**17 // k)) / k
    return shares if per_row else float(shares.mean())


def _check_ids(ids: Any, name: str) -> Array:
    ids = np.asarray(ids)
    if ids.ndim != 2 or not ids.size or ids.dtype.kind not in "iu":
        raise ValueError(f"{name} must be a table of row numbers, not {ids.dtype} of shape {ids.shape}")
    return ids.astype(np.int64) if ids.dtype.kind == "u" else ids


def _distinct(ids: Array) -> Array:
    """Count the different row numbers for each row."""
    ids = np.sort(ids, axis=1)
    return ((np.diff(ids, axis=1, prepend=-1) != 0) & (ids >= 0)).sum(axis=1)
