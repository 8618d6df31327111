"""The groups of options that the commands take. Those about a file's contents are in `files.options`."""

# ruff: noqa: RUF009  (`option` returns a dataclass field)

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from umap_ext.files.options import ColumnOptions, ReadOptions, option

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
METRIC_HELP = "Any of UMAP's. By default euclidean, and cosine for texts."


@dataclass(frozen=True)
class Outputs:
    """Outputs"""

    output: Path | None = option(
        "The embedding: .csv, .tsv, .parquet, .npy, or a copy of an .h5ad.",
        None,
        "--output",
        "-o",
        metavar="FILE",
    )
    plot: Path | None = option("A scatter plot: .png, .svg, .pdf or .jpg.", metavar="FILE")
    html: Path | None = option("An interactive plot, as one offline page.", metavar="FILE")
    title: str | None = option("Of the plot and the page; by default INPUT's name.", metavar="TEXT")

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
class Input:
    """A file, and all that it takes to make features of it."""

    path: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="CSV, Parquet, Excel, JSON Lines, NumPy, Zarr, word vectors, .h5ad, 10x, .mtx or .fcs.",
        ),
    ]
    columns: ColumnOptions
    reading: ReadOptions
    run: RunOptions

    @property
    def paths(self) -> list[Path | None]:
        from umap_ext.files.single_cell import tenx_files

        beside = tenx_files(self.path) if self.path.is_file() else None
        return [self.path, self.columns.metadata, *(beside or ())]


@dataclass(frozen=True)
class ScaleOptions:
    """Preprocessing"""

    scale: Literal["standard", "log", "arcsinh"] | None = option(
        "standard for mixed units, log for counts, arcsinh for cytometry."
    )
    cofactor: float | None = option("Of arcsinh(x / cofactor); by default 5. Flow cytometry takes about 150.")
    pca: int | None = option("Reduce to this many principal components, after any scaling.", min=1)

    def __post_init__(self) -> None:
        if self.cofactor is not None and not (self.scale == "arcsinh" and 0 < self.cofactor < math.inf):
            raise ValueError("--cofactor is a positive number, and goes with --scale arcsinh")

    def __bool__(self) -> bool:
        return bool(self.scale or self.pca)


@dataclass(frozen=True)
class ScoreOptions:
    """Scoring"""

    metric: str | None = option(METRIC_HELP)
    k: int = option("The size of a neighbourhood; by default 7.", 7, "--k", "-k", min=1)
    sample_size: int = option(
        "Score at most this many rows, each against all; by default 10,000.", 10_000, min=2
    )
    json: bool = option("Print only the scores, as JSON.", False, "--json")


@dataclass(frozen=True)
class StudyOptions:
    """The benchmark"""

    output: Path | None = option(
        "A row for each fit: .csv or .parquet.", None, "--output", "-o", metavar="FILE"
    )
    plot: Path | None = option("A plot of recall against time.", metavar="FILE")
    grid: str = option("short (the default), published, or a JSON file with a list of settings.", "short")
    metric: str | None = option(METRIC_HELP)
    n_neighbors: list[int] | None = option("By default 15. It may be repeated.")
    repeats: int = option("Fits of each setting; by default 3.", 3, min=1)
    random_state: int = option("By default 0.", 0, min=0)
    resume: Path | None = option("Takes each result as it comes; run again to go on.", metavar="FILE")


@dataclass(frozen=True)
class MapOptions:
    """Hyperparameters"""

    n_neighbors: int | None = option("Larger favours global structure; by default 15.")
    n_components: int | None = option("The map's dimensions; by default 2.")
    metric: str | None = option(METRIC_HELP)
    min_dist: float | None = option("How tightly neighbours pack; by default 0.1.")
    spread: float | None = option("The scale of the map; by default 1.")
    n_epochs: int | None = option("By default it follows the number of rows.")
    init: str | None = option("auto, spectral, pca or random.")
    random_state: int | None = option("A seed, which makes the result reproducible.")
    target_weight: float | None = option("The weight of the labels, from 0 to 1; by default 0.5.")
    target_metric: str | None = option("categorical, or l2 if the targets are continuous.")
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
