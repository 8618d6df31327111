"""What the graph joins firmly stays joined."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.stats import rankdata

from umap_ext import UMAP


def widest_gap(positions):
    """Between two parts that each hold a twentieth of the rows."""
    merges = linkage(positions, "single")
    sizes = np.concatenate([np.ones(len(positions)), merges[:, 3]])
    return merges[sizes[merges[:, :2].astype(int)].min(axis=1) >= len(positions) / 20, 2].max()


def held_by_short_edges(model):
    """The share of the rows in the largest part that edges of under a tenth of the map's width join."""
    heads, tails = model.graph_.nonzero()
    positions = model.embedding_
    short = np.linalg.norm(positions[heads] - positions[tails], axis=1) < np.ptp(positions, axis=0).max() / 10
    links = csr_matrix((np.ones(short.sum()), (heads[short], tails[short])), model.graph_.shape)
    return np.bincount(connected_components(links)[1]).max() / len(positions)


def star(rng, count):
    """Six arms, each thinnest at its middle."""
    return np.eye(6)[rng.integers(6, size=count)] * 14 * rng.beta(0.4, 0.5, (count, 1))


def dumbbell(rng, count):
    """A band between a large and a small cluster."""
    return 12 * rng.uniform(-1.8, 1.7, (count, 1)).clip(0, 1)


def fork(rng, count):
    """A dense root, and two branches that end in clusters."""
    along = 14 * rng.uniform(-1, 1.5, (count, 1)).clip(0, 1)
    return np.hstack([along, np.maximum(along - 4, 0) * rng.choice([-0.7, 0.7], (count, 1))])


@pytest.mark.parametrize("shape", [star, dumbbell, fork])
def test_a_continuum_is_whole_at_every_seed(shape):
    rng = np.random.default_rng(0)
    skeleton, X = shape(rng, 3000), rng.normal(size=(3000, 30))
    X[:, : skeleton.shape[1]] += skeleton
    for seed in range(8):
        model = UMAP(random_state=seed).fit(X)
        assert widest_gap(model.embedding_) < 0.04 * np.ptp(model.embedding_, axis=0).max()
        assert held_by_short_edges(model) > 0.99


@pytest.mark.parametrize("levels", [(0, 1), (0, 1, 2), (0, 1, 10, 12)])
@pytest.mark.parametrize("columns", [1, 2])
def test_gaps_among_numeric_targets_order_a_cluster_without_splitting_it(levels, columns):
    rng = np.random.default_rng(0)
    clusters, y = np.arange(1500) % 3, rng.choice(levels, 1500)
    X = rng.normal(size=(1500, 20)) + 15 * np.eye(3, 20)[clusters]
    for seed in range(3):
        positions = UMAP(target_metric="l2", random_state=seed).fit_transform(X, np.tile(y[:, None], columns))
        assert max(widest_gap(positions[clusters == cluster]) for cluster in range(3)) < 0.6
        ranks = rankdata(y)
        nearby = np.abs(ranks[KDTree(positions).query(positions, 6)[1][:, 1:]] - ranks[:, None]).mean()
        assert nearby < 0.4 * np.abs(ranks - rng.permutation(ranks)).mean()


@pytest.mark.parametrize("n_neighbors", [30, 60])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_gap_among_numeric_targets_splits_no_cluster_with_more_neighbours(n_neighbors, noise):
    rng = np.random.default_rng(0)
    clusters, y = np.arange(1500) % 3, rng.normal(rng.integers(2, size=1500), noise)
    X = rng.normal(size=(1500, 20)) + 15 * np.eye(3, 20)[clusters]
    for seed in range(2):
        positions = UMAP(n_neighbors, target_metric="l2", random_state=seed).fit_transform(X, y)
        assert max(widest_gap(positions[clusters == cluster]) for cluster in range(3)) < 0.6
