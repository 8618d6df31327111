import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.spatial.distance import cdist

from tests.samples import TreeBackend, blobs, true_recall
from umap_ext import Backend, GeneralizedIndex


def assert_contract(X, graph, metric="euclidean"):
    indices, distances = graph
    assert (indices.dtype, distances.dtype) == (np.int32, np.float32)
    assert (indices[:, 0] == np.arange(len(X))).all()
    assert (distances[:, 0] == 0).all()
    assert (np.diff(distances, axis=1) >= 0).all()
    assert (np.diff(np.sort(indices, axis=1), axis=1) > 0).all()
    assert indices.min() >= 0
    true = np.take_along_axis(cdist(X[:300], X, metric), indices[:300], axis=1)
    np.testing.assert_allclose(distances[:300], true, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_graph_query_update_and_pickle(backend, metric):
    X = blobs(3300)[0]
    X[100:160] = X[7]
    index = GeneralizedIndex(X[:2500], 12, metric, random_state=0, **backend).prepare()
    assert_contract(X[:2500], index.neighbor_graph, metric)
    assert true_recall(X[:2500], index.neighbor_graph.indices, metric=metric) > 0.94
    assert index.times["total"] == pytest.approx(
        index.times["index_creation"] + index.times["knn_construction"]
    )

    answer = index.query(X[2500:], 20)
    assert true_recall(X[:2500], answer.indices, X[2500:], metric) > 0.93
    np.testing.assert_array_equal(index.query(X[2503:2504], 20).indices, answer.indices[3:4])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(index)).query(X[2500:], 20), answer)

    assert index.update(X[2500:]) is index
    assert_contract(X, index.neighbor_graph, metric)
    assert true_recall(X, index.neighbor_graph.indices, metric=metric) > 0.94


small_tables = arrays(
    np.float64, st.tuples(st.integers(1, 60), st.integers(1, 20)), elements=st.integers(-3, 3).map(float)
)


@given(small_tables, st.integers(1, 20), st.sampled_from(["exact", "partition"]), st.booleans())
def test_small_tied_tables_match_brute_force(X, k, name, as_sparse):
    index = GeneralizedIndex(
        sparse.csr_array(X) if as_sparse else X, k, nearest_neighbor_backend=name, target_recall=1.0
    )
    assert_contract(X, index.neighbor_graph)
    np.testing.assert_allclose(index.neighbor_graph.distances, np.sort(cdist(X, X))[:, :k], rtol=1e-6)


def test_exact_search_is_exact_in_tight_clusters_far_apart():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(5000, 24)) + 5000 * rng.normal(size=(4, 24))[rng.integers(4, size=5000)]).astype(
        "f"
    )
    assert (
        true_recall(X, GeneralizedIndex(X, nearest_neighbor_backend="exact").neighbor_graph.indices) > 0.999
    )


class Forgetful(Backend):
    def build(self, task):
        pass

    def search(self, queries, k):
        return np.tile([3, 3, -1], (len(queries), 1))


class Lost(Forgetful):
    def search(self, queries, k):
        return np.full((len(queries), k), 10**6)


class Arbitrary(Forgetful):
    def search(self, queries, k):
        return np.tile(np.arange(k + 1), (len(queries), 1))


def test_short_and_repeated_candidates_are_made_good():
    X = blobs(200)[0]
    graph = GeneralizedIndex(X, nearest_neighbor_backend=Forgetful()).neighbor_graph
    assert_contract(X, graph)
    assert true_recall(X, graph.indices) == 1


def test_recall_is_measured_and_a_missed_target_is_reported():
    X = blobs(600)[0]
    with pytest.warns(UserWarning, match=r"recall of 0\.\d+, short of target_recall=0.9"):
        index = GeneralizedIndex(X, nearest_neighbor_backend=Arbitrary(), target_recall=0.9)
    assert index.recall == pytest.approx(true_recall(X, index.neighbor_graph.indices, rows=600))


@pytest.mark.parametrize("options", [{}, {"use_pynndescent": True}, {"use_pynndescent": False}])
def test_a_stated_target_is_met_on_hard_data(options):
    X = np.random.default_rng(0).normal(size=(8000, 40)).astype(np.float32)
    index = GeneralizedIndex(X, target_recall=0.99, random_state=0, **options)
    assert true_recall(X, index.neighbor_graph.indices, rows=1000) > 0.98


@pytest.mark.parametrize(
    ("count", "width", "options", "name"),
    [
        (1500, 30, {}, "exact"),
        (9000, 30, {}, "partition"),
        (1500, 30, {"force_approximation_algorithm": True}, "partition"),
        (1500, 30, {"metric": "chebyshev"}, "exact"),
    ],
)
def test_the_automatic_choice(count, width, options, name):
    assert GeneralizedIndex(blobs(count, width)[0], **options).backend.name == name


def test_a_failed_update_changes_nothing(backend):
    X = blobs(400)[0]
    index = GeneralizedIndex(X, random_state=0, **backend)
    before = index.query(X[:20] + 0.1)
    with pytest.raises(ValueError, match="NaN, first in row 0, column 0"):
        index.update(X[:5] * np.nan)
    assert len(index) == 400
    np.testing.assert_array_equal(index.query(X[:20] + 0.1), before)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"use_pynndescent": True, "faiss_index_factory_str": "HNSW32"}, "contradict"),
        ({"use_pynndescent": False, "nearest_neighbor_backend": "pynndescent"}, "contradict"),
        ({"nearest_neighbor_backend": "exact", "faiss_kwds": {"nprobe": 2}}, "contradict"),
        ({"nearest_neighbor_backend": TreeBackend(), "use_pynndescent": True}, "contradict"),
        ({"nearest_neighbor_backend": "annoy"}, "nearest_neighbor_backend must be"),
        ({"nearest_neighbor_backend": Lost()}, "id outside"),
        ({"nearest_neighbor_backend": "partition", "metric": "chebyshev"}, "partition backend needs"),
        ({"metric": "precomputed", "use_pynndescent": True}, "need no index"),
        ({"metric": "precomputed"}, "square"),
        ({"metric": "euclidian"}, "Unknown metric"),
        ({"metric": "cosine", "metric_kwds": {"p": 3}}, "takes no p"),
        ({"metric": "mahalanobis", "metric_kwds": {"vinv": np.eye(3)}}, "shape"),
        ({"metric": "hellinger"}, "not negative"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"target_recall": 1.5}, "target_recall"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_options_name_the_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        GeneralizedIndex(blobs(50)[0], **options)


def test_bad_queries_name_the_cause():
    index = GeneralizedIndex(blobs(50)[0])
    with pytest.raises(ValueError, match="more than the 50 rows"):
        index.query(blobs(2)[0], 51)
    with pytest.raises(ValueError, match="3 features"):
        index.query(np.ones((1, 3)))
