"""The notebooks run in this process, where the kernels are already compiled."""

import json
from pathlib import Path

import matplotlib.pyplot as plt

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def test_choosing_an_index(capsys):
    plt.switch_backend("agg")
    plt.close("all")
    names = {}
    for cell in json.loads((NOTEBOOKS / "choosing_an_index.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec(compile("".join(cell["source"]), cell["id"], "exec"), names)
    figures = len(plt.get_fignums())
    plt.close("all")
    assert figures == 6
    assert names["results"]["error"].isna().all()
    assert names["worst"]["recall"] < 0.8 < 0.95 <= names["best"]["recall"]
    assert names["scores"]["trustworthiness"] > 0.95
    assert capsys.readouterr().out.startswith("UMAP(n_neighbors=15, metric='euclidean', ")
