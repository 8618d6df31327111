import bz2
import csv
import gzip
import lzma
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files.samples import HEADER, ROWS, X, as_csv, carried, read, with_cell

CLEAN = as_csv()
LINES = CLEAN.splitlines(keepends=True)
SEMICOLONS = as_csv(delimiter=";")
COMMAS = SEMICOLONS.replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": as_csv(delimiter="\t"),
    "pipes": as_csv(delimiter="|"),
    "decimal commas": COMMAS,
    "pipes and decimal commas": as_csv(delimiter="|").replace(".", ","),
    "quoted decimal commas": as_csv([[cell.replace(".", ",") for cell in row] for row in (HEADER, *ROWS)]),
    "byte-order mark": "\ufeff" + as_csv(quoting=csv.QUOTE_ALL),
    "Excel's Unicode text": as_csv(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows": as_csv(lineterminator="\r\n"),
    "old Mac": "Title\r\r" + as_csv(lineterminator="\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n\n" + "".join([*LINES[:3], "\n", "  \n", ",,,,,\n", *LINES[3:], ",,,,,\n,,\n\n"]),
    "title": "Heights, by name\n\n" + CLEAN,
    "padded title": "Heights,,,,,\n,,,,,\nExported,today,,,,\n" + CLEAN,
    "title of two lines": '"Heights\nby name"\r\n\r\n' + as_csv(lineterminator="\r\n"),
    "everything": "\ufeffHeights, by name\r\n\r\n" + COMMAS.replace("\n", "\r\n") + ";;;;;\r\n",
    "comments": "# Exported: 2020-02-20\n# Source: a survey\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "group names": "Who,,Body,,,\n" + CLEAN,
    "two files joined": "".join([*LINES[:4], LINES[0], *LINES[4:]]),
    "two files with marks joined": "".join(["\ufeff", *LINES[:4], "\ufeff", LINES[0], *LINES[4:]]),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "pandas index": pd.DataFrame(ROWS, [5, 3, 9, 1, 0, 7], HEADER).to_csv(),
    "pandas index twice": as_csv(
        [["", "Unnamed: 0", *HEADER], *([n, 9 - 2 * n, *r] for n, r in enumerate(ROWS))]
    ),
    "pandas index of two levels": pd.DataFrame(ROWS, [[0, 0, 0, 1, 1, 1], [0, 1, 2] * 2], HEADER).to_csv(),
    "R row names of a subset": as_csv([HEADER, *([n * n, *row] for n, row in enumerate(ROWS, 2))]),
    "R's write.table": as_csv(
        [HEADER, *([str(n), *r[:2], *map(float, r[2:5]), r[5]] for n, r in enumerate(ROWS, 1))],
        delimiter=" ",
        quoting=csv.QUOTE_NONNUMERIC,
    ),
    "R row names": as_csv([HEADER, *([n, *row] for n, row in enumerate(ROWS, 1))]),
    "backslashes": CLEAN.replace('""B""', '\\"B\\"'),
    "thousands": CLEAN.replace("1055.5", '"1,055.5"').replace("2070.1", '"2,070.1"'),
    "thousands points": COMMAS.replace("1055,5", "1.055,5").replace("2070,1", "2.070,1"),
    "thousands spaces": COMMAS.replace("1055,5", "1\u00a0055,5"),
    "spaces and signs": CLEAN.replace("1.62", " +1.62 ")
    .replace("-49.9", "\u221249.9")
    .replace("99", "9.9E1"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_way_of_saving_gives_the_clean_table(tmp_path, form):
    data = read(tmp_path / "a.csv", FORMS[form])
    np.testing.assert_array_equal(data.X, X)
    assert data.schema.columns == ["height", "weight", "age"]
    for at in (0, 1, 5):
        assert carried(data)[HEADER[at]] == [row[at] for row in ROWS]


@pytest.mark.parametrize("title", ["", "Heights\n\n"])
@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ","), ("\t", ","), (" ", ".")])
def test_no_header(tmp_path, title, delimiter, mark):
    text = title + as_csv(
        [[cell.replace(".", mark) for cell in row[2:5]] for row in ROWS], delimiter=delimiter
    )
    data = read(tmp_path / "a.txt", text)
    np.testing.assert_array_equal(data.X, X)
    assert any("no header" in note for note in data.notes)


@pytest.mark.parametrize("index", [True, False])
def test_the_numbered_columns_of_pandas_are_a_header(tmp_path, index):
    np.testing.assert_array_equal(read(tmp_path / "a.csv", pd.DataFrame(X).to_csv(index=index)).X, X)


@pytest.mark.parametrize("form", ["%.18e", "%10.2f", "%-9.2f"])
@pytest.mark.parametrize("header", ["", "x y z", "What we measured in spring"])
def test_numpy_savetxt(tmp_path, header, form):
    np.savetxt(tmp_path / "a.dat", X, form, header=header)
    np.testing.assert_array_equal(read(tmp_path / "a.dat").X, X)


def test_the_comment_mark_of_savetxt_is_no_part_of_a_name(tmp_path):
    np.savetxt(tmp_path / "a.csv", X, delimiter=",", header="x1,x2,x3")
    np.testing.assert_array_equal(read(tmp_path / "a.csv", feature_columns=["x*"]).X, X)


def test_a_gap_in_aligned_columns_shifts_nothing(tmp_path):
    text = "a b c\n1.5 2 3\n4.5  6\n7.5 8 9\n2.5 1 1\n"
    with pytest.raises(ValueError, match="Line 3 has 2 cells"):
        read(tmp_path / "a.txt", text, allow_missing=True)
    assert np.isnan(read(tmp_path / "a.txt", delimiter="space", allow_missing=True).X[1, 1])


@pytest.mark.parametrize("above", [[["", "as typed"]], [["What do you think?", "Age"], ["{QID1}", "{QID2}"]]])
def test_further_header_rows_never_become_texts(tmp_path, above):
    rows = [[f"text {n}", n % 3] for n in range(8)]
    path, count = tmp_path / "a.csv", 1 + len(above)
    with pytest.raises(ValueError, match=r"Line 2 .*--header-rows 2 "):
        read(path, as_csv([["text", "size"], *above, *rows]), text_column="text")
    assert read(path, text_column="text", header_rows=count).texts == [text for text, _ in rows]
    assert len(read(path, text_column="text", header_rows=1)) == len(above) + len(rows)


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
PACKERS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("ending", PACKERS)
def test_compressed_and_cut_short(tmp_path, ending):
    packed, path = PACKERS[ending](CLEAN.encode()), tmp_path / f"a.CSV.{ending.upper()}"
    np.testing.assert_array_equal(read(path, packed).X, X)
    with pytest.raises(ValueError, match=re.escape(path.name)):
        read(path, packed[:-20])


def test_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("__MACOSX/._a.csv", "x")
    np.testing.assert_array_equal(read(tmp_path / "a.zip").X, X)


@pytest.mark.parametrize("name", ["a*.csv", "a[b].csv", 'it\'s "a".csv', "~a?.csv", "x=1.csv"])
def test_a_path_is_only_a_path(tmp_path, name):
    (tmp_path / "ab.csv").write_text("p,q\n1,2\n")
    np.testing.assert_array_equal(read(tmp_path / name, CLEAN).X, X)


NUMBERS = as_csv([row[2:5] for row in ROWS])
SETTLED = [
    (CLEAN.encode("latin-1"), "Line 4 is not utf-8.*--encoding", {"encoding": "cp1252"}),
    ("0,1\n" + "4,7\n3,5\n" * 3, "Line 1 could be.*--header", None),
    (as_csv(X.tolist(), quotechar="'", quoting=csv.QUOTE_ALL), "not a plain.*--quote", {"quote": "'"}),
    ('"a", "b"\n"1.5", "2"\n"2.5", "7"\n', "row 1 .line 2., .*spaces before quotes", None),
    (pd.DataFrame(X).assign(s="p,q").to_csv(quoting=csv.QUOTE_NONE, escapechar="\\"), "Line 1 has 5", None),
    ("a,b,c\ntall,heavy,old\n" + NUMBERS, "Line 2 has words.*--header-rows 2", {"header_rows": 2}),
    ("a,b,c\nm,[kg],-\n" + NUMBERS, "Line 2 has words.*--header-rows 2", {"header_rows": 2}),
    ("2019,2020,2021\n" + NUMBERS, "Line 1 could be.*--header", {"header": True}),
    ("400.5,401,401.5\n" + NUMBERS, "Line 1 could be.*--header", {"header": True}),
    ("name,7,3,4\n" + as_csv([row[1:5] for row in ROWS]), "Line 1 could be.*--header", {"header": True}),
    ("10,50,20\n" + "1.5,2.5,3.5\n" * 6, "Line 1 could be.*--header", None),
    ("1,2,3\n" + NUMBERS, "Line 1 could be.*--header", {"header": True}),
    ("a,b,a\n" + NUMBERS, "named a.*--no-header --skip-rows 1", {"header": False, "skip_rows": 1}),
    ("a,b,c\ntall,heavy,old\n" + NUMBERS, "Line 2 has words.*--skip-rows 1", {"skip_rows": 1}),
    ("Heights, by name\n" + NUMBERS, "Line 1 has 2 cells.*--skip-rows", {"skip_rows": 1}),
    (CLEAN + "Mean,,1,2,3,\n\nSource: a survey\n", "Line 10 has 1 cell.*--skip-footer", {"skip_footer": 2}),
    (CLEAN.replace("1055.5", '"1,055.5"').replace("2070.1", "2070,1"), "Line 4 has 7 cells", None),
    (CLEAN.replace(",45,", ","), "Line 3 has 5 cells where the table has 6", None),
    (CLEAN.replace(",31,", ","), "Line 2 has 5 cells", None),
    ("1.5,2\n" + NUMBERS, "Line 1 has 2 cells", None),
    ("1.5,oops,2\n" + NUMBERS, "Line 1 could be.*oops", None),
    ("1.5,,2\n" + NUMBERS, "'column2', row 1 .line 1., is empty", None),
    (CLEAN.replace("Dee", '"Dee'), "quote that opens on line 5", None),
    (with_cell(1, 3, "1,234"), "row 2 .line 3., holds '1,234'.*--decimal", None),
    (COMMAS.replace("1,8", "1.8"), "row 2 .line 3., holds '1.8'.*--decimal", None),
    ("", "empty", None),
    (LINES[0], "no rows", None),
]


@pytest.mark.parametrize(("content", "message", "options"), SETTLED, ids=[case[1] for case in SETTLED])
def test_ambiguity_is_an_error_that_names_the_way_out(tmp_path, content, message, options):
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.csv", content)
    if options:
        np.testing.assert_array_equal(read(tmp_path / "a.csv", **options).X, X)


@pytest.mark.parametrize(
    "first",
    [
        "s1,0.1,1,10",
        "s1,7157,672,1956",
        "s1,101.2,233.15,90.1",
        "s1,0 h,6 h,2 h",
        "drug,5.5,4.5,6.5",
        "s1,,,",
    ],
)
def test_a_first_row_that_is_unlike_the_others_is_not_taken_for_data_or_a_title(tmp_path, first):
    values = np.random.default_rng(0).normal(5, 2, (40, 3)).round(2)
    rows = as_csv([f"s{n + 2}", *row] for n, row in enumerate(values))
    np.testing.assert_array_equal(read(tmp_path / "a.csv", rows).X, values)
    with pytest.raises(ValueError, match=r"Line 1 could be.*--header or --no-header"):
        read(tmp_path / "a.csv", f"{first}\n{rows}")
    np.testing.assert_array_equal(read(tmp_path / "a.csv", header=True).X, values)


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_three_digits_after_a_mark_could_be_thousands(tmp_path, mark, other):
    with pytest.raises(ValueError, match="--decimal"):
        read(tmp_path / "a.csv", f"a;b\n1{mark}234;7\n5{mark}678;2\n")
    assert read(tmp_path / "a.csv", decimal=mark).X[:, 0].tolist() == [1.234, 5.678]
    assert read(tmp_path / "a.csv", decimal=other).X[:, 0].tolist() == [1234, 5678]


@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "inf", "1e999", "#DIV/0!", "about 3", "(4)", "$5"])
def test_a_late_bad_cell_is_named(tmp_path, cell):
    rows = [["note", "a", "b"], *(["two\nlines", n * 3 % 7, n * 2 % 5] for n in range(3000))]
    rows[2501][2] = cell
    with pytest.raises(ValueError, match=r"Column 'b', row 2,501 \(line 5,002\)"):
        read(tmp_path / "a.csv", as_csv(rows))


def test_a_late_fraction_is_kept(tmp_path):
    rows = [["a", "b"], *([n * 3 % 7, n * 2 % 5] for n in range(3000))]
    rows[2501] = [0.5, 2**40]
    np.testing.assert_array_equal(read(tmp_path / "a.csv", as_csv(rows)).X, rows[1:])


def test_missing_values_for_a_metric_that_takes_them(tmp_path):
    data = read(tmp_path / "a.csv", with_cell(2, 3, "NA"), allow_missing=True)
    np.testing.assert_array_equal(data.X, np.where(X == 2070.1, np.nan, X))
    with pytest.raises(ValueError, match="'oops'"):
        read(tmp_path / "a.csv", with_cell(2, 3, "oops"), allow_missing=True)


@pytest.mark.parametrize("before", [2, 2000])
def test_a_stray_quote_never_swallows_rows(tmp_path, before):
    texts = ["plain, text"] * before + ['"Open and never', "closed", 'until "now', "end"]
    path = tmp_path / "a.tsv"
    path.write_text("text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts))
    if before > 400:
        with pytest.raises(ValueError, match=r"line 2,002.*--quote none"):
            read(path, text_column="text")
    assert read(path, text_column="text", quote="none" if before > 400 else None).texts == texts


@pytest.mark.parametrize(
    "texts", [["a; b", "c; d, e", "f"], ["a | b", "c | d", "e | f"], ["a; b", "c; d"] * 9]
)
def test_one_column_of_texts(tmp_path, texts):
    content = as_csv([["text"], *([text] for text in texts)])
    assert read(tmp_path / "a.csv", content, text_column="text").texts == texts


TEXTS = st.text(st.sampled_from("ab ,;|\t\"'\n\\#é"), max_size=8).map("w{}".format)
VALUES = st.floats(-1e6, 1e6).map(lambda value: f"{value + 0.3:.4f}")


@given(
    st.lists(st.tuples(TEXTS, VALUES, VALUES), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff", "A title\n\n"]),
)
def test_any_table_comes_back_as_it_was_written(tmp_path_factory, rows, delimiter, mark, end, start):
    cells = [("note", "a", "b"), *((text, *(v.replace(".", mark) for v in values)) for text, *values in rows)]
    path = tmp_path_factory.getbasetemp() / "any.csv"
    data = read(path, start + as_csv(cells, delimiter=delimiter, lineterminator=end), skip_footer=0)
    assert data.X.tolist() == [[float(a), float(b)] for _, a, b in rows]
    assert carried(data) == {"note": [text for text, _, _ in rows]}
