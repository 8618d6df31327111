import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

from tests.samples import label_agreement
from umap_ext import UMAP

X, Y = load_digits(return_X_y=True)
SPHERE = {"output_metric": "haversine", "random_state": 0}


def points(angles):
    """umap-learn's way to draw such a map."""
    polar, around = angles.T
    return np.column_stack([np.sin(polar) * np.cos(around), np.sin(polar) * np.sin(around), np.cos(polar)])


@pytest.fixture(scope="module")
def model():
    return UMAP(**SPHERE).fit(X[:1500])


def test_the_map_keeps_neighbours_and_goes_round_the_sphere(model):
    assert trustworthiness(X[:1500], points(model.embedding_), n_neighbors=15) > 0.975
    assert np.linalg.norm(points(model.embedding_).mean(axis=0)) < 0.2
    np.testing.assert_array_equal(UMAP(n_jobs=1, **SPHERE).fit(X[:1500]).embedding_, model.embedding_)


def test_new_rows_land_among_their_class_by_umap_learns_metric(model):
    placed = points(model.transform(X[1500:]))
    assert label_agreement(placed, Y[1500:], points(model.embedding_), Y[:1500]) > 0.88


def test_an_update_leaves_the_fitted_rows_in_place(model):
    updated = points(UMAP(**SPHERE).fit(X[:1500]).update(X[1500:]).embedding_)
    assert np.median(np.linalg.norm(updated[:1500] - points(model.embedding_), axis=1)) < 0.05
    assert label_agreement(updated, Y) > 0.95


def test_a_given_start_and_snapshots_are_angles(model):
    again = UMAP(init=model.embedding_, n_epochs=[0, 20], **SPHERE).fit(X[:1500])
    np.testing.assert_allclose(points(again.embedding_list_[0]), points(model.embedding_), atol=1e-3)
    np.testing.assert_array_equal(again.embedding_list_[1], again.embedding_)


def test_labels_guide_it():
    assert label_agreement(points(UMAP(**SPHERE).fit_transform(X, Y)), Y) > 0.99


@pytest.mark.filterwarnings("ignore:n_neighbors is")
@pytest.mark.parametrize("count", [1, 2, 5])
def test_very_few_rows_get_angles(count):
    angles = UMAP(**SPHERE).fit_transform(X[:count])
    assert angles.shape == (count, 2)
    assert (np.abs(angles) <= np.pi + 1e-6).all()
