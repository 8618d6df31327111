import json
import os
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.manifold import trustworthiness


def test_score_agrees_with_scikit_learn(command):
    X = np.random.default_rng(0).normal(size=(100, 5))
    table = pd.DataFrame(X).add_prefix("x").assign(id=range(100), side=np.where(X[:, 0] > 0, "l", "r"))
    table.to_csv("a.csv", index=False)
    command("embed a.csv -o b.csv")
    written = pd.read_csv("b.csv")
    scores = json.loads(command("score a.csv b.csv --label-column side -k 5 --json").out)
    expected = trustworthiness(X, written[["umap0", "umap1"]], n_neighbors=5)
    assert (len(scores), scores["trustworthiness"]) == (8, pytest.approx(expected, abs=1e-4))
    assert re.search(r"continuity +0\.\d+ \+/- ", command("score a.csv b.csv --sample-size 50").out)

    written.sort_values("umap0").to_csv("b.csv", index=False)
    assert "not in the order of the data" in command("score a.csv b.csv", check=False).err
    np.save("b.npy", X[1:])
    assert "99 rows, but the data has 100" in command("score a.csv b.npy", check=False).err


def test_study_ends_in_options_that_embed_takes(command, table):
    grid = [{"faiss_index_factory_str": "HNSW16", "faiss_kwds": {"efSearch": 64}}, {"faiss_kwds": {"no": 1}}]
    with open("grid.json", "w") as file:
        json.dump(grid, file)
    line = "study a.csv --label-column digit --grid grid.json --repeats 2 --resume kept.jsonl -o b.csv"
    printed = command(f"{line} --plot b.png").out
    fits = pd.read_csv("b.csv")
    assert (fits["recall"] > 0.99).tolist() == [True, True, False, False]
    assert "faiss no=1 failed" in printed
    assert imread("b.png").std() > 0
    options = re.search(r"Fastest at recall 0.99: (.*)", printed)[1]
    assert "faiss HNSW16" in command("embed a.csv --id-column digit -o c.npy", *shlex.split(options)).out
    command(line)
    assert pd.read_csv("b.csv")["total"][:2].equals(fits["total"][:2])


def test_the_demo_saves_a_picture_and_prints_times_and_recall(command):
    figures = dict(re.findall(r"^ +(\w+) +(\d+\.\d+)", command("demo").out, re.MULTILINE))
    assert {"neighbors", "graph", "init", "layout", "total"} <= set(figures)
    assert float(figures["recall"]) >= 0.95
    assert float(figures["trustworthiness"]) > 0.98
    assert os.listdir() == ["demo.png"]
    pixels = imread("demo.png")[..., :3].reshape(-1, 3)
    _, counts = np.unique(pixels[np.ptp(pixels, axis=1) > 0.1], axis=0, return_counts=True)
    assert np.count_nonzero(counts > 100) >= 8  # the digits have colours of their own
