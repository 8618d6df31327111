import importlib
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import pearsonr, rankdata
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestCentroid

from umap_ext import metrics
from umap_ext.metrics import pair_statistics

RANK_SCORES = ["trustworthiness", "continuity", "true_neighbors"]


def blobs(count=300, width=24):
    X, labels = make_blobs(count, width, centers=4, cluster_std=5, random_state=0)
    return X, X[:, :2] + np.random.default_rng(0).normal(size=(count, 2)), labels


def without_self(distances):
    return distances + np.diag(np.full(len(distances), np.inf))


def nearest(distances, k):
    return np.argsort(without_self(distances), axis=1, kind="stable")[:, :k]


def excess(distances, others):
    k = others.shape[1]
    least, mean = (
        np.take_along_axis(rankdata(without_self(distances), how, axis=1), others, 1)
        for how in ("min", "average")
    )
    return np.where(least <= k, 0, mean - k)


def brute_force(D, Y, k):
    d, count = squareform(pdist(Y)), len(Y)
    scale = 2 / (count * k * (2 * count - 3 * k - 1))
    return {
        "trustworthiness": 1 - scale * excess(D, nearest(d, k)).sum(),
        "continuity": 1 - scale * excess(d, nearest(D, k)).sum(),
        "true_neighbors": (excess(D, nearest(d, k)) == 0).mean(),
        "scale_normalized_stress": np.linalg.lstsq(d.reshape(-1, 1), D.ravel())[1][0] / (D**2).sum(),
        "pearson_correlation": pearsonr(squareform(D, checks=False), pdist(Y)).statistic,
    }


def assert_scores(scores, expected, tolerance=2e-6):
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "cityblock", "sqeuclidean"])
@pytest.mark.parametrize("width", [5, 40])
def test_matches_brute_force(metric, width):
    X, Y, _ = blobs(width=width)
    assert_scores(metrics.projection_scores(X, Y, metric=metric), brute_force(cdist(X, X, metric), Y, 7))


def test_matches_scikit_learn():
    X, Y, labels = blobs()
    expected = {
        "trustworthiness": trustworthiness(X, Y, n_neighbors=12),
        "continuity": trustworthiness(Y, X, n_neighbors=12),
        "distance_consistency": NearestCentroid().fit(Y, labels).score(Y, labels),
        "neighborhood_hit": (labels[nearest(cdist(Y, Y), 12)] == labels[:, None]).mean(),
    }
    assert_scores(metrics.projection_scores(X, Y, labels, k=12), expected)


def test_matches_zadu():
    def zadu(name, *arguments, **options):
        return importlib.import_module(f"zadu.measures.{name}").measure(*arguments, **options)

    X, Y, labels = blobs()
    near = nearest(cdist(X, X), 7)
    expected = {
        **zadu("trustworthiness_continuity", X, Y, k=7),
        **zadu("neighborhood_hit", Y, labels, k=7),
        **zadu("distance_consistency", Y, labels),
        "true_neighbors": zadu("local_continuity_meta_criteria", X, Y, k=7)["lcmc"] + 7 / 299,
        "pearson_correlation": zadu("pearson_r", X, Y)["pearson_r"],
        "scale_normalized_stress": zadu("scale_normalized_stress", X, Y)["scale_normalized_stress"] ** 2,
        "local_procrustes": zadu("procrustes", X, Y, knn_info=(near, near))["procrustes"],
    }
    assert metrics.projection_scores(X, Y, labels) == pytest.approx(expected, abs=2e-6)


def test_local_procrustes_rotates_each_neighborhood():
    X, Y, _ = blobs(60, 5)
    expected = []
    for near in nearest(cdist(X, X), 6):
        data, shown = (rows - rows.mean(axis=0) for rows in (X[near], np.pad(Y[near], ((0, 0), (0, 3)))))
        expected.append(((shown @ orthogonal_procrustes(shown, data)[0] - data) ** 2).sum() / (data**2).sum())
    np.testing.assert_allclose(metrics.local_procrustes(X, Y, 6, per_row=True), expected, atol=1e-5)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6), st.integers(12, 90), st.sampled_from([1, 3, 20]), st.integers(1, 5), st.booleans()
)
def test_ties_and_repeated_rows(seed, count, width, k, precomputed):
    random = np.random.default_rng(seed)
    X = random.integers(0, 4, (count, width))[random.integers(count, size=count)]
    X[:2] = [[0], [3]]
    Y, D = random.normal(size=(count, 2)), cdist(X, X)
    options = {"X": D, "metric": "precomputed"} if precomputed else {"X": X}
    assert_scores(metrics.projection_scores(Y=Y, k=k, **options), brute_force(D, Y, k), 1e-5)


def test_a_copy_of_the_data_is_perfect_despite_ties():
    X = np.random.default_rng(0).integers(0, 9, (200, 2))
    expected = dict.fromkeys([*RANK_SCORES, "pearson_correlation"], 1) | {"scale_normalized_stress": 0}
    assert_scores(metrics.projection_scores(X, X), expected | {"local_procrustes": 0}, 1e-4)


def test_ranks_are_exact_where_float32_products_are_not():
    random = np.random.default_rng(0)
    X = random.integers(0, 30, (400, 20)) + 10**6 * random.integers(0, 3, (400, 1)) + 10**9
    Y = X[:, :2]
    D, d = cdist(X, X), cdist(Y, Y)
    expected = 1 - 2 * excess(d, nearest(D, 7)).sum() / (400 * 7 * 778)
    assert metrics.continuity(X, Y) == pytest.approx(expected, abs=1e-12)
    Y = Y + 30 * random.normal(size=(400, 2))
    assert metrics.trustworthiness(X, Y) == pytest.approx(brute_force(D, Y, 7)["trustworthiness"], abs=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows_score_as_dense_ones(metric):
    X = sparse.random(150, 4000, 0.08, "csr", rng=0)[np.arange(160) % 150]
    Y = np.random.default_rng(0).normal(size=(160, 2))
    dense = metrics.projection_scores(X.toarray(), Y, metric=metric)
    assert metrics.projection_scores(X, Y, metric=metric) == pytest.approx(dense, rel=1e-4, abs=1e-5)


def test_a_zero_row_under_cosine_leaves_scores_finite():
    X, Y, _ = blobs()
    X[:3] = 0
    assert np.isfinite(list(metrics.projection_scores(X, Y, metric="cosine").values())).all()


def test_a_metric_function():
    def gap(a, b):
        return abs(a[0] - b[0]) + 2 * abs(a[1] - b[1])

    X, Y, _ = blobs(60, 3)
    assert_scores(metrics.projection_scores(X, Y, metric=gap), brute_force(cdist(X, X, gap), Y, 7))


def test_each_score_alone_and_for_each_row():
    X, Y, labels = blobs()
    together = metrics.projection_scores(X, Y, labels)
    assert len(together) == 8 and not any(together.errors.values())
    for name, value in together.items():
        arguments = (Y, labels) if name in ("neighborhood_hit", "distance_consistency") else (X, Y)
        assert getattr(metrics, name)(*arguments) == pytest.approx(value)
        if name != "pearson_correlation":
            assert getattr(metrics, name)(*arguments, per_row=True).mean() == pytest.approx(value)


def test_blocks_and_threads_change_nothing(monkeypatch):
    X, Y, labels = blobs()
    whole = metrics.projection_scores(X, Y, labels, n_jobs=1)
    monkeypatch.setattr(pair_statistics, "MAX_SCORES_HELD", 300 * 3 * 17)
    monkeypatch.setattr(pair_statistics, "CACHE_VALUES", 300 * 10)
    cut = metrics.projection_scores(X, Y, labels, n_jobs=3)
    assert cut == pytest.approx(whole, abs=1e-6)
    assert [cut[name] for name in RANK_SCORES] == [whole[name] for name in RANK_SCORES]


def test_memory_stays_far_below_a_matrix_of_pairs():
    X, Y, _ = blobs(6000)
    metrics.projection_scores(X[:100], Y[:100])
    tracemalloc.start()
    metrics.projection_scores(X, Y, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2


def test_standard_errors_match_the_spread_between_samples():
    X, Y, labels = blobs(600)
    exact = metrics.projection_scores(X, Y, labels)
    samples = [metrics.projection_scores(X, Y, labels, sample_size=200, random_state=s) for s in range(60)]
    for name, value in exact.items():
        misses = np.array([(sample[name] - value) / sample.errors[name] for sample in samples])
        assert 0.7 < np.sqrt((misses**2).mean()) < 1.4, name
    np.testing.assert_array_equal(
        samples[0].per_row["continuity"], exact.per_row["continuity"][samples[0].rows]
    )


def test_unlabelled_rows_take_no_part():
    _, Y, labels = blobs()
    names = [f"class {label}" if row % 3 else None for row, label in enumerate(labels)]
    known = np.arange(300) % 3 > 0
    for score in (metrics.neighborhood_hit, metrics.distance_consistency):
        assert score(Y, names) == score(Y[known], labels[known])
        np.testing.assert_array_equal(np.isnan(score(Y, names, per_row=True)), ~known)


@pytest.mark.filterwarnings("error")
def test_undefined_scores_are_nan():
    X, Y, _ = blobs(50)
    collapsed = metrics.projection_scores(X, 0 * Y)
    assert np.isnan(collapsed["pearson_correlation"]) and collapsed["scale_normalized_stress"] == 1
    assert collapsed["trustworthiness"] < 0.7
    equal = metrics.projection_scores(0 * X, Y)
    assert np.isnan([equal["scale_normalized_stress"], equal["local_procrustes"]]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Y": np.zeros((19, 2))}, "X has 20 rows but Y has 19"),
        ({"Y": np.full((20, 2), np.nan)}, "Y contains NaN"),
        ({"X": np.full((20, 3), np.inf)}, "X contains infinity"),
        ({"k": 10}, "less than half"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"labels": [1, 2]}, "20 rows but 2 labels"),
        ({"labels": np.zeros((20, 2))}, "one value for each row"),
        ({"labels": [-1] * 20}, "No row has a label"),
        ({"labels": [-1] * 17 + [2] * 3}, "3 rows that have a label"),
        ({"only": ["trust"]}, "no score 'trust'"),
        ({"only": ["neighborhood_hit"]}, "needs labels"),
        ({"sample_size": 0}, "sample_size must be"),
        ({"metric": "precomputed"}, "dense, square"),
        ({"X": -np.ones((20, 20)), "metric": "precomputed"}, "between 0 and"),
    ],
)
def test_bad_input(change, message):
    X, Y, _ = blobs(20, 3)
    with pytest.raises(ValueError, match=message):
        metrics.projection_scores(**{"X": X, "Y": Y, **change})
