"""The options that concern the map and its outputs. Those about the input are in `files.options`."""

# ruff: noqa: RUF009  (`option` returns a dataclass field)

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from umap_ext.files.options import option

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Outputs:
    """Outputs"""

    output: Path | None = option(
        "The positions: .csv, .tsv, .parquet or .npy.", None, "--output", "-o", metavar="FILE"
    )
    plot: Path | None = option("A picture: .png, .svg, .pdf or .jpg.", metavar="FILE")
    html: Path | None = option("A map to explore, as one offline page.", metavar="FILE")
    title: str | None = option("Heads the picture and the page; by default INPUT's name.", metavar="TEXT")

    def by_flag(self) -> dict[str, Path | None]:
        return {"--output": self.output, "--plot": self.plot, "--html": self.html}


@dataclass(frozen=True)
class RunOptions:
    """Running"""

    text_model: str | None = option(
        f"A sentence-transformers model, by name or folder. For a new map, {DEFAULT_TEXT_MODEL}.",
        metavar="NAME",
    )
    device: str = option("cpu, cuda or cuda:NUMBER.", "cpu")
    n_jobs: int = option("Threads; by default one for each core.", -1)


@dataclass(frozen=True)
class MapOptions:
    """The map"""

    n_neighbors: int | None = option("Larger shows more of the whole; by default 15.")
    n_components: int | None = option("The map's dimensions; by default 2.")
    metric: str | None = option("Any of UMAP's. By default euclidean, and cosine for texts.")
    min_dist: float | None = option("How tightly neighbours pack; by default 0.1.")
    spread: float | None = option("The scale of the map; by default 1.")
    n_epochs: int | None = option("By default it follows the number of rows.")
    init: str | None = option("auto, spectral, pca or random.")
    random_state: int | None = option("A seed, which makes the map repeatable.")
    target_weight: float | None = option("How far labels lead, from 0 to 1; by default 0.5.")
    target_metric: str | None = option("categorical, or l2 if the labels are quantities.")
    encoder: str | None = option("Train a network: mlp, rnn_attention or transformer.")
    nearest_neighbor_backend: str | None = option(
        "auto, exact, partition, pynndescent or faiss.", None, "--nearest-neighbor-backend", "--index"
    )
    target_recall: float | None = option("Search until this recall is measured.")
    faiss_index_factory_str: str | None = option("A Faiss index, such as HNSW32.")
    faiss_kwds: list[str] | None = option("Its settings, as in efSearch=64.", metavar="NAME=VALUE")
    checkpoint: Path | None = option("Keeps finished stages, to resume a long fit.", metavar="FOLDER")
    param: list[str] | None = option("Any other parameter, as in densmap=true.", metavar="NAME=VALUE")

    def parameters(self) -> dict[str, Any]:
        """Return what the user gave, as the estimator takes it."""
        given = {name: value for name, value in asdict(self).items() if value not in (None, [], ())}
        if self.faiss_kwds:
            given["faiss_kwds"] = pairs(
                "--faiss-kwds", [pair for text in self.faiss_kwds for pair in _split(text)]
            )
        if self.checkpoint:
            given["checkpoint"] = str(self.checkpoint)
        further = pairs("--param", given.pop("param", []))
        if twice := given.keys() & further.keys():
            raise ValueError(f"{', '.join(sorted(twice))} is given both by its own option and by --param")
        return given | further


def _split(text: str) -> list[str]:
    return [text] if text.lstrip().startswith("{") else text.split(",")


def pairs(flag: str, texts: list[str]) -> dict[str, Any]:
    """Read NAME=VALUE pairs, or JSON objects of them. A value is JSON, or else a string."""
    found = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if isinstance(whole := _value(text), dict):
            found.update(whole)
        elif equals:
            found[name.strip().replace("-", "_")] = _value(value)
        else:
            raise ValueError(f"{flag} takes NAME=VALUE, not {text!r}")
    return found


def _value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except json.JSONDecodeError:
        return text
