"""The interactive map as a value and as a file. `test_browser.py` opens it."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

from umap_ext import UMAP, plot

Y = np.array([[0.0, 0], [1, 2], [3, 1]])


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.to_html(), re.DOTALL)[1])


@settings(max_examples=15)
@given(st.lists(st.text() | st.sampled_from(["</script>", "<!--", "$data", "nan", "\\"])).map("".join))
def test_any_text_reaches_the_page_unchanged(text):
    data = data_of(plot.interactive(Y, ["<" + text] * 3, {text: [text] * 3}))
    assert data["classes"] == ["<" + text] and data["columns"] == [[text, [text] * 3]]


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_hover_takes_tables_and_leaves_missing_cells_empty(table):
    hover = table({"id": ["007", None, "None"], "price": [1.5, 2.25, None]})
    assert data_of(plot.interactive(Y, hover=hover))["columns"] == [
        ["id", ["007", "", "None"]],
        ["price", ["1.5", "2.25", ""]],
    ]


def test_hover_goes_by_position_and_takes_odd_text(tmp_path):
    page = plot.interactive(Y, hover=pd.Series([b"caf\xc3\xa9", "a\udc80", "x" * 5000], [2, 1, 0], object))
    page.save(tmp_path / "map.html")
    assert data_of(page)["columns"] == [["", ["café", "a?", "x" * 2000 + "…"]]]
    assert (tmp_path / "map.html").read_text("utf-8") == page.to_html()


def test_numbers_are_classes_in_numeric_order_unless_many_and_fractional():
    assert data_of(plot.interactive(Y, ["10", "9", "007"]))["classes"] == ["007", "9", "10"]
    assert data_of(plot.interactive(Y, [10, np.nan, 2.5]))["classes"] == ["2.5", "10"]
    rows = np.random.default_rng(0).normal(size=(40, 2))
    assert len(data_of(plot.interactive(rows, np.arange(40.0)))["classes"]) == 40
    for prices in (np.arange(40) / 4, (np.arange(40) / 4).astype(str)):
        assert data_of(plot.interactive(rows, prices))["bar"]["span"] == [0, 9.75]
        assert plot.embedding(rows, prices).figure.axes[1].get_ylim() == (0, 9.75)


def test_a_model_stands_for_its_map_which_is_left_alone(digits):
    model = UMAP(n_epochs=10, random_state=0).fit(digits[0][:100])
    positions = model.embedding_.astype(float)
    assert data_of(plot.interactive(model)) == data_of(plot.interactive(positions))
    np.testing.assert_array_equal(positions, model.embedding_)
    with pytest.raises(NotFittedError):
        plot.interactive(UMAP())


def test_a_far_origin_costs_no_precision():
    assert data_of(plot.interactive(Y + 1e12)) == data_of(plot.interactive(Y))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"positions_or_model": Y * np.nan}, "positions contains NaN"),
        ({"positions_or_model": np.broadcast_to(0.0, (10**9, 2))}, "at most 2,000,000 rows"),
        ({"labels": [1]}, "3 rows but 1 labels"),
        ({"hover": ["a"]}, "3 rows but 1 values in hover"),
        ({"hover": "abc"}, "one value for each row"),
        ({"hover": {"text": 5}}, r"hover\['text'\] must be a sequence"),
        ({"hover": np.zeros((3, 2))}, "one value for each row"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        plot.interactive(**{"positions_or_model": Y, **change})


def test_more_text_than_a_browser_reads_is_refused():
    with pytest.raises(ValueError, match="fewer or shorter columns"):
        plot.interactive(np.zeros((300_000, 2)), hover=["x" * 2000] * 300_000)


def test_a_failed_save_keeps_the_former_file(tmp_path, monkeypatch):
    def fill_the_disk(path, *_):
        path.write_bytes(b"<!doc")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "map.html").write_text("former")
    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match=r"No space left.*map\.html"):
        plot.interactive(Y).save(path)
    assert path.read_text() == "former" and list(tmp_path.iterdir()) == [path]


def test_missing_plotly_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        plot.interactive(Y)
