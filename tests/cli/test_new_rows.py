import base64
import json
import re
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

import umap_ext
from umap_ext.cli.new_rows import fitted_classes
from umap_ext.plot.colors import BACKGROUND

POSITIONS = ["umap0", "umap1"]


@pytest.fixture
def batches(table):
    table[:250].to_csv("a.csv", index=False)
    table[250:].iloc[:, ::-1].to_csv("new.csv", index=False)
    return table


def test_update_adds_a_batch_as_the_library_does(command, batches):
    command("embed a.csv --label-column digit --scale log --save-model m.umap --random-state 0")
    y = [int(label) if label else None for label in batches["digit"][250:]]
    X = np.log1p(batches[250:].filter(like="p").to_numpy(np.float32))
    expected = umap_ext.load("m.umap")[-1].update(X, y).embedding_
    assert "250 earlier rows moved" in command("update m.umap new.csv -o b.parquet --save-model m.umap").out
    written = pd.read_parquet("b.parquet")
    np.testing.assert_array_equal(written[POSITIONS], expected)
    assert written["new"].tolist() == [False] * 250 + [True] * 50
    assert written["id"].fillna("").tolist() == [""] * 250 + batches["id"][250:].tolist()
    command("transform m.umap new.csv -o c.npy")
    np.testing.assert_array_equal(np.load("c.npy"), expected[250:])


@pytest.mark.parametrize("options", ["", "--encoder mlp --param n_warm_steps=20 --param n_steps=5"])
def test_a_batch_joins_the_fitted_classes(command, batches, options):
    batches[:250].assign(digit=["1", "cat"] * 125).to_csv("a.csv", index=False)
    command(f"embed a.csv --label-column digit --save-model m.umap {options}")
    batches[250:].assign(digit="Cat").to_csv("new.csv", index=False)
    assert "'Cat' and 'cat'" in command("update m.umap new.csv -o b.csv", check=False).err
    batches[250:].assign(digit=1).to_csv("new.csv", index=False)
    command("update m.umap new.csv --save-model n.umap --plot b.png")
    assert set(fitted_classes(umap_ext.load("n.umap"))) == {"1", "cat"}


def test_new_rows_are_drawn_over_the_fitted_map(command, batches):
    command("embed a.csv --label-column digit --save-model m.umap")
    command("transform m.umap new.csv --plot b.png --html b.html")
    assert np.isclose(imread("b.png")[..., :3], BACKGROUND, atol=0.005).all(axis=2).sum() > 1000
    page = Path("b.html").read_text("utf-8")
    order = np.frombuffer(base64.b64decode(json.loads(re.search(r'"order":(".*?")', page)[1])), "<i4")
    assert order[:250].tolist() == list(range(50, 300)) and sorted(order[250:]) == list(range(50))


def test_the_map_goes_into_a_copy_of_an_h5ad(command, digits):
    cells = anndata.AnnData(
        digits[0][:100].astype(np.float32), uns={"by": "Ann"}, obsm={"X_umap": np.ones((100, 3))}
    )
    cells.write_h5ad("a.h5ad")
    before = Path("a.h5ad").read_bytes()
    assert "in place of the input's" in command("embed a.h5ad -o b.h5ad --save-model m.umap").out
    copy = anndata.read_h5ad("b.h5ad")
    np.testing.assert_array_equal(copy.obsm["X_umap"], umap_ext.load("m.umap").embedding_)
    assert np.array_equal(copy.X, cells.X) and copy.uns["by"] == "Ann"
    assert "overwrite the input" in command("transform m.umap a.h5ad -o a.h5ad", check=False).err
    assert Path("a.h5ad").read_bytes() == before


def test_the_run_says_when_cells_gain_an_apostrophe(command, table):
    table.assign(id="@" + table["id"]).to_csv("a.csv", index=False)
    assert "Text in id that a spreadsheet" in command("embed a.csv --id-column digit -o b.csv").out
    assert "apostrophe" not in command("embed a.csv --id-column digit -o b.parquet").out
    table.to_csv("a.csv", index=False)
    assert "apostrophe" not in command("embed a.csv --id-column digit -o b.csv").out
