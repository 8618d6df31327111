import numpy as np
import pandas as pd
import pytest

from tests.files.samples import X, as_csv, carried, read
from umap_ext.files.labels import holds_quantities, read_labels

RNG = np.random.default_rng(0)
MEASURES = pd.DataFrame(RNG.normal(size=(60, 2)).round(4), columns=["a", "b"])
IDS = {
    "n": np.arange(60),
    "from 500": np.arange(500, 560),
    "shuffled": RNG.permutation(60),
    "with gaps": RNG.permutation(80)[:60],
    "patient_id": RNG.integers(5, size=60),
    "PassengerId": RNG.integers(10**9, size=60),
    "ID": np.arange(60.0) * 7,
    "code": [f"{n % 9:03}" for n in range(60)],
    "label": RNG.integers(3, size=60),
    "day": pd.date_range("2024-01-01", periods=60).strftime("%d.%m.%Y"),
    "Order Date": RNG.integers(45000, 45030, 60),
    "date_of_birth": RNG.integers(9000, 38000, 60),
    "createdAt": RNG.uniform(45000, 45030, 60).round(5),
    "timestamp": RNG.integers(9 * 10**8, 15 * 10**8, 60),
    "Datum": RNG.integers(20240101, 20240131, 60),
}


def save(table, path):
    table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path)
    return path


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_ids_are_carried_and_named_but_never_features(tmp_path, name):
    data = read(save(MEASURES.assign(**IDS), tmp_path / name))
    np.testing.assert_array_equal(data.X, MEASURES)
    assert list(carried(data)) == list(IDS)
    assert data.notes[0] == "Features: 2, from a, b"
    assert all(f"{name} (" in data.notes[1] for name in IDS)


def test_measures_that_resemble_ids_stay(tmp_path):
    table = MEASURES.assign(
        index=RNG.random(60), acid=RNG.integers(9, size=60), income=RNG.integers(10**6, size=60)
    )
    for name in ("sales_to_date", "steps_per_day", "update", "time"):
        table[name] = RNG.uniform(45000, 46000, 60).round(2)
    table["day"], table["days_from_date"] = RNG.integers(31, size=(2, 60))
    table["ill"] = table["a"] > 0
    np.testing.assert_array_equal(read(save(table, tmp_path / "a.csv")).X, table.astype(float))


def with_levels(**levels):
    return MEASURES.set_axis(pd.MultiIndex.from_product(levels.values(), names=levels))


@pytest.mark.parametrize(
    "levels",
    [
        {"subject": [101, 104, 109, 110], "trial": range(15)},
        {"Year": range(2019, 2024), "Month": range(1, 13)},
        {"site": list("pqr"), "patient_id": [7, 3, 9, 4], "visit": [0, 6, 12, 18, 24]},
        {"run": range(6), "method": list("pqrstuvwxy")},
    ],
)
def test_levels_with_the_names_of_keys_are_carried(tmp_path, levels):
    for order in (np.arange(60), IDS["shuffled"]):
        data = read(tmp_path / "a.csv", with_levels(**levels).iloc[order].to_csv())
        np.testing.assert_array_equal(data.X, MEASURES.iloc[order])
        assert list(carried(data)) == list(levels)


def test_other_levels_that_count_are_the_users_to_settle(tmp_path):
    table = with_levels(barn=[3, 8, 9, 20], stall=range(1, 16))
    with pytest.raises(ValueError, match=r"--id-column 'barn,stall'.*--feature-columns '\*'"):
        read(tmp_path / "a.csv", table.to_csv())
    np.testing.assert_array_equal(read(tmp_path / "a.csv", id_column=["barn,stall"]).X, MEASURES)
    np.testing.assert_array_equal(read(tmp_path / "a.csv", feature_columns=["*"]).X, table.reset_index())


@pytest.mark.parametrize(
    "levels",
    [
        {"x": range(6), "y": range(10)},
        {"heat": [100, 150, 200], "dose": range(5, 105, 5)},
        {"month": [1, 2, 3], "hour": [8, 20] * 10},
    ],
)
def test_a_grid_of_measures_stays(tmp_path, levels):
    table = with_levels(**levels)
    np.testing.assert_array_equal(read(tmp_path / "a.csv", table.to_csv()).X, table.reset_index())


def test_a_year_that_tells_two_titles_apart_stays(tmp_path):
    table = MEASURES.assign(title=[f"film {n % 58}" for n in range(60)], year=1990 + np.arange(60) % 7)
    data = read(save(table[["title", "year", "a", "b"]], tmp_path / "a.csv"))
    assert data.schema.columns == ["year", "a", "b"]


HASHES = RNG.integers(-(2**63), 2**63 - 1, 60)


def test_row_numbers_that_r_read_back_as_x(tmp_path):
    table = MEASURES.assign(X=RNG.permutation(900)[:60])[["X", "a", "b"]]
    with pytest.raises(ValueError, match="--id-column 'X'"):
        read(tmp_path / "a.csv", table.to_csv())


@pytest.mark.parametrize(
    "values", [np.cumsum(RNG.integers(1, 99, 60)), RNG.integers(10**7, 10**8, 60), HASHES]
)
def test_an_ambiguous_column_is_the_users_to_settle(tmp_path, values):
    path = save(table := MEASURES.assign(account=values), tmp_path / "a.csv")
    with pytest.raises(ValueError, match=r"--id-column 'account'.*--feature-columns '\*'"):
        read(path)
    np.testing.assert_array_equal(read(path, id_column=["account"]).X, MEASURES)
    np.testing.assert_array_equal(read(path, feature_columns=["*"]).X, table)


def test_features_by_name_and_pattern(tmp_path):
    path = save(MEASURES.assign(n=IDS["n"], b2=1.5), tmp_path / "a.csv")
    assert read(path, feature_columns=["B*"]).schema.columns == ["b", "b2"]
    assert read(path, feature_columns=["N, a"]).schema.columns == ["n", "a"]
    assert read(path, feature_columns=["*"], color_column="a").schema.columns == ["a", "b", "b2"]
    for options, message in [
        ({"feature_columns": ["c*"]}, "No column matches"),
        ({"label_column": "kind"}, "no column 'kind' for --label-column. The columns are a, b, n, b2"),
        ({"label_column": "a", "feature_columns": ["a"]}, "given both"),
        ({"id_column": ["a,b", "b2"]}, "No column holds features"),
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
        (["Cat", "cat.", *["cat"] * 4, "Dog", "dog"], None, [*["cat"] * 6, "Dog", "dog"]),
        (["a", "Co", *["A", "CO"] * 4], None, ["a", "Co", *["A", "CO"] * 4]),
        (["007", "7"], None, ["007", "7"]),
        (["-1", "1", ""], None, ["\u22121", "1", None]),
        (["-1", "0", "1"], "", ["\u22121", "0", "1"]),
    ],
)
def test_labels(tmp_path, cells, unlabelled, labels):
    data = read(tmp_path / "a.csv", as_csv([["x", "y"], *([0.5, cell] for cell in cells)]), label_column="y")
    assert read_labels(data.carried, "y", unlabelled).values.tolist() == labels
    assert carried(data) == {"y": cells}
    assert not holds_quantities(data.carried, "y")
