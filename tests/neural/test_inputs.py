import anndata
import numpy as np
import pytest
from scipy import sparse

from tests.samples import blobs
from umap_ext import GeneralizedIndex, NeuralProjection, ParametricUMAP, load
from umap_ext.inputs import rows

X = blobs(120, 10)[0]


def small(**options):
    return ParametricUMAP(n_warm_steps=5, n_steps=5, random_state=0, **options)


@pytest.mark.filterwarnings("error:.*feature names")
def test_networks_take_an_anndata():
    cells = anndata.AnnData(X)
    np.testing.assert_array_equal(small().fit(cells).transform(cells), small().fit(X).transform(X))
    with pytest.raises(ValueError, match="gives AnnData objects"):
        NeuralProjection().fit(X, cells)


def test_a_graph_of_another_metric_is_not_trained_away(tmp_path):
    small(precomputed_knn=GeneralizedIndex(X[::-1]).neighbor_graph).fit(X).save(tmp_path / "model")
    with pytest.raises(ValueError, match="made from precomputed_knn"):
        load(tmp_path / "model").partial_fit(X + 1)


def test_a_network_refuses_degrees():
    with pytest.raises(ValueError, match="radians"):
        small(metric="haversine").fit(X[:, :2] / 100).transform([[48.8, 2.3]])


def test_the_inverse_of_sparse_rows_keeps_the_limit(monkeypatch):
    model = small().fit(sparse.csr_matrix(X))
    monkeypatch.setattr(rows, "MAX_DENSIFIED", 2000)
    with pytest.raises(ValueError, match="past the limit"):
        model.inverse_transform(np.zeros((300, 2)))
