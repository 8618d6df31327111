import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files.samples import carried, read

RNG = np.random.default_rng(0)
NUMBERS = ["sales", "cost", "visits"]
CLEAN = pd.DataFrame(
    {
        "region": np.repeat(["East", "North", "South", "West"], [5, 1, 4, 6]),
        "shop": [f"shop {n}" for n in range(16)],
        "sales": RNG.uniform(10, 90, 16).round(2),
        "cost": RNG.normal(0, 30, 16).round(2),
        "visits": RNG.integers(3, 12, 16),
    }
)


def summary(part, name, how="sum", columns=NUMBERS):
    return part[columns].agg([how]).round(2).assign(region=name)


def joined(*parts):
    return pd.concat(parts).reindex(columns=CLEAN.columns)


def grouped(name, table=CLEAN, order=1, **how):
    groups = table.groupby("region")
    return joined(
        *(row for key, part in groups for row in (part, summary(part, name.format(key), **how))[::order])
    )


def halves(table):
    return joined(grouped("{} total", table), summary(table, "Total of the half"))


MARKED = {
    "total": joined(CLEAN, summary(CLEAN, "Total")),
    "total first": joined(summary(CLEAN, "TOTAL:"), CLEAN),
    "subtotals": grouped("Subtotal"),
    "subtotals first": grouped("Total for {}", order=-1),
    "as Excel adds them": joined(grouped("{} Total"), summary(CLEAN, "Grand Total")),
    "three levels": joined(halves(CLEAN[:6]), halves(CLEAN[6:]), summary(CLEAN, "Total")),
    "of one column": grouped("{} Total", columns=["sales"]),
    "German": grouped("{} Ergebnis"),
    "Chinese": grouped("小计"),
    "means": grouped("{} Average", how="mean"),
    "totals that are means": grouped("{} Total", how="mean"),
    "margins of pandas": joined(CLEAN, summary(CLEAN, "All", "mean")),
    "statistics": joined(CLEAN, *(summary(CLEAN, how, how) for how in ("sum", "mean", "std", "max"))),
}
AMBIGUOUS = {
    "no mark": (joined(CLEAN, summary(CLEAN, "")), r"row 17 \(line 18\), with the sums"),
    "the world first": (joined(summary(CLEAN, "World"), CLEAN), r"row 1 \(line 2\), with the sums"),
    "subtotals with no mark": (grouped("{}"), r"row 6 \(line 7\), row 8 .* and 1 more, with the sums"),
    "a pivot table": (joined(grouped("{}", order=-1), summary(CLEAN, "Grand Total")), r"row 1 .* 2 more"),
    "a stale subtotal": (
        joined(grouped("Subtotal")[:-1], summary(CLEAN[:2], "Subtotal")),
        "row 20 .* add up",
    ),
    "rows added below": (
        joined(CLEAN[:9], summary(CLEAN[:9], "Total"), CLEAN[9:]),
        "row 10 .* end the table",
    ),
    "a stale total": (joined(CLEAN, summary(CLEAN[:8], "Total")), "row 17 .* marked 'Total'"),
}


def assert_clean(data):
    np.testing.assert_array_equal(data.X, CLEAN[NUMBERS])
    assert carried(data) == CLEAN.drop(columns=NUMBERS).to_dict("list")


@pytest.mark.parametrize("form", MARKED)
def test_rows_that_are_named_as_totals_and_add_up_are_left_out(tmp_path, form):
    MARKED[form].to_parquet(tmp_path / "a.parquet", index=False)
    assert_clean(read(tmp_path / "a.parquet"))
    assert_clean(data := read(tmp_path / "a.csv", MARKED[form].to_csv(sep=";", decimal=",", index=False)))
    assert data.notes[0].startswith("Left out as totals")
    assert read(tmp_path / "a.csv", text_column="shop").texts == CLEAN["shop"].tolist()
    for keeping in ({"totals": True}, {"skip_footer": 0}):
        assert len(read(tmp_path / "a.csv", allow_missing=True, **keeping)) == len(MARKED[form])


@pytest.mark.parametrize("form", AMBIGUOUS)
def test_a_name_or_a_sum_alone_is_the_users_to_settle(tmp_path, form):
    table, message = AMBIGUOUS[form]
    with pytest.raises(ValueError, match=f"{message}.*--no-totals"):
        read(tmp_path / "a.csv", table.to_csv(index=False))
    assert_clean(read(tmp_path / "a.csv", totals=False))
    assert len(read(tmp_path / "a.csv", totals=True)) == len(table)


def test_a_bad_cell_below_a_subtotal_is_named_as_the_file_has_it(tmp_path):
    table = grouped("Subtotal").reset_index(drop=True).astype(object)
    table.loc[9, "cost"] = "oops"
    with pytest.raises(ValueError, match=r"'cost', row 10 \(line 11\)"):
        read(tmp_path / "a.csv", table.to_csv(index=False))


def test_a_grade_is_no_total(tmp_path):
    table = CLEAN.assign(shop=["Average", "Good"] * 8)
    data = read(tmp_path / "a.csv", joined(table, summary(table, "Total")).to_csv(index=False))
    np.testing.assert_array_equal(data.X, CLEAN[NUMBERS])


KINDS = {
    "counts": lambda rng, shape: rng.poisson(1, shape),
    "marks": lambda rng, shape: rng.integers(1, 6, shape),
    "measures": lambda rng, shape: rng.normal(100, 5, shape).round(1),
    "sorted": lambda rng, shape: np.sort(rng.lognormal(size=shape).round(3), axis=0),
    "each twice": lambda rng, shape: rng.random(shape).round(3)[np.arange(shape[0]) // 2],
    "equal": lambda _, shape: np.ones(shape),
}


@given(st.sampled_from(list(KINDS)), st.integers(20, 200), st.integers(3, 12), st.integers(0, 99))
def test_a_clean_table_loses_nothing(tmp_path_factory, kind, rows, width, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(X := KINDS[kind](rng, (rows, width))).add_prefix("x")
    names = ["Total", "Total Recall", "average", "Max", "all", *(f"name {n}" for n in range(seed + 5))]
    table.insert(0, "name", [*rng.choice(names, rows - 1), "the last"])
    data = read(tmp_path_factory.getbasetemp() / "clean.csv", table.to_csv(index=False))
    np.testing.assert_array_equal(data.X, X)
