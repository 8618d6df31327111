from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from umap_ext import plot

COLUMNS = ("patient", "email", "ward", "group", "note")


@pytest.fixture
def folder(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=["a", "b", "c"])
    for name in COLUMNS:
        table[name] = [f"{name}-of-row-{number % 2}" for number in range(60)]
    table.sort_values("a").to_csv(tmp_path / "private-name.csv", index=False)
    return tmp_path


def shared(path):
    text = Path(path).read_text("utf-8")
    return {name for name in COLUMNS if f"{name}-of-row" in text}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", set()),
        ("--id-column patient", set()),
        ("--label-column group --color-column ward", {"group", "ward"}),
        ("--id-column patient --hover-columns NOTE,patient", {"note", "patient"}),
    ],
)
def test_a_page_holds_only_the_columns_that_were_asked_for(command, folder, options, expected):
    command(f"embed private-name.csv --html a.html -o a.csv --save-model m.umap {options}")
    command(f"transform m.umap private-name.csv --html b.html {options}")
    assert shared("a.html") == shared("b.html") == expected
    assert shared("a.csv") == set(COLUMNS)


def test_no_folder_is_shown_and_a_title_replaces_the_files_name(command, folder):
    for options, named in ("", True), ("--title Wards", False):
        command(f"embed --html a.html --plot a.svg {options}", str(folder / "private-name.csv"))
        for text in Path("a.html").read_text("utf-8"), Path("a.svg").read_text("utf-8"):
            assert folder.name not in text and ("private-name" in text) == named
    assert shared("a.svg") == set()


def test_an_unknown_hover_column_stops_the_command_before_the_fit(command, folder):
    outcome = command("embed private-name.csv --html a.html --hover-columns a", check=False)
    assert "no column 'a' for --hover-columns" in outcome.err and not Path("a.html").exists()


def test_a_page_holds_neither_a_tables_index_nor_its_unused_categories():
    kinds = pd.Categorical(["shown", "shown", "filtered-out"])
    table = pd.DataFrame({"kind": kinds}, index=["first-id", "second-id", "third-id"])[:2]
    page = plot.interactive(np.eye(2), table["kind"], table).to_html()
    assert '"shown"' in page and "first-id" not in page and "filtered-out" not in page
