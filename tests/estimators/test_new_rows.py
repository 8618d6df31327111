import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.datasets import make_swiss_roll
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score

from tests.samples import TreeBackend, blobs, label_agreement
from umap_ext import UMAP


@pytest.mark.parametrize("count", [1200, 9000])
def test_a_position_depends_on_its_row_alone(backend, count):
    X, labels = blobs(count + 300)
    model = UMAP(random_state=0, **backend).fit(X[300:])
    together = model.transform(X[:300])
    assert label_agreement(together, labels[:300], model.embedding_, labels[300:]) == 1
    np.testing.assert_array_equal(np.vstack([model.transform(X[[row]]) for row in range(25)]), together[:25])
    np.testing.assert_array_equal(model.transform(X[299::-1])[::-1], together)
    np.testing.assert_array_equal(model.transform(X[300:-1]), model.embedding_[:-1])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "manhattan", "chebyshev"])
def test_held_out_digits_land_among_their_own(digits, metric):
    X, y = digits
    model = UMAP(metric=metric, random_state=0).fit(X[::2])
    assert label_agreement(model.transform(X[1::2]), y[1::2], model.embedding_, y[::2]) > 0.92
    np.testing.assert_array_equal(model.transform(X[::4].astype(np.float32)), model.embedding_[::2])


def test_changing_the_input_or_the_result_changes_nothing(backend):
    X, new = blobs(600)[0], blobs(650)[0][600:]
    model = UMAP(random_state=0, **backend)
    returned = model.fit_transform(X)
    before = model.transform(new)
    X[:], returned[:], model.index_.neighbor_graph.indices[:] = 0, 0, 0
    np.testing.assert_array_equal(model.transform(new), before)


def test_a_zero_row_is_placed_beside_the_map():
    model = UMAP(metric="cosine").fit(blobs(200)[0])
    with pytest.warns(UserWarning, match="1 of 1 rows"):
        assert (model.transform(np.zeros((1, 20))) < model.embedding_.min(axis=0)).all()


def test_graph_mode_gives_edges_to_the_fitted_rows():
    X = blobs(330)[0]
    X[1] = X[0]
    model = UMAP(transform_mode="graph")
    graph = model.fit_transform(X[:300])
    assert not hasattr(model, "embedding_")
    edges = model.transform(X[290:])
    assert (edges[:10] != graph[290:]).nnz == 0
    nearest = KDTree(X[:300]).query(X[300:])[1]
    np.testing.assert_array_equal(X[np.asarray(edges[10:].argmax(axis=1)).ravel()], X[nearest])
    assert model.update(X[300:]).graph_.shape == (330, 330)


@pytest.mark.parametrize("count", [600, 9000])
def test_novelty_marks_noise(backend, count):
    X = blobs(count + 100)[0]
    model = UMAP(random_state=0, **backend).fit(X[100:])
    noise = np.random.default_rng(0).uniform(X.min(), X.max(), (100, 20))
    scores = model.novelty(np.vstack([X[:200], noise]))
    assert roc_auc_score(np.arange(300) >= 200, scores) == 1
    assert np.median(scores[:100]) == pytest.approx(1, abs=0.15)
    assert np.median(scores[100:200]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("dims", [2, 7])
@pytest.mark.parametrize("data", ["digits", "roll"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_inverse_transform_beats_a_mean_of_five(digits, data, dims, metric):
    X = digits[0] if data == "digits" else make_swiss_roll(2000, random_state=0)[0]
    fitted, held_out = X[np.arange(len(X)) % 5 > 0], X[::5]
    model = UMAP(n_components=dims, metric=metric, random_state=0).fit(fitted)
    points = model.transform(held_out)
    mean_of_five = fitted[KDTree(model.embedding_).query(points, 5)[1]].mean(axis=1)
    restored = model.inverse_transform(points)
    assert np.square(restored - held_out).mean() < np.square(mean_of_five - held_out).mean()
    np.testing.assert_allclose(model.inverse_transform(points[:3]), restored[:3], atol=1e-3)
    np.testing.assert_allclose(model.inverse_transform(model.embedding_[:20]), fitted[:20], atol=1e-2)


@pytest.mark.parametrize("count", [400, 9000])
def test_a_small_update_leaves_old_rows_in_place(backend, count):
    X, labels = blobs(count + 5)
    model = UMAP(random_state=0, **backend).fit(X[:count], labels[:count])
    before = model.embedding_.copy()
    assert model.update(X[count:], labels[count:]) is model
    assert np.abs(model.embedding_[:count] - before).max() < 0.1
    assert label_agreement(model.embedding_[count:], labels[count:], before, labels[:count]) == 1
    np.testing.assert_array_equal(model.transform(X[count:]), model.embedding_[count:])


@pytest.mark.parametrize("first_classes", [2, 9])
def test_an_update_makes_room_for_new_classes(digits, first_classes):
    X, y = digits
    old = y < first_classes
    model = UMAP(random_state=0).fit(X[old]).update(X[~old])
    assert label_agreement(model.embedding_, np.r_[y[old], y[~old]]) > 0.96


def test_an_update_with_known_rows_only_repeats_their_positions():
    X = blobs(300)[0]
    model = UMAP().fit(X)
    before = model.embedding_.copy()
    np.testing.assert_allclose(model.update(X[:10]).embedding_, np.vstack([before, before[:10]]), atol=1e-5)


@pytest.mark.parametrize("method", ["transform", "inverse_transform", "update", "novelty", "save"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(UMAP(), method)(np.ones((3, 2)))


def test_a_longer_queue_asks_an_approximate_index_for_more_and_changes_no_exact_answer():
    asked = []

    class Noting(TreeBackend):
        def search(self, queries, k):
            asked.append(k)
            return super().search(queries, k)

    X = blobs(900)[0]
    UMAP(transform_queue_size=8.0, nearest_neighbor_backend=Noting()).fit(X).transform(X[:1] + 1)
    assert asked[-1] == 30
    model, new = UMAP(metric="precomputed").fit(cdist(X, X)), cdist(X[:5] + 0.1, X)
    np.testing.assert_array_equal(
        model.transform(new), model.set_params(transform_queue_size=100.0).transform(new)
    )


def test_metadata_survives_an_update_but_not_a_new_fit():
    X = blobs(120)[0]
    model = UMAP(n_epochs=5).fit(X[:100])
    model.metadata_ = {"text_column": "title"}
    assert model.update(X[100:]).metadata_ == {"text_column": "title"}
    assert not hasattr(model.fit(X), "metadata_")
