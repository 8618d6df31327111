"""Our versions of umap-learn's functions and attributes, against its own."""

import importlib
import inspect
import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness

import umap_ext
from tests.samples import blobs
from umap_ext import umap_ as ours

ROWS = blobs(330)[0].astype(np.float32)
X, NEW = ROWS[:300], ROWS[300:]
LISTS = ours.nearest_neighbors(X, 10, "euclidean", {}, False, 0)[:2]
GRAPH = ours.fuzzy_simplicial_set(X, 10, 0, "euclidean")[0]


@pytest.fixture(scope="module")
def theirs():
    return importlib.import_module("umap.umap_")


def embed(module, data=X, graph=GRAPH, n_epochs=100, init="spectral", **options):
    options = {"densmap": False, "densmap_kwds": {}, "output_dens": False, "metric": "euclidean"} | options
    rng = np.random.RandomState(0)
    return module.simplicial_set_embedding(
        data, graph, 2, 1.0, 1.6, 0.9, 1.0, 5, n_epochs, init, rng, metric_kwds={}, **options
    )


@pytest.mark.parametrize("name", ours.__all__)
def test_the_parameters_are_the_same_and_in_the_same_order(theirs, name):
    expected, found = (list(inspect.signature(getattr(module, name)).parameters) for module in (theirs, ours))
    assert found == expected or found == [*expected[: len(found) - 1], "options"]


def test_other_names_are_umap_learns(theirs):
    assert (ours.INT32_MIN, ours.INT32_MAX) == (theirs.INT32_MIN, theirs.INT32_MAX)
    assert ours.reset_local_connectivity is theirs.reset_local_connectivity
    assert ours.UMAP is umap_ext.UMAP
    assert not umap_ext.utils.disconnected_vertices(umap_ext.UMAP(unique=True).fit(X)).any()


@pytest.mark.parametrize(("spread", "min_dist"), [(1, 0.1), (1, 0.5), (3, 0), (0.5, 0.5)])
def test_find_ab_params(theirs, spread, min_dist):
    np.testing.assert_allclose(
        ours.find_ab_params(spread, min_dist), theirs.find_ab_params(spread, min_dist), 1e-3
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
def test_nearest_neighbors(metric):
    table = cdist(X, X, metric.replace("precomputed", "euclidean"))
    indices, distances, index = ours.nearest_neighbors(
        table if metric == "precomputed" else X, 10, metric, {}, False, None
    )
    np.testing.assert_array_equal(indices, np.argsort(table)[:, :10])
    np.testing.assert_allclose(distances, np.sort(table)[:, :10], atol=1e-4)
    assert (index is None) == (metric == "precomputed")


def test_a_missing_neighbour_is_minus_one():
    table = np.where(np.kron(np.eye(2), np.ones((3, 3))), cdist(X[:6], X[:6]), np.inf)
    indices = ours.nearest_neighbors(table, 4, "precomputed", {}, False, None)[0]
    assert (indices[:, 3] == -1).all() and (indices[:, :3] >= 0).all()


@pytest.mark.parametrize(
    "options", [{"k": 10.0}, {"k": 10, "local_connectivity": 2.5}, {"k": 6, "bandwidth": 2}]
)
def test_smooth_knn_dist(theirs, options):
    np.testing.assert_allclose(
        ours.smooth_knn_dist(LISTS[1], **options), theirs.smooth_knn_dist(LISTS[1], **options), 1e-3
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"set_op_mix_ratio": 0.4, "return_dists": True},
        {"apply_set_operations": False, "return_dists": False},
    ],
)
def test_fuzzy_simplicial_set(theirs, options):
    found, expected = (
        module.fuzzy_simplicial_set(X, 10, None, None, {}, *LISTS, **options) for module in (ours, theirs)
    )
    for one, other in zip(found, expected, strict=True):
        assert type(one) is type(other)
        if one is not None:
            assert (
                abs(one - other).max() < 2e-3 if not sparse.isspmatrix_dok(one) else (one != other).nnz == 0
            )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"data": None},
        {"data": np.zeros((300, 0))},
        {"graph": sparse.triu(GRAPH)},
        {"metric": "yule", "init": X[:, :2]},
    ],
)
def test_simplicial_set_embedding_is_as_good(theirs, options):
    positions, more = embed(ours, compatibility_layout=True, **options)
    assert (
        trustworthiness(X, positions) > trustworthiness(X, embed(theirs, compatibility_layout=True)[0]) - 0.01
    )
    assert more == {}


def test_a_list_of_epochs_gives_a_list_of_maps():
    positions, more = embed(ours, n_epochs=[5, 40])
    assert len(more["embedding_list"]) == 2
    np.testing.assert_array_equal(more["embedding_list"][1], positions)


def test_what_our_layout_lacks_is_umap_learns(theirs):
    options = {"optimizer": "compatibility", "compatibility_layout": True, "n_epochs": 20, "init": "random"}
    np.testing.assert_array_equal(embed(ours, **options)[0], embed(theirs, **options)[0])


@pytest.mark.parametrize(
    ("rows", "metric"),
    [(X, "euclidean"), (X, "cosine"), (sparse.random(300, 900, 0.02, "csr", rng=0), "cosine")],
)
def test_private_attributes(rows, metric):
    rows = rows[np.r_[:300, :5]]
    model = umap_ext.UMAP(10, metric=metric, n_epochs=5).fit(rows)
    assert (model._n_neighbors, model._sparse_data, model._supervised) == (10, sparse.issparse(rows), False)
    assert abs(model._raw_data - rows).max() < 1e-5
    dense, lengths = rows.toarray() if sparse.issparse(rows) else rows, model.graph_dists_.tocoo()
    np.testing.assert_allclose(lengths.data, cdist(dense, dense, metric)[lengths.coords], atol=1e-4)
    assert lengths.nnz > 8 * len(dense)


def test_rows_and_positions_that_are_set_by_hand_make_a_model():
    fitted, model = umap_ext.UMAP(min_dist=0.6, random_state=0).fit(X), umap_ext.UMAP()
    model._raw_data, model.embedding_, model._a, model._b = X, fitted.embedding_, fitted._a, fitted._b
    for each in (pickle.loads(pickle.dumps(model)), model):
        np.testing.assert_array_equal(each.transform(NEW), fitted.transform(NEW))
    assert model.fit(NEW)._raw_data.shape == NEW.shape


def test_a_row_without_a_position_spoils_no_new_row():
    model = umap_ext.UMAP()
    model._raw_data, model.embedding_ = X, np.where(np.arange(300)[:, None] % 9, X[:, :2], np.nan)
    assert np.isfinite(model.transform(NEW)).all()


@pytest.mark.parametrize(("distinct", "neighbours"), [(1, 0), (4, 3), (16, 15)])
def test_few_distinct_rows(distinct, neighbours):
    model = umap_ext.UMAP(unique=True).fit(np.repeat(X[:distinct], 6, axis=0))
    assert model._n_neighbors == neighbours
    assert model.embedding_.any() == (distinct > 1)


def test_keywords_of_the_metric_that_are_set_by_hand_count():
    options = {"metric": "minkowski", "random_state": 0}
    fitted, model = umap_ext.UMAP(metric_kwds={"p": 1}, **options).fit(X), umap_ext.UMAP(**options)
    model._raw_data, model.embedding_, model._metric_kwds = X, fitted.embedding_, {"p": 1}
    np.testing.assert_array_equal(model.transform(NEW), fitted.transform(NEW))


@pytest.mark.parametrize(("metric", "name"), [("seuclidean", "V"), ("mahalanobis", "VI")])
def test_scipys_names_for_keywords_of_the_metric(metric, name):
    scales = np.arange(1.0, X.shape[1] + 1)
    kwds = {name: scales if name == "V" else np.diag(scales)}
    distances = ours.nearest_neighbors(X, 10, metric, kwds, False, 0)[1]
    np.testing.assert_allclose(distances, np.sort(cdist(X, X, metric, **kwds))[:, :10], atol=1e-3)


def test_neighbours_are_reused_and_shown_with_their_gaps():
    knn = ours.nearest_neighbors(X, 20, "euclidean", None, False, 0)
    np.testing.assert_array_equal(knn[2].query(knn[2]._raw_data, k=20, epsilon=0.2)[0], knn[0])
    options = {"n_neighbors": 10, "n_epochs": 5, "random_state": 0}
    model, plain = umap_ext.UMAP(precomputed_knn=knn, **options).fit(X), umap_ext.UMAP(**options).fit(X)
    np.testing.assert_array_equal(model.embedding_, plain.embedding_)
    assert (model.knn_search_index, plain.knn_indices) == (knn[2], None)
    model.set_params(disconnection_distance=(limit := np.median(LISTS[1][:, -1]))).fit(X)
    np.testing.assert_array_equal(model._knn_indices, np.where(LISTS[1] < limit, LISTS[0], -1))


@pytest.mark.parametrize("unique", [False, True])
def test_a_subclass_replaces_the_steps_that_it_can_in_umap_learn(unique):
    class Shifted(umap_ext.UMAP):
        def fit(self, X, y=None, **options):
            return super().fit(X, y, shift=100, **options)

        def _fit_embed_data(self, X, n_epochs, init, random_state, shift):
            positions, more = super()._fit_embed_data(X, n_epochs, init, random_state)
            return positions - positions.mean(axis=0) + shift, more

    model = Shifted(unique=unique, random_state=0)
    positions = model.fit_transform(rows := X[np.r_[:5, :300]])
    assert trustworthiness(rows, positions) > 0.9
    np.testing.assert_allclose([positions.mean(axis=0), model.transform(NEW).mean(axis=0)], 100, atol=5)
    with pytest.warns(UserWarning, match="no use for shift"):
        umap_ext.UMAP(n_epochs=1).fit(X, shift=100)


def test_infinity_reaches_a_metric_function_only_if_asked(tmp_path):
    def over_finite_columns(one, other):
        return np.abs(np.where(np.isfinite(one - other), one - other, 0)).sum()

    rows = np.column_stack([X, np.where(np.arange(300) % 2, np.inf, np.nan)])
    model = umap_ext.UMAP(metric=over_finite_columns, n_epochs=5)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(rows, ensure_all_finite="allow-nan")
    model.fit(rows[:200], ensure_all_finite=False).save(tmp_path / "model")
    model = umap_ext.load(tmp_path / "model", metric=over_finite_columns).update(rows[200:])
    np.testing.assert_allclose(model._knn_dists, np.sort(cdist(X, X, "cityblock"))[:, :15], atol=1e-3)
    assert np.isfinite(model.transform(rows + 1)).all()
