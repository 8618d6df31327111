import csv

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from umap_ext.files.writing import check_outputs, write_map

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\rx", " =cmd|' /C calc'!A0"]
HARMLESS = ["007", "-1", "+3.5", "-1,5", 'a "b", c\nd', "", "a=b"]
POSITIONS = np.random.default_rng(0).normal(size=(14, 2)).astype(np.float32)


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.TSV", "\t")])
def test_formulas_stay_text_and_the_rest_stays_as_typed(tmp_path, name, delimiter):
    cells = pa.array(FORMULAS + HARMLESS)
    carried = {"=name": cells, "kind": cells.dictionary_encode(), "umap0": pa.array([[1]] * 14)}
    write_map(tmp_path / name, POSITIONS, carried)
    with open(tmp_path / name, newline="") as file:
        header, *rows = csv.reader(file, delimiter=delimiter)
    assert header == ["'=name", "kind", "input_umap0", "umap0", "umap1"]
    assert [row[:2] for row in rows] == [[cell] * 2 for cell in [f"'{text}" for text in FORMULAS] + HARMLESS]
    np.testing.assert_array_equal(np.array([row[3:] for row in rows], np.float32), POSITIONS)


def test_parquet_keeps_every_cell(tmp_path):
    write_map(tmp_path / "a.parquet", POSITIONS, {"text": pa.array(FORMULAS + HARMLESS)})
    assert pq.read_table(tmp_path / "a.parquet")["text"].to_pylist() == FORMULAS + HARMLESS


def test_a_failed_write_leaves_the_former_file(tmp_path, monkeypatch):
    def full(file, array):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "a.npy").write_text("former")
    monkeypatch.setattr(np, "save", full)
    with pytest.raises(OSError, match=r"No space.*a\.npy"):
        write_map(tmp_path / "a.npy", POSITIONS, {})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["former"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("in.csv", "overwrite the input"),
        ("parts/../in.csv", "overwrite the input"),
        ("soft.csv", "overwrite the input"),
        ("hard.csv", "overwrite the input"),
        ("parts/new.csv", "inside the input folder"),
        ("other.csv", "--plot and --output are the same file"),
        ("absent/new.csv", "no folder"),
        (".", "not a file"),
    ],
)
def test_outputs_that_would_lose_data(tmp_path, name, message):
    (source := tmp_path / "in.csv").write_text("a")
    (tmp_path / "parts").mkdir()
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    with pytest.raises(ValueError, match=message):
        check_outputs(
            {"--plot": tmp_path / "other.csv", "--output": tmp_path / name}, [source, tmp_path / "parts"]
        )
