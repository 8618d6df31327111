import numpy as np
import pytest

from tests.samples import label_agreement
from umap_ext import UMAP


@pytest.mark.parametrize(("steps", "in_turn"), [(20, False), (20, True), (60, False)])
def test_classes_that_arrive_in_many_updates_are_as_pure_as_after_one_fit(digits, steps, in_turn):
    rows = np.random.default_rng(0).permutation(1797)
    rows = rows[np.argsort(digits[1][rows] if in_turn else digits[1][rows] >= 5, kind="stable")]
    X, y = digits[0][rows], digits[1][rows]
    model = UMAP(random_state=0).fit(X[y < 5])
    for part in np.array_split(X[y >= 5], steps):
        model.update(part)
    at_once = UMAP(random_state=0).fit_transform(X)
    assert label_agreement(model.embedding_, y, k=15) > label_agreement(at_once, y, k=15) - 0.015


@pytest.mark.parametrize(("fitted", "added"), [(100, 1), (100, 5), (300, 30)])
def test_a_fitted_row_moves_no_farther_than_the_number_of_new_rows_allows(digits, fitted, added):
    X = digits[0]
    model = UMAP(random_state=0).fit(X[:fitted])
    before = model.embedding_
    moves = np.linalg.norm(model.update(X[fitted : fitted + added]).embedding_[:fitted] - before, axis=1)
    assert 0 < moves.max() < 0.016 * added


@pytest.mark.parametrize(("fitted", "added"), [(30, 30), (30, 100)])
def test_a_small_map_that_doubles_is_as_pure_as_after_one_fit(digits, fitted, added):
    shortfalls = []
    for seed in range(5):
        rows = np.random.default_rng(seed).permutation(1797)[: fitted + added]
        X, y = digits[0][rows], digits[1][rows]
        grown = UMAP(random_state=seed).fit(X[:fitted]).update(X[fitted:]).embedding_
        at_once = UMAP(random_state=seed).fit_transform(X)
        shortfalls.append(label_agreement(at_once, y, k=5) - label_agreement(grown, y, k=5))
    assert np.mean(shortfalls) < 0.03
