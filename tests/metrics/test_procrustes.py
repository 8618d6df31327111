import numpy as np
import pytest

from umap_ext import metrics

A, B = np.random.default_rng(0).normal(size=(2, 50, 2))


def test_a_moved_scaled_and_mirrored_map_is_the_same_map():
    moved = 7 * A @ [[0.6, 0.8], [0.8, -0.6]] + 100
    assert metrics.procrustes_distance(A, moved) == pytest.approx(0, abs=1e-12)
    np.testing.assert_allclose(metrics.procrustes_align(moved, A), A, atol=1e-10)


def test_distance_is_the_error_of_the_best_fit_in_the_complex_plane():
    a, b = ((Y - Y.mean(axis=0)) @ [1, 1j] for Y in (A, A + B))
    least = min(np.linalg.lstsq(form[:, None], a)[1][0] for form in (b, b.conj()))
    assert metrics.procrustes_distance(A, A + B) == pytest.approx(least / (abs(a) ** 2).sum())
    assert ((metrics.procrustes_align(A + B, A) - A) ** 2).sum() == pytest.approx(least)


@pytest.mark.parametrize(("other", "message"), [(B[1:], "one shape"), (0 * B + 0.1, "B has no shape")])
def test_bad_input(other, message):
    with pytest.raises(ValueError, match=message):
        metrics.procrustes_distance(A, other)
