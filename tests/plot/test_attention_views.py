import subprocess
import sys

import numpy as np
import pytest

from tests.samples import blobs
from umap_ext import NeuralProjection
from umap_ext.neural.neural_projection import regressors
from umap_ext.plot.attention import attention_histograms, attention_map

X, LABELS = blobs(200, width=8, centres=3)
PAT = {"architecture": "eh", "n_heads": [2, 1], "d_k": 4, "d_v": 4, "d_ff": 32, "learning_rate": 5e-3}


@pytest.fixture(scope="module", params=[{}, PAT], ids=["anchored", "pat"])
def model(request):
    return NeuralProjection(n_epochs=10, random_state=0, n_jobs=1, **request.param).fit(X[:120], X[:120, :2])


def test_histograms_count_every_weight_from_small_blocks(model, monkeypatch):
    monkeypatch.setattr(regressors, "WEIGHTS_AT_ONCE", 500)
    axes = attention_histograms(model, X[120:])
    for (layer, head), ax in np.ndenumerate(axes):
        assert ax.axison == (head < model.attention_heads_[layer])
        if ax.axison:
            counts, edges, _ = ax.patches[0].get_data()
            weights = model.attention_weights(X[120:], None, layer, head).data
            expected = np.histogram(weights.astype(float).clip(edges[0], 1), edges)[0]
            assert counts.sum() == len(weights)
            assert np.abs(counts - expected).sum() <= 2  # a weight may lie on an edge
            assert ax.get_yscale() == "log"


def test_the_map_circles_the_row_and_sizes_those_above_even_attention(model):
    anchored, placed = model.attends_to_training_rows_, model.transform(X[120:])
    others, labels = (model.embedding_, LABELS[:120]) if anchored else (placed, LABELS[120:])
    grey, heeded, ring = attention_map(model, X[120:], 5, labels, layer=0, head=1, title="$^$").collections
    weights = model.attention_weights(X[120:], 5, 0, 1).toarray()[0]
    ranked = np.argsort(-weights)[: (weights >= 1 / len(others)).sum()]
    assert np.allclose(ring.get_offsets(), placed[5])
    assert np.allclose(heeded.get_offsets(), others[ranked])
    assert np.corrcoef(heeded.get_sizes(), weights[ranked])[0, 1] > 0.999
    assert len(grey.get_offsets()) == len(others) - len(ranked)


def test_bad_input(model):
    with pytest.raises(ValueError, match="one row"):
        attention_map(model, X, [1, 2])
    with pytest.raises(ValueError, match="labels"):
        attention_map(model, X, 1, LABELS[:7])
    with pytest.raises(ValueError, match="but 1 axes"):
        attention_histograms(model, X, axes=[None])
    with pytest.raises(TypeError, match="NeuralProjection"):
        attention_histograms(X, X)


def test_importing_the_plots_loads_no_torch():
    program = "import sys, umap_ext.plot.attention; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
