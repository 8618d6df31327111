"""Each case goes through the command's reader, in memory and on disk, and through `scale.open_rows`."""

import decimal
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.files.samples import X, carried, read
from umap_ext.files import parquet
from umap_ext.scale import open_rows

NAMES = list("uvwxyz")
ABC = dict(zip("abc", X.T, strict=True))
STRAY = {"price": [0.5, 0.25] * 3, "weight": [3, 4] * 3}
SPARK = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


@pytest.fixture(params=["memory", "disk"])
def command(request, monkeypatch):
    if request.param == "disk":
        monkeypatch.setattr(parquet, "MAX_VALUES", 0)
    return read


class Interface:
    def __init__(self, name):
        self.name = name

    def __call__(self, path, columns=None, allow_missing=False):
        if self.name != "open_rows":
            rows = read(path, feature_columns=columns, allow_missing=allow_missing).X
        else:
            with warnings.catch_warnings(action="ignore"):
                rows = open_rows(path, columns, allow_missing=allow_missing)
        assert isinstance(rows, np.ndarray) == (self.name == "memory")
        return np.asarray(rows)

    def refuses(self, path, cause, flag=None, keyword="columns=", **options):
        """The message names the cause, and an option of this interface."""
        with pytest.raises(ValueError, match=cause) as caught:
            self(path, **options)
        message = str(caught.value)
        assert self.name != "open_rows" or "--" not in message
        assert flag is None or (keyword if self.name == "open_rows" else flag) in message


@pytest.fixture(params=["memory", "disk", "open_rows"])
def features(request, monkeypatch):
    if request.param == "disk":
        monkeypatch.setattr(parquet, "MAX_VALUES", 0)
    return Interface(request.param)


@pytest.fixture
def saved(tmp_path):
    """Save one table as a file, or several as a folder."""

    def save(*tables):
        for number, table in enumerate(tables, 1):
            pq.write_table(pa.table(table), tmp_path / f"{number}.parquet", row_group_size=4)
        return tmp_path / "1.parquet" if len(tables) == 1 else tmp_path

    return save


def dense(row):
    return {"type": 1, "values": list(row)}


def tensors(rows):
    return pa.FixedShapeTensorArray.from_numpy_ndarray(np.ascontiguousarray(rows))


VECTORS = {
    "list": lambda rows: pa.array(rows.tolist()),
    "large list": lambda rows: pa.array(rows.tolist(), pa.large_list(pa.float64())),
    "fixed-size list": lambda rows: pa.array(rows.tolist(), pa.list_(pa.float64(), 3)),
    "list view": lambda rows: pa.array(rows.tolist(), pa.list_view(pa.float64())),
    "large list view": lambda rows: pa.array(rows.tolist(), pa.large_list_view(pa.float64())),
    "tensor": tensors,
    "tensor of matrices": lambda rows: tensors(rows.reshape(-1, 3, 1)),
    "decimals": lambda rows: pa.array([[decimal.Decimal(str(value)) for value in row] for row in rows]),
    "Spark": lambda rows: pa.array(map(dense, rows), SPARK),
    "text": lambda rows: pa.array([str(row.tolist()) for row in rows]),
}


@pytest.mark.parametrize("form", VECTORS)
def test_vectors_come_before_stray_numbers(features, saved, form):
    path = saved(STRAY | {"v": VECTORS[form](X), "tags": [["a"]] * 6})
    np.testing.assert_allclose(features(path), X, rtol=1e-15)
    np.testing.assert_allclose(features(path, ["v", "price"]), np.c_[X, STRAY["price"]], rtol=1e-15)
    np.testing.assert_array_equal(features(path, ["weight"]), np.c_[STRAY["weight"]])


@pytest.mark.parametrize("form", VECTORS)
def test_the_command_carries_all_but_the_vectors(command, saved, form):
    others = STRAY | {"tags": [["a"]] * 6}
    assert carried(command(saved(others | {"v": VECTORS[form](X)}))) == others


def test_sparse_vectors_of_spark(features, saved):
    rows = [{"type": 0, "size": 3, "indices": [0, 2], "values": [5.0, 7.0]}, dense([1, 2, 3])] * 3
    rows[4] = {"type": 0, "size": 3, "indices": [], "values": []}
    found = features(saved(STRAY | {"v": pa.array(rows, SPARK)}))
    assert found.tolist() == [[5, 0, 7], [1, 2, 3], [5, 0, 7], [1, 2, 3], [0, 0, 0], [1, 2, 3]]
    rows[4] = {"type": 0, "size": 3, "indices": [3], "values": [1.0]}
    features.refuses(saved({"v": pa.array(rows, SPARK)}), "indices")
    rows[4] = {"type": 0, "size": 2**30, "indices": [3], "values": [1.0]}
    features.refuses(saved({"v": pa.array(rows, SPARK)}), "save_npz")


@pytest.mark.parametrize("cell", [[[0.5, 1.5]], {"rate": 8000, "samples": [0.5, 1.5]}])
def test_nested_vectors_are_not_passed_over(features, saved, cell):
    path = saved(ABC | {"v": [cell] * 6})
    features.refuses(path, "'v' has vectors inside records or lists", "--id-column 'v'")
    features.refuses(path, "one flat list", columns=["v"])
    np.testing.assert_array_equal(features(path, ["*"]), X)


def test_ids_and_labels_are_no_features(features, saved):
    others = {"id": np.arange(6) * 1000, "label": [0, 1] * 3, "patient_id": [7, 7, 8] * 2}
    path = saved(ABC | others)
    np.testing.assert_array_equal(features(path), X)
    np.testing.assert_array_equal(features(path, ["LABEL", "a"]), np.c_[others["label"], X[:, 0]])


def test_open_rows_names_the_numbers_that_it_leaves_out(saved):
    with pytest.warns(UserWarning, match=r"not read as features: id, label\. .*columns="):
        open_rows(saved(ABC | {"id": range(6), "label": [0, 1] * 3, "name": NAMES}))
    with warnings.catch_warnings(action="error"):
        assert open_rows(saved(STRAY | {"id": range(6), "v": X.tolist()})).shape == (6, 3)


@pytest.mark.parametrize(
    ("name", "cells", "cause"),
    [
        ("date", [20240131] * 6, "named like a date"),
        ("size", ["3", "0", "3", "5", "1", "0.5"], "saved as text"),
    ],
)
def test_a_column_that_may_be_an_id_is_the_users_to_settle(features, saved, name, cells, cause):
    features.refuses(path := saved(ABC | {name: cells}), f"'{name}' .*{cause}", f"--id-column '{name}'")
    np.testing.assert_array_equal(features(path, ["*"]), np.c_[X, np.array(cells, float)])
    np.testing.assert_array_equal(features(path, list("abc")), X)


def test_types_and_a_saved_index(features, tmp_path):
    table = pd.DataFrame(
        {
            "price": [decimal.Decimal("1.50"), decimal.Decimal("2.25")],
            "half": np.float16([0.5, 4]),
            "flag": [True, False],
            "count": pd.array([3, 3], "Int64"),
            "group": pd.Categorical(["4", "5"]),
            "when": pd.to_datetime(["2024-01-01", "2024-02-02"]),
            "span": pd.to_timedelta([1, 2], "s"),
            "image": [b"\xff", b"\x00"],
            "unused": [np.nan, np.nan],
        },
        pd.Index([0.25, 0.5], name="time"),
    )
    table.to_parquet(path := tmp_path / "a.parquet")
    assert features(path).tolist() == [[1.5, 0.5, 1, 3], [2.25, 4, 0, 3]]
    assert list(carried(read(path))) == ["group", "when", "span", "image", "unused", "time"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "uint8", "int64"])
def test_numbers_keep_their_type(features, saved, dtype):
    rows = (X % 7).astype(dtype)
    for table in (dict(zip("abc", rows.T, strict=True)), {"v": tensors(rows)}):
        np.testing.assert_array_equal(features(saved(table)), rows, strict=True)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"v": [[1.0, 2], [3.0], [4.0, 5]]}, "'v', row 2, has 1 values where most rows have 2"),
        ({"v": [[1.0, 2], None, [4.0, 5]]}, "'v', row 2, has 0 values"),
        ({"v": pa.nulls(6, pa.list_(pa.float32()))} | STRAY, "'v', row 1, has 0 values"),
        ({"a": [0.5, 1, np.inf]}, "'a', row 3, holds 'inf'"),
        ({"a": pa.array([], pa.float32())}, "no rows"),
        ({"text": NAMES}, r"No column holds features: text \(text\)"),
        (pa.table([[1.5], [2.5]], ["a", "a"]), "More than one column is named a"),
    ],
)
def test_bad_tables(features, saved, table, cause):
    features.refuses(saved(table), cause)


def test_several_columns_of_vectors(features, saved):
    path = saved({"v": X.tolist(), "w": tensors(2 * X)})
    features.refuses(path, "Several columns hold vectors: v, w", "--feature-columns")
    features.refuses(path, "no column 'u'.*The columns are v, w", columns=["u"])
    np.testing.assert_array_equal(features(path, ["w"]), 2 * X)


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("as_vectors", [False, True])
def test_missing_values_are_refused_or_read_as_nan(features, saved, gap, as_vectors):
    rows = [[5, 2], [5, 3], [gap, 2]]
    path = saved({"v": rows} if as_vectors else dict(zip("vw", zip(*rows, strict=True), strict=True)))
    features.refuses(
        path, "'v', row 3, .* a value is missing", "--metric nan_euclidean", "allow_missing=True"
    )
    np.testing.assert_array_equal(features(path, allow_missing=True), [[5, 2], [5, 3], [np.nan, 2]])


def test_what_only_later_rows_show_is_not_lost(features, saved, monkeypatch):
    monkeypatch.setattr(parquet, "_sample_size", lambda table: 3)
    monkeypatch.setattr(parquet, "BLOCK_VALUES", 3)
    late = {"empty": [None] * 4 + [1.5, 2.5], "whole": pa.array([4, 4, 5, 5, None, 6], pa.int8())}
    path = saved(late | {"text": ["1", "1", "2", "2", "2", "2.5"]})
    expected = np.array([late["empty"], late["whole"].to_pylist(), [1, 1, 2, 2, 2, 2.5]], float).T
    np.testing.assert_array_equal(features(path, ["*"], allow_missing=True), expected)
    np.testing.assert_array_equal(features(path, ["whole"], allow_missing=True), expected[:, 1:2])
    features.refuses(path, "'empty', row 1, is empty", columns=["*"])
    features.refuses(path, "'whole', row 5, is empty", "nan_euclidean", "allow_missing", columns=["whole"])
    uneven = saved({"v": X.tolist()}, {"v": [[4.0]]})
    features.refuses(uneven, r"row 7 \(in 2.parquet\), .*(1 values where most rows have|1 numbers, not) 3")


def test_parts_are_read_in_the_order_of_their_numbers(features, tmp_path):
    table = pd.DataFrame({"n": range(6), "name": NAMES} | ABC)
    for name, part in {
        "part.2.PARQUET": table[:2],
        "part.10.pq": table[2:4],
        "part.11/0_0": table[4:],
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        part.to_parquet(tmp_path / name, index=False)
    table[:0].assign(other=1).to_parquet(tmp_path / "part.0.parquet")
    for name in ("_SUCCESS", ".part.2.parquet.crc", "LICENSE", "README.md"):
        (tmp_path / name).write_text("not a table")
    np.testing.assert_array_equal(features(tmp_path), X)
    assert carried(read(tmp_path)) == {"n": list(range(6)), "name": NAMES}


def test_parquet_is_known_under_any_ending(features, tmp_path):
    pq.write_table(pa.table(ABC), path := tmp_path / "a.parquet.gzip", compression="gzip")
    np.testing.assert_array_equal(features(path), X)
    np.testing.assert_array_equal(features(tmp_path), X)
    pq.write_table(pa.table(ABC), tmp_path / "b.parquet")
    features.refuses(tmp_path, "a.parquet.gzip may be a part or a copy")


def test_folders_that_are_no_table(features, tmp_path):
    features.refuses(tmp_path, "no Parquet file")
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    features.refuses(tmp_path, "cut.parquet is not a whole Parquet file")
    (tmp_path / "_delta_log").mkdir()
    features.refuses(tmp_path, "Delta table")


def test_partition_columns_come_from_the_folder_names(features, tmp_path):
    parts = {"_site": ["007", "007", "008", "008", "009", "009"], "kind": ["a/b=c", "z é"] * 2 + [None] * 2}
    pq.write_to_dataset(pa.table(ABC | parts), folder := tmp_path / "run=1", partition_cols=list(parts))
    np.testing.assert_array_equal(features(folder), X)
    np.testing.assert_array_equal(features(folder, ["a", "_site"]), np.c_[X[:, 0], [7, 7, 8, 8, 9, 9]])
    data = read(folder, label_column="kind")
    assert carried(data) == parts
    assert "_site (from folder names)" in data.notes[-1]


def test_parts_whose_types_differ(features, saved):
    first = {"a": pa.array([1, 1], pa.int8()), "b": np.float32([0.5, 2]), "id": [7, 8], "note": [None, None]}
    second = {"note": ["x"], "id": ["n9"], "b": [300], "a": [0.1]}
    assert features(saved(first, second)).tolist() == [[1, 0.5], [1, 2], [0.1, 300]]
    parts = [VECTORS[form](X) for form in ("tensor", "fixed-size list", "list view")] + [[[1, 2, 3]]]
    np.testing.assert_array_equal(features(saved(*({"v": part} for part in parts))), [*X, *X, *X, [1, 2, 3]])
    features.refuses(saved({"v": X.tolist()}, {"v": [0.5]}), "'v' holds double in 2.parquet")


def test_parts_whose_columns_differ(features, saved):
    frame = pd.DataFrame(ABC)
    folder = saved(frame[:3].reset_index(drop=True), frame[3:].set_axis([9, 4, 7]).assign(note="x"))
    np.testing.assert_array_equal(features(folder), X)
    for extra in ({"v": X.tolist()}, {"v": X[:, 0]}):
        features.refuses(saved(ABC, ABC | extra), "1.parquet has no column 'v'", "--feature-columns")
        np.testing.assert_array_equal(features(folder, list("abc")), [*X, *X])


def test_a_colour_may_be_a_feature_too(command, saved):
    data = command(saved(ABC), feature_columns=["*"], color_column="a")
    np.testing.assert_array_equal(data.X, X)
    assert carried(data) == {"a": X[:, 0].tolist()}


def test_a_file_that_changes_is_noticed(saved):
    rows = open_rows(saved(ABC))
    saved({name: cells[:2] for name, cells in ABC.items()})
    with pytest.raises(ValueError, match="has changed since it was opened"):
        rows[:]
