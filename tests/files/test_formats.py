"""Each file is written by its format's own library, or to its specification."""

import datetime
import gzip
import json
import zipfile

import anndata
import flowio
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import io, sparse

from tests.files.samples import HEADER, ROWS, X, carried, read
from umap_ext.files.single_cell import copy_h5ad

WORDS = ["the", '"', ". . .", "2019", "total", "Zo\u00eb\u00a0B"]
COUNTS = np.random.default_rng(0).poisson(2, (6, 4))
CELLS, GENES = [f"AAC{letter}-1" for letter in "ABCDEF"], ["CD4", "ID1", "CD4", "CD8"]


def test_json_lines(tmp_path):
    others = [{"id": 2**64 - 1 - n, "day": f"2024-01-0{n + 1}", "stars": n % 2} for n in range(6)]
    rows = [
        other | {"meta": {"at": "2024-05-05"}, "v": row}
        for other, row in zip(others, X.tolist(), strict=True)
    ]
    del rows[2]["stars"]
    data = read(tmp_path / "a.jsonl.gz", gzip.compress("\r\n\r\n".join(map(json.dumps, rows)).encode()))
    np.testing.assert_array_equal(data.X, X)
    expected = {name: [row.get(name) for row in rows] for name in others[0]}
    assert carried(data) == expected | {"meta.at": ["2024-05-05"] * 6}
    del rows[3]["v"]
    with pytest.raises(ValueError, match="'v', row 4, has 0 values"):
        read(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("line", ['{"a": NaN}', '{"a": 1', "[1]"])
def test_a_bad_line_of_json_is_named(tmp_path, line):
    with pytest.raises(ValueError, match="Line 3 is no JSON object" + ".*null" * ("NaN" in line)):
        read(tmp_path / "a.jsonl", f'{{"a": 0.5}}\n\n{line}\n{{"a": 0.5}}')


def word_lines(end="\n"):
    return "".join(f"{word} {' '.join(map(str, row))}{end}" for word, row in zip(WORDS, X, strict=True))


@pytest.mark.parametrize("name", ["a.vec", "glove.6B.3d.txt"])
@pytest.mark.parametrize("text", [word_lines(), "6 3\n" + word_lines(" \n"), word_lines("\r\n") + "\r\n"])
def test_word_vectors(tmp_path, name, text):
    data = read(tmp_path / name, text)
    np.testing.assert_array_equal(data.X, X.astype(np.float32))
    assert carried(data) == {"word": WORDS}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7 3\n" + word_lines(), "announces 7 words, but it has 6"),
        ("5 3\n" + word_lines(), "announces 5 words, but it has 6"),
        (word_lines() + "cut 1.5 2\n", "Word 7 lacks a vector of 3"),
        (word_lines() + "long 1.5 2 3 4\n", "Word 7 lacks a vector of 3"),
        (word_lines() + "bad 1.5 x 3\n", "'x'"),
    ],
)
def test_damaged_word_vectors(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / "a.vec", text)


def test_a_model_of_a_table_without_a_header_still_reads_such_text_by_column(tmp_path):
    text = "".join(f"w{n} {' '.join(map(str, row))}\n" for n, row in enumerate(X))
    schema = read(tmp_path / "a.txt", text, id_column=["column4"]).schema
    np.testing.assert_array_equal(read(tmp_path / "a.txt", fitted=schema).X, X[:, :2])


def test_a_header_of_wavelengths_is_no_word_vector(tmp_path):
    with pytest.raises(ValueError, match="--header"):
        read(tmp_path / "a.txt", "sample 400.5 401.0 401.5\n" + "a 3.5 1.5 2.5\nb 0.5 4.5 1.5\n" * 3)


@pytest.mark.parametrize("second", [False, True])
def test_the_embedding_projectors_files(tmp_path, second):
    np.savetxt(tmp_path / "a.tsv", X, delimiter="\t")
    lines = ["word\tcount", *(f"{word}\t7" for word in WORDS)] if second else WORDS
    (tmp_path / "b.tsv").write_text("\n".join(lines), "utf-8")
    data = read(tmp_path / "a.tsv", metadata=tmp_path / "b.tsv")
    np.testing.assert_array_equal(data.X, X)
    assert carried(data)["word" if second else "label"] == WORDS


def save_tenx_folder(folder, prefix="", types=None):
    io.mmwrite(folder / f"{prefix}matrix.mtx", sparse.coo_array(COUNTS.T))
    (folder / f"{prefix}barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(CELLS).encode()))
    genes = pd.DataFrame({"id": list("pqrs"), "name": GENES} | ({"type": types} if types else {}))
    genes.to_csv(
        folder / f"{prefix}{'features' if types else 'genes'}.tsv", sep="\t", header=False, index=False
    )
    return folder


def save_tenx_h5(folder, types=None):
    matrix = sparse.csc_array(COUNTS.T)
    parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")}
    texts = {"features/name": GENES, "features/feature_type": types} if types else {"gene_names": GENES}
    with h5py.File(folder / "a.h5", "w") as file:
        group = file.create_group("matrix" if types else "GRCh38")
        group.update(
            parts | {name: np.array(cells, "S") for name, cells in (texts | {"barcodes": CELLS}).items()}
        )
    return folder / "a.h5"


@pytest.mark.parametrize("save", [save_tenx_folder, save_tenx_h5])
@pytest.mark.parametrize("types", [None, ["Gene Expression"] * 4])
def test_10x(tmp_path, save, types):
    data = read(save(tmp_path, types=types))
    np.testing.assert_array_equal(data.X.toarray(), COUNTS)
    assert (carried(data), data.schema.columns) == ({"barcode": CELLS}, ["CD4", "ID1", "CD4-1", "CD8"])


@pytest.mark.parametrize("save", [save_tenx_folder, save_tenx_h5])
def test_10x_with_antibodies_is_the_users_to_settle(tmp_path, save):
    path = save(tmp_path, types=["Gene Expression"] * 3 + ["Antibody Capture"])
    with pytest.raises(ValueError, match="--array, from 'Gene Expression', 'Antibody Capture', 'all'"):
        read(path)
    np.testing.assert_array_equal(read(path, array="Gene Expression").X.toarray(), COUNTS[:, :3])
    np.testing.assert_array_equal(
        read(path, array="all", feature_columns=["cd*"]).X.toarray(), COUNTS[:, [0, 2, 3]]
    )


def test_matrix_market_alone_and_among_the_files_of_a_sample(tmp_path):
    path = save_tenx_folder(tmp_path, "GSM1_") / "GSM1_matrix.mtx"
    np.testing.assert_array_equal(read(path).X.toarray(), COUNTS)
    with pytest.raises(ValueError, match="needs no --transpose"):
        read(path, transpose=True)
    with pytest.raises(ValueError, match="several matrices"):
        read(save_tenx_folder(tmp_path, "GSM2_"))
    (tmp_path / "GSM1_genes.tsv").write_text("p\tCD4\n")
    with pytest.raises(ValueError, match="1 features do not fit"):
        read(path)
    packed = gzip.compress(path.read_bytes())
    np.testing.assert_array_equal(read(tmp_path / "a.mtx.gz", packed).X.toarray(), COUNTS.T)
    np.testing.assert_array_equal(read(tmp_path / "a.mtx.gz", transpose=True).X.toarray(), COUNTS)
    for name, cut in (("a.mtx.gz", packed[:-30]), ("a.mtx", path.read_bytes()[:-20])):
        with pytest.raises(ValueError, match=name):
            read(tmp_path / name, cut)


@pytest.mark.parametrize("end", [b"1.5E", b"1.5\0\0\0\n"])
def test_matrix_market_that_was_cut_within_a_number(tmp_path, end):
    with pytest.raises(ValueError, match=r"a\.mtx"):
        read(tmp_path / "a.mtx", b"%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 " + end)


@pytest.mark.filterwarnings("ignore")
def test_an_old_h5ad_is_read_and_copied(tmp_path):
    with h5py.File(path := tmp_path / "a.h5ad", "w") as file:  # as anndata 0.6 wrote
        file["X"] = X
        file["obs"] = np.array(list(zip(CELLS, [0, 1] * 3, strict=True)), [("index", "S9"), ("type", "i1")])
        file["uns/type_categories"] = np.array(["B", "T"], "S")
        file["var"] = np.array([("g1",), ("g2",), ("g3",)], [("index", "S2")])
        file["obsm"] = np.array([(row[:2],) for row in X], [("X_pca", "f8", 2)])
    data = read(path)
    np.testing.assert_array_equal(data.X, X)
    assert list(carried(data).values()) == [CELLS, ["B", "T"] * 3]
    np.testing.assert_array_equal(read(path, array="X_pca").X, X[:, :2])
    copy_h5ad(path, tmp_path / "b.h5ad", X[:, 1:])
    np.testing.assert_array_equal(anndata.read_h5ad(tmp_path / "b.h5ad").obsm["X_umap"], X[:, 1:])


def test_fcs(tmp_path):
    with open(path := tmp_path / "a.fcs", "wb") as file:
        events = np.c_[np.arange(6) * 0.5, X].ravel().tolist()
        flowio.create_fcs(file, events, ["Time", "FSC-A", "FL1-A", "FL2-A"], ["", "", "CD4", "CD8"])
    data = read(path)
    np.testing.assert_array_equal(data.X, X.astype(np.float32))
    assert (data.schema.columns, list(carried(data))) == (["FSC-A", "CD4", "CD8"], ["Time"])
    with pytest.raises(ValueError, match=r"a\.fcs"):
        read(path, path.read_bytes()[:-20])


def workbook():
    """The sample table, from the cell B4 on, below a title."""
    book = openpyxl.Workbook()
    typed = [[*row[:2], *map(float, row[2:5]), row[5], datetime.date(2024, 1, 31), 10**12] for row in ROWS]
    for row in [["Heights"], [], [], [*HEADER, "day", "lab id"], *typed[:3], [], *typed[3:]]:
        book.active.append([None, *row])
    book.create_sheet("Empty")
    return book


def test_a_workbook(tmp_path):
    (book := workbook()).active.merge_cells("G9:G10")
    book.save(path := tmp_path / "a.xlsx")
    data = read(path)
    np.testing.assert_array_equal(data.X, X)
    assert [cells[0] for cells in carried(data).values()] == [
        "007",
        "Ann, B",
        "a",
        "2024-01-31",
        "1000000000000",
    ]
    assert carried(data)["label"] == ["a", "b", "", "a", "a", "a"]
    book.create_sheet("Notes", 0).append(["by Ann"])
    book.save(path)
    np.testing.assert_array_equal(read(path).X, X)
    book["Notes"].append([2024])
    book["Sheet"]["E9"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(ValueError, match="--sheet, from Notes, Sheet, Empty"):
        read(path)
    with pytest.raises(ValueError, match=r"'weight', row 4 \(line 9\), holds '#DIV/0!'"):
        read(path, sheet="sheet")
    np.testing.assert_array_equal(read(path, sheet="Sheet", skip_footer=3).X, X[:3])


def test_an_opendocument_sheet(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in X)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="S">{rows}</table:table>')
    np.testing.assert_array_equal(read(tmp_path / "a.ods").X, X)


def test_the_decimal_mark_of_a_workbook_is_that_of_its_texts(tmp_path):
    pd.DataFrame({"typed": [1.234, 2.5], "text": ["1,234", "2,5"]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read(tmp_path / "a.xlsx", decimal=",").X.tolist() == [[1.234, 1.234], [2.5, 2.5]]


def test_genes_in_rows(tmp_path):
    table = pd.DataFrame(COUNTS.T, list("pqrs"), CELLS)
    data = read(tmp_path / "a.tsv", table.to_csv(sep="\t", index_label=False), transpose=True)
    np.testing.assert_array_equal(data.X, COUNTS)
    assert (carried(data), data.schema.columns) == ({"name": CELLS}, list("pqrs"))
    new = read(tmp_path / "b.csv", table[::-1].assign(about="a gene").to_csv(), data.schema, transpose=True)
    np.testing.assert_array_equal(new.X, COUNTS)
    with pytest.raises(ValueError, match="pass --transpose"):
        read(tmp_path / "b.csv", fitted=data.schema)
    for extra, cause, options in [
        ({"Total": COUNTS.sum(0)}, "'Total'.*--no-totals", {"totals": False}),
        ({"Length": [900, 70, 900, 5]}, "Length may describe.*--id-column", {"id_column": ["length"]}),
    ]:
        with pytest.raises(ValueError, match=cause):
            read(tmp_path / "b.csv", table.assign(**extra).to_csv(), transpose=True)
        np.testing.assert_array_equal(read(tmp_path / "b.csv", transpose=True, **options).X, COUNTS)


def test_metadata_in_another_order_is_refused(tmp_path):
    save_tenx_folder(tmp_path)
    cells = pd.DataFrame({"type": list("BTBTTT")}, CELLS)
    cells.to_csv(path := tmp_path / "cells.csv")
    assert carried(read(tmp_path, metadata=path))["type"] == list("BTBTTT")
    cells[::-1].to_csv(path)
    with pytest.raises(ValueError, match="same rows in another order"):
        read(tmp_path, metadata=path)
