"""Data and independent answers that the tests share."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from umap_ext import Backend


class TreeBackend(Backend):
    """A user's own index."""

    def build(self, task):
        self.tree = KDTree(task.space.rows)

    def search(self, queries, k):
        return self.tree.query(queries, range(1, k + 1))[1]


BACKENDS = {
    "auto": {},
    "exact": {"nearest_neighbor_backend": "exact"},
    "partition": {"nearest_neighbor_backend": "partition"},
    "pynndescent": {"use_pynndescent": True},
    "hnsw": {"faiss_index_factory_str": "HNSW16"},
    "ivfpq": {"faiss_index_factory_str": "Pad64,IVF8,PQ16x4fs"},
    "custom": {"nearest_neighbor_backend": TreeBackend()},
}


def blobs(count, width=20, centres=6, seed=0, gap=6.0):
    """Clusters that each lie near a 4-dimensional plane of their own."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(centres, size=count)
    planes, middles = rng.normal(size=(centres, 4, width)) / 2, rng.normal(size=(centres, width)) * gap
    X = middles[labels] + np.einsum("ij,ijk->ik", rng.normal(size=(count, 4)), planes[labels])
    return (X + 0.05 * rng.normal(size=X.shape)).astype(np.float32), labels


def true_recall(X, indices, queries=None, metric="euclidean", rows=300):
    """Recall on the first rows, by brute force in float64. A tie counts as found."""
    distances = cdist((X if queries is None else queries)[:rows], X, metric)
    radius = np.sort(distances, axis=1)[:, [indices.shape[1] - 1]]
    return (np.take_along_axis(distances, indices[:rows], axis=1) <= radius * (1 + 1e-5) + 1e-7).mean()


def label_agreement(positions, labels, reference=None, reference_labels=None, k=5):
    """The share of a point's nearest map neighbours that have its label."""
    if reference is None:
        return (labels[KDTree(positions).query(positions, k + 1)[1][:, 1:]] == labels[:, None]).mean()
    return (reference_labels[KDTree(reference).query(positions, k)[1]] == labels[:, None]).mean()


def reach(positions):
    radii = np.linalg.norm(positions - np.median(positions, axis=0), axis=1)
    return radii.max() / np.quantile(radii, 0.9)
