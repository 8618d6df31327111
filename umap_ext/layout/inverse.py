"""From points on the map back to rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from umap_ext.layout.tuning import BANDWIDTH_RANK, INVERSE_NEIGHBORS, INVERSE_RIDGE
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.threads import for_blocks, serial_blas, thread_count


@serial_blas
def invert(points: Floats, positions: Floats, restore: Callable[[Ids], Array], width: int) -> Floats:
    """Predict the row at each point, by a linear fit to the rows around it on the map."""
    k, out = min(INVERSE_NEIGHBORS, len(positions)), np.empty((len(points), width), np.float32)
    if len(points) <= 64:  # brute force beats building a tree
        near: Array = exact_euclidean(points, positions, k)
    else:
        tree = KDTree(positions, balanced_tree=False)
        near = np.asarray(tree.query(points, range(1, k + 1), workers=thread_count())[1])

    def blend(start: int, stop: int) -> None:
        weights = _weights(positions[near[start:stop]].astype(np.float64) - points[start:stop, None])
        used, places = np.unique(near[start:stop], return_inverse=True)
        blends = sparse.csr_matrix((weights.ravel(), places.ravel(), np.arange(stop - start + 1) * k))
        out[start:stop] = blends @ restore(used)

    for_blocks(blend, len(points), 2**21 // (k * max(width, 8 * positions.shape[1])))
    return out


def _weights(offsets: Array) -> Array:
    """Return those of local linear regression, with a Gaussian kernel and a ridge in squared bandwidths."""
    squared = np.einsum("qkd,qkd->qk", offsets, offsets)
    scale = np.maximum(squared[:, [min(BANDWIDTH_RANK, squared.shape[1] - 1)]], 1e-30)
    # The second factor matters only very near a fitted row, whose own position then gives that row.
    weights = np.exp(-squared / (2 * scale)) * (1 + 1e-3 / (squared / scale + 1e-12))
    weights /= weights.sum(axis=1, keepdims=True)
    mean = np.einsum("qk,qkd->qd", weights, offsets)
    centred = offsets - mean[:, None]
    ridge = INVERSE_RIDGE * scale[:, :, None] * np.eye(offsets.shape[2])
    spread = (centred * weights[:, :, None]).mT @ centred + ridge
    return weights * (1 - (centred @ np.linalg.solve(spread, mean[:, :, None]))[:, :, 0])
