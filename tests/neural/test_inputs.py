import anndata
import numpy as np
import pytest
from scipy import sparse

from tests.samples import blobs
from umap_ext import GeneralizedIndex, NeuralProjection, ParametricUMAP, load
from umap_ext.data import rows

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


@pytest.mark.parametrize("y", [np.random.default_rng(5).integers(4, size=120), [1, None] * 60])
def test_labels_without_effect_give_the_network_of_no_labels(y):
    with pytest.warns(UserWarning, match="no effect"):
        model = small().fit(X, y)
    np.testing.assert_array_equal(model.embedding_, small().fit(X).embedding_)


@pytest.mark.parametrize("pair", [np.array([-1, 1]), np.array([255, 0], np.uint8)])
def test_a_network_tells_signs_and_masks_from_missing_labels(pair, tmp_path):
    side = (X[:, 0] > np.median(X[:, 0])).astype(int)

    def positions(names):
        small().fit(X, names[side]).partial_fit(X[:40] + 0.1).save(tmp_path / "model")
        rows = X[side == 0] + 0.2
        return load(tmp_path / "model").partial_fit(rows, names[np.zeros(len(rows), int)]).embedding_

    first = np.argsort(np.argsort(pair))
    np.testing.assert_array_equal(positions(pair), positions(first))
