import anndata
import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import sparse

from tests.files.samples import X, as_csv, carried, read

NAMES = list("uvwxyz")


def test_npy_is_mapped_not_copied(tmp_path):
    np.save(tmp_path / "a.npy", X.reshape(6, 3, 1))
    data = read((tmp_path / "a.npy").rename(tmp_path / "a.NPY"))
    assert isinstance(data.X, np.memmap)
    np.testing.assert_array_equal(data.X, X)


def test_every_column_of_an_array_is_a_feature_unless_it_is_named(tmp_path):
    np.save(tmp_path / "a.npy", whole := np.column_stack([np.arange(6), X]))
    np.testing.assert_array_equal(read(tmp_path / "a.npy").X, whole)
    np.testing.assert_array_equal((data := read(tmp_path / "a.npy", id_column=["column1"])).X, X)
    np.testing.assert_array_equal(read(tmp_path / "a.npy", fitted=data.schema).X, X)


def test_a_table_beside_an_array(tmp_path):
    np.save(tmp_path / "a.npy", X)
    (tmp_path / "b.csv").write_text(as_csv([["kind"], *NAMES]))
    assert carried(read(tmp_path / "a.npy", metadata=tmp_path / "b.csv", label_column="kind")) == {
        "kind": NAMES
    }
    np.save(tmp_path / "y.npy", NAMES)
    assert carried(read(tmp_path / "a.npy", metadata=tmp_path / "y.npy", label_column="y")) == {"y": NAMES}
    (tmp_path / "b.csv").write_text(as_csv([["kind"], *NAMES[1:]]))
    with pytest.raises(ValueError, match=r"6 rows, but --metadata .* has 5"):
        read(tmp_path / "a.npy", metadata=tmp_path / "b.csv")


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.array([[{}]]), "pickled"), (np.ones(4), r"shape is \(4,\)"), (X.astype(str), "not real numbers")],
)
def test_arrays_that_are_no_features(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.npy")


@pytest.mark.parametrize(
    "ending",
    [
        "npy",
        "npz",
        "parquet",
        "h5ad",
        "csv.gz",
        "zip",
        "xlsx",
        "xls",
        "h5",
        "mtx",
        "mtx.gz",
        "fcs",
        "jsonl",
        "vec",
        "pkl",
    ],
)
@pytest.mark.parametrize("content", [b"", b"not what its name says"])
def test_a_damaged_file_is_named(tmp_path, ending, content):
    with pytest.raises(ValueError, match=f"a.{ending}"):
        read(tmp_path / f"a.{ending}", content)


def test_npz(tmp_path):
    np.savez(tmp_path / "a.npz", rows=X.astype(">f8"), y=NAMES, classes=np.array([{}]))
    data = read(tmp_path / "a.npz", label_column="y")
    np.testing.assert_array_equal(data.X, X)
    assert carried(data) == {"y": NAMES}
    np.savez(tmp_path / "a.npz", train=X, test=X[:2])
    with pytest.raises(ValueError, match=r"--array. It holds train \(6, 3\), test \(2, 3\)"):
        read(tmp_path / "a.npz")
    np.testing.assert_array_equal(read(tmp_path / "a.npz", array="test").X, X[:2])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix])
def test_sparse_npz(tmp_path, kind):
    sparse.save_npz(tmp_path / "a.npz", kind(X))
    np.testing.assert_array_equal(read(tmp_path / "a.npz").X.toarray(), X)


@pytest.mark.parametrize("kind", [np.array, sparse.csc_matrix])
def test_h5ad_and_its_genes_by_name(tmp_path, kind):
    cells = pd.DataFrame({"type": pd.Categorical(["T", None, "B"] * 2), "reads": range(6)}, NAMES)
    whole = anndata.AnnData(kind(X), cells, pd.DataFrame(index=["g1", "g2", "g3"]), obsm={"X_pca": X[:, :2]})
    whole.write_h5ad(tmp_path / "a.h5ad")
    whole[:, ::-1].copy().write_h5ad(tmp_path / "b.h5ad")
    data = read(tmp_path / "a.h5ad")
    assert carried(data) == {"obs_names": NAMES, "type": ["T", None, "B"] * 2, "reads": list(range(6))}
    for rows in (data.X, read(tmp_path / "b.h5ad", fitted=data.schema).X):
        np.testing.assert_array_equal(sparse.csr_matrix(rows).toarray(), X)
    reduced = read(tmp_path / "a.h5ad", array="X_pca")
    np.testing.assert_array_equal(read(tmp_path / "b.h5ad", fitted=reduced.schema).X, X[:, :2])


PRINTED = {
    "list": np.ndarray.tolist,
    "array": str,
    "repr of an array": lambda row: repr(row.astype(np.float32)),
    "list of numpy's numbers": list,
    "tuple": lambda row: tuple(row.tolist()),
    "batch of one": lambda row: [row.tolist()],
    "tensor": lambda row: f"tensor({row.tolist()}, device='cuda:0', grad_fn=<MeanBackward0>)",
    "PostgreSQL": lambda row: "{{{},{},{}}}".format(*row),
    "joined": lambda row: " ".join(map(str, row)),
}


@pytest.mark.parametrize("form", PRINTED)
def test_vectors_written_into_csv(tmp_path, form):
    cells = [str(PRINTED[form](row)) for row in X]
    table = pd.DataFrame({"name": NAMES, "embedding": cells, "stars": [4, 5] * 3, "at": "(40.7, -73.9)"})
    data = read(tmp_path / "a.csv", table.to_csv(index=False))
    np.testing.assert_allclose(data.X, X)
    assert list(carried(data)) == ["name", "stars", "at"]


def test_vectors_that_numpy_cut_short(tmp_path):
    with pytest.raises(ValueError, match=r"'v', row 1 .* in place of most of a vector.*tolist"):
        read(tmp_path / "a.csv", pd.DataFrame({"v": list(np.ones((3, 1536)))}).to_csv())


def test_zarr(tmp_path):
    zarr.save_array(tmp_path / "a.zarr", X)
    np.testing.assert_array_equal(read(tmp_path / "a.zarr").X, X)
