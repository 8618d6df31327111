"""scanpy's usual steps: stock, under `install`, and through `umap_ext.scanpy`."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

import umap_ext
from umap_ext import scanpy as ours

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
ROWS, KINDS = (part[:700] for part in load_digits(return_X_y=True))
ROWS = ROWS + np.random.default_rng(0).random(ROWS.shape)  # no ties


def cells(rows=slice(600)):
    adata = anndata.AnnData(ROWS[rows].astype(np.float32))
    adata.obs["kind"] = pd.Categorical(KINDS[rows].astype(str))
    return adata


def analysed(neighbors, umap, mapped):
    adata, new = cells(), cells(slice(600, None))
    sc.pp.pca(adata)
    neighbors(adata, n_pcs=20)
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2, resolution=0.3)
    sc.tl.paga(adata, groups="leiden")
    sc.pl.paga(adata, plot=False)
    umap(adata, init_pos="paga")
    sc.tl.ingest(new, adata, obs="kind", embedding_method=mapped)
    return adata, new


@pytest.fixture(scope="module")
def stock():
    return analysed(sc.pp.neighbors, sc.tl.umap, "pca")  # with umap-learn 0.6.1, ingest fails on "umap"


@pytest.mark.parametrize("way", ["install", "functions", "both"])
def test_the_usual_steps_agree_with_stock_scanpy(stock, way, request):
    if way != "functions":
        request.getfixturevalue("installed")
    steps = (sc.pp.neighbors, sc.tl.umap) if way == "install" else (ours.neighbors, ours.umap)
    adata, new = analysed(*steps, "pca" if way == "functions" else "umap")
    for key in ("connectivities", "distances"):
        assert abs(adata.obsp[key] - stock[0].obsp[key]).max() < 2e-3
    assert adata.uns["neighbors"].keys() == stock[0].uns["neighbors"].keys()
    assert adata.uns["neighbors"]["params"] == stock[0].uns["neighbors"]["params"]
    assert adjusted_rand_score(adata.obs["leiden"], stock[0].obs["leiden"]) > 0.98
    assert not np.array_equal(adata.obsm["X_umap"], stock[0].obsm["X_umap"])
    scores = [trustworthiness(ROWS[:600], each.obsm["X_umap"]) for each in (adata, stock[0])]
    assert scores[0] > scores[1] - 0.005
    assert (new.obs["kind"] == stock[1].obs["kind"]).mean() > 0.95
    if way != "functions":
        on_the_map = KNeighborsClassifier().fit(adata.obsm["X_umap"], adata.obs["kind"])
        in_the_data = (stock[1].obs["kind"].astype(int) == KINDS[600:]).mean()
        assert on_the_map.score(new.obsm["X_umap"], KINDS[600:].astype(str)) > in_the_data - 0.05


def test_the_stored_graph_is_drawn_and_not_the_rows():
    adata = ours.neighbors(cells(), use_rep="X", copy=True)
    ours.neighbors(adata, use_rep="X", key_added="corrected")
    other = np.random.default_rng(0).permutation(ROWS[:600])
    adata.obsp["corrected_connectivities"] = kneighbors_graph(other, 10)
    ours.umap(adata)
    ours.umap(adata, neighbors_key="corrected", key_added="X_corrected")
    assert (
        trustworthiness(ROWS[:600], adata.obsm["X_umap"])
        > 0.9
        < trustworthiness(other, adata.obsm["X_corrected"])
    )
    assert adata.uns["X_corrected"]["params"]["a"] == pytest.approx(0.583, abs=1e-3)


@pytest.mark.parametrize("mirror", [[1, 1], [-1, 1], [1, -1]])
def test_the_groups_lie_as_paga_has_them(stock, mirror):
    adata = stock[0].copy()
    adata.uns["paga"]["pos"] = places = adata.uns["paga"]["pos"] * mirror
    groups, agreement = adata.obs["leiden"].cat.codes.to_numpy(), []
    for seed in range(3):
        ours.umap(adata, init_pos="paga", rng=seed)
        centres = pd.DataFrame(adata.obsm["X_umap"]).groupby(groups).mean()
        agreement.append(centres.corrwith(pd.DataFrame(places)).min())
    assert np.mean(agreement) > 0.8


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_pcs": 0},
        {"n_pcs": 7},
        {"use_rep": "mine", "n_pcs": 3},
        {"use_rep": "X", "metric": "cosine"},
        {"use": "obsm.mine", "n_pcs": 3, "knn": True},
        {"use": "layers.mine", "method": "umap", "metric": None},
    ],
)
def test_the_representation_is_the_one_that_scanpy_chooses(options, tmp_path):
    adata = cells()
    adata.obsm["mine"], adata.layers["mine"] = ROWS[:600, ::-1].copy(), np.sqrt(ROWS[:600])
    expected = adata.copy()
    ours.neighbors(adata, 8, **options)
    sc.pp.neighbors(expected, 8, **options)
    ours.umap(adata, maxiter=5)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    found = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert abs(found.obsp["distances"] - expected.obsp["distances"]).max() < 1e-3
    assert found.uns["neighbors"]["params"] == expected.uns["neighbors"]["params"]


def test_a_backed_file_gives_the_same_and_rng_is_the_seed(tmp_path):
    (adata := cells()).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for each in (adata, backed):
        ours.neighbors(each)
    ours.umap(adata, maxiter=20, random_state=3)
    np.testing.assert_array_equal(
        ours.umap(backed, maxiter=20, rng=3, copy=True).obsm["X_umap"], adata.obsm["X_umap"]
    )


def test_cells_that_are_empty_or_identical():
    adata = cells()
    adata.X[:5], adata.X[5:100] = 0, adata.X[5]
    ours.neighbors(adata, use_rep="X", metric="cosine")
    ours.umap(adata)
    assert all(np.isfinite(graph.data).all() for graph in adata.obsp.values())
    assert (np.diff(adata.obsp["distances"].indptr) == 14).all()  # `ingest` needs that
    positions = adata.obsm["X_umap"]
    assert np.isfinite(positions).all() and trustworthiness(ROWS[100:600], positions[100:]) > 0.95


def test_a_view_a_sparse_x_and_a_graph_without_rows():
    adata = cells()
    adata.X = sparse.csr_matrix(adata.X)
    part = adata[:300, :40]
    ours.neighbors(part)
    assert not adata.obsp and part.obsp["distances"].nnz == 300 * 14
    bare = anndata.AnnData(obs=part.obs, obsp=dict(part.obsp), uns=dict(part.uns))
    ours.umap(bare)
    assert trustworthiness(ROWS[:300, :40], bare.obsm["X_umap"]) > 0.9


@pytest.mark.parametrize(
    ("step", "options", "cause"),
    [
        (ours.neighbors, {"use_rep": "X_scvi"}, "one of adata.obsm's keys"),
        (ours.neighbors, {"use_rep": "mine", "n_pcs": 9}, "only 5 columns"),
        (ours.neighbors, {"knn": False}, "only knn=True"),
        (ours.neighbors, {"use": "obsp.distances"}, "use must name"),
        (ours.umap, {"use": "obsp.other"}, "no graph 'other'"),
        (ours.umap, {"method": "rapids"}, "only method='umap'"),
        (ours.umap, {"neighbors_key": "other"}, "no 'other'"),
        (ours.umap, {"init_pos": "paga"}, "scanpy.pl.paga first"),
        (ours.umap, {"init_pos": "X_tsne"}, "init must be"),
    ],
)
def test_errors_name_their_cause(step, options, cause):
    adata = umap_ext.scanpy.neighbors(cells(slice(60)), n_pcs=0, copy=True)
    adata.obsm["mine"] = ROWS[:60, :5]
    with pytest.raises(ValueError, match=cause):
        step(adata, **options)
