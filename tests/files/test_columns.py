import numpy as np
import pandas as pd
import pytest

from tests.files.samples import X, as_csv, carried, read
from umap_ext.files.labels import holds_quantities, read_labels

RNG = np.random.default_rng(0)
MEASURES = pd.DataFrame(RNG.normal(size=(60, 2)).round(4), columns=["a", "b"])
NO_FEATURES = {
    "n": np.arange(60),
    "patient_id": RNG.integers(5, size=60),
    "PassengerId": RNG.integers(10**9, size=60),
    "ID": np.arange(60.0) * 7,
    "label": RNG.integers(3, size=60),
    "day": pd.date_range("2024-01-01", periods=60).strftime("%d.%m.%Y"),
}
DOUBTFUL = {
    "from 500": np.arange(500, 560),
    "it": np.arange(60) % 15,
    "shuffled": RNG.permutation(60),
    "account": RNG.integers(10**7, 10**8, 60),
    "hash": RNG.integers(-(2**63), 2**63 - 1, 60),
    "code": [f"{n % 9 * 7:03}" for n in range(60)],
    "cluster": RNG.integers(3, size=60),
    "Order Date": RNG.integers(45000, 45030, 60),
    "createdAt": RNG.uniform(45000, 45030, 60).round(5),
}


def save(table, path):
    table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path)
    return path


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_ids_are_carried_and_named_but_never_features(tmp_path, name):
    data = read(save(pd.DataFrame(NO_FEATURES).join(MEASURES), tmp_path / name))
    np.testing.assert_array_equal(data.X, MEASURES)
    assert list(carried(data)) == list(NO_FEATURES)
    assert data.notes[0] == "Features: 2, from a, b"
    assert all(f"{name} (" in data.notes[1] for name in NO_FEATURES)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_measurements_that_resemble_ids_stay(tmp_path, name):
    table = MEASURES.assign(index=RNG.random(60), target=RNG.random(60), ill=MEASURES["a"] > 0)
    for gene in ("ID1", "ID2", "KEY", "NO", "IDS", "BID", "acid", "day", "update"):
        table[gene] = RNG.integers(30, size=60)
    np.testing.assert_array_equal(read(save(table, tmp_path / name)).X, table.astype(float))


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_doubtful_column_is_the_users_to_settle(tmp_path, name, ending):
    path = save(table := MEASURES.assign(**{name: DOUBTFUL[name]}), tmp_path / f"a.{ending}")
    with pytest.raises(ValueError, match=rf"--id-column '{name}'.*--feature-columns '\*'"):
        read(path)
    np.testing.assert_array_equal(read(path, id_column=[name]).X, MEASURES)
    np.testing.assert_array_equal(read(path, feature_columns=["*"]).X, table.astype(float))


def test_many_columns_of_large_counts_are_no_ids(tmp_path):
    counts = pd.DataFrame(np.random.default_rng(0).integers(10**6, size=(24, 30))).add_prefix("gene")
    np.testing.assert_array_equal(read(save(MEASURES[:24].join(counts), tmp_path / "a.csv")).X[:, 2:], counts)
    with pytest.raises(ValueError, match="--id-column 'gene0' "):
        read(save(counts, tmp_path / "a.csv"))


@pytest.mark.parametrize(
    "cells",
    [
        ["n.d."] * 40 + ["0.5", "0.7"] + ["n.d."] * 18,
        ["<0.1", "0.3", "<0.1"] * 20,
        [f"{n % 7} kg" for n in range(60)],
        [f"{n % 7}.5 mg/dL" for n in range(60)],
        [f"{n % 7},5 \u00b1 0,1" for n in range(60)],
        [f"192.168.100.{100 + n}" for n in range(60)],
        [f"{n % 7}%" for n in range(60)],
    ],
)
def test_measurements_that_are_not_plain_numbers_are_not_left_out(tmp_path, cells):
    with pytest.raises(ValueError, match=r"Column 'c', row 1 .*--id-column"):
        read(save(MEASURES.assign(c=cells), tmp_path / "a.csv"))


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    "totals", [{59: "Total"}, {59: "GRAND TOTAL:"}, {0: "Mean"}, {9: "East subtotal", 59: "Summe"}, {59: ""}]
)
def test_rows_that_may_be_totals_are_the_users_to_settle(tmp_path, totals, ending):
    table = pd.DataFrame({"name": [totals.get(n, f"shop {n}") for n in range(60)]}).join(MEASURES)
    with pytest.raises(ValueError, match=rf"row {min(totals) + 1}\b.*--no-totals.*--totals"):
        read(path := save(table, tmp_path / f"a.{ending}"))
    np.testing.assert_array_equal(read(path, totals=True).X, MEASURES)
    np.testing.assert_array_equal(read(path, totals=False).X, MEASURES.drop(list(totals)))


def test_ratings_texts_and_sums_without_a_name_are_rows(tmp_path):
    table = MEASURES.assign(rating=["good", "average"] * 30, text=["total rubbish", "fine"] * 30)
    assert len(read(save(table, tmp_path / "a.csv"), text_column="text")) == 60
    table = pd.concat([MEASURES, MEASURES.sum().to_frame().T])
    assert len(read(save(table, tmp_path / "a.csv"))) == 61


def test_features_by_name_and_pattern(tmp_path):
    path = save(MEASURES.assign(n=range(60), b2=1.5), tmp_path / "a.csv")
    assert read(path, feature_columns=["B*"]).schema.columns == ["b", "b2"]
    assert read(path, feature_columns=["N, a"]).schema.columns == ["n", "a"]
    assert read(path, feature_columns=["*"], color_column="a").schema.columns == ["a", "b", "n", "b2"]
    for options, message in [
        ({"feature_columns": ["c*"]}, "No column matches"),
        ({"label_column": "kind"}, "no column 'kind' for --label-column. The columns are a, b, n, b2"),
        ({"label_column": "a", "feature_columns": ["a"]}, "given both"),
        ({"id_column": ["a,b", "n", "b2"]}, "No column holds features"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(path, **options)


def test_names_that_differ_only_in_case(tmp_path):
    path = save(MEASURES.assign(Kind="x", KIND="y"), tmp_path / "a.csv")
    assert read(path, label_column="KIND").roles == {"label_column": "KIND"}
    with pytest.raises(ValueError, match="any of the columns Kind, KIND"):
        read(path, label_column="kind")


def test_new_rows_are_matched_by_name(tmp_path):
    schema = read(tmp_path / "a.csv", as_csv()).schema
    one_row = "AGE ;extra;Height;weight\n31;4;1,62;1055,5\n"
    np.testing.assert_array_equal(read(tmp_path / "b.csv", one_row, schema).X, X[:1])
    with pytest.raises(ValueError, match="lacks features that the model was fitted on: weight"):
        read(tmp_path / "b.csv", "age,height,mass\n1,2,3\n", schema)
    renamed = read(tmp_path / "b.csv", None, schema, feature_columns=["height,mass,age"])
    assert renamed.X.tolist() == [[2, 3, 1]]
    assert any("by their order" in note for note in renamed.notes)
    np.testing.assert_array_equal(read(tmp_path / "b.csv", one_row, schema, feature_columns=["*"]).X, X[:1])


def test_new_rows_without_names_go_by_order(tmp_path):
    rows = [[*row, 7] for row in X]
    schema = read(tmp_path / "a.csv", as_csv(rows), label_column="column4").schema
    for new in (rows, X, [[n, *row, "x"] for n, row in enumerate(X)]):
        data = read(tmp_path / "b.csv", as_csv(new), schema)
        np.testing.assert_array_equal(data.X, X)
        assert any("by their order" in note for note in data.notes)


@pytest.mark.parametrize(
    ("cells", "unlabelled", "labels"),
    [
        (["a", " a", "", " ", "NA"], None, ["a", "a", None, None, "NA"]),
        (["a", "NA", "-1"], "NA", ["a", None, "\u22121"]),
        (["10", "2.0", "", "-1", "2"], None, [10, 2, None, None, 2]),
        (["3,0", "-1,0", "", "0,0"], None, [3, None, None, 0]),
        (["1,000", "1"], None, ["1,000", "1"]),
        ([f"{value:.18e}" for value in (12, -1, 0, np.nan)], None, [12, None, 0, None]),
        (["2", "NA", "1"], None, [2, None, 1]),
        (["2", "NA", "1"], "", ["2", "NA", "1"]),
        (["2", "None", "1"], None, ["2", "None", "1"]),
        (["1E+00", "1.2E+01", "1"], None, [1, 12, 1]),
        (["Zo\u00eb", "Zoe\u0308"], None, ["Zo\u00eb"] * 2),
        (["CD4+", "CD4-", "CD4", "C", "C++", "C#"], None, ["CD4+", "CD4-", "CD4", "C", "C++", "C#"]),
        (["1.5", "15", "1.50", "1.5"], None, ["1.5", "15", "1.50", "1.5"]),
        (["007", "7"], None, ["007", "7"]),
        (["-1", "1", ""], None, ["\u22121", "1", None]),
        (["-1", "0", "1"], "", ["\u22121", "0", "1"]),
    ],
)
def test_labels(tmp_path, cells, unlabelled, labels):
    data = read(tmp_path / "a.csv", as_csv([["x", "y"], *([0.5, cell] for cell in cells)]), label_column="y")
    assert read_labels(data.carried, "y", unlabelled).values.tolist() == labels
    assert carried(data) == {"y": cells}
    assert "1.5" in cells or not holds_quantities(data.carried, "y")


@pytest.mark.parametrize(
    ("rare", "usual"), [("aabb", "AaBb"), ("cat.", "cat"), ("T-cell", "T cell"), ("a", "A")]
)
def test_similar_labels_are_the_users_to_settle(tmp_path, rare, usual):
    cells = [rare, *[usual] * 9, "other"]
    table = read(
        tmp_path / "a.csv", as_csv([["x", "y"], *([0.5, cell] for cell in cells)]), label_column="y"
    ).carried
    with pytest.raises(ValueError, match=f"'{rare}' and '{usual}'.*--similar-labels keep.*merge"):
        read_labels(table, "y", None)
    assert read_labels(table, "y", None, "keep").values.tolist() == cells
    assert read_labels(table, "y", None, "merge").values.tolist() == [usual, *cells[1:]]
