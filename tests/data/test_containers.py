import anndata
import numpy as np
import pytest
from scipy import sparse

from tests.samples import blobs
from umap_ext import UMAP, GeneralizedIndex, KNeighborsTransformer, metrics

X = np.maximum(blobs(120, 10)[0], 0).astype(np.float32)


def model():
    return UMAP(n_epochs=10, random_state=0)


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_an_anndata_stands_for_its_matrix(form, backed, tmp_path):
    cells, expected = anndata.AnnData(form(X)), model().fit_transform(form(X))
    cells.raw = cells.copy()
    if backed:
        cells.write_h5ad(tmp_path / "cells.h5ad")
        cells = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for rows in (cells.X, cells.raw, cells):
        np.testing.assert_array_equal((fitted := model().fit(rows)).embedding_, expected)
    np.testing.assert_array_equal(fitted.transform(cells[:9]), expected[:9])
    assert fitted.update(cells[:9]).embedding_.shape == (129, 2)
    assert len(GeneralizedIndex(cells)) == KNeighborsTransformer().fit(cells).transform(cells).shape[0] == 120
    assert metrics.trustworthiness(cells, expected) == metrics.trustworthiness(form(X), expected)


def test_genes_must_come_in_the_fitted_order():
    cells = anndata.AnnData(X)
    with pytest.raises(ValueError, match="same order"):
        model().fit(cells).transform(cells[:, ::-1])


class Endless:
    def __len__(self):
        return 1

    def __getitem__(self, place):
        return [self][place]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (Endless(), "gives Endless objects"),
        ([anndata.AnnData(X[:1, :1])], "gives AnnData objects"),
        (list(sparse.csr_matrix(X)), "gives csr_matrix objects"),
        (anndata.AnnData(shape=(5, 3)), "has no X"),
    ],
)
def test_what_holds_no_one_table_is_refused(rows, cause):
    with pytest.raises(ValueError, match=cause):
        model().fit(rows)


def test_an_anndata_is_no_target_and_no_map():
    cells = anndata.AnnData(X)
    for call in (model().fit, metrics.trustworthiness, metrics.neighborhood_hit):
        with pytest.raises(ValueError, match="gives AnnData objects"):
            call(X, cells)
