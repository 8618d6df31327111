import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from tests.samples import blobs, label_agreement
from umap_ext import UMAP

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(900, 6))


def fitted(X, y=None, **options):
    return UMAP(random_state=0, **options).fit_transform(X, y)


@pytest.mark.filterwarnings("ignore:y has no effect")
def test_target_weight_runs_from_no_effect_to_a_map_led_by_labels(backend):
    y = np.array(["ant", "bee", "cat"])[np.arange(900) % 3]
    unsupervised = fitted(NOISE, **backend)
    np.testing.assert_array_equal(fitted(NOISE, y, target_weight=0, **backend), unsupervised)
    np.testing.assert_array_equal(fitted(NOISE, np.full(900, -1), **backend), unsupervised)
    scores = [
        label_agreement(fitted(NOISE, y, target_weight=weight, **backend), y) for weight in (0.05, 0.7, 1)
    ]
    assert scores[0] < 0.6
    assert min(scores[1:]) > 0.9


@pytest.mark.parametrize("metric", ["l2", "l1"])
@pytest.mark.parametrize("rounding", [0, 6])
def test_regression_targets_order_the_map(metric, rounding):
    y = np.round(NOISE[:, 0] + np.random.default_rng(1).normal(size=900), rounding)

    def error(positions):
        return np.abs(y[KDTree(positions).query(positions, 6)[1][:, 1:]] - y[:, None]).mean()

    unsupervised = error(fitted(NOISE))
    assert error(fitted(NOISE, y, target_metric=metric)) < 0.6 * unsupervised
    assert (
        error(fitted(NOISE, np.where(np.arange(900) % 9, y, np.nan), target_metric=metric))
        < 0.8 * unsupervised
    )


def order_of(positions, y):
    """The share of a random pair's gap in rank that is left between neighbours on the map."""
    ranks = np.argsort(np.argsort(y)) / len(y)
    return 3 * np.abs(ranks[KDTree(positions).query(positions, 6)[1][:, 1:]] - ranks[:, None]).mean()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("reshape", [lambda y: y, lambda y: 1e-9 * y, np.exp, lambda y: np.round(y, 1)])
def test_regression_targets_of_any_scale_or_tail_leave_the_clusters_whole(seed, reshape):
    X, clusters = blobs(900, seed=seed)
    y = np.random.default_rng(seed).normal(size=900)
    positions = fitted(X, reshape(y), target_metric="l2")
    assert label_agreement(positions, clusters) > 0.95
    assert order_of(positions, y) < 0.6


@pytest.mark.parametrize("decimals", [2, 9])
def test_the_weight_of_regression_targets_acts_by_degrees(decimals):
    y = np.random.default_rng(1).normal(size=900).round(decimals)
    left = [
        order_of(fitted(NOISE, y, target_metric="l2", target_weight=w), y) for w in (0, 0.25, 0.5, 0.75, 1)
    ]
    assert left == sorted(left, reverse=True)
    assert left[0] > 0.9
    assert left[-1] < 0.05


@pytest.mark.filterwarnings("ignore:y has no effect")
@pytest.mark.parametrize("weight", [0.5, 1])
@pytest.mark.parametrize("known", [1, 2, 900])
@pytest.mark.parametrize("kinds", [1, 2])
def test_few_or_equal_regression_targets_cost_no_row_its_edges(weight, known, kinds):
    y = np.where(np.arange(900) < known, np.arange(900) % kinds, np.nan)
    graph = UMAP(target_metric="l2", target_weight=weight, transform_mode="graph").fit_transform(NOISE, y)
    np.testing.assert_allclose(graph.max(axis=1).toarray(), 1, atol=1e-5)


@pytest.mark.parametrize("metric", ["l2", "cosine", "chebyshev", "precomputed"])
def test_targets_of_several_columns_order_the_map(metric):
    angles = np.random.default_rng(1).uniform(0, 2, 900)
    y = np.column_stack([np.cos(angles), np.sin(angles)])
    assert (
        order_of(fitted(NOISE, cdist(y, y) if metric == "precomputed" else y, target_metric=metric), angles)
        < 0.7
    )


def test_precomputed_targets_order_a_map_with_repeated_rows():
    X, y = np.vstack([NOISE[:20], NOISE[:880]]), np.random.default_rng(1).uniform(0, 2, (900, 1))
    model = UMAP(target_metric="precomputed", random_state=0).fit(X, cdist(y, y))
    assert order_of(model.embedding_, y[:, 0]) < 0.7
    assert np.isfinite(model.update(NOISE[880:]).embedding_).all()


def test_labels_may_first_arrive_in_an_update():
    y = NOISE[:, 0] * NOISE[:, 1] > 0
    model = UMAP(random_state=0).fit(NOISE[:100]).update(NOISE[100:], y[100:])
    assert label_agreement(model.embedding_[100:], y[100:]) > 0.85


def test_operators_combine_two_views():
    (left, by_left), (right, by_right) = blobs(900, centres=3, seed=1), blobs(900, centres=3, seed=2)
    a, b = UMAP(150, random_state=0).fit(left), UMAP(150, random_state=0).fit(right)
    both = 3 * by_left + by_right
    assert label_agreement((a * b).embedding_, both) > 0.8 > label_agreement(a.embedding_, both)
    assert (a + b).graph_.nnz > 1.5 * a.graph_.nnz
    assert label_agreement((a - b).embedding_, by_left) == 1
    assert ((a * b) + a).embedding_.shape == (900, 2)
    with pytest.raises(ValueError, match="combined"):
        (a * b).transform(left)
    with pytest.raises(ValueError, match="same rows"):
        a * UMAP().fit(left[:100])


@pytest.mark.filterwarnings("ignore:n_neighbors")
@pytest.mark.parametrize("unique", [False, True])
def test_a_view_made_of_repeated_rows_still_counts(unique):
    kinds = np.arange(900) % 30
    categories = UMAP(3, unique=unique).fit(RNG.normal(size=(30, 8))[kinds] + 50 * (kinds % 2)[:, None])
    assert label_agreement((UMAP(60).fit(NOISE) * categories).embedding_, kinds % 2) > 0.9
