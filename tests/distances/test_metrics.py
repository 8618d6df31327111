import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import cosine_distances, haversine_distances
from sklearn.neighbors import kneighbors_graph

from tests.samples import blobs, true_recall
from umap_ext import GeneralizedIndex
from umap_ext.distances.compiled import plain_distance
from umap_ext.distances.table import METRICS
from umap_ext.neighbors.brute_force import exact_sparse

RNG = np.random.default_rng(0)
POSITIVE = RNG.random((150, 12)) * (RNG.random((150, 12)) < 0.7) + np.eye(150, 12)
WEIGHTS, MIXING = RNG.random(12) + 0.5, RNG.normal(size=(12, 12))
INVERSE = MIXING @ MIXING.T


def hellinger(X):
    roots = np.sqrt(X / X.sum(axis=1, keepdims=True))
    return cdist(roots, roots) / 2**0.5


def scipy_metric(name, **options):
    return lambda X: cdist(X, X, name, **options)


@numba.njit
def scaled_gap(x, y, factor=1.0):
    return factor * np.abs(x - y).max()


def gap_with_gradient(x, y):
    return np.abs(x - y).max(), x - y


CASES = [
    *(
        (name, None, scipy_metric(name))
        for name in ("sqeuclidean", "cosine", "correlation", "chebyshev", "canberra")
    ),
    ("l1", None, scipy_metric("cityblock")),
    ("minkowski", {"p": 3}, scipy_metric("minkowski", p=3)),
    ("minkowski", {"p": 1}, scipy_metric("cityblock")),
    ("wminkowski", {"w": WEIGHTS}, scipy_metric("minkowski", w=WEIGHTS)),
    ("wminkowski", {"p": 1, "w": WEIGHTS}, scipy_metric("minkowski", p=1, w=WEIGHTS)),
    ("wminkowski", {"p": 3, "w": WEIGHTS}, scipy_metric("minkowski", p=3, w=WEIGHTS)),
    ("seuclidean", {"sigma": WEIGHTS}, scipy_metric("seuclidean", V=WEIGHTS)),
    ("mahalanobis", {"vinv": INVERSE}, scipy_metric("mahalanobis", VI=INVERSE)),
    ("spearmanr", None, lambda X: 1 - spearmanr(X, axis=1)[0]),
    ("hellinger", None, hellinger),
    ("jaccard", None, lambda X: cdist(X > 0, X > 0, "jaccard")),
    (scaled_gap, {"factor": 2.0}, lambda X: 2 * cdist(X, X, "chebyshev")),
    (gap_with_gradient, None, scipy_metric("chebyshev")),
]


def assert_nearest(graph, distances):
    np.testing.assert_allclose(graph.distances, np.sort(distances)[:, :8], rtol=1e-4, atol=2e-6)
    np.testing.assert_allclose(
        graph.distances, np.take_along_axis(distances, graph.indices, 1), rtol=1e-4, atol=2e-6
    )


@pytest.mark.parametrize(("metric", "kwds", "oracle"), CASES)
def test_dense_metrics_match_scipy(metric, kwds, oracle):
    index = GeneralizedIndex(POSITIVE, 8, metric, kwds)
    assert_nearest(index.neighbor_graph, oracle(POSITIVE))
    restored = index.space.restore(index.space.repeats.inverse)
    np.testing.assert_allclose(restored, POSITIVE, atol=1e-6)


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [
        ("euclidean", scipy_metric("euclidean")),
        ("cosine", scipy_metric("cosine")),
        ("hellinger", hellinger),
        ("manhattan", scipy_metric("cityblock")),
        ("jaccard", lambda X: cdist(X > 0, X > 0, "jaccard")),
        ("hamming", scipy_metric("hamming")),
    ],
)
def test_sparse_metrics_match_scipy(metric, oracle):
    X = sparse.random(200, 400, 0.04, format="coo", rng=0)
    index, distances = GeneralizedIndex(X.tocsr()[:150], 8, metric), oracle(X.toarray())
    assert_nearest(index.neighbor_graph, distances[:150, :150])
    assert_nearest(index.query(X.tocsc()[150:]), distances[150:, :150])
    assert_nearest(index.query(X.toarray()[150:]), distances[150:, :150])


@given(
    st.integers(0, 10**6),
    st.sampled_from(["euclidean", "manhattan", "jaccard", "dice", "sokalsneath"]),
    st.integers(1, 70),
)
def test_the_sparse_kernels_find_the_nearest_of_signed_sparse_rows(seed, metric, count):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(count + 60, 30)) * (rng.random((count + 60, 30)) < 0.15)).astype(np.float32)
    X[:, 0] += ~X.any(axis=1)
    rows, order = sparse.csr_matrix(X), METRICS[metric].sparse_kernel
    found = exact_sparse(rows[:count], rows[count:], 5, order)
    given = X if metric in ("euclidean", "manhattan") else X != 0
    distances = cdist(given[:count], given[count:], metric.replace("manhattan", "cityblock"))
    nearest = np.sort(distances, axis=1)[:, : found.shape[1]]
    np.testing.assert_allclose(np.take_along_axis(distances, found, axis=1), nearest, atol=1e-4)


def test_haversine_and_bits():
    places = RNG.uniform(-1.5, 1.5, (200, 2)) * [1, 2]
    assert_nearest(GeneralizedIndex(places, 8, "haversine").neighbor_graph, haversine_distances(places))
    bits = RNG.random((100, 64)) < 0.5
    graph = GeneralizedIndex(np.packbits(bits, axis=1), 8, "bit_hamming").neighbor_graph
    assert_nearest(graph, 64 * cdist(bits, bits, "hamming"))
    graph = GeneralizedIndex(np.packbits(bits, axis=1), 8, "bit_jaccard").neighbor_graph
    assert_nearest(graph, cdist(bits, bits, "jaccard"))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_zero_row_is_at_cosine_distance_one(form):
    X = np.zeros((8, 100))
    X[1:, :2] = RNG.normal(size=(7, 2))
    distances = cosine_distances(X)
    np.fill_diagonal(distances, 0)
    assert_nearest(GeneralizedIndex(form(X), 8, "cosine").neighbor_graph, distances)


def test_precomputed_distances_dense_and_sparse():
    X = blobs(300)[0]
    X[10:200] = X[3]
    distances = cdist(X, X)
    index = GeneralizedIndex(distances[:250, :250], 8, "precomputed")
    assert_nearest(index.neighbor_graph, distances[:250, :250])
    assert_nearest(index.query(distances[250:, :250]), distances[250:, :250])
    distinct = blobs(300)[0]
    stored = kneighbors_graph(distinct, 7, mode="distance")
    assert_nearest(GeneralizedIndex(stored, 8, "precomputed").neighbor_graph, cdist(distinct, distinct))


@pytest.mark.parametrize("factor", [1e-25, 1e-8, 1e8, 1e25])
def test_any_scale_gives_the_same_neighbours(factor):
    graph = GeneralizedIndex(POSITIVE * factor, 8).neighbor_graph
    np.testing.assert_allclose(graph.distances / factor, np.sort(cdist(POSITIVE, POSITIVE))[:, :8], rtol=1e-4)


def test_manhattan_above_the_exact_size():
    X = blobs(8000, 40)[0]
    index = GeneralizedIndex(X, metric="manhattan", random_state=0)
    assert index.backend.name == "partition"
    assert true_recall(X, index.neighbor_graph.indices, metric="cityblock") > 0.95


def test_nan_reaches_only_a_metric_that_allows_it():
    def skipping(x, y):
        return np.nansum(np.abs(x - y))

    X = POSITIVE + 1
    X[3, 4] = np.nan
    with pytest.raises(ValueError, match="NaN, first in row 3, column 4"):
        GeneralizedIndex(X, 8, skipping)
    graph = GeneralizedIndex(X, 8, skipping, ensure_all_finite="allow-nan").neighbor_graph
    assert_nearest(graph, np.nansum(np.abs(X[:, None] - X), axis=2))


def test_a_function_is_bound_to_its_arguments_once():
    weighted = numba.njit(lambda x, y, weights: (weights * np.abs(x - y)).sum())
    first, again, other = (plain_distance(weighted, (np.full(2, weight),)) for weight in (1.0, 1.0, 2.0))
    assert first is again
    assert (first(np.zeros(2), np.ones(2)), other(np.zeros(2), np.ones(2))) == (2, 4)
