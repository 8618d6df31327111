import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.manifold import trustworthiness

from umap_ext import UMAP
from umap_ext.bridge.curved import invert_upstream, place_upstream
from umap_ext.bridge.layout import lay_out_upstream
from umap_ext.layout.curve import Curve
from umap_ext.layout.settings import LayoutSettings

SIDE = 6.0
TORUS = {"output_metric_kwds": {"side": SIDE}, "compatibility_layout": True, "random_state": 0}


def torus(x, y, side):
    offset = (x - y + side / 2) % side - side / 2
    distance = np.sqrt(np.sum(offset**2))
    return distance, offset / (distance + 1e-6)


def torus_distances(left, right):
    apart = np.abs(left[:, None] - right) % SIDE
    return np.linalg.norm(np.minimum(apart, SIDE - apart), axis=2)


@pytest.fixture(scope="module")
def model(few_digits):
    return UMAP(output_metric=torus, n_epochs=200, **TORUS).fit(few_digits[0][:250])


def test_own_function_lays_out_on_a_torus(model, few_digits):
    on_torus = torus_distances(model.embedding_, model.embedding_)
    assert trustworthiness(on_torus, few_digits[0][:250], metric="precomputed") > 0.9


def test_a_tuple_may_be_an_argument_of_the_function(few_digits):
    def boxed(x, y, sides=(SIDE, SIDE)):
        offset = (x - y + sides[0] / 2) % sides[1] - sides[0] / 2
        return np.sqrt(np.sum(offset**2)), offset / (np.sqrt(np.sum(offset**2)) + 1e-6)

    positions = UMAP(output_metric=boxed, n_epochs=200, random_state=0).fit_transform(few_digits[0][:250])
    assert (
        trustworthiness(torus_distances(positions, positions), few_digits[0][:250], metric="precomputed")
        > 0.9
    )


def test_new_rows_land_among_their_class_whatever_their_batch(model, few_digits):
    X, y = few_digits
    placed = model.transform(X[250:])
    nearest = torus_distances(placed, model.embedding_).argmin(axis=1)
    assert np.mean(y[nearest] == y[250:]) > 0.85
    np.testing.assert_array_equal(placed[7:8], model.transform(X[257:258]))
    np.testing.assert_array_equal(model.transform(X[:5]), model.embedding_[:5])


def test_placement_finds_the_least_loss_across_the_seam(model):
    fitted = np.array([[0.2, 1.0], [5.7, 1.2], [5.9, 0.6]], np.float32)
    weights = np.array([[1.0, 0.8, 0.5], [0, 0, 0]], np.float32)
    placed = place_upstream(np.tile(np.arange(3), (2, 1)), weights, fitted, Curve(1.5, 0.9), model)
    best = minimize(
        lambda at: weights[0] @ np.log1p(1.5 * torus_distances(at[None], fitted)[0] ** 1.8), [0, 1]
    ).x
    assert torus_distances(placed[:1], best[None]) < 0.01
    assert np.isfinite(placed[1]).all()


def test_inverse_sees_that_the_map_wraps(model, few_digits):
    X = few_digits[0][:250]
    rows = invert_upstream(model.embedding_ + np.float32(SIDE), model.embedding_, X.__getitem__, 64, model)
    np.testing.assert_allclose(rows, X, atol=0.05)


def test_update_keeps_the_fitted_rows_in_place(model, few_digits):
    X = few_digits[0][:255]
    start = np.vstack([model.embedding_, model.transform(X[250:])])
    settings = LayoutSettings(2, Curve(model._a, model._b), 0, init=start)
    edges = UMAP(transform_mode="graph").fit_transform(X)
    moved = lay_out_upstream(edges, None, None, settings, model, known=250).positions
    assert 0 < np.abs(moved - start)[:250].max() < 0.5
