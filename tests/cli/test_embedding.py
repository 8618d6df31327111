import itertools
import os
import re
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numba.core import event
from scipy import sparse

import umap_ext
from umap_ext import UMAP
from umap_ext.cli.embedding import times_text, timing
from umap_ext.runtime.progress import Stopwatch

POSITIONS = ["umap0", "umap1"]


def read_csv(path):
    return pd.read_csv(path, dtype={"id": str, "digit": str}, keep_default_na=False)


def positions(path):
    return read_csv(path)[POSITIONS].to_numpy(np.float32)


def test_a_table_gives_the_map_of_the_library_and_every_output(command, table):
    options = "--label-column digit --n-neighbors 10 --min-dist 0.2 --random-state 3"
    printed = command(f"embed a.csv -o b.csv --plot b.png --html b.html {options}").out

    y = [int(label) if label else None for label in table["digit"]]
    model = UMAP(n_neighbors=10, min_dist=0.2, random_state=3).fit(table.filter(like="p").to_numpy(), y)
    np.testing.assert_array_equal(positions("b.csv"), model.embedding_)
    assert read_csv("b.csv").drop(columns=POSITIONS).equals(table[["id", "digit"]])
    assert "Features: 64, from p0, p1" in printed
    assert "10 classes on 150 of 300 rows" in printed
    assert re.search(r"Seconds: read .* layout .*\nNeighbour recall: 1.000, by the exact index\n$", printed)
    assert imread("b.png").shape[:2] == (780, 900)
    assert "<title>a.csv</title>" in Path("b.html").read_text("utf-8")
    assert sorted(os.listdir()) == ["a.csv", "b.csv", "b.html", "b.png"]


def test_says_how_much_of_the_time_was_compiling(monkeypatch):
    stopwatch, clock = Stopwatch(), itertools.count(step=7)
    assert "compiling" not in times_text(stopwatch.seconds)
    monkeypatch.setattr(event, "timer", lambda: next(clock))
    with timing(stopwatch, "fit"):
        numba.njit(lambda: 1)()
    assert times_text(stopwatch.seconds).endswith("7 went to compiling")


def test_every_format_gives_one_map(command, digits):
    X = digits[0][:200]
    np.save("a.npy", X.astype(np.uint8))
    np.savez("a.npz", X=X.astype(np.float32))
    sparse.save_npz("sparse.npz", sparse.csr_matrix(X))
    pd.DataFrame({"v": list(X)}).to_parquet("a.parquet")
    pd.DataFrame(X).to_csv("a.tsv.gz", sep="\t", header=False, index=False)
    expected = UMAP(random_state=0).fit(X).embedding_
    for name in os.listdir():
        command(f"embed {name} -o out.npy --random-state 0")
        np.testing.assert_array_equal(np.load("out.npy"), expected, name)


def test_the_index_and_any_other_parameter(command, table):
    faiss = "--faiss-index-factory-str HNSW8 --faiss-kwds efSearch=20,efConstruction=30"
    printed = command(f"embed a.csv --id-column digit --save-model m {faiss} --param learning_rate=0.5").out
    model = umap_ext.load("m")
    assert (model.faiss_kwds, model.learning_rate) == ({"efSearch": 20, "efConstruction": 30}, 0.5)
    assert "faiss HNSW8" in printed


def test_quantities_shape_or_colour_a_map(command, table):
    table.assign(digit=np.linspace(0, 1, 300)).to_csv("a.csv", index=False)
    assert "--target-metric l2" in command("embed a.csv -o b.npy --label-column digit", check=False).err
    command("embed a.csv -o b.npy --plot b.png --color-column digit --random-state 0")
    command("embed a.csv -o c.npy --label-column digit --target-metric l2 --random-state 0")
    X = table.filter(like="p").to_numpy()
    np.testing.assert_array_equal(np.load("b.npy"), UMAP(random_state=0).fit(X).embedding_)
    guided = UMAP(target_metric="l2", random_state=0).fit(X, np.linspace(0, 1, 300))
    np.testing.assert_array_equal(np.load("c.npy"), guided.embedding_)


@pytest.mark.parametrize("options", ["", "--encoder mlp --param n_warm_steps=20 --param n_steps=5"])
def test_transform_matches_columns_by_name(command, table, options):
    table[:250].to_csv("a.csv", index=False)
    command(f"embed a.csv --label-column digit --save-model m.umap {options}")
    new = table[250:].assign(extra=1.5).iloc[:, ::-1].drop(columns="digit")
    new.rename(columns={"p5": "P5"}).to_csv("new.csv", sep=";", decimal=",", index=False)
    command("transform m.umap new.csv -o b.csv")

    expected = umap_ext.load("m.umap").transform(table[250:].filter(like="p"))
    np.testing.assert_allclose(positions("b.csv"), expected, atol=1e-4)
    assert read_csv("b.csv")["id"].tolist() == table["id"][250:].tolist()
    new.drop(columns="p7").to_csv("new.csv", index=False)
    assert "fitted on: p7" in command("transform m.umap new.csv -o b.csv", check=False).err
    np.save("new.npy", np.ones((2, 63)))
    assert "63 features" in command("transform m.umap new.npy -o b.csv", check=False).err


def test_transform_takes_a_model_that_was_fitted_in_python(command, table):
    model = UMAP(random_state=0).fit(table.filter(like="p").iloc[:, ::-1])
    model.save("m.umap")
    command("transform m.umap a.csv -o b.parquet")
    np.testing.assert_array_equal(pd.read_parquet("b.parquet")[POSITIONS], model.embedding_)
    assert "overwrite" in command("transform m.umap a.csv --html m.umap", check=False).err


def test_a_checkpoint_resumes_to_the_same_map(command, table):
    for name in ("b.npy", "c.npy"):
        command(f"embed a.csv --id-column digit -o {name} --checkpoint kept --random-state 0")
    assert os.listdir("kept")
    np.testing.assert_array_equal(np.load("b.npy"), np.load("c.npy"))


def test_workers_read_the_rows(command, table):
    from dask.distributed import LocalCluster

    from tests.samples import label_agreement

    table.to_parquet("a.parquet", row_group_size=100)
    with LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        command(f"embed a.parquet -o b.csv --id-column digit --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    known = table["digit"] != ""
    assert read_csv("b.csv")["id"].equals(table["id"])
    assert label_agreement(positions("b.csv")[known], table["digit"][known].to_numpy()) > 0.85
