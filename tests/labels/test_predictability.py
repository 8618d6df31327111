"""Labels shape a map as far as the rows predict them, and those that are left out are named."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from tests.samples import blobs, label_agreement
from umap_ext import UMAP, GeneralizedIndex, load
from umap_ext.graph.labels.predictability import HeldOutScores, predictability

COUNT = 900
X, Y = blobs(COUNT, centres=3, gap=0.6)
UNPREDICTED = "no effect on the map: the rows do not predict"


def fitted(rows, y=None, **options):
    return UMAP(random_state=0, **{"n_epochs": 60, **options}).fit(rows, y)


def drawn(classes, count=COUNT, shares=None, seed=1):
    return np.random.default_rng(seed).choice(classes, count, p=shares)


RANDOM = {
    "even": (X, drawn(5), {}),
    "few rows": (X[:24], drawn(2, 24), {}),
    "many classes": (X, drawn(300), {}),
    "uneven": (X, drawn(3, shares=[0.95, 0.04, 0.01]), {}),
    "partial": (X, drawn(4, shares=[0.8, 0.1, 0.05, 0.05]) - 1, {}),
    "wide": (np.random.default_rng(0).normal(size=(150, 2000)), drawn(3, 150), {}),
    "sparse": (sparse.random(200, 900, 0.05, "csr", rng=0), drawn(3, 200), {"metric": "cosine"}),
    "precomputed": (cdist(X[:300], X[:300]), drawn(3, 300), {"metric": "precomputed"}),
    "grades": (X, drawn(5), {"target_metric": "ordinal"}),
    "names": (X, np.array(["ant", "bee", "wasp"])[drawn(3)], {"target_metric": "string"}),
    "repeats": (np.tile(X[:100], (6, 1)), np.tile(drawn(3, 100), 6), {}),
}


@pytest.mark.parametrize("case", RANDOM)
def test_random_labels_leave_the_map_and_new_rows_as_they_are(case):
    rows, y, options = RANDOM[case]
    with pytest.warns(UserWarning, match=UNPREDICTED):
        model = fitted(rows, y, **options)
    plain, new = fitted(rows, **options), rows[:20] * 1.05
    np.testing.assert_array_equal(model.embedding_, plain.embedding_)
    np.testing.assert_array_equal(model.transform(new), plain.transform(new))


def test_copies_do_not_predict_each_other_in_given_neighbours():
    rows, y, _ = RANDOM["repeats"]
    with pytest.warns(UserWarning, match=UNPREDICTED):
        fitted(rows, y, precomputed_knn=GeneralizedIndex(rows).neighbor_graph, transform_mode="graph")


@pytest.mark.parametrize("count", [40, 300])
def test_chance_is_hardly_ever_followed(count):
    index = GeneralizedIndex(X[:count])
    draws = [drawn(2 + seed % 7, count, seed=seed).astype(np.int32) for seed in range(60)]
    assert sum(predictability(index.space, index.distinct_graph, y, 0).confidence > 0 for y in draws) <= 1


def test_an_update_with_random_labels_is_one_without():
    y = drawn(3)
    with pytest.warns(UserWarning, match=UNPREDICTED):
        model = fitted(X[:600], y[:600]).update(X[600:], y[600:])
    np.testing.assert_array_equal(model.embedding_, fitted(X[:600]).update(X[600:]).embedding_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weight", [0.7, 1])
def test_a_high_weight_forces_random_labels(weight):
    assert label_agreement(fitted(X, drawn(5), target_weight=weight).embedding_, drawn(5)) > 0.95


@pytest.mark.filterwarnings("ignore:.*do not predict")
def test_the_map_follows_labels_as_far_as_the_rows_predict_them():
    plain, gains = fitted(X).embedding_, []
    for real in (0.15, 0.3, 0.8):
        y = np.where(np.random.default_rng(2).random(COUNT) < real, Y, drawn(3))
        gains.append(label_agreement(fitted(X, y).embedding_, y) - label_agreement(plain, y))
    assert abs(gains[0]) < 0.05 and gains[1] < 0.2
    assert label_agreement(fitted(X, y).embedding_, y) > 0.98


@pytest.mark.parametrize(("parts", "shown"), [(2, 1), (6, 1), (2, 0.5)])
def test_a_random_split_of_a_real_class_stays_one_cluster(parts, shown, tmp_path):
    y = np.where(Y == 0, 10 + drawn(parts), Y)
    with pytest.warns(UserWarning, match=r"1\d counts as 1\d"):
        model = fitted(X, np.where(np.random.default_rng(3).random(COUNT) < shown, y, -1))
    assert label_agreement(model.embedding_[Y == 0], y[Y == 0]) < 1.25 / parts
    assert label_agreement(model.embedding_, Y) > 0.97
    model.save(tmp_path / "model")
    assert label_agreement(load(tmp_path / "model").transform(X + 0.01), Y, model.embedding_, Y) > 0.97


def test_a_class_scattered_over_real_ones_counts_as_unlabelled():
    scattered = drawn(8) == 0
    with pytest.warns(UserWarning, match="'other' counts as unlabelled"):
        model = fitted(X, np.where(scattered, "other", Y))
    assert label_agreement(model.embedding_[scattered], Y[scattered], model.embedding_, Y) > 0.9


def test_a_rare_real_class_is_kept_among_random_ones():
    rows, y = X.copy(), drawn(2)
    rows[:20], y[:20] = rows[:20] / 4 + 2, 2
    index = GeneralizedIndex(rows)
    class_map, confidence = predictability(index.space, index.distinct_graph, y.astype(np.int32), 0)
    assert class_map[0] == class_map[1] >= 0 and class_map[2] == 2 and confidence == 1


@pytest.mark.filterwarnings("error")
def test_weak_classes_with_ten_labels_each_are_all_kept():
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=COUNT)
    index = GeneralizedIndex(0.45 * rng.normal(size=(6, 50))[y] + 1.5 * rng.normal(size=(COUNT, 50)))
    for seed in range(20):
        order = np.random.default_rng(seed).permutation(COUNT)
        shown = np.concatenate([order[y[order] == code][:10] for code in range(6)])
        codes = np.where(np.isin(np.arange(COUNT), shown), y, -1).astype(np.int32)
        np.testing.assert_array_equal(
            predictability(index.space, index.distinct_graph, codes, 0).class_map, range(6)
        )


@pytest.mark.filterwarnings("error")
def test_a_split_that_only_a_faint_column_shows_is_real():
    faint = drawn(2)
    y = np.where(Y == 0, 10 + faint, Y)
    assert label_agreement(fitted(np.column_stack([X, 0.2 * faint]), y).embedding_, y) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_effect_sizes_are_cohens_d(seed):
    rng = np.random.default_rng(seed)
    codes, scores = rng.integers(4, size=80), rng.random((80, 4)) * (rng.random((80, 4)) < 0.6)
    held_out = HeldOutScores(codes, sparse.csr_matrix(scores))

    def d(code, others):
        own, rest = scores[codes == code, code], scores[others, code]
        return (own.mean() - rest.mean()) / np.sqrt((own.var() + rest.var()) / 2)

    np.testing.assert_allclose(held_out.one_vs_rest().size, [d(code, codes != code) for code in range(4)])
    between = held_out.one_vs_one(np.array([0]), np.array([3]))
    np.testing.assert_allclose(between.size, max(d(0, codes == 3), d(3, codes == 0)))


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (np.full(200, -1), {}, "every row is unlabelled"),
        (np.full(200, "a"), {}, "only one class or value, 'a'"),
        (np.arange(200) % 2 - 1, {}, "one class or value, 0, and the other rows are unlabelled"),
        (np.arange(200) % 100 / 7, {"target_weight": 1}, "no two distinct rows share a label"),
        (np.arange(200) // 100, {}, "only among repeated rows"),
        (np.tile(Y[:100], 2), {"target_weight": 0}, "target_weight is 0"),
        (np.full(200, np.nan), {"target_metric": "l2"}, "every row is unlabelled"),
        (np.full(200, 2.5), {"target_metric": "l2"}, "only one class or value, 2.5"),
    ],
)
def test_labels_without_effect_get_one_warning_that_names_the_cause(y, options, cause):
    rows = np.tile(X[:100], (2, 1))
    with pytest.warns(UserWarning, match=f"y has no effect on the map: .*{cause}") as caught:
        model = fitted(rows, y, **options)
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_array_equal(model.embedding_, fitted(rows).embedding_)


@pytest.mark.parametrize("pair", [np.array([-1, 1]), np.array([0, 255], np.uint8)])
def test_signs_and_masks_are_two_classes_in_a_fit_and_an_update(pair):
    y = (Y == 0).astype(int)
    later = np.flatnonzero(y[600:] == (pair[1] == 255)) + 600  # only the value that could mean unlabelled
    with warnings.catch_warnings(action="error"):
        model = fitted(X[:600], pair[y[:600]]).update(X[later], pair[y[later]])
    np.testing.assert_array_equal(
        model.embedding_, fitted(X[:600], y[:600]).update(X[later], y[later]).embedding_
    )
