"""What can be told about a row from its neighbours on the map, or from a few in the data."""

import numpy as np
from scipy.spatial import KDTree

from umap_ext.data.targets import UNLABELLED, Labels
from umap_ext.metrics.checks import labelled_rows
from umap_ext.metrics.pairwise import Pairwise
from umap_ext.runtime.arrays import Array, Ids
from umap_ext.runtime.threads import for_blocks, serial_blas, thread_count


def map_neighbors(Y: Array, ids: Array, k: int) -> Ids:
    """Return the `k` nearest other rows of each of `ids`."""
    near = KDTree(Y, balanced_tree=False).query(Y[ids], k + 1, workers=thread_count())[1]
    dropped = near == ids[:, None]
    dropped[:, -1] |= ~dropped.any(axis=1)  # among many copies, a row need not find itself
    return near[~dropped].reshape(len(ids), k).astype(np.int32)


def label_hits(Y: Array, labels: Labels, ids: Ids, k: int) -> Array:
    """Return the share of each row's nearest labelled rows that have its label; NaN if it has none."""
    known, asked = labelled_rows(labels), labels.codes[ids] != UNLABELLED
    if k >= len(known):
        raise ValueError(f"k={k} needs more than the {len(known)} rows that have a label")
    near = known[map_neighbors(Y[known], np.searchsorted(known, ids[asked]), k)]
    hits = np.full(len(ids), np.nan)
    hits[asked] = (labels.codes[near] == labels.codes[ids[asked], None]).mean(axis=1)
    return hits


def centroid_hits(Y: Array, labels: Labels, ids: Ids) -> Array:
    """Return 1 for each row whose nearest class centroid is its own, else 0; NaN if it has no label."""
    known = labelled_rows(labels)
    codes, own = labels.codes[known], labels.codes[ids]
    centroids = np.column_stack([np.bincount(codes, column) for column in Y[known].T])
    nearest = KDTree(centroids / np.bincount(codes)[:, None]).query(Y[ids], workers=thread_count())[1]
    return np.where(own == UNLABELLED, np.nan, nearest == own)


@serial_blas
def rotation_errors(data: Pairwise, Y: Array, neighbors: Ids) -> Array:
    """Return each neighbourhood's local Procrustes error; NaN where its rows are all one point.

    The error needs only the neighbours' inner products, so it serves sparse rows and any metric.
    """

    def measure(start: int, stop: int) -> Array:
        products, embedded = _inner_products(data, neighbors[start:stop]), Y[neighbors[start:stop]]
        embedded -= embedded.mean(axis=1, keepdims=True)
        overlaps = np.linalg.eigvalsh(embedded.mT @ products @ embedded)
        spread = np.trace(products, axis1=1, axis2=2)
        error = spread + (embedded**2).sum(axis=(1, 2)) - 2 * np.sqrt(np.maximum(overlaps, 0)).sum(axis=1)
        return np.maximum(error, 0) / np.where(spread > 0, spread, np.nan)

    return np.concatenate(for_blocks(measure, len(neighbors), min(256, 2**20 // neighbors.shape[1] ** 2)))


def _inner_products(data: Pairwise, neighbors: Ids) -> Array:
    """Recover the inner products of centred rows from their distances, as classical MDS does."""
    k = neighbors.shape[1]
    products = np.zeros((len(neighbors), k, k))
    for place in range(1, k):
        products[:, place, :place] = data.between(neighbors[:, place], neighbors[:, :place])
    products = -((products + products.mT) ** 2) / 2
    for axis in (1, 2):
        products -= products.mean(axis=axis, keepdims=True)
    if data.is_euclidean:
        return products
    values, vectors = np.linalg.eigh(products)  # keep the part that some Euclidean rows could have
    return (vectors * np.maximum(values, 0)[:, None]) @ vectors.mT
