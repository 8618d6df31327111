"""Compare two maps of the same rows, whatever their position, size, rotation and reflection."""

from typing import Any

import numpy as np
from scipy.spatial import procrustes

from umap_ext.metrics.checks import check_map
from umap_ext.runtime.arrays import Array


def procrustes_distance(A: Any, B: Any) -> float:
    """Return the squared error left when `B` is fitted onto `A`: 0 for the same shape, at most 1.

    Two seeds already give different maps, so read it beside the distance between two such runs.

    Parameters
    ----------
    A, B : array-like of shape (n_samples, n_components)

    Examples
    --------
    >>> from umap_ext import metrics
    >>> round(metrics.procrustes_distance([[0, 0], [1, 0], [0, 2]], [[5, 5], [5, 8], [11, 5]]), 9)
    0.0
    """
    return float(procrustes(*_check_pair(A=A, B=B))[2])


def procrustes_align(Y: Any, reference: Any) -> Array:
    """Return `Y` moved, scaled, rotated and reflected to lie as near to `reference` as it can.

    Parameters
    ----------
    Y, reference : array-like of shape (n_samples, n_components)

    Examples
    --------
    >>> from umap_ext import metrics
    >>> metrics.procrustes_align([[5, 5], [5, 8], [11, 5]], [[1, 1], [2, 1], [1, 3]]).round(6).tolist()
    [[1.0, 1.0], [2.0, 1.0], [1.0, 3.0]]
    """
    Y, reference = _check_pair(Y=Y, reference=reference)
    centre = reference.mean(axis=0)
    return procrustes(reference, Y)[1] * np.linalg.norm(reference - centre) + centre


def _check_pair(**maps: Any) -> tuple[Array, Array]:
    first, second = (check_map(positions, name) for name, positions in maps.items())
    if first.shape != second.shape:
        raise ValueError(f"{' and '.join(maps)} must have one shape, not {first.shape} and {second.shape}")
    for name, positions in zip(maps, (first, second), strict=True):
        if (positions == positions[0]).all():
            raise ValueError(f"{name} has no shape to compare: all its rows lie on one point")
    return first, second
