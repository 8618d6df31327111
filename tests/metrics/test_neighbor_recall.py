import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from umap_ext import metrics


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 8), st.integers(0, 2))
def test_matches_sets(seed, k, spare):
    random = np.random.default_rng(seed)
    table = random.integers(0, 4, (9, 12))
    exact, found = np.argsort(table, axis=1)[:, : k + spare], random.integers(-1, 12, (9, k))
    plain = [len({*row} & {*truth[:k]}) / k for row, truth in zip(found, exact, strict=True)]
    tied = [
        len({i for i in found[r] if i >= 0 and table[r, i] <= table[r, exact[r, k - 1]]}) / k
        for r in range(9)
    ]
    assert metrics.recall(found, exact) == pytest.approx(np.mean(plain))
    distances, exact_distances = (np.take_along_axis(table, ids, 1) for ids in (found, exact))
    shares = metrics.recall(found, exact, distances=distances, exact_distances=exact_distances, per_row=True)
    assert shares.tolist() == tied


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [[0.5, 1]]}, "row numbers"),
        ({"exact_indices": [[0]]}, "as many exact_indices"),
        ({"distances": [[0, 1]]}, "both distances and exact_distances"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        metrics.recall(**{"indices": [[0, 1]], "exact_indices": [[0, 1]], **change})
