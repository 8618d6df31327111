import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from tests.samples import blobs
from umap_ext import GeneralizedIndex
from umap_ext.graph import tuning
from umap_ext.graph.labels import subsets
from umap_ext.graph.labels.classifier import Classes, fit_predict
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.labels.propagation import ClassScores, propagate, soft_vote
from umap_ext.graph.labels.ridge import fit_ridge
from umap_ext.graph.memberships import memberships


def table(listed, count):
    out = np.zeros((len(listed.codes), count + 1))
    np.add.at(out, (np.arange(len(out))[:, None], listed.codes), listed.scores)
    return out[:, :count]


@pytest.mark.parametrize("seed", range(4))
def test_propagation_is_the_mean_over_walks(seed):
    rng = np.random.default_rng(seed)
    neighbors = GeneralizedIndex(rng.normal(size=(200, 3)), int(rng.integers(3, 16))).distinct_graph
    codes = np.where(rng.random(200) < 0.4, rng.integers(3, size=200), -1).astype(np.int32)
    step = np.zeros((200, 200))
    np.put_along_axis(step, neighbors.indices[:, 1:], 1 / (neighbors.indices.shape[1] - 1), axis=1)
    walks = [np.linalg.matrix_power(step, length) for length in range(tuning.PROPAGATION_STEPS[0] + 1)]
    expected = np.mean(walks, axis=0) @ (codes[:, None] == np.arange(3))
    np.testing.assert_allclose(table(propagate(neighbors, codes, 3), 3), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_weighted_scores_add_up_as_tables_do(seed):
    rng = np.random.default_rng(seed)
    one, other = (ClassScores.top(rng.random((50, 2 + 2 * seed), np.float32)) for _ in range(2))
    total = 0.3 * table(one, 8) + 0.7 * table(other, 8)
    codes, margins = soft_vote((0.3, one), (0.7, other))
    np.testing.assert_array_equal(codes, total.argmax(axis=1))
    np.testing.assert_allclose(margins, np.diff(np.sort(total)[:, -2:])[:, 0], atol=1e-6)
    assert one.dot(other) == pytest.approx((table(one, 8) * table(other, 8)).sum(), rel=1e-5)


@pytest.mark.parametrize(("metric", "is_sparse"), [("sqeuclidean", 0), ("sqeuclidean", 1), ("cityblock", 0)])
def test_the_ridge_and_its_leave_one_out_scores_are_scikit_learns(metric, is_sparse):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 200)) * (rng.random((90, 200)) < 0.1)
    space = GeneralizedIndex(sparse.csr_matrix(X) if is_sparse else X, metric=metric).space
    codes = rng.integers(3, size=60).astype(np.int32)
    model, left_out = fit_ridge(space, np.arange(60, dtype=np.int32), codes, 3, 2)
    distances, truth = cdist(X, X[:60], metric), np.eye(3)[codes]
    kernel, priors = np.exp(-tuning.KERNEL_GAMMA * distances / np.median(distances[:32])), truth.mean(axis=0)

    def expected(train, test):
        oracle = KernelRidge(alpha=tuning.RIDGE_ALPHA, kernel="precomputed")
        oracle.fit(kernel[np.ix_(train, train)], truth[train] - priors)
        scores = np.maximum(oracle.predict(kernel[np.ix_(test, train)]) + priors, 0) ** 2 / priors**0.5
        return scores / scores.sum(axis=1, keepdims=True)

    found = table(model.predictor(space)(space.rows[60:]), 3)
    np.testing.assert_allclose(found, expected(range(60), range(60, 90)), atol=1e-3)
    np.testing.assert_allclose(
        table(model.probabilities(left_out), 3)[-1:], expected(range(59), [59]), atol=1e-3
    )


@pytest.mark.parametrize("seed", range(3))
def test_supervised_neighbours_are_the_nearest_once_other_classes_are_penalised(seed):
    rng = np.random.default_rng(seed)
    X, codes = (
        rng.normal(size=(300, 5)),
        np.maximum(rng.integers(-20, 12, size=300), rng.integers(4, size=300)),
    )
    index, classes = GeneralizedIndex(X, 10), Classes(codes.astype(np.int32), np.ones(300, np.float32))
    plain = index.distinct_graph
    found = LabelModel(index, True, classes, 0.5, np.inf, 0).search(index.space.rows, plain, classes)
    differ, listed = codes[:, None] != codes, np.zeros((300, 300), bool)
    np.put_along_axis(listed, plain.indices, True, axis=1)
    searched = (differ & listed).sum(axis=1, keepdims=True) > 3
    distances = (
        cdist(X, X) + 0.5 * tuning.DISTANCE_PENALTY * memberships(plain.distances, 1).sigmas[:, None] * differ
    )
    distances[~(listed | (searched & ~differ))] = np.inf
    np.testing.assert_array_equal(found.indices, np.argsort(distances)[:, :10])
    np.testing.assert_allclose(found.distances, np.sort(distances)[:, :10], atol=1e-4)


def test_the_work_is_bounded_and_a_rare_class_is_still_learnt(monkeypatch):
    monkeypatch.setattr(subsets, "MAX_CENTRES", 64)
    X, y = blobs(2000, centres=3)
    X[:30] += 40
    y[:30] = 3
    index, shown = GeneralizedIndex(X), np.where(np.arange(2000) % 2, y, -1).astype(np.int32)
    classifier, classes = fit_predict(index.space, index.distinct_graph, shown, 0)
    assert len(classifier.ridge.centres) == 64
    assert (y[classifier.ridge.centres] == 3).sum() >= 4
    np.testing.assert_array_equal(classes.codes, y)
    assert LabelModel(index, True, classes, 1, np.inf, 0)._candidates.sizes.max() < 100


def test_the_ridge_is_skipped_only_where_it_would_not_overrule_the_neighbours():
    X, y = blobs(2400, gap=1.5)
    index, faint = GeneralizedIndex(X), np.random.default_rng(0).integers(2, size=2400)
    shown = np.where(np.arange(2400) % 2, y, -1).astype(np.int32)
    classifier, classes = fit_predict(index.space, index.distinct_graph, shown, 0)
    assert classifier.shortcut_probability < 1 and (classes.codes == y).mean() > 0.99
    index = GeneralizedIndex(np.column_stack([X, 0.2 * faint]))
    shown = np.where(np.arange(2400) % 2, faint, -1).astype(np.int32)
    assert (fit_predict(index.space, index.distinct_graph, shown, 0)[1].codes == faint).mean() > 0.99


def test_an_unlabelled_row_has_no_score():
    np.testing.assert_array_equal(table(ClassScores.one_hot(np.array([1, -1])), 2), [[0, 1], [0, 0]])


@pytest.mark.parametrize("gap", [0, 30])
def test_the_ridge_spends_its_centres_near_the_borders_of_classes(gap):
    X = np.random.default_rng(0).normal(size=(4000, 6))
    y = (X[:, 0] > 0).astype(np.int32)
    index = GeneralizedIndex(X + gap * y[:, None])
    shown = np.where(np.arange(4000) < 3000, y, -1).astype(np.int32)
    classifier, classes = fit_predict(index.space, index.distinct_graph, shown, 0)
    chosen = classifier.ridge.centres[: -tuning.VALIDATION_ROWS]
    assert (len(chosen) == 0) if gap else (100 < len(chosen) < 800 and np.abs(X[chosen, 0]).mean() < 0.3)
    assert (classes.codes == y)[3000:].mean() > 0.95
