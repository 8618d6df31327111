import anndata
import numpy as np
import pytest
import scanpy
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors

from umap_ext import UMAP, KNeighborsTransformer


@pytest.fixture(scope="module")
def cells():
    X = load_digits().data[:400]
    cells = anndata.AnnData(
        (X + np.random.default_rng(0).normal(0, 0.1, X.shape)).astype(np.float32)
    )  # no ties
    scanpy.pp.neighbors(cells, use_rep="X", transformer=KNeighborsTransformer(n_neighbors=15))
    return cells


def test_neighbours_are_the_true_ones(cells):
    found = cells.obsp["distances"].copy()
    found.eliminate_zeros()
    count = found[0].nnz
    assert count in (14, 15)  # scanpy drops each cell itself
    expected = NearestNeighbors(n_neighbors=count).fit(cells.X).kneighbors_graph(mode="distance")
    np.testing.assert_allclose(found.toarray(), expected.toarray(), rtol=1e-4)


def test_scanpys_graph_is_ours(cells):
    ours = UMAP(n_neighbors=15, transform_mode="graph").fit_transform(cells.X)
    np.testing.assert_allclose(cells.obsp["connectivities"].toarray(), ours.toarray(), atol=1e-2)


def test_our_layout_goes_into_obsm_and_survives_a_file(cells, tmp_path):
    model = UMAP(metric="precomputed", min_dist=0.5, random_state=0)
    cells.obsm["X_umap"] = model.fit_transform(cells.obsp["distances"])
    assert trustworthiness(cells.X, cells.obsm["X_umap"]) > 0.97
    drawn = scanpy.pl.umap(cells, show=False).collections[0].get_offsets()
    np.testing.assert_allclose(drawn, cells.obsm["X_umap"])
    cells.write_h5ad(tmp_path / "cells.h5ad")
    np.testing.assert_array_equal(
        anndata.read_h5ad(tmp_path / "cells.h5ad").obsm["X_umap"], cells.obsm["X_umap"]
    )
