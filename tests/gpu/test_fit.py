"""Whole fits on torch's path, against the numba path and brute force."""

import pickle
import sys

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.metrics.pairwise import haversine_distances

from tests.samples import blobs, label_agreement, true_recall
from umap_ext import UMAP, GeneralizedIndex, load
from umap_ext.gpu import replay
from umap_ext.runtime.devices import TORCH_ON_CPU

QUICK = {"n_epochs": 30, "random_state": 0}


def test_the_map_is_as_good_as_the_numba_one(device):
    X, y = load_digits(return_X_y=True)
    on_device, expected = (UMAP(random_state=0, device=name).fit(X[:1500]) for name in (device, "cpu"))
    assert on_device.index_.backend.name == "gpu" and on_device.recall_ == 1
    assert abs(on_device.graph_ - expected.graph_).max() < 1e-3
    scores = [
        (
            trustworthiness(X[:1500], model.embedding_, n_neighbors=15),
            label_agreement(model.embedding_, y[:1500]),
            label_agreement(model.transform(X[1500:]), y[1500:], model.embedding_, y[:1500]),
        )
        for model in (on_device, expected)
    ]
    assert (np.subtract(*scores) > [-0.003, -0.01, -0.02]).all()


def test_a_sphere_is_as_good_as_the_numba_one(device):
    X, scores = load_digits().data[:600], []
    for name in (device, "cpu"):
        angles = UMAP(output_metric="haversine", n_epochs=150, random_state=0, device=name).fit_transform(X)
        on_map = haversine_distances(angles - [np.pi / 2, 0])
        scores.append(trustworthiness(on_map, X, n_neighbors=10, metric="precomputed"))
    assert scores[0] > scores[1] - 0.01


def test_a_seed_repeats_the_map_and_leaves_global_state_alone(device, small_cells):
    X, state = blobs(1500)[0], torch.get_rng_state()
    first, second = (UMAP(device=device, **QUICK).fit_transform(X) for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_cells_find_the_neighbours_whether_or_not_rows_fit_on_the_device(
    device, small_cells, small_tiles, monkeypatch, metric
):
    X = blobs(5200)[0]
    X, new, options = X[:5000], X[5000:], {"metric": metric, "transform_mode": "graph", "device": device}
    held = UMAP(**options, **QUICK).fit(X).index_
    monkeypatch.setattr("umap_ext.gpu.device_space.free_bytes", lambda device: 0)
    streamed = UMAP(**options, **QUICK).fit(X).index_
    assert held.space.resident is not None and streamed.space.resident is None
    assert held.backend.probes.shape[1] < 25
    np.testing.assert_array_equal(streamed.neighbor_graph, held.neighbor_graph)
    assert true_recall(X, held.neighbor_graph.indices, metric=metric) > 0.97
    found = streamed.query(new).indices
    assert true_recall(X, found, new, metric) > 0.95
    np.testing.assert_array_equal(found[:3], streamed.query(new[:3]).indices)


def test_rows_that_are_read_in_place_give_the_same_map(device, tmp_path, monkeypatch):
    X = blobs(600)[0].astype(np.float16)
    np.save(tmp_path / "rows.npy", X)
    expected = UMAP(device=device, **QUICK).fit_transform(X)
    monkeypatch.setattr("umap_ext.data.in_place.ALWAYS_COPIED", 0)
    model = UMAP(device=device, **QUICK).fit(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    assert not isinstance(model.index_.space.rows, np.ndarray)
    np.testing.assert_array_equal(model.embedding_, expected)


def test_a_target_recall_is_met_where_cells_do_not_help(device, small_cells):
    X = np.random.default_rng(0).normal(size=(2500, 40))
    model = UMAP(transform_mode="graph", target_recall=0.99, device=device, **QUICK).fit(X)
    assert true_recall(X, model.index_.neighbor_graph.indices) > 0.99


@pytest.mark.parametrize("densmap", [False, True])
def test_partial_labels(device, densmap):
    X, y = blobs(900, gap=0.4)
    model = UMAP(device=device, densmap=densmap, **QUICK).fit(
        X[:800], np.where(np.arange(800) % 4, -1, y[:800])
    )
    assert label_agreement(model.transform(X[800:]), y[800:], model.embedding_, y[:800]) > 0.9


def test_a_model_opens_transforms_and_updates_without_its_device(device, tmp_path, monkeypatch):
    X, y = blobs(700)
    model = UMAP(device=device, **QUICK).fit(X[:600])
    placed = model.transform(X[600:])
    np.testing.assert_array_equal(model.transform(X[:5]), model.embedding_[:5])
    np.testing.assert_allclose(model.transform(X[600:601]), placed[:1], atol=1e-4)
    model.save(tmp_path / "map.umap")
    pickled = pickle.dumps(model)
    assert b"torch._utils" not in pickled
    for opened in (load(tmp_path / "map.umap", device=device), pickle.loads(pickled)):
        np.testing.assert_allclose(opened.transform(X[600:]), placed, atol=1e-4)
        assert opened.index_.space.resident is not None
    assert label_agreement(model.update(X[600:]).embedding_, y) > 0.99

    monkeypatch.setitem(sys.modules, "torch", None)
    for opened in (load(tmp_path / "map.umap"), pickle.loads(pickled)):
        assert np.linalg.norm(opened.transform(X[600:]) - placed, axis=1).mean() < 0.02
        assert label_agreement(opened.update(X[600:]).embedding_, y) > 0.99


@pytest.mark.filterwarnings("ignore:n_neighbors", "ignore:.*no neighbour")
@pytest.mark.parametrize(
    ("X", "options"),
    [
        (np.ones((1, 3)), {}),
        (np.eye(2), {}),
        (np.ones((40, 3)), {}),
        (np.eye(30, 20), {"metric": "cosine"}),
        (np.eye(30), {"disconnection_distance": 0.1}),
        (np.eye(30), {"metric": "manhattan", "n_components": 1}),
        (np.eye(30), {"a": 1.0, "b": 20.0, "n_components": 5}),
        (np.eye(30), {"nearest_neighbor_backend": "exact", "n_epochs": [0, 3]}),
        (sparse.eye(300, format="csr"), {}),
    ],
)
def test_awkward_rows_get_finite_positions(device, X, options):
    model = UMAP(device=device, **{**QUICK, **options}).fit(X)
    assert np.isfinite(model.embedding_).all() and np.isfinite(model.transform(X * 0.5)).all()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("cuda:99", "is absent"), ("gpu", "must be 'cpu', 'cuda'"), ("cuda:x", "must be"), (None, "must be")],
)
def test_a_device_that_is_not_there_is_refused(name, cause):
    with pytest.raises(ValueError, match=cause):
        UMAP(device=name).fit(np.eye(20))


def test_the_callers_torch_settings_leave_the_map_alone(small_cells):
    X, model = blobs(1100)[0], UMAP(device=TORCH_ON_CPU, **QUICK)
    expected = model.fit_transform(X), model.transform(X[:20] + 1)
    torch.set_default_dtype(torch.bfloat16)
    try:
        with torch.device("meta"), torch.autocast("cpu"), torch.inference_mode():
            found = model.fit_transform(X), model.transform(X[:20] + 1)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_equal(found, expected)
    assert torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction


def test_replaying_a_graph_gives_the_map_of_launching_each_kernel(device, monkeypatch):
    X = blobs(300)[0]
    replayed = UMAP(device=device, **QUICK).fit_transform(X)
    assert replay._latest
    monkeypatch.setattr("umap_ext.gpu.epochs.MAX_GRAPHED", 0)
    np.testing.assert_array_equal(UMAP(device=device, **QUICK).fit_transform(X), replayed)


def test_a_torch_device_serves_as_its_name_does(device, tmp_path):
    X, options = blobs(100)[0], {**QUICK, "checkpoint": tmp_path}
    model = UMAP(device=torch.device(device), **options).fit(X)
    np.testing.assert_array_equal(UMAP(device=device, **options).fit_transform(X), model.embedding_)
    assert UMAP(device=torch.device("cpu", 0), **QUICK).fit(X).index_.backend.name != "gpu"
    model.save(tmp_path / "model")
    assert load(tmp_path / "model", device=torch.device("cpu")).transform(X[:3]).shape == (3, 2)


def test_large_rows_in_memory_need_no_scratch_file(device, monkeypatch):
    monkeypatch.setattr("umap_ext.data.in_place.ALWAYS_COPIED", 0)
    monkeypatch.setattr("umap_ext.data.in_place.MOST_BYTES_HELD", 0)
    on_gpu, on_cpu = (GeneralizedIndex(blobs(100)[0], device=name).space.rows for name in (device, "cpu"))
    assert isinstance(on_gpu, np.ndarray) and on_cpu.spilled
