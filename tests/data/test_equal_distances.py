import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph

from tests.samples import blobs
from umap_ext import UMAP, GeneralizedIndex

X, CHAIN = blobs(200)[0], np.arange(59)


def chained():
    distances = cdist(X, X)
    distances[CHAIN, CHAIN + 1] = distances[CHAIN + 1, CHAIN] = 0
    return distances


def nearest(distances, k=15):
    indices = np.argsort(distances - np.eye(*distances.shape), kind="stable")[:, :k]
    return indices, np.take_along_axis(distances, indices, axis=1)


def as_sparse(distances, k=15):
    indices, values = nearest(distances, k)
    return sparse.csr_matrix(
        (values.ravel(), indices.ravel(), np.arange(len(values) + 1) * k), distances.shape
    )


def places(positions):
    return len(np.unique(positions, axis=0))


@pytest.mark.parametrize("form", [np.asarray, as_sparse])
def test_a_chain_of_zeros_merges_nothing(form):
    model = UMAP(metric="precomputed", n_epochs=20, random_state=0).fit(matrix := form(chained()))
    assert places(model.embedding_) == len(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).transform(matrix), model.embedding_)


def test_nor_does_one_in_given_lists():
    model = UMAP(precomputed_knn=nearest(chained()), n_epochs=20, random_state=0)
    assert places(model.fit_transform(np.arange(200)[:, None] // 100)) == len(X)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 40), st.booleans(), st.booleans())
def test_copies_are_the_rows_with_equal_distances(seed, count, symmetric, stored):
    random = np.random.default_rng(seed)
    points = random.random((count, 2))
    distances = cdist(points, points)
    distances[random.random(distances.shape) < 0.1] = 0
    drawn = random.integers(count, size=count)
    distances = (np.minimum(distances, distances.T) if symmetric or stored else distances)[
        np.ix_(drawn, drawn)
    ]
    index = GeneralizedIndex(as_sparse(distances, count) if stored else distances, 2, "precomputed")
    expected = (cdist(distances, distances) == 0) & (cdist(distances.T, distances.T) == 0)
    inverse = index.space.repeats.inverse
    np.testing.assert_array_equal(inverse[:, None] == inverse, expected)


@pytest.mark.filterwarnings("ignore:.*no neighbour")
@pytest.mark.parametrize("form", ["rounded", "lists", "given lists of other rows"])
def test_true_copies_still_coincide(form):
    rows = X[np.r_[0:200, [3] * 40, 7]].astype(np.float64)
    model, fitted = UMAP(metric="precomputed", n_epochs=20, random_state=0), cdist(rows, rows)
    if form == "rounded":
        fitted *= np.random.default_rng(0).uniform(1, 1 + 2e-7, fitted.shape)
    elif form == "lists":
        fitted = kneighbors_graph(fitted, 14, mode="distance", metric="precomputed")
    else:
        model.set_params(metric="euclidean", precomputed_knn=nearest(cdist(rows[:, :2], rows[:, :2])))
        fitted = rows
    positions = model.fit_transform(fitted)
    assert (places(positions), places(positions[np.r_[3, 200:240]])) == (200, 1)


def test_a_list_keeps_its_edge_to_a_later_copy():
    rows = np.array([[0.0], [0.0], [1.0], [1.5], [4.0]])
    index = GeneralizedIndex(cdist(rows, rows), 2, "precomputed")
    assert index.query(sparse.csr_matrix([[0, 0.25, 0.75, 0, 0]]), 1).distances[0, 0] == 0.25


def test_a_query_is_a_fitted_row_only_if_all_its_distances_are():
    distances = pairwise_distances(X) + 1e-4 * np.eye(len(X))
    model = UMAP(metric="precomputed", n_epochs=20, random_state=0).fit(distances)
    np.testing.assert_array_equal(model.transform(distances), model.embedding_)
    queries = cdist(X[50:60] + 0.1, X)
    queries[:, 0] = 0
    assert not (model.transform(queries) == model.embedding_[0]).all(axis=1).any()
