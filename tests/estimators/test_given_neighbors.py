import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from tests.samples import label_agreement
from umap_ext import UMAP, load
from umap_ext.storage.archive import read_tree, write_tree

DIGITS = load_digits()
ROWS = DIGITS.data[:500] * np.random.default_rng(0).uniform(0.7, 1.3, (500, 1))
X, NEW, LABELS = ROWS[:400], ROWS[400:], DIGITS.target[:500]


def lists(rows=X, metric="euclidean", hidden=0.0, first=0):
    distances = cdist(rows, rows, metric)
    distances[np.random.default_rng(0).random(distances.shape) < hidden] = np.inf
    np.fill_diagonal(distances, 0)
    indices = np.argsort(distances)[:, first : first + 15]
    return indices, np.take_along_axis(distances, indices, axis=1)


def fitted(given, rows=X, **options):
    return UMAP(precomputed_knn=given, n_epochs=30, random_state=0, **options).fit(rows)


def twins(model, folder):
    """The model, its file, its pickle, and a file that has the lists only as a parameter."""
    model.save(folder / "model")
    tree = read_tree(folder / "model")
    del tree["given"]
    write_tree(tree, folder / "old")
    return model, load(folder / "model"), pickle.loads(pickle.dumps(model)), load(folder / "old")


@pytest.mark.parametrize(
    ("given", "rows", "options"),
    [
        (lists(metric="cosine"), X, {}),
        (lists(metric="cosine"), X, {"nearest_neighbor_backend": "exact"}),
        (lists(PCA(8).fit_transform(X)), X, {}),
        (lists(X[::-1]), X, {}),
        (lists(), np.zeros((400, 1)), {}),
        (lists(X[::-1]), cdist(X, X), {"metric": "precomputed"}),
    ],
)
def test_a_graph_of_another_metric_takes_no_new_rows(given, rows, options, tmp_path):
    first = fitted(given, rows, **options)
    graph = first.graph_.copy()
    for model in twins(first, tmp_path):
        for call in (model.transform, model.novelty, model.update):
            with pytest.raises(ValueError, match="made from precomputed_knn"):
                call(rows[:5] + 1)
        assert (model.graph_ != graph).nnz == 0


@pytest.mark.parametrize(
    ("given", "options"),
    [
        (lists(), {}),
        (lists(first=1), {}),
        (lists(metric="sqeuclidean", hidden=0.3), {}),
        (lists(hidden=0.5), {"nearest_neighbor_backend": "exact"}),
        (lists(metric="cosine", hidden=0.3), {"metric": "cosine"}),
        (lists(X + np.random.default_rng(0).normal(0, 0.2, X.shape)), {}),
    ],
)
def test_a_graph_of_the_metric_is_kept_through_updates(given, options, tmp_path):
    model = fitted(given, **options)
    before, positions = model.graph_.copy(), model.embedding_
    assert label_agreement(model.transform(NEW), LABELS[400:], positions, LABELS[:400]) > 0.7
    for twin in twins(model, tmp_path):
        twin.update(NEW[:2]).save(tmp_path / "grown")
        after = load(tmp_path / "grown").update(NEW[2:4]).graph_
        assert before.multiply(after[:400, :400]).nnz > 0.98 * before.nnz
        assert (after.getnnz(axis=1)[400:] >= 14).all()


def test_exact_lists_grow_into_the_graph_of_all_rows():
    grown = fitted(lists()).update(NEW)
    assert abs(grown.graph_ - UMAP(transform_mode="graph").fit_transform(ROWS)).max() < 1e-3
    copied = grown.update(ROWS[[0, 450]]).embedding_
    np.testing.assert_array_equal(copied[500:], copied[[0, 450]])


def test_fitted_rows_keep_their_places_in_any_graph_if_x_tells_them_apart():
    model = fitted(lists(metric="cosine"))
    np.testing.assert_array_equal(model.transform(X[:50]), model.embedding_[:50])
    with pytest.raises(ValueError, match="made from precomputed_knn"):
        fitted(lists(), np.zeros((400, 1))).transform(np.zeros((5, 1)))
