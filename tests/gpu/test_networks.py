"""The networks keep their tensors on the device, and their files and pickles free of it."""

import pickle

import numpy as np
import pytest

from tests.samples import blobs
from umap_ext import NeuralProjection, ParametricUMAP, load

BRIEF = {"n_warm_steps": 2, "n_steps": 2, "batch_size": 16}


@pytest.mark.parametrize(
    "model",
    [
        ParametricUMAP(parametric_reconstruction=True, **BRIEF),
        ParametricUMAP(encoder="rnn_attention", **BRIEF),
        ParametricUMAP(encoder="transformer", **BRIEF),
        NeuralProjection("anchored", n_epochs=1),
        NeuralProjection("eh", n_epochs=1),
    ],
    ids=["mlp", "rnn_attention", "transformer", "anchored", "eh"],
)
def test_a_network_places_rows_alike_wherever_it_is_opened(device, model, tmp_path):
    X = blobs(80)[0]
    model.set_params(device=device, random_state=0, n_jobs=1)
    placed = model.fit(X[:60], X[:60, :2] if isinstance(model, NeuralProjection) else None).transform(X[60:])
    assert all(weights.is_cuda for weights in model.network_.parameters())
    model.save(path := tmp_path / "model.umap")
    for opened in (load(path), load(path, device=device), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(opened.transform(X[60:]), placed, atol=0.01 * np.ptp(placed))
