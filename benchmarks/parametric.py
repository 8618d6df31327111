"""ParametricUMAP against umap-learn's Keras model: fit, unseen rows, and the time to place one row.

    python -m venv keras && keras/bin/pip install tensorflow-cpu keras umap-learn
    python -m benchmarks.parametric data --keras keras/bin/python
    python -m benchmarks.parametric data --sets trec_distilroberta --preset published --device cuda

A set with the cosine metric is text: it is mapped to 3 dimensions with a fifth of its labels, and scored
on the rows whose labels were hidden. Any other is fitted without labels, and scored on unseen rows.
"""

import argparse
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.model_selection import train_test_split

from benchmarks.arguments import run
from benchmarks.datasets import Dataset, load, split
from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import timed
from umap_ext import ParametricUMAP, metrics
from umap_ext.data.rows import as_dense
from umap_ext.neural.parametric_umap.parameters import ENCODERS
from umap_ext.runtime.arrays import Array

NEIGHBORS = 15  # for the scores


class Task(NamedTuple):
    fitted: Dataset  # with the labels that a model may see
    scored: Dataset
    n_components: int


class Result(NamedTuple):
    fit: float
    one_row: float
    placed: Array


def hide_labels(data: Dataset) -> Task:
    assert data.y is not None
    hidden = train_test_split(np.arange(len(data.y)), test_size=0.8, random_state=42)[1]
    shown = data.y.astype(np.int64)
    shown[hidden] = -1
    return Task(data._replace(y=shown), Dataset(data.X[hidden], data.y[hidden], data.metric), 3)


def make_task(data: Dataset) -> Task:
    if data.metric == "cosine" and data.y is not None:
        return hide_labels(data)
    largest = max(data.X.max(), -data.X.min())
    fitted, unseen = split(data._replace(X=data.X / largest))  # the Keras model scales nothing
    return Task(fitted._replace(y=None), unseen, 2)


def run_ours(task: Task, **options: Any) -> Result:
    (X, y, metric), new = task.fitted, task.scored.X
    model = ParametricUMAP(metric=metric, n_components=task.n_components, random_state=0, **options)
    model.set_params(n_warm_steps=2, n_steps=2).fit(X, y)  # code is loaded before the clock starts
    _, fit = timed(lambda: model.set_params(n_warm_steps=None, n_steps=None).fit(X, y))
    one_row = statistics.median(timeit.repeat(lambda: model.transform(new[:1]), number=1, repeat=31))
    return Result(fit, one_row, model.transform(new))


def run_keras(task: Task, python: Path) -> Result:
    X, y, metric = task.fitted
    arrays: dict[str, Any] = {"X": as_dense(X), "new": as_dense(task.scored.X)} | (
        {} if y is None else {"y": y}
    )
    with tempfile.TemporaryDirectory() as folder:
        case, result = Path(folder, "case.npz"), Path(folder, "result.npz")
        np.savez(case, metric=metric, n_components=task.n_components, **arrays)
        subprocess.run([python, "-P", Path(__file__).with_name("keras_peer.py"), case, result], check=True)
        with np.load(result) as saved:
            return Result(float(saved["fit"]), float(saved["one_row"]), saved["placed"])


def print_result(name: str, result: Result, scored: Dataset) -> None:
    X, y, metric = scored
    scores = [metrics.trustworthiness(X, result.placed, NEIGHBORS, metric=metric)]
    if y is not None:
        clusters = KMeans(len(np.unique(y)), n_init=10, random_state=0).fit_predict(result.placed)
        scores += [
            metrics.neighborhood_hit(result.placed, y, NEIGHBORS),
            metrics.clustering_accuracy(y, clusters),
        ]
    print_row(name, duration(result.fit), duration(result.one_row), *scores)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds NAME.npz; public sets are downloaded into it")
    parser.add_argument("--sets", nargs="+", default=["mnist", "trec_distilroberta"], metavar="NAME")
    parser.add_argument("--encoders", nargs="*", choices=ENCODERS, default=ENCODERS)
    parser.add_argument("--preset", choices=["default", "published"], default="default")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--keras", type=Path, metavar="PYTHON", help="one that has umap-learn and TensorFlow")
    options = parser.parse_args(arguments)
    for name in options.sets:
        task = make_task(load(options.folder, name))
        print_header(Path(name).stem, "fit", "one row", "trustworthiness", "hit", "k-means accuracy")
        for encoder in options.encoders:
            result = run_ours(task, encoder=encoder, preset=options.preset, device=options.device)
            print_result(encoder, result, task.scored)
        if options.keras:
            print_result("umap-learn, Keras", run_keras(task, options.keras), task.scored)


if __name__ == "__main__":
    run(main)
