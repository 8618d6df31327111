import logging
import tracemalloc

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from tests.samples import blobs
from umap_ext import ParametricUMAP
from umap_ext.layout.curve import fit_curve
from umap_ext.layout.forces import ATTRACTION_SOFTENING, REPULSION_SOFTENING
from umap_ext.neural.parametric_umap import preprocessing
from umap_ext.neural.parametric_umap.encoders import SIZES, build_encoder, dense_net
from umap_ext.neural.parametric_umap.landmarks import Landmarks
from umap_ext.neural.parametric_umap.losses import correlation_loss, umap_loss
from umap_ext.neural.parametric_umap.network import MapNetwork
from umap_ext.neural.parametric_umap.parameters import architecture
from umap_ext.neural.parametric_umap.preprocessing import Preprocessor
from umap_ext.neural.parametric_umap.sampling import EdgeSampler
from umap_ext.neural.parametric_umap.schedule import Phase, Schedule
from umap_ext.neural.parametric_umap.trainer import Trainer

CPU = torch.device("cpu")
X = blobs(120)[0]
BRIEF = {"n_warm_steps": 4, "n_steps": 2, "n_epochs": 5, "width": 16, "n_layers": 1, "n_jobs": 1}


@given(st.integers(0, 2**32 - 1), st.integers(2, 30), st.integers(1, 2), st.floats(0, 0.9))
def test_the_loss_is_umaps_cross_entropy(seed, count, dims, min_dist):
    rng, curve = np.random.default_rng(seed), fit_curve(round(min_dist, 1), 1.0)
    heads, tails, weights = rng.normal(size=(count, dims)), rng.normal(size=(count, dims)), rng.random(count)

    def similarity(squared, softening):
        return 1 / (1 + curve.a * (squared + softening * curve.unit**2) ** curve.b)

    attraction = -weights * np.log(similarity(np.square(heads - tails).sum(1), ATTRACTION_SOFTENING))
    repulsion = -np.log(1 - similarity(pdist(heads, "sqeuclidean"), REPULSION_SOFTENING))
    found = umap_loss(*map(torch.tensor, (heads, tails, weights)), count, 5.0, curve)
    assert found.item() == pytest.approx(attraction.mean() + 5 * repulsion.mean())


def test_the_correlation_is_pearsons():
    first, second = (np.linalg.norm(np.diff(rows, axis=0), axis=1) for rows in (X, X[:, :2]))
    found = correlation_loss(torch.tensor(X), torch.tensor(X[:, :2]))
    assert 1 - found.item() == pytest.approx(np.corrcoef(first, second)[0, 1], abs=1e-5)


def test_edges_count_in_proportion_to_their_weights():
    weights = np.array([[0, 1, 0.2, 0], [1, 0, 0.5, 0], [0.2, 0.5, 0, 0], [0, 0, 0, 0]], np.float32)
    sampler = EdgeSampler(sparse.csr_matrix(weights), np.arange(4), np.random.default_rng(0))
    heads = np.append(sampler.heads(3, 7), sampler.heads(1, 39_979))
    assert np.bincount(heads).tolist() == [10_000] * 4
    counted = np.zeros((4, 4))
    np.add.at(counted, (heads, sampler.tails(heads)), sampler.weights(heads))
    np.testing.assert_allclose(counted / counted.sum(), weights / weights.sum(), atol=0.01)


def test_the_preprocessor_loses_no_more_than_pca():
    rows = blobs(500, 60)[0]
    layer = Preprocessor(60, 20, False).fit(rows, np.arange(500), np.random.default_rng(0))
    pca = PCA(20).fit(rows)
    ours, best = layer.inverse(layer.read(rows, CPU)).numpy(), pca.inverse_transform(pca.transform(rows))
    assert np.square(ours - rows).mean() < 1.2 * np.square(best - rows).mean()


@pytest.mark.parametrize("unit_length", [False, True])
@pytest.mark.parametrize("most_columns", [100, 1000])
def test_sparse_rows_are_read_as_dense_ones(unit_length, most_columns, monkeypatch):
    monkeypatch.setattr(preprocessing, "MAX_COLUMNS", most_columns)
    rows = sparse.random(200, 300, 0.01, "csr", rng=0)
    layer = Preprocessor(300, 16, unit_length).fit(rows, np.arange(200), np.random.default_rng(0))
    features = layer.read(rows, CPU)
    torch.testing.assert_close(features, layer.read(rows.toarray(), CPU), atol=1e-4, rtol=1e-4)
    assert layer.inverse(features).shape == (200, 300)


@pytest.mark.parametrize(("name", "millions"), [("transformer", 10.8), ("rnn_attention", 35)])
def test_the_published_sizes(name, millions):
    with torch.device("meta"):
        encoder = build_encoder(name, SIZES["published"][name], 768, 3)
    assert sum(weights.numel() for weights in encoder.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)


@pytest.mark.parametrize("encoder", ["mlp", "rnn_attention", "transformer"])
def test_onnxruntime_gives_the_same_positions(encoder, tmp_path, caplog):
    logging.getLogger("torch.onnx").addHandler(caplog.handler)  # torch's loggers do not propagate
    model = ParametricUMAP(encoder, metric="cosine", n_directions=8, n_tokens=2, **BRIEF).fit(X)
    model.to_onnx(tmp_path / "map.onnx")
    logging.getLogger("torch.onnx").removeHandler(caplog.handler)
    assert "torchvision" not in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == ["map.onnx"]
    assert b"umap_ext/" not in (tmp_path / "map.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "map.onnx")
    for rows in X[:1], np.vstack([X, 0 * X[:1]]):
        np.testing.assert_allclose(
            session.run(["embedding"], {"X": rows})[0], model.transform(rows), atol=1e-3
        )


@pytest.mark.parametrize("widths", [[20], [20, 8]])
def test_positions_stay_in_float32_under_mixed_precision(widths):
    with torch.autocast("cpu", torch.bfloat16):
        assert dense_net(widths, 2)(torch.tensor(X)).dtype == torch.float32


def test_transform_never_holds_the_rows_whole():
    rows = sparse.random(40_000, 2000, 0.002, "csr", np.float32, rng=0)
    model = ParametricUMAP(n_directions=None, **BRIEF).fit(rows[:60].toarray())
    tracemalloc.start()
    placed, peak = model.transform(rows), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 40_000 * 2000 / 5
    np.testing.assert_allclose(placed[-3:], model.transform(rows[-3:].toarray()), atol=1e-4)


@pytest.mark.parametrize("encoder", ["mlp", "rnn_attention", "transformer"])
def test_a_step_makes_every_tensor_on_the_device(encoder):
    """The meta device holds no values, so reading one back fails, as does mixing in a CPU tensor."""
    options = {"autoencoder_loss": True, "global_correlation_loss_weight": 1, "n_directions": 8}
    model, device = ParametricUMAP(encoder, mixed_precision=False, **options, **BRIEF), torch.device("meta")
    network = MapNetwork(architecture(model, 20), {}).to(device)
    sampler = EdgeSampler(sparse.eye(120, k=1, format="csr"), np.arange(120), np.random.default_rng(0))
    schedule = Schedule(*[Phase(1, 0.1, (0.5, 0.5))] * 2, batch_size=16, gaussian_noise=0.0)
    trainer = Trainer(network, X, sampler, Landmarks(np.arange(3), X[:3, :2]), schedule, model)
    terms = trainer._loss(fit_curve(0.1, 1.0), trainer._draw([0.5])[0])
    sum(terms.values()).backward()
    assert set(terms) == {"umap", "global_correlation", "landmark", "reconstruction"}
    assert all(weights.grad.is_meta for weights in network.parameters())
