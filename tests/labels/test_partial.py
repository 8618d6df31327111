import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.manifold import trustworthiness

from tests.samples import blobs, label_agreement
from umap_ext import UMAP, GeneralizedIndex, load
from umap_ext.metrics import clustering_accuracy

COUNT = 900


def topics_and_classes(count=COUNT + 300):
    """Rows cluster by topic. Their class is a faint direction, which the plain map does not show."""
    rng = np.random.default_rng(0)
    topics, y = rng.integers(4, size=count), rng.integers(3, size=count)
    X = np.hstack([5 * np.eye(4)[topics], 0.3 * np.eye(3)[y], np.zeros((count, 8))])
    return X + rng.normal(size=X.shape) * np.repeat([0.3, 0.04, 0.6], [4, 3, 8]), y, topics


ROWS, CLASSES, TOPICS = topics_and_classes()
X, Y, X_NEW, Y_NEW = ROWS[:COUNT], CLASSES[:COUNT], ROWS[COUNT:], CLASSES[COUNT:]
HIDDEN = np.arange(COUNT) % 4 > 0
SHOWN = np.where(HIDDEN, -1, Y)


def fitted(rows, y=None, **options):
    return UMAP(random_state=0, **{"n_epochs": 100, **options}).fit(rows, y)


def hit(positions, labels=Y):
    return label_agreement(positions[HIDDEN], labels[HIDDEN], positions[~HIDDEN], labels[~HIDDEN])


@pytest.fixture(scope="module")
def supervised():
    return fitted(X, SHOWN)


@pytest.fixture(scope="module")
def plain():
    return fitted(X)


def test_unlabelled_rows_join_their_class_and_keep_their_topic(supervised, plain):
    assert hit(plain.embedding_) < 0.5
    assert hit(supervised.embedding_) > 0.85
    assert hit(supervised.embedding_, TOPICS[:COUNT]) > 0.95
    assert trustworthiness(X, supervised.embedding_) > trustworthiness(X, plain.embedding_) - 0.02


def test_the_index_is_that_of_the_plain_rows(supervised, plain):
    np.testing.assert_array_equal(supervised.index_.neighbor_graph, plain.index_.neighbor_graph)
    np.testing.assert_array_equal(supervised.novelty(X_NEW), plain.novelty(X_NEW))


def test_target_weight_runs_from_the_plain_map_to_one_led_by_labels(plain):
    maps = [fitted(X, SHOWN, target_weight=weight).embedding_ for weight in (0, 0.01, 0.15, 1)]
    np.testing.assert_array_equal(maps[0], plain.embedding_)
    assert hit(maps[1]) < 0.55 < hit(maps[2]) < hit(maps[3])
    assert hit(maps[3]) > 0.9


def test_a_class_without_labels_keeps_its_own_cluster():
    rows, y = blobs(COUNT, gap=1.5)
    model = fitted(rows, np.where(HIDDEN | (y >= 3), -1, y), target_weight=0.9)
    assert clustering_accuracy(y, KMeans(6, n_init=10, random_state=0).fit_predict(model.embedding_)) > 0.98
    assert model._fitted.label_model.classes.confidence[y >= 3].mean() < 0.05


def test_a_fit_on_the_labelled_rows_alone_places_the_rest():
    assert hit(fitted(X[~HIDDEN], Y[~HIDDEN]).transform(X)) > 0.85


@pytest.mark.parametrize("y", [SHOWN, Y], ids=["partial", "whole"])
def test_new_rows_are_classified_alike_in_any_batch_and_after_storing(y, tmp_path):
    model = fitted(X, y)
    model.save(tmp_path / "model")
    together = model.transform(X_NEW)
    assert label_agreement(together, Y_NEW, model.embedding_, Y) > 0.85
    np.testing.assert_array_equal(
        np.vstack([model.transform(row[None]) for row in X_NEW[:20]]), together[:20]
    )
    np.testing.assert_array_equal(model.transform(X[::7]), model.embedding_[::7])
    never_asked = fitted(X, y, n_jobs=1)
    for other in load(tmp_path / "model"), *pickle.loads(pickle.dumps([model, never_asked])):
        np.testing.assert_array_equal(other.transform(X_NEW), together)


def test_an_update_classifies_new_rows_and_later_ones():
    model = fitted(X, SHOWN).update(X_NEW[:150])
    assert label_agreement(model.embedding_[COUNT:], Y_NEW[:150], model.embedding_[:COUNT], Y) > 0.8
    assert label_agreement(model.transform(X_NEW[150:]), Y_NEW[150:], model.embedding_[:COUNT], Y) > 0.8


def test_a_refit_without_labels_forgets_them(plain):
    np.testing.assert_array_equal(fitted(X, SHOWN).fit(X).transform(X_NEW), plain.transform(X_NEW))


def test_the_graph_of_new_rows_is_supervised():
    edges = fitted(X, SHOWN, transform_mode="graph").transform(X_NEW).tocoo()
    assert np.average(Y_NEW[edges.row] == Y[edges.col], weights=edges.data) > 0.8


def widened(rows):
    return sparse.hstack([rows, sparse.csr_matrix((len(rows), 300))], format="csr")


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (widened, {"metric": "cosine"}),
        (np.asarray, {"metric": "correlation"}),
        (np.asarray, {"nearest_neighbor_backend": "partition"}),
        (np.asarray, {"device": "torch:cpu"}),
        (np.asarray, {"precomputed_knn": GeneralizedIndex(X).neighbor_graph}),
    ],
)
def test_other_rows_and_indexes(form, options):
    model = fitted(form(X), SHOWN, **options)
    assert hit(model.embedding_) > 0.8
    assert label_agreement(model.transform(form(X_NEW)), Y_NEW, model.embedding_, Y) > 0.8


@pytest.mark.parametrize("kind", ["manhattan", "precomputed", "neighbours of other rows"])
def test_touching_classes_are_parted_under_any_distance(kind, tmp_path):
    rows = np.random.default_rng(0).random((COUNT, 3))
    y, options = (rows[:, 0] > 0.5).astype(int), {"metric": kind}
    if kind == "precomputed":
        rows = cdist(rows, rows)
    elif kind != "manhattan":
        options, rows = {"precomputed_knn": GeneralizedIndex(rows).neighbor_graph}, rows.round(1)
    model = fitted(rows, np.where(HIDDEN, -1, y), **options)

    def crossing(graph):
        edges = graph.tocoo()
        return np.average(y[edges.row] != y[edges.col], weights=edges.data)

    assert crossing(model.graph_) < 0.8 * crossing(fitted(rows, **options).graph_)
    model.save(tmp_path / "model")
    near = rows[:50] + 1e-3
    placed = load(tmp_path / "model").transform(near)
    np.testing.assert_array_equal(placed, model.transform(near))
    assert label_agreement(placed, y[:50], model.embedding_, y) > 0.8


@pytest.mark.filterwarnings(
    "ignore:n_neighbors", "ignore:.*no neighbour", "ignore:.*(no effect|do not predict)"
)
@pytest.mark.parametrize("seed", range(24))
def test_odd_labels_on_odd_rows_give_a_sound_graph_and_finite_positions(seed, tmp_path):
    """Few rows, repeats, zero rows, disconnected pairs, singleton classes and a class for every row."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([2, 3, 7, 40, 600]))
    rows = rng.integers(int(rng.choice([2, 4, 50])), size=(count, 4)) * (rng.random((count, 1)) < 0.9)
    y = rng.permutation(count) % rng.choice([2, 5, count])
    y[2:][rng.random(count - 2) < rng.choice([0, 0.5, 0.97])] = -1
    model = UMAP(
        int(rng.choice([2, 5, 40])),
        int(rng.choice([1, 2, 5])),
        str(rng.choice(["euclidean", "cosine", "manhattan"])),
        n_epochs=10,
        target_weight=float(rng.choice([0.1, 0.5, 1])),
        disconnection_distance=[None, 1.5][seed % 2],
        random_state=seed,
    )
    with np.errstate(invalid="raise", divide="raise"):
        graph = model.fit(rows, y).graph_
        model.save(tmp_path / "model")
        placed = load(tmp_path / "model").transform(rows + rng.integers(2, size=rows.shape))
    assert np.isfinite(model.embedding_).all() and np.isfinite(placed).all()
    assert graph.has_canonical_format and abs(graph - graph.T).max() == 0 and not graph.diagonal().any()
    assert ((graph.data > 0) & (graph.data <= 1 + 1e-6)).all()


def test_with_very_many_classes_there_is_only_label_propagation():
    rng = np.random.default_rng(0)
    y = np.arange(3600) // 6
    rows = rng.normal(size=(600, 8))[y] + 0.1 * rng.normal(size=(3600, 8))
    model = fitted(
        rows, np.where(np.arange(3600) % 2, y, -1), n_neighbors=6, transform_mode="graph"
    )._fitted.label_model
    assert model.classifier.ridge is None
    assert (model.classes.codes == y).mean() > 0.98


def test_a_pickle_without_the_newer_names_opens(plain):
    state = {
        name: value
        for name, value in plain.__getstate__().items()
        if name not in ("device", "checkpoint", "_guide")
    }
    older = UMAP.__new__(UMAP)
    older.__setstate__(state)
    assert older.get_params() == plain.get_params()
    np.testing.assert_array_equal(older.transform(X_NEW), plain.transform(X_NEW))


def test_a_fitted_pickle_works_where_its_gpu_is_absent():
    model = pickle.loads(pickle.dumps(fitted(X, SHOWN).set_params(device="cuda:99")))
    assert model.transform(X_NEW).shape == (300, 2)
    assert pickle.loads(pickle.dumps(UMAP(device="cuda:99"))).device == "cuda:99"


def test_small_classes_round_a_great_one_leave_it_a_fair_share_of_the_map():
    X, rows = np.random.default_rng(0).normal(size=(1500, 30)), np.arange(1500)
    y = np.where(rows < 150, rows % 15, 15)
    positions = UMAP(random_state=0, target_weight=0.7).fit_transform(X, y)
    assert np.ptp(positions[150:], axis=0).max() > np.ptp(positions, axis=0).max() / 15
    assert label_agreement(positions, y) > 0.99
