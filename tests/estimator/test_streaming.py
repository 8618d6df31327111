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


@pytest.mark.parametrize("added", [1, 5, 30])
def test_a_fitted_row_moves_no_farther_than_the_number_of_new_rows_allows(digits, added):
    X = digits[0]
    model = UMAP(random_state=0).fit(X[:100])
    before = model.embedding_
    moves = np.linalg.norm(model.update(X[100 : 100 + added]).embedding_[:100] - before, axis=1)
    assert 0 < moves.max() < 0.016 * added
