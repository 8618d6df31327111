import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

from tests.samples import blobs, label_agreement, reach
from umap_ext import UMAP, ParametricUMAP, load
from umap_ext.neural import blocks
from umap_ext.neural.training import DivergenceError

X, LABELS = blobs(500)
OLD, NEW = X[:400], X[400:]
BRIEF = {"n_warm_steps": 60, "n_steps": 20, "n_epochs": 60, "batch_size": 64, "random_state": 0, "n_jobs": 1}


def small(encoder="mlp", **options):
    sizes = {"width": 32} if isinstance(encoder, str) else {}
    return ParametricUMAP(encoder, **{**BRIEF, **sizes, **options})


def own_module():
    return nn.Sequential(nn.Conv1d(2, 8, 3), nn.BatchNorm1d(8), nn.ReLU(), nn.Flatten(), nn.Linear(64, 2))


@pytest.fixture(scope="module", params=["mlp", "rnn_attention", "transformer"])
def fitted(request):
    return small(request.param, n_directions=16).fit(OLD)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([small(n_warm_steps=3, n_steps=2, n_epochs=2, width=16, n_layers=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_defaults_place_unseen_digits(digits):
    rows, labels = digits
    model = ParametricUMAP(random_state=0, n_jobs=1).fit(rows[::2])
    placed = model.transform(rows[1::2])
    assert trustworthiness(rows[1::2], placed, n_neighbors=15) > 0.95
    assert label_agreement(placed, labels[1::2], model.embedding_, labels[::2]) > 0.92
    assert (model.graph_ != UMAP(random_state=0).fit(rows[::2]).graph_).nnz == 0
    assert model.recall_ == 1
    assert model.times["total"] > model.times["warm_start"] + model.times["training"] > 0


def test_each_encoder_places_a_row_by_itself(fitted):
    placed = fitted.transform(NEW)
    assert label_agreement(placed, LABELS[400:], fitted.embedding_, LABELS[:400]) > 0.97
    np.testing.assert_allclose(fitted.transform(NEW[7:8]), placed[7:8], atol=1e-3)
    np.testing.assert_allclose(fitted.transform(sparse.csr_array(OLD)), fitted.embedding_, atol=1e-3)
    assert fitted.history_["warm_start"][-1] < fitted.history_["warm_start"][0] / 2


def test_each_encoder_comes_back_by_file_and_pickle(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    state = torch.get_rng_state()
    copies = load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))
    assert torch.equal(torch.get_rng_state(), state)
    for loaded in copies:
        assert set(vars(loaded)) == set(vars(fitted))
        np.testing.assert_array_equal(loaded.transform(NEW), fitted.transform(NEW))
    further = [loaded.set_params(n_warm_steps=3, n_steps=3).partial_fit(NEW).embedding_ for loaded in copies]
    np.testing.assert_array_equal(*further)


@pytest.mark.parametrize("fitted", ["rnn_attention", "transformer"], indirect=True)
def test_attention_matters(fitted):
    weights = fitted.attention_weights(NEW)
    assert weights.shape[::3] == (100, 4)
    np.testing.assert_allclose(weights.sum(-1), 1, atol=1e-5)
    assert weights.std(0).max() > 0.02
    even = pickle.loads(pickle.dumps(fitted))
    for block in even.network_.encoder.blocks:
        for weights in block.attention.query.parameters():
            nn.init.zeros_(weights)
    np.testing.assert_allclose(even.attention_weights(NEW), 0.25)
    assert np.abs(even.transform(NEW) - fitted.transform(NEW)).max() > 0.01  # rounding is under 1e-5


def test_umaps_loss_alone_makes_a_map():
    model = small(n_warm_steps=0, n_steps=120).fit(OLD)
    assert label_agreement(model.embedding_, LABELS[:400]) > 0.97
    assert set(model.history_) == {"loss", "umap"}
    assert model.history_["loss"][-1] < model.history_["loss"][0] / 2


def test_a_seed_repeats_the_map_and_leaves_global_state_alone():
    states = torch.get_rng_state(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, again, other = (
        small(dropout=0.1, n_warm_steps=5, n_steps=5, random_state=seed).fit_transform(OLD)
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert pickle.dumps(np.random.get_state()) == states[1]  # noqa: NPY002


def test_partial_labels_gather_classes_that_distance_does_not():
    rng = np.random.default_rng(0)
    rows, classes = rng.normal(size=(600, 12)), rng.integers(2, size=600)
    rows[:, 0] = classes + 0.1 * rows[:, 0]
    names = np.where(np.arange(600) < 120, np.array(["no", "yes"], object)[classes], None)

    def found(*y):
        positions = small(n_warm_steps=200, learning_rate=0.02).fit_transform(rows, *y)
        return adjusted_rand_score(classes[120:], KMeans(2, random_state=0).fit_predict(positions)[120:])

    assert found(names) > 0.8 > 0.3 > found()


def test_a_fit_on_few_labelled_rows_does_not_overfit():
    classes = np.arange(1100) % 4
    rows = np.random.default_rng(0).normal(size=(1100, 300)) + 4 * np.eye(4, 300)[classes]

    def hit(**options):
        model = small(n_warm_steps=150, learning_rate=0.01, **options).fit(rows[:200], classes[:200])
        return label_agreement(model.transform(rows[200:]), classes[200:], model.embedding_, classes[:200])

    assert hit() > 0.8 > hit(noise=0)


def test_unknown_labels_or_no_weight_give_the_map_without_labels():
    model = small(n_warm_steps=5, n_steps=5)
    plain = model.fit_transform(OLD)
    np.testing.assert_array_equal(model.fit_transform(OLD, np.full(400, -1)), plain)
    np.testing.assert_array_equal(model.set_params(target_weight=0).fit_transform(OLD, LABELS[:400]), plain)


def test_an_own_module_is_copied_and_must_be_given_again(tmp_path):
    module = own_module()
    before = module[0].weight.clone()
    model = small(module, dims=(2, 10), learning_rate=0.02).fit(OLD)
    assert torch.equal(module[0].weight, before)
    assert label_agreement(model.transform(NEW), LABELS[400:], model.embedding_, LABELS[:400]) > 0.95
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"encoder=\.\.\."):
        load(tmp_path / "model")
    with pytest.raises(ValueError, match="weights do not fit"):
        load(tmp_path / "model", encoder=nn.Sequential(nn.Flatten(), nn.Linear(20, 2)))
    loaded = load(tmp_path / "model", encoder=own_module())
    np.testing.assert_array_equal(loaded.transform(NEW), model.transform(NEW))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"parametric_reconstruction": True, "n_directions": 12, "n_remembered": 0},
        {"decoder": nn.Linear(2, 20), "autoencoder_loss": True, "learning_rate": 0.3, "n_layers": 1},
        {"autoencoder_loss": True, "parametric_reconstruction_loss_fcn": nn.L1Loss()},
    ],
)
def test_inverse_transform_is_near_the_rows(options):
    model = small(**options).fit(OLD)
    error = np.square(model.inverse_transform(model.transform(NEW)) - NEW).mean() / NEW.var(0).mean()
    assert error < (0.7 if "decoder" in options else 0.15)


def test_held_out_rows_are_scored_but_neither_trained_on_nor_saved(tmp_path):
    model = small(parametric_reconstruction=True, mixed_precision=False, dropout=0.1, n_warm_steps=20)
    without = model.fit_transform(OLD)
    model.set_params(reconstruction_validation=NEW)
    np.testing.assert_array_equal(model.fit_transform(OLD), without)
    network = model.network_
    with torch.no_grad():
        target, decoded = network.preprocessor(torch.tensor(NEW)), network.decode(network(torch.tensor(NEW)))
    error = (decoded - target).square().mean() / target.var(0).mean()
    assert len(model.history_["val_reconstruction"]) == len(model.history_["loss"])
    assert model.history_["val_reconstruction"][-1] == pytest.approx(error.item(), rel=1e-3)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").reconstruction_validation is None


def test_a_decoder_shapes_the_map_only_with_the_autoencoder_loss():
    def positions(weight, **options):
        brief = {"n_warm_steps": 5, "n_steps": 5, "parametric_reconstruction_loss_weight": weight}
        return small(**brief, **options).fit_transform(OLD)

    np.testing.assert_array_equal(*(positions(weight, parametric_reconstruction=True) for weight in (0, 9)))
    assert not np.allclose(*(positions(weight, autoencoder_loss=True) for weight in (0, 9)))


def test_the_correlation_loss_keeps_far_distances():
    rows = blobs(400, centres=12)[0]
    plain, weighted = (
        np.corrcoef(pdist(rows), pdist(model.fit_transform(rows)))[0, 1]
        for model in (small(n_warm_steps=0, n_steps=100, global_correlation_loss_weight=w) for w in (0, 20))
    )
    assert weighted > plain + 0.05


def test_clusters_follow_their_landmarks():
    places = np.array([[0, 0], [30, 0], [60, 0], [0, 30], [30, 30], [60, 30]]) + 100.0
    marks = np.where(np.arange(400)[:, None] < 30, places[LABELS[:400]], np.nan)
    model = small(n_warm_steps=150).fit(OLD, landmark_positions=marks)
    assert np.linalg.norm(model.embedding_[:30] - marks[:30], axis=1).mean() < 1.5
    assert (cdist(model.transform(NEW), places).argmin(1) == LABELS[400:]).all()


@pytest.mark.parametrize(("dense", "width"), [(True, 400), (False, 70_000)])
def test_partial_fit_learns_a_new_vocabulary(dense, width):
    rng, topics = np.random.default_rng(0), np.arange(300) % 3

    def texts(first_word):
        words = first_word + 50 * topics[:, None] + rng.integers(50, size=(300, 20))
        counts = sparse.csr_matrix((np.ones(6000), (np.arange(6000) // 20, words.ravel())), (300, width))
        return counts.toarray() if dense else counts

    old, model = texts(0), small(n_warm_steps=200, n_directions=16)
    before = model.fit_transform(old)
    model.partial_fit(texts(width - 150))
    assert label_agreement(model.transform(texts(width - 150)), topics) > 0.95
    assert np.linalg.norm(model.transform(old) - before, axis=1).mean() < 0.15 * before.std()


def test_partial_fit_makes_room_for_new_clusters_and_keeps_the_old_in_place():
    old, model = LABELS < 4, small(n_warm_steps=200, n_remembered=150)
    assert model.partial_fit(X[old], LABELS[old].astype(str)) is model
    before, model.metadata_ = model.embedding_, {"source": "survey"}
    model.partial_fit(sparse.csr_matrix(X[~old]))
    assert model.metadata_ == {"source": "survey"}
    assert model.embedding_.shape == ((~old).sum(), 2)
    assert np.linalg.norm(model.transform(X[old]) - before, axis=1).mean() < 0.15 * before.std()
    assert label_agreement(model.transform(X), LABELS) > 0.98
    assert len(model.history_["loss"]) == 40
    assert model.partial_fit(X[:1]).embedding_.shape == (1, 2)


def test_added_landmarks_hold_the_map_through_fit_until_they_are_removed(tmp_path):
    model = small(n_remembered=0)
    first = model.fit_transform(OLD)
    model.add_landmarks(OLD, sample_pct=0.1).save(tmp_path / "model")
    model = load(tmp_path / "model")
    for rows in NEW[:50], NEW[50:]:
        assert model.fit_transform(rows).shape == (50, 2)
    assert len(model.history_["loss"]) == 60
    assert np.linalg.norm(model.transform(OLD) - first, axis=1).mean() < 0.2 * first.std()
    np.testing.assert_array_equal(model.remove_landmarks().fit_transform(OLD), first)
    model.add_landmarks(OLD, sample_mode="predetermined", idx=[3, 7], landmark_loss_weight=2.0)
    np.testing.assert_array_equal(model._fitted.replay.rows, OLD[[3, 7]])
    assert model.landmark_loss_weight == 2
    for cause, arguments in {
        "sample_pct": {"sample_pct": 5},
        "sample_mode": {"idx": [1]},
        "400 rows": {"sample_mode": "predetermined", "idx": [400]},
    }.items():
        with pytest.raises(ValueError, match=cause):
            model.add_landmarks(OLD, **arguments)


def test_a_pickle_from_an_absent_gpu_works_on_the_cpu():
    model = small(n_warm_steps=3, n_steps=3).fit(OLD)
    placed = model.transform(NEW)
    model.device = "cuda:99"
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).transform(NEW), placed)
    assert pickle.loads(pickle.dumps(clone(model))).device == "cuda:99"


def test_precomputed_distances_give_the_graph():
    model = small(metric="precomputed").fit(OLD, precomputed_distances=cdist(OLD, OLD))
    assert label_agreement(model.transform(NEW), LABELS[400:], model.embedding_, LABELS[:400]) > 0.97
    with pytest.raises(ValueError, match="needs a metric"):
        model.partial_fit(NEW)


def test_rows_too_many_to_hold_are_read_for_each_batch(tmp_path, monkeypatch):
    np.save(tmp_path / "rows.npy", OLD)
    model = small(n_warm_steps=5, n_steps=5)
    held = clone(model).fit_transform(OLD)
    monkeypatch.setattr(blocks, "MAX_CACHED_VALUES", 0)
    np.testing.assert_allclose(model.fit_transform(np.load(tmp_path / "rows.npy", "r")), held, atol=1e-3)


@pytest.mark.parametrize(
    "change", [lambda rows: rows + 1e9, lambda rows: rows * 1e-12, lambda rows: rows * 1e12]
)
def test_origin_and_unit_do_not_matter(change):
    assert label_agreement(small().fit_transform(change(OLD.astype(float))), LABELS[:400]) > 0.97


def test_copies_coincide_and_far_rows_stay_near_the_map():
    rows = np.vstack([OLD, np.tile(OLD[:1], (600, 1)), OLD[:2] * 1e5])
    positions = small().fit_transform(rows)
    assert np.ptp(positions[400:1000], axis=0).max() < 1e-3
    assert label_agreement(positions[:400], LABELS[:400]) > 0.97
    assert reach(np.delete(positions, slice(400, 1000), 0)) < 10


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("rows", [X[:1], X[:2], X[:3], np.ones((40, 3)), np.zeros((40, 3)), X[:40, :1]])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_tiny_and_flat_inputs_get_finite_positions(rows, metric):
    assert np.isfinite(small(metric=metric, n_warm_steps=3, n_steps=3).fit_transform(rows)).all()


@pytest.mark.parametrize("rate", [30.0, 1e6, 1e30])
def test_divergence_is_an_error_that_leaves_the_former_fit(rate):
    model = small(n_warm_steps=10, n_steps=5).fit(OLD)
    before = model.transform(NEW)
    for method in model.set_params(learning_rate=rate).fit, model.partial_fit:
        with pytest.raises(DivergenceError, match="Lower learning_rate"):
            method(NEW)
        np.testing.assert_array_equal(model.transform(NEW), before)


@pytest.mark.parametrize(
    ("options", "arguments", "cause"),
    [
        ({"encoder": "cnn"}, {}, "encoder must be"),
        ({"dense_widths": [8, 0]}, {}, "dense_widths must be a list"),
        ({"n_neighbors": 1}, {}, "n_neighbors must be"),
        ({"encoder": "transformer", "n_heads": 5}, {}, "multiple of n_heads"),
        ({"width": 16384, "n_layers": 100}, {}, "the limit is"),
        ({"encoder": nn.Linear(20, 3)}, {}, "must give 2 values"),
        ({"encoder": nn.Linear(21, 2)}, {}, r"shape \(n, 20\)"),
        ({"encoder": nn.Linear(20, 2), "width": 8}, {}, "only a built-in"),
        ({"decoder": nn.Linear(2, 19)}, {}, "must give 20 values"),
        ({"reconstruction_validation": NEW}, {}, "needs a decoder"),
        ({"reconstruction_validation": NEW[:, :5], "autoencoder_loss": True}, {}, "rows of 20 columns"),
        ({"device": "cuda:99"}, {}, "is absent"),
        ({"metric": "precomputed"}, {}, "precomputed_distances"),
        ({}, {"landmark_positions": np.zeros((400, 3))}, r"shape \(400, 2\)"),
        ({}, {"y": LABELS}, "400 rows but y has 500"),
    ],
)
def test_bad_input_names_its_cause(options, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        ParametricUMAP(**options).fit(OLD, **arguments)


def test_frames_keep_their_names_and_bad_rows_are_named():
    frame = pd.DataFrame(OLD).add_prefix("column")
    model = small(n_warm_steps=3, n_steps=3).set_output(transform="pandas")
    assert list(model.fit_transform(frame).columns) == ["parametricumap0", "parametricumap1"]
    with pytest.raises(ValueError, match="same order"):
        model.partial_fit(frame.iloc[:, ::-1])
    many = pd.concat([frame] * 12, ignore_index=True)
    many.iloc[4500, 3] = np.nan
    with pytest.raises(ValueError, match="NaN, first in row 4500, column 3"):
        model.transform(many)
    with pytest.raises(ValueError, match="NaN, first in row 4500, column 3"):
        model.partial_fit(many)
