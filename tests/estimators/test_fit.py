import inspect
import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness

from tests.samples import blobs, label_agreement, reach
from umap_ext import UMAP, GeneralizedIndex


def test_parameters_are_umap_learns_in_its_order():
    import umap

    theirs, ours = (list(inspect.signature(cls).parameters.values()) for cls in (umap.UMAP, UMAP))
    assert [(p.name, p.default) for p in ours[: len(theirs)]] == [(p.name, p.default) for p in theirs]


def test_a_fit_reports_its_times_and_recall(digits, backend):
    model = UMAP(random_state=0, **backend).fit(digits[0])
    assert label_agreement(model.embedding_, digits[1]) > 0.97
    assert model.recall_ > 0.94
    assert list(model.times) == ["neighbors", "graph", "init", "layout", "total"]
    assert 0 < sum(model.times.values()) - model.times["total"] <= model.times["total"]


@pytest.mark.parametrize("count", [1500, 9000])
def test_a_seed_gives_the_same_map_at_any_thread_count(backend, count):
    X, models = blobs(count)[0], [UMAP(random_state=3, n_jobs=n_jobs, **backend) for n_jobs in (1, 2, 5, -2)]
    before = [model.get_params() for model in models]
    maps = [model.fit_transform(X) for model in models]
    assert all(np.array_equal(positions, maps[0]) for positions in maps)
    assert [model.get_params() for model in models] == before
    assert not np.array_equal(UMAP(random_state=4, **backend).fit_transform(X), maps[0])


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_generators_serve_as_seeds(make):
    X = blobs(200)[0]
    np.testing.assert_array_equal(*(UMAP(random_state=make(1)).fit_transform(X) for _ in range(2)))


@pytest.mark.parametrize("count", [1000, 9000])
def test_copies_coincide_and_harm_no_other_row(backend, count):
    X = blobs(count)[0]
    model = UMAP(random_state=0, **backend).fit(np.vstack([X, np.tile(X[7], (500, 1))]))
    assert (model.embedding_[count:] == model.embedding_[7]).all()
    assert model.graph_.shape == (count + 500, count + 500)
    assert (model.graph_ != model.graph_.T).nnz == 0
    alone = UMAP(random_state=0, **backend).fit_transform(X)
    scores = [trustworthiness(X[:1000], positions[:1000]) for positions in (model.embedding_, alone)]
    assert scores[0] > scores[1] - 0.005


def test_unique_gives_the_graph_of_the_distinct_rows():
    X = blobs(200)[0]
    model = UMAP(unique=True).fit(np.vstack([X, X[:50]]))
    assert abs(model.graph_ - UMAP().fit(X).graph_).max() < 1e-4
    assert model._unique_inverse_.tolist() == [*range(200), *range(50)]


@pytest.mark.parametrize("count", [300, 9000])
def test_zero_rows_under_cosine_get_one_warning_and_harm_nothing(backend, count):
    X, labels = blobs(count)
    X[[5, 50, 99]] = 0
    with pytest.warns(UserWarning, match=f"3 of {count} rows have no neighbour") as caught:
        model = UMAP(metric="cosine", random_state=0, **backend).fit(X)
    assert len(caught) == 1
    assert reach(model.embedding_) < 3
    assert label_agreement(model.embedding_, labels) > 0.98


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_row_that_shares_nothing_under_jaccard(form):
    X = np.random.default_rng(0).random((300, 40)) < 0.3
    X[:, -1], X[3], X[4] = False, np.arange(40) == 39, False
    with pytest.warns(UserWarning, match="2 of 300 rows") as caught:
        assert reach(UMAP(metric="jaccard", random_state=0).fit_transform(form(X))) < 6
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:n_neighbors")
@pytest.mark.parametrize(
    "X", [*(blobs(count)[0] for count in (1, 2, 3, 10, 16)), np.ones((5000, 4))], ids=len
)
def test_the_smallest_inputs_get_finite_positions(backend, X):
    model = UMAP(random_state=0, **backend).fit(X)
    assert np.isfinite(model.embedding_).all()
    assert len(np.unique(model.embedding_, axis=0)) == len(np.unique(X, axis=0))
    assert np.isfinite(model.transform(X[:2] + 0.5)).all()
    assert np.isfinite(model.inverse_transform([[0.0, 1.0]])).all()
    assert np.isfinite(model.update(X[:1] + 1).embedding_).all()


@pytest.mark.parametrize("count", [1000, 9000])
def test_a_large_offset_gives_the_same_map(backend, count):
    X = np.round(blobs(count)[0].astype(np.float64) * 64) / 64
    np.testing.assert_array_equal(*(UMAP(random_state=0, **backend).fit_transform(X + by) for by in (0, 1e9)))


@pytest.mark.parametrize(
    "convert",
    [
        np.uint8,
        np.int64,
        np.float16,
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.csc_array,
        lambda X: X.astype(">f4"),
    ],
)
def test_every_form_of_the_same_rows_gives_the_same_map(digits, convert):
    X = digits[0][:400]
    np.testing.assert_array_equal(*(UMAP(random_state=0).fit_transform(rows) for rows in (X, convert(X))))


def test_sparse_rows_with_every_index(backend):
    X, labels = blobs(600, 50)
    X = sparse.csr_matrix(np.where(np.quantile(X, 0.9) < X, X, 0))
    model = UMAP(metric="cosine", random_state=0, **backend).fit(X[:500])
    assert label_agreement(model.transform(X[500:]), labels[500:], model.embedding_, labels[:500]) > 0.98


def test_precomputed_distances_and_neighbours_give_the_same_graph():
    X, labels = blobs(700)
    usual, new = UMAP().fit(X[:600]), X[600:]
    by_distances = UMAP(metric="precomputed").fit(cdist(X[:600], X[:600]))
    by_neighbors = UMAP(precomputed_knn=GeneralizedIndex(X[:600], 20).neighbor_graph).fit(X[:600])
    for model, rows in ((by_distances, cdist(new, X[:600])), (by_neighbors, new)):
        assert abs(model.graph_ - usual.graph_).max() < 1e-3
        assert label_agreement(model.transform(rows), labels[600:], model.embedding_, labels[:600]) == 1
    assert by_neighbors.update(new).embedding_.shape == (700, 2)


def test_given_neighbours_are_used_even_where_the_rows_say_otherwise():
    X, labels = blobs(400)
    positions = UMAP(precomputed_knn=GeneralizedIndex(X).neighbor_graph).fit_transform(np.zeros((400, 1)))
    assert label_agreement(positions, labels) > 0.99


def test_verbose_shows_stages_and_a_bar_and_the_default_is_silent(capsys):
    with warnings.catch_warnings(action="error"):
        UMAP().fit(blobs(100)[0])
    assert capsys.readouterr() == ("", "")
    UMAP(verbose=True, n_epochs=30, tqdm_kwds={"desc": "mapping"}).fit(blobs(100)[0])
    shown = capsys.readouterr().err
    assert all(part in shown for part in ("neighbors:", "mapping", "30/30"))


def with_value(value):
    X = np.random.default_rng(0).random((100, 3))
    X[17, 2] = value
    return X


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "spearmanr", "chebyshev"])
@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (with_value(np.nan), "NaN, first in row 17, column 2"),
        (with_value(-np.inf), "infinity, first in row 17, column 2"),
        (sparse.csr_matrix(np.pad(with_value(np.nan), ((0, 0), (0, 99)))), "NaN, first in row 17, column 2"),
        (np.ma.masked_greater(with_value(2), 1), "masked"),
        ([[1.0, None]] * 20, "NaN"),
        (np.empty((0, 3)), "0 sample"),
        (np.empty((30, 0)), "0 feature"),
        (np.arange(30.0), "2D array"),
        (np.ones((30, 2, 2)), "dim 3"),
        ([["a", "b"]] * 30, "string"),
        (np.ones((30, 2), complex), "Complex"),
    ],
)
def test_bad_rows_name_the_cause(X, cause, metric):
    with pytest.raises(ValueError, match=cause):
        UMAP(metric=metric).fit(X)


@pytest.mark.parametrize(
    "options",
    [
        {"n_neighbors": 1},
        {"n_neighbors": 10**9},
        {"n_components": 0},
        {"n_components": 2.5},
        {"min_dist": 2.0},
        {"min_dist": np.nan},
        {"a": 1.0},
        {"init": "pcaa"},
        {"init": np.zeros((3, 2))},
        {"n_epochs": [-1]},
        {"n_epochs": []},
        {"n_jobs": 0},
        {"learning_rate": 1e300},
        {"target_weight": 2},
        {"precomputed_knn": (np.full((100, 15), 100), np.ones((100, 15)))},
    ],
    ids=str,
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        UMAP(**options).fit(with_value(0))


def test_a_failed_fit_leaves_the_former_one_whole():
    X = blobs(100)[0]
    model = UMAP().fit(X)
    before = model.transform(X + 0.1)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(with_value(np.nan))
    np.testing.assert_array_equal(model.transform(X + 0.1), before)
