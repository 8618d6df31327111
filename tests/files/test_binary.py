import decimal

import anndata
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from scipy import sparse

from tests.files.samples import X, as_csv, carried, read
from umap_ext.files import parquet

NAMES = list("uvwxyz")


def test_npy_is_mapped_not_copied(tmp_path):
    np.save(tmp_path / "a.npy", X.reshape(6, 3, 1))
    data = read((tmp_path / "a.npy").rename(tmp_path / "a.NPY"))
    assert isinstance(data.X, np.memmap)
    np.testing.assert_array_equal(data.X, X)


def test_an_array_with_row_numbers_and_labels_among_its_columns(tmp_path):
    np.save(tmp_path / "a.npy", np.column_stack([np.arange(6), X]))
    np.testing.assert_array_equal(read(tmp_path / "a.npy").X, X)
    np.testing.assert_array_equal(read(tmp_path / "a.npy", fitted=read(tmp_path / "a.npy").schema).X, X)
    np.testing.assert_array_equal(read(tmp_path / "a.npy", label_column="column4").X, X[:, :2])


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


@pytest.mark.parametrize("ending", ["npy", "npz", "parquet", "h5ad", "csv.gz", "zip", "xlsx"])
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


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float64()), pa.large_list(pa.float64()), pa.list_(pa.float64(), 3)]
)
def test_a_column_of_vectors(tmp_path, kind):
    table = pa.table({"year": [1999, 2001] * 3, "v": pa.array(X.tolist(), kind), "tags": [["a"]] * 6})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=4)
    data = read(tmp_path / "a.parquet")
    np.testing.assert_array_equal(data.X, X)
    assert list(carried(data)) == ["year", "tags"]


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
    with pytest.raises(ValueError, match=r"'v', row 1 .* in place of most of its vector.*tolist"):
        read(tmp_path / "a.csv", pd.DataFrame({"v": list(np.ones((3, 1536)))}).to_csv())


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"v": [[1.0, 2], [3.0], [4.0, 5]]}, "'v', row 2, has 1 values where most rows have 2"),
        ({"v": [[1.0, 2], None, [4.0, 5]]}, "'v', row 2, has 0 values"),
        ({"v": [[1.0, 2], [3.0, 1], [4.0, None]]}, "'v', row 3, is empty"),
        ({"a": [5, None, 5], "b": [0.5] * 3}, "'a', row 2, is empty"),
        ({"a": [0.5, 1, np.inf]}, "'a', row 3, holds 'inf'"),
        ({"v": [[1.0, 2]], "w": [[1.0, 2]]}, "Several columns hold vectors: v, w"),
        ({"a": pa.array([], pa.float32())}, "no rows"),
    ],
)
def test_bad_parquet_cells(tmp_path, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.parquet")


def test_parquet_types_and_a_named_index(tmp_path):
    table = pd.DataFrame(
        {
            "price": [decimal.Decimal("1.50"), decimal.Decimal("2.25")],
            "half": np.float16([0.5, 4]),
            "flag": [True, False],
            "count": pd.array([3, 3], "Int64"),
            "group": pd.Categorical(["4", "5"]),
            "when": pd.to_datetime(["2024-01-01", "2024-02-02"]),
        },
        pd.Index([0.25, 0.5], name="time"),
    )
    table.to_parquet(tmp_path / "a.parquet")
    data = read(tmp_path / "a.parquet")
    assert data.X.tolist() == [[1.5, 0.5, 1, 3], [2.25, 4, 0, 3]]
    assert list(carried(data)) == ["group", "when", "time"]


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_folder_of_parquet_files(tmp_path, monkeypatch, on_disk):
    if on_disk:
        monkeypatch.setattr(parquet, "MOST_VALUES", 0)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(n=range(6), name=NAMES)
    for number, part in ((2, table[:2]), (10, table[2:])):
        part.to_parquet(tmp_path / f"part.{number}.parquet", index=False)
    data = read(tmp_path)
    assert isinstance(data.X, np.ndarray) != on_disk
    np.testing.assert_array_equal(data.X, X)
    assert carried(data) == {"n": list(range(6)), "name": NAMES}


@pytest.mark.parametrize("on_disk", [False, True])
def test_partition_columns_come_from_the_folder_names(tmp_path, monkeypatch, on_disk):
    if on_disk:
        monkeypatch.setattr(parquet, "MOST_VALUES", 0)
    parts = {"site": ["007", "007", "008", "008", "009", "009"], "kind": ["a/b=c", "z é"] * 2 + [None] * 2}
    table = pa.table(dict(zip("abc", X.T, strict=True)) | parts)
    pq.write_to_dataset(table, folder := tmp_path / "run=1", partition_cols=list(parts))
    data = read(folder, label_column="kind")
    np.testing.assert_array_equal(data.X, X)
    assert carried(data) == parts
    assert "site (from folder names)" in data.notes[-1]


def test_a_folder_whose_vectors_are_uneven_in_one_file(tmp_path):
    pq.write_table(pa.table({"v": X.tolist()}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"v": X.tolist()}), tmp_path / "2.parquet")
    np.testing.assert_array_equal(read(tmp_path).X, np.vstack([X, X]))
    for cells in ([[1.0, 2, 3], [4.0]], [[4.0]]):
        pq.write_table(pa.table({"v": cells}), tmp_path / "2.parquet")
        with pytest.raises(ValueError, match=f"row {6 + len(cells)}, has 1 values"):
            read(tmp_path)


def test_zarr(tmp_path):
    zarr.save_array(tmp_path / "a.zarr", X)
    np.testing.assert_array_equal(read(tmp_path / "a.zarr").X, X)
