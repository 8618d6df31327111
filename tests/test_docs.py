"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn import datasets

import umap_ext
from docs.write_api import members, parameters, public_names
from tests.samples import blobs
from umap_ext.runtime.devices import TORCH_ON_CPU

PROJECT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]}


def examples(name):
    """Compile a page's examples, so that a traceback gives the page and its line. None needs a GPU."""
    text = PAGES[name].read_text("utf-8").replace('device="cuda"', f"device={TORCH_ON_CPU!r}")
    return [
        compile("\n" * text.count("\n", 0, found.start(1)) + found[1], str(PAGES[name]), "exec")
        for found in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    ]


def given():
    """What the examples take the reader to have."""
    import anndata

    rows, y = blobs(360)
    X, X_new, y = rows[:300], rows[300:], y[:300]
    return {
        "__name__": "__main__",
        "umap_ext": umap_ext,
        "UMAP": umap_ext.UMAP,
        "X": X,
        "X_new": X_new,
        "X_more": X_new,
        "y": y,
        "labels": y,
        "model": umap_ext.UMAP(n_epochs=10, random_state=0).fit(X),
        "adata": anndata.AnnData(X, obsm={"X_pca": X}),
    }


@pytest.mark.parametrize("name", [name for name in PAGES if "```python" in PAGES[name].read_text("utf-8")])
def test_examples_run(name, tmp_path, monkeypatch, digits):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        datasets, "load_digits", lambda return_X_y: tuple(np.array(part[:300]) for part in digits)
    )
    plt.switch_backend("agg")
    names, blocks = given(), examples(name)
    assert blocks
    try:
        for block in blocks:
            exec(block, names)
    finally:
        plt.close("all")


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files(name):
    targets = re.findall(
        r"\]\((?!\w+:)([^)#]+)", re.sub(r"```.*?```", "", PAGES[name].read_text("utf-8"), flags=re.DOTALL)
    )
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []


def test_the_reference_has_every_public_name_and_parameter():
    sections = re.split(r"^### (.*)\n", PAGES["api.md"].read_text("utf-8"), flags=re.MULTILINE)
    written = {f"umap_ext.{name}": text for name, text in zip(sections[1::2], sections[2::2], strict=True)}
    assert set(written) == set(public_names()), "run `make api`"
    for name, value in public_names().items():
        wanted = {*members(value)} | {
            parameter.name for part in (value, *members(value).values()) for parameter in parameters(part)
        }
        assert not wanted - set(re.findall(r"\w+", written[name])), f"{name}: run `make api`"
