"""From points on the map back to rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.threads import for_blocks, serial_blas, thread_count

NEIGHBORS = 40
BANDWIDTH_RANK = 12  # the kernel is as wide as the distance to this neighbour
RIDGE = 0.05  # in squared bandwidths
FEW_POINTS = 64  # brute force beats building a tree


@serial_blas
def invert(points: Floats, positions: Floats, restore: Callable[[Ids], Array], width: int) -> Floats:
    """Predict the row at each point, by a linear fit to the rows around it on the map."""
    k, out = min(NEIGHBORS, len(positions)), np.empty((len(points), width), np.float32)
    if len(points) <= FEW_POINTS:
        near = exact_euclidean(points, positions, k)
    else:
        near = KDTree(positions, balanced_tree=False).query(points, range(1, k + 1), workers=thread_count())[
            1
        ]

    def blend(start: int, stop: int) -> None:
        weights = _weights(positions[near[start:stop]].astype(np.float64) - points[start:stop, None])
        used, places = np.unique(near[start:stop], return_inverse=True)
        out[start:stop] = sparse.csr_matrix(
            (weights.ravel(), places.ravel(), np.arange(stop - start + 1) * k)
        ) @ restore(used)

    for_blocks(blend, len(points), 2**21 // (k * max(width, 8 * positions.shape[1])))
    return out


def _weights(offsets: Array) -> Array:
    squared = np.einsum("qkd,qkd->qk", offsets, offsets)
    scale = np.maximum(squared[:, [min(BANDWIDTH_RANK, squared.shape[1] - 1)]], 1e-30)
    # The second factor matters only very near a fitted row, whose own position then gives that row.
    weights = np.exp(-squared / (2 * scale)) * (1 + 1e-3 / (squared / scale + 1e-12))
    weights /= weights.sum(axis=1, keepdims=True)
    mean = np.einsum("qk,qkd->qd", weights, offsets)
    centred = offsets - mean[:, None]
    spread = (centred * weights[:, :, None]).mT @ centred + RIDGE * scale[:, :, None] * np.eye(
        offsets.shape[2]
    )
    return weights * (1 - (centred @ np.linalg.solve(spread, mean[:, :, None]))[:, :, 0])
