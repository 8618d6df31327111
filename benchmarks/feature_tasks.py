"""What `benchmarks.features` times. A task sets up, untimed, and returns the call to time."""

import io
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numba
import numpy as np
from sklearn.metrics import pairwise_distances
from sklearn.neural_network import MLPRegressor

import umap_ext
from benchmarks.contenders import OURS, estimator
from benchmarks.datasets import Dataset, split
from benchmarks.scores import zadu_scores
from benchmarks.timing import PROJECT, in_fresh_process
from benchmarks.untuned import patches, source_passages
from umap_ext.runtime.arrays import Array

INVERTED_POINTS = 20  # few, since umap-learn takes long over each
FEW_EPOCHS = 5  # of a network whose every epoch costs the same
PEER_EMBED = """
import sys, numpy, umap
numpy.save(sys.argv[2], umap.UMAP(compatibility_layout=False).fit_transform(numpy.load(sys.argv[1])))
"""
PEER_TRANSFORM = """
import sys, joblib, numpy
numpy.save(sys.argv[3], joblib.load(sys.argv[1]).transform(numpy.load(sys.argv[2])))
"""


class Map(NamedTuple):
    """What a timed call returns if it makes a map, so that the map can be scored."""

    data: Dataset
    positions: Array


Call = Callable[[], Any]


@dataclass
class Bench:
    """One contender at one size. Tasks share its data and its fitted model."""

    contender: str
    rows: int
    dims: int
    folder: Path

    @property
    def ours(self) -> bool:
        return self.contender == OURS

    @cached_property
    def halves(self) -> tuple[Dataset, Dataset]:
        return split(patches(self.rows * 3 // 2), self.rows, self.rows // 2)

    @property
    def data(self) -> Dataset:
        return self.halves[0]

    @property
    def unseen(self) -> Dataset:
        return self.halves[1]

    @cached_property
    def quarter(self) -> Dataset:
        """For work that holds all pairs of rows, or is slow for every contender."""
        return patches(self.rows // 4)

    def estimator(self, **options: Any) -> Any:
        return estimator(self.contender, n_components=self.dims, **options)

    @cached_property
    def model(self) -> Any:
        return self.estimator().fit(self.data.X)

    def saved(self, name: str, X: Array) -> Path:
        np.save(path := self.folder / f"{name}.npy", X)
        return path


def fit(bench: Bench, data: Dataset | None = None, y: Array | None = None, **options: Any) -> Call:
    rows = data or bench.data
    return lambda: Map(rows, bench.estimator(metric=rows.metric, **options).fit_transform(rows.X, y))


def transform(bench: Bench) -> Call:
    model = bench.model
    return lambda: Map(bench.unseen, model.transform(bench.unseen.X))


def one_row(bench: Bench) -> Call:
    return partial(bench.model.transform, bench.unseen.X[:1])


def inverse(bench: Bench) -> Call | None:
    if not bench.ours and bench.dims > 2:  # its triangulation does not end in useful time
        return None
    return partial(bench.model.inverse_transform, bench.model.embedding_[:INVERTED_POINTS] * 0.99)


def update(bench: Bench) -> Call:
    model = bench.estimator().fit(bench.data.X)
    both = Dataset(np.vstack([bench.data.dense, bench.unseen.dense]), None, "euclidean")

    def call() -> Map:
        model.update(bench.unseen.X)
        return Map(both, model.embedding_)

    return call


def labels(bench: Bench, share: float) -> Call:
    return fit(bench, y=np.where(np.arange(bench.rows) < share * bench.rows, np.asarray(bench.data.y), -1))


def values(bench: Bench) -> Call:
    return fit(bench, y=bench.data.dense.std(axis=1), target_metric="l2")


def metric(bench: Bench, name: Any) -> Call:
    X = bench.data.dense
    X = np.median(X, axis=1, keepdims=True) < X if name in ("jaccard", "hamming") else X
    return fit(bench, Dataset(X, None, name))


@numba.njit(fastmath=True)
def root_distance(left: Array, right: Array) -> float:
    total = np.float32(0)
    for column in range(len(left)):
        total += np.sqrt(abs(left[column] - right[column]))
    return float(total)


def precomputed(bench: Bench) -> Call:
    distances = pairwise_distances(bench.quarter.X)
    return lambda: Map(bench.quarter, bench.estimator(metric="precomputed").fit_transform(distances))


def sparse(bench: Bench, name: str) -> Call:
    return fit(bench, source_passages(bench.rows)._replace(metric=name))


def index(bench: Bench, **options: Any) -> Call:
    """A whole fit on the index, beside umap-learn on its own."""
    return fit(bench, **(options if bench.ours else {}))


def sphere(bench: Bench) -> Call:
    """Angles have no Euclidean scores, so the map is scored as points on the sphere."""

    def call() -> Map:
        polar, round_ = bench.estimator(output_metric="haversine").fit_transform(bench.quarter.X).T
        ring = np.sin(polar)
        return Map(
            bench.quarter, np.column_stack([ring * np.cos(round_), ring * np.sin(round_), np.cos(polar)])
        )

    return call


def hyperboloid(bench: Bench) -> Call:
    """It stands for the output metrics that run through umap-learn."""
    return partial(bench.estimator(output_metric="hyperboloid", n_epochs=50).fit, bench.quarter.X)


def aligned(bench: Bench) -> Call:
    import umap

    size = bench.rows // 8
    slices = [bench.data.X[at * size // 2 :][:size] for at in range(3)]
    relations = [{size // 2 + row: row for row in range(size // 2)}] * 2
    model = (umap_ext if bench.ours else umap).AlignedUMAP(
        n_components=bench.dims, compatibility_layout=False
    )
    return lambda: Map(
        Dataset(slices[0], None, "euclidean"), model.fit_transform(slices, relations=relations)[0]
    )


def encoder(bench: Bench, name: str) -> Call | None:
    """umap-learn's Keras model needs an environment of its own: see `benchmarks.parametric`."""
    if not bench.ours:
        return None
    model = umap_ext.ParametricUMAP(encoder=name, n_components=bench.dims, random_state=0)
    return lambda: Map(bench.unseen, model.fit(bench.data.X).transform(bench.unseen.X))


def projection(bench: Bench, name: str) -> Call | None:
    model: Any = MLPRegressor(hidden_layer_sizes=(600, 240, 600), batch_size=32, max_iter=FEW_EPOCHS)
    if bench.ours:
        options: Any = {"anchored": {}, "nnp": {"n_epochs": FEW_EPOCHS, "batch_size": 32}}
        model = umap_ext.NeuralProjection(name, random_state=0, **options.get(name, {"n_epochs": 1}))
    elif name != "nnp":
        return None
    target, project = bench.model.embedding_, "transform" if bench.ours else "predict"
    return lambda: Map(bench.unseen, getattr(model.fit(bench.data.X, target), project)(bench.unseen.X))


def scores(bench: Bench) -> Call:
    X, y, _ = bench.quarter
    score: Any = umap_ext.metrics.projection_scores if bench.ours else zadu_scores
    return partial(score, X, umap_ext.UMAP(n_components=bench.dims, random_state=0).fit_transform(X), y)


def picture(bench: Bench) -> Call:
    from matplotlib.figure import Figure

    positions, y = bench.model.embedding_, np.asarray(bench.data.y)

    def call() -> None:
        axes = (figure := Figure()).add_subplot()
        if bench.ours:
            umap_ext.plot.embedding(positions, y, ax=axes)
        else:
            axes.legend(*axes.scatter(positions[:, 0], positions[:, 1], c=y, s=1).legend_elements())
        figure.savefig(io.BytesIO())

    return call


def page(bench: Bench) -> Call:
    from plotly import express

    positions, y = bench.model.embedding_, np.asarray(bench.data.y).astype(str)
    texts = [f"row {row}" for row in range(bench.rows)]
    if bench.ours:
        return lambda: umap_ext.plot.interactive(positions, y, texts).to_html()
    return lambda: express.scatter(x=positions[:, 0], y=positions[:, 1], color=y, hover_name=texts).to_html()


def save(bench: Bench) -> Call:
    path = bench.folder / "model"
    return partial(bench.model.save, path) if bench.ours else partial(joblib.dump, bench.model, path)


def load(bench: Bench) -> Call:
    save(bench)()
    return partial(umap_ext.load if bench.ours else joblib.load, bench.folder / "model")


def command(bench: Bench, name: str) -> Call | None:
    """A whole process. The peer is a script that does the same with umap-learn."""
    source, output, model = (
        bench.saved("rows", bench.data.dense),
        bench.folder / "out.npy",
        bench.folder / "model",
    )
    if name == "transform":
        save(bench)()
        source = bench.saved("rows", bench.unseen.dense)
    if not bench.ours:
        scripts: dict[str, Any] = {
            "embed": (PEER_EMBED, source, output),
            "transform": (PEER_TRANSFORM, model, source, output),
        }
        return partial(in_fresh_process, *scripts[name]) if name in scripts else None
    arguments: dict[str, list[Any]] = {
        "embed": [source, "-o", output],
        "transform": [model, source, "-o", output],
        "score": [source, bench.saved("map", bench.model.embedding_)],
        "study": [source, "--repeats", "1"],
        "demo": ["-o", output],
    }
    line = [sys.executable, "-m", "umap_ext", name, *arguments[name]]
    return partial(subprocess.run, line, cwd=PROJECT, check=True, capture_output=True)


class Task(NamedTuple):
    prepare: Callable[[Bench], Call | None]
    by_dimension: bool = False  # its cost depends on the map's dimensions, and not as a plain fit's does
    peer: str | None = None  # if not umap-learn
    long: bool = False  # the smaller size warms all that it uses, so one run of the larger will do


def _each(prepare: Callable[..., Any], *names: str, **traits: Any) -> dict[str, Task]:
    return {f"{prepare.__name__}:{name}": Task(partial(prepare, name=name), **traits) for name in names}


TASKS = {
    **{task.__name__: Task(task, by_dimension=True) for task in (fit, transform, one_row, inverse, update)},
    "labels:all": Task(partial(labels, share=1.0)),
    "labels:fifth": Task(partial(labels, share=0.2), by_dimension=True),
    "labels:values": Task(values),
    **_each(metric, "cosine", "manhattan", "chebyshev", "jaccard"),
    "metric:function": Task(partial(metric, name=root_distance)),
    "metric:precomputed": Task(precomputed),
    **_each(sparse, "cosine", "manhattan", "jaccard"),
    "densmap": Task(partial(fit, densmap=True), by_dimension=True),
    "umato": Task(partial(fit, umato=True)),
    "sphere": Task(sphere, long=True),
    "hyperboloid": Task(hyperboloid),
    "aligned": Task(aligned, long=True),
    "index:exact": Task(partial(index, nearest_neighbor_backend="exact")),
    "index:pynndescent": Task(partial(index, use_pynndescent=True)),
    "index:hnsw": Task(partial(index, faiss_index_factory_str="HNSW32")),
    "index:ivfpq": Task(partial(index, faiss_index_factory_str="IVF64,PQ48x4fs")),
    **_each(encoder, "mlp", by_dimension=True, long=True),
    **_each(encoder, "rnn_attention", "transformer", long=True),
    **_each(projection, "anchored", by_dimension=True),
    "projection:nnp": Task(partial(projection, name="nnp"), peer="scikit-learn", long=True),
    **_each(projection, "eh", long=True),
    "scores": Task(scores, by_dimension=True, peer="ZADU"),
    "picture": Task(picture, peer="matplotlib"),
    "page": Task(page, peer="plotly"),
    "save": Task(save),
    "load": Task(load),
    **_each(command, "embed", "transform", "score", "study", "demo", long=True),
}
