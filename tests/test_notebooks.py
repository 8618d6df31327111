"""The notebooks run in this process, where the kernels are already compiled."""

import json
from pathlib import Path

import matplotlib.pyplot as plt

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def run(name):
    """Return a notebook's variables, and the number of figures that it drew."""
    plt.switch_backend("agg")
    plt.close("all")
    names = {}
    for cell in json.loads((NOTEBOOKS / f"{name}.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec(compile("".join(cell["source"]), cell["id"], "exec"), names)
    figures = len(plt.get_fignums())
    plt.close("all")
    return names, figures


def test_choosing_an_index(capsys):
    names, figures = run("choosing_an_index")
    assert figures == 6
    assert names["results"]["error"].isna().all()
    assert names["worst"]["recall"] < 0.8 < 0.95 <= names["best"]["recall"]
    assert names["scores"]["trustworthiness"] > 0.95
    assert capsys.readouterr().out.startswith("UMAP(n_neighbors=15, metric='euclidean', ")


def test_learned_projections():
    names, figures = run("learned_projections")
    assert figures == 5
    assert names["scores"]["trustworthiness"] > 0.85


def test_texts_to_clusters():
    names, figures = run("texts_to_clusters")
    assert figures == 1
    assert names["accuracy"]["some labels"] > 0.8
