import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsRegressor

from tests.samples import blobs
from umap_ext import NeuralProjection

X, LABELS = blobs(900, centres=4)
CORNERS = np.array([[0, 0], [100, 0], [0, 100], [100, 100]])
Y = CORNERS[LABELS] + (X - np.array([X[label == LABELS].mean(0) for label in range(4)])[LABELS])[:, :2]
OLD, NEW = slice(600), slice(600, None)


def fit(rows=X[OLD], target=Y[OLD], **options):
    return NeuralProjection(**{"n_epochs": 2, "random_state": 0, "n_jobs": 1, **options}).fit(rows, target)


def miss(positions):
    return np.median(np.linalg.norm(positions - Y[NEW], axis=1))


@pytest.fixture(scope="module")
def model():
    return fit(n_epochs=None)


def test_learning_beats_the_untrained_form_and_the_nearest_row(model):
    nearest = KNeighborsRegressor(1).fit(X[OLD], Y[OLD]).predict(X[NEW])
    assert miss(model.transform(X[NEW])) < 0.9 * min(miss(fit(n_epochs=0).transform(X[NEW])), miss(nearest))


def test_a_position_does_not_depend_on_its_batch(model):
    together = model.transform(X[NEW])
    assert np.array_equal(np.vstack([model.transform(X[[row]]) for row in range(600, 630)]), together[:30])
    assert np.array_equal(model.transform(np.tile(X[NEW][::-1], (3, 1)))[::-1][:300], together)


def test_training_rows_keep_their_positions(model):
    assert np.array_equal(model.transform(X[OLD]), Y[OLD].astype(np.float32))
    assert np.array_equal(model.embedding_, model.transform(X[OLD]))


@pytest.mark.parametrize("n_epochs", [0, 5])
def test_no_row_lands_between_clusters(n_epochs):
    """The classes overlap in the data, so a mean of neighbours falls into the gap."""
    rng = np.random.default_rng(0)
    rows, new = rng.normal(size=(2, 500, 5))
    target = rng.normal(size=(500, 2)) + 50 * (rows[:, :1] + rng.normal(size=(500, 1)) > 0)
    assert cdist(KNeighborsRegressor().fit(rows, target).predict(new), target).min(1).max() > 20
    assert cdist(fit(rows, target, n_epochs=n_epochs).transform(new), target).min(1).max() < 0.6


def test_weights_fall_on_the_nearest_rows_and_give_the_position(model):
    weights = model.attention_weights(X[NEW])
    nearest = np.sort(cdist(X[NEW], X[OLD]).argsort(1)[:, :16])
    assert np.array_equal(weights.indices.reshape(-1, 16), nearest)
    assert np.allclose(weights @ Y[OLD], model.transform(X[NEW]), atol=1e-4)
    for layer, heads in enumerate(model.attention_heads_):
        chosen = model.attention_weights(X[NEW], [7, 2, -1, 7], layer, heads - 1)
        whole = model.attention_weights(X[NEW], None, layer, heads - 1)
        assert np.allclose(chosen.toarray(), whole[[7, 2, 299, 7]].toarray())
        assert np.allclose(whole.sum(1), 1)


def test_units_of_input_and_target_do_not_matter():
    plain = fit(X[OLD].astype(float)).transform(X[NEW].astype(float))
    far = X.astype(float) * 1e-3 + 1e6
    moved = fit(far[OLD], Y[OLD] * 1e-4 + 1e7).transform(far[NEW])
    assert np.quantile(np.abs((moved - 1e7) * 1e4 - plain), 0.95) < 0.01


def test_columns_are_scaled_only_if_the_target_was_made_that_way():
    rows = np.random.default_rng(0).random((900, 3))
    uneven = rows * [1e4, 1, 1]
    scaled = fit(uneven[OLD], rows[OLD, 1:])
    assert (scaled.scale_, fit(uneven[OLD], uneven[OLD, :2]).scale_) == ("columns", "uniform")
    assert np.abs(scaled.transform(uneven[NEW]) - rows[NEW, 1:]).mean() < 0.05
    assert (
        np.abs(fit(uneven[OLD], rows[OLD, 1:], scale="uniform").transform(uneven[NEW]) - rows[NEW, 1:]).mean()
        > 0.1
    )


def test_wide_sparse_rows_give_the_map_of_their_dense_columns():
    wide = sparse.hstack([X, sparse.csr_matrix((900, 300_000), dtype=np.float32)], format="csr")
    gaps = np.abs(fit(wide[OLD]).transform(wide[NEW]) - fit().transform(X[NEW]))
    assert np.quantile(gaps, 0.95) < 0.01


def test_copies_of_a_row_take_one_anchor():
    ids = np.r_[:600, np.zeros(200, int)]
    with_copies = fit(X[ids], Y[ids])
    assert np.allclose(with_copies.transform(X[NEW]), fit().transform(X[NEW]), atol=1e-4)
    assert (with_copies.embedding_[600:] == with_copies.embedding_[0]).all()


def test_other_metrics():
    cosine = fit(metric="cosine")
    assert np.allclose(cosine.transform(X[NEW] * 8), cosine.transform(X[NEW]), atol=1e-3)
    assert np.isfinite(cosine.transform(np.zeros((1, 20)))).all()
    given_distances = fit(cdist(X[OLD], X[OLD]), metric="precomputed").transform(cdist(X[NEW], X[OLD]))
    assert np.quantile(np.abs(given_distances - fit().transform(X[NEW])), 0.95) < 0.01


def test_a_linear_target_is_followed_better_than_by_a_mean_of_neighbours():
    target = PCA(3).fit_transform(X)
    ours = fit(target=target[OLD], n_epochs=10).transform(X[NEW])
    mean = KNeighborsRegressor(weights="distance").fit(X[OLD], target[OLD]).predict(X[NEW])
    assert np.abs(ours - target[NEW]).mean() < np.abs(mean - target[NEW]).mean()


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.integers(1, 25), st.integers(1, 4), st.integers(1, 3), st.sampled_from([1, 2, 50]), st.integers(0, 99)
)
def test_any_small_input_gives_a_mean_of_its_targets(count, width, outputs, levels, seed):
    rng = np.random.default_rng(seed)
    rows, target = (
        rng.integers(levels, size=(count, width)),
        rng.integers(rng.integers(1, 9), size=(count, outputs)),
    )
    small, new = fit(rows, target, n_epochs=1), rng.normal(size=(9, width)) * 100
    weights = small.attention_weights(new)
    assert weights.min() >= 0
    assert np.allclose(weights.sum(1), 1)
    assert np.allclose(weights @ target, small.transform(new))
