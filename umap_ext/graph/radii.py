"""densMAP's local radii, in the data and on the map."""

import numpy as np
from scipy import sparse

from umap_ext.graph.fuzzy import as_matrix, build_fuzzy_graph
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.runtime.arrays import Array, Csr, Floats


def neighbor_distances(neighbors: Neighbors) -> Csr:
    """Return a symmetric matrix of the distance between each two rows of which one lists the other."""
    finite = np.where(np.isfinite(neighbors.distances), neighbors.distances, np.float32(0))
    directed = as_matrix(np.ascontiguousarray(neighbors.indices), finite, len(finite))
    return directed.maximum(directed.T)


def edge_lengths(neighbors: Neighbors, edges: Csr) -> Csr:
    """Return the distance along each edge. One that only the targets added counts as 0."""
    return sparse.csr_matrix(neighbor_distances(neighbors).multiply(edges > 0))


def log_radii(neighbors: Neighbors, edges: Csr, power: int) -> Array:
    """Return the log of each vertex's weighted mean of `distance ** power`, or NaN if it has no edge."""
    totals = edge_lengths(neighbors, edges).astype(np.float64).power(power).multiply(edges).sum(axis=1)
    with np.errstate(invalid="ignore"):
        means = np.asarray(totals / edges.sum(axis=1)).ravel()
    # umap-learn's floor, lowered for rows so close together that it would hide their radii.
    floor = 1e-8 * min(np.median(means[means > 0]), 1) if (means > 0).any() else 1e-8
    return np.log(floor + means).astype(np.float32)


def log_radii_on_map(positions: Floats, n_neighbors: int, power: int, seed: int) -> Array:
    neighbors = GeneralizedIndex(positions, n_neighbors, random_state=seed, n_jobs=None).neighbor_graph
    return log_radii(neighbors, build_fuzzy_graph(neighbors).edges, power)
