import inspect

import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.manifold import TSNE, Isomap, trustworthiness
from sklearn.metrics import pairwise_distances
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from umap_ext import GeneralizedIndex, KNeighborsTransformer

X, NEW = np.split(np.random.default_rng(0).normal(size=(170, 5)), [150])


def assert_same_graph(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_array_equal(ours.indptr, theirs.indptr)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, atol=1e-5)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_passes_the_estimator_checks(mode):
    results = check_estimator(KNeighborsTransformer(5, mode=mode), on_skip=None, on_fail=None)
    assert len(results) > 30
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_gives_scikit_learns_graphs(mode, metric):
    options = {"n_neighbors": 6, "mode": mode, "metric": metric}
    ours, theirs = KNeighborsTransformer(**options), neighbors.KNeighborsTransformer(**options)
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same_graph(ours.transform(NEW), theirs.transform(NEW))
    assert len(ours.get_feature_names_out()) == len(X)


def test_takes_precomputed_distances():
    ours, theirs = KNeighborsTransformer(4, metric="precomputed"), KNeighborsTransformer(4)
    assert_same_graph(ours.fit_transform(pairwise_distances(X)), theirs.fit_transform(X))
    assert_same_graph(ours.transform(pairwise_distances(NEW, X)), theirs.transform(NEW))


def test_has_every_option_of_the_index():
    options = set(inspect.signature(GeneralizedIndex).parameters) - {"X"}
    assert set(KNeighborsTransformer().get_params()) == options | {"mode"}
    fitted = KNeighborsTransformer(nearest_neighbor_backend="partition").fit(X)
    assert fitted.neighbor_index_.backend.name == "partition"


def test_graph_has_the_form_that_scanpy_reshapes():
    repeated = np.vstack([X, X[:1].repeat(20, axis=0)])
    transformer = clone(KNeighborsTransformer(n_neighbors=8))
    graph = transformer.fit_transform(repeated)
    assert isinstance(graph, sparse.csr_matrix)
    assert (np.diff(graph.indptr) == 9).all()
    indices, distances = graph.indices.reshape(-1, 9), graph.data.reshape(-1, 9)
    np.testing.assert_array_equal(indices[:, 0], np.arange(len(repeated)))
    assert not distances[:, 0].any()
    assert (np.diff(distances) >= 0).all()
    assert not hasattr(transformer, "index_")


def test_changing_the_graph_leaves_the_index_alone():
    transformer = KNeighborsTransformer(4)
    graph = transformer.fit_transform(X.astype(np.float32))
    expected = graph.copy()
    graph.sort_indices()
    graph.data[:] = -1
    indices, distances = transformer.neighbor_index_.neighbor_graph
    np.testing.assert_array_equal(indices.ravel(), expected.indices)
    np.testing.assert_array_equal(distances.ravel(), expected.data)


def test_serves_isomap():
    chained = make_pipeline(KNeighborsTransformer(10), Isomap(n_neighbors=10, metric="precomputed"))
    direct = Isomap(n_neighbors=10)
    np.testing.assert_allclose(chained.fit_transform(X), direct.fit_transform(X), atol=1e-3)
    np.testing.assert_allclose(chained.transform(NEW), direct.transform(NEW), atol=1e-3)


def test_serves_dbscan():
    blobs = make_blobs(120, centers=4, cluster_std=0.4, random_state=0)[0]
    chained = make_pipeline(KNeighborsTransformer(40), DBSCAN(0.5, metric="precomputed"))
    np.testing.assert_array_equal(chained.fit_predict(blobs), DBSCAN(0.5).fit_predict(blobs))


def test_serves_tsne():
    tsne = TSNE(perplexity=5, metric="precomputed", init="random", max_iter=300, random_state=0)
    assert trustworthiness(X, make_pipeline(KNeighborsTransformer(16), tsne).fit_transform(X)) > 0.85


def test_lists_every_row_when_there_are_few():
    transformer = KNeighborsTransformer(15)
    np.testing.assert_allclose(transformer.fit_transform(X[:3]).toarray(), pairwise_distances(X[:3]), 1e-5)
    assert transformer.transform(NEW).nnz == 3 * len(NEW)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "weights"}, "mode"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"use_pynndescent": True, "faiss_index_factory_str": "Flat"}, "contradict"),
    ],
)
def test_bad_options_are_named_and_leave_it_unfitted(options, message):
    transformer = KNeighborsTransformer(**options)
    with pytest.raises(ValueError, match=message):
        transformer.fit(X)
    with pytest.raises(NotFittedError):
        transformer.transform(X)
