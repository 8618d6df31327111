"""Semi-supervised maps of text vectors, by the protocol of Hodgson, Wang, Cristea and Graham (2024).

    python -m benchmarks.labels data
    python -m benchmarks.labels data --methods umap mlp rnn_attention transformer --device cuda
    python -m benchmarks.labels data --methods umap --dims 1 2 3 4 8 16 --checks
    python -m benchmarks.labels data --methods umap learn_masked learn_alone --sets trec6 --seeds 2

A fifth of the rows keep their labels. k-means finds as many clusters in the map as there are classes,
and the Hungarian method matches them to the classes. No method is shown a hidden label.

A map's name alone means all rows with the hidden labels masked. With "_plain" it is given no labels;
with "_alone" it is fitted on the labelled rows and transforms the rest. "learn" is umap-learn.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import PermutationMethod, mannwhitneyu
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.manifold import TSNE
from sklearn.model_selection import train_test_split

import umap_ext
from benchmarks.arguments import run
from benchmarks.datasets import load, locate
from benchmarks.tables import print_header, print_row
from benchmarks.timing import timed
from umap_ext import metrics
from umap_ext.runtime.arrays import Array

SETS = {
    "trec6": ("trec_distilroberta", "y"),
    "trec50": ("trec_distilroberta", "y_fine"),
    "20newsgroups": ("20newsgroups_minilm", "y"),
    "agnews": ("agnews_minilm", "y"),
}
BASELINES = ("raw", "pca", "lda", "tsne")
ENCODERS = ("mlp", "rnn_attention", "transformer")
OUR_MAPS = tuple(model + recipe for model in ("umap", *ENCODERS) for recipe in ("", "_plain", "_alone"))
PEERS = ("learn_masked", "learn_plain", "learn_alone")
USUAL = (*BASELINES, "umap_plain", "umap_alone", "umap", *ENCODERS)
CHECKS = ("trustworthiness", "classes", "half")
MOST_TSNE_DIMS = 3
SCORED_ROWS = 2000  # for trustworthiness; every map of a set is scored on the same ones
HIT_NEIGHBORS = 7
SIGNIFICANT = 0.01


class Run(NamedTuple):
    positions: Array
    clusters: Array
    seconds: float


@dataclass(eq=False)
class Task:
    X: Array
    y: Array
    metric: str
    device: str

    def __post_init__(self) -> None:
        split = train_test_split(np.arange(len(self.y)), test_size=0.8, random_state=42)
        self.labelled, self.hidden = split
        self.masked = self.y.astype(np.int64)
        self.masked[self.hidden] = -1
        self.run = cache(self._run)

    def _run(self, method: str, dims: int, seed: int) -> Run:
        positions, seconds = timed(lambda: self.embed(method, dims, seed, self.masked))
        clusters = KMeans(len(np.unique(self.y)), n_init=10, random_state=seed).fit_predict(positions)
        return Run(positions, clusters, seconds)

    def embed(self, method: str, dims: int, seed: int, shown: Array) -> Array:
        """This sees the labels in `shown` and no others."""
        X, known = self.X, shown != -1
        if method == "raw":
            return X
        if method == "pca":
            return PCA(dims, random_state=seed).fit_transform(X)
        if method == "tsne":
            return TSNE(dims, metric=self.metric, random_state=seed).fit_transform(X)
        if method == "lda":
            return LinearDiscriminantAnalysis().fit(X[known], shown[known]).transform(X)[:, :dims]
        model = self._model(family(method), n_components=dims, metric=self.metric, random_state=seed)
        if method.endswith("_alone"):
            return model.fit(X[known], shown[known]).transform(X)
        return model.fit_transform(X, None if method.endswith("_plain") else shown)

    def _model(self, name: str, **options: Any) -> Any:
        if name == "learn":
            import umap

            return umap.UMAP(**options)
        if name == "umap":
            return umap_ext.UMAP(device=self.device, **options)
        return umap_ext.ParametricUMAP(encoder=name, device=self.device, **options)

    def accuracy(self, done: Run, rows: Array | slice, per_class: bool = False) -> Any:
        return metrics.clustering_accuracy(self.y[rows], done.clusters[rows], per_class=per_class)

    def trustworthiness(self, done: Run) -> float:
        return metrics.trustworthiness(self.X, done.positions, metric=self.metric, sample_size=SCORED_ROWS)

    def hit(self, positions: Array, rows: Array) -> float:
        near = KDTree(positions).query(positions[rows], HIT_NEIGHBORS + 1)[1][:, 1:]
        return float((self.y[near] == self.y[rows, None]).mean())


def family(method: str) -> str:
    return method.removesuffix("_plain").removesuffix("_alone").removesuffix("_masked")


def uses_labels(method: str) -> bool:
    return method not in BASELINES and not method.endswith("_plain")


def print_accuracy(task: Task, runs: dict[str, list[Run]], dims: int, checks: Sequence[str]) -> None:
    trust = ("trustworthiness", "without labels") if "trustworthiness" in checks else ()
    print_header("method", "all rows", "unlabelled rows", "their range", *trust, "fit, s")
    for method, done in runs.items():
        hidden, scores = [task.accuracy(one, task.hidden) for one in done], list[object]()
        if trust:
            plain = [
                task.run(f"{family(method)}_plain", dims, seed)
                for seed in range(len(done))
                if uses_labels(method)
            ]
            scores = [
                np.mean([task.trustworthiness(one) for one in part]) if part else "" for part in (done, plain)
            ]
        whole = np.mean([task.accuracy(one, slice(None)) for one in done])
        seconds = np.median([one.seconds for one in done])
        print_row(
            method,
            whole,
            np.mean(hidden),
            f"{min(hidden):.3f} to {max(hidden):.3f}",
            *scores,
            f"{seconds:.2f}",
        )


def print_u_tests(task: Task, runs: dict[str, list[Run]]) -> None:
    """Each of our maps with labels against every other method, on the unlabelled rows."""
    scores = {method: [task.accuracy(one, task.hidden) for one in done] for method, done in runs.items()}

    def verdict(ours: str, other: str) -> str:
        # With ties the usual approximation cannot reach the level on five seeds.
        chance = mannwhitneyu(scores[ours], scores[other], method=PermutationMethod()).pvalue
        side = "better" if np.mean(scores[ours]) > np.mean(scores[other]) else "worse"
        return "" if ours == other else f"{chance:.3f}" + (f", {side}" if chance < SIGNIFICANT else "")

    print_header("U test, p", *scores)
    for method in filter(uses_labels, (method for method in scores if method in OUR_MAPS)):
        print_row(method, *(verdict(method, other) for other in scores))


def print_classes(task: Task, runs: dict[str, list[Run]]) -> None:
    tables = [[task.accuracy(one, task.hidden, per_class=True) for one in done] for done in runs.values()]
    print_header("class", "unlabelled rows", *runs)
    for label, count in zip(*np.unique(task.y[task.hidden], return_counts=True), strict=True):
        print_row(label, count, *(np.mean([table[label] for table in part]) for part in tables))


def print_half(task: Task, runs: dict[str, list[Run]], dims: int) -> None:
    """Take all labels from every second class, and see whether those classes keep their neighbours."""
    bare = np.isin(task.y, np.unique(task.y)[1::2])
    shown, rows = np.where(bare, -1, task.masked), np.flatnonzero(bare)
    print_header("half of the classes unlabelled", "their neighbourhood hit", "with no labels at all", "kept")
    for method in runs:
        if uses_labels(method) and not method.endswith("_alone"):
            seeds = range(len(runs[method]))
            guided = np.mean([task.hit(task.embed(method, dims, seed, shown), rows) for seed in seeds])
            plain = np.mean(
                [task.hit(task.run(f"{family(method)}_plain", dims, seed).positions, rows) for seed in seeds]
            )
            print_row(method, guided, plain, guided / plain)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds NAME.npz")
    parser.add_argument("--sets", nargs="+", default=list(SETS), help=f"{', '.join(SETS)}, or any NAME")
    methods = (*BASELINES, *OUR_MAPS, *PEERS)
    parser.add_argument(
        "--methods", nargs="+", choices=methods, default=USUAL, metavar="METHOD", help=" ".join(methods)
    )
    parser.add_argument("--dims", nargs="+", type=int, default=[3])
    parser.add_argument("--seeds", type=int, default=5, help="how many; the U test needs 5 to reach 0.01")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--checks",
        nargs="*",
        choices=CHECKS,
        default=CHECKS,
        help='"trustworthiness" fits each map without labels too\n"half" runs on 20newsgroups or a lone set',
    )
    options = parser.parse_args(arguments)
    for name in options.sets:
        stem, key = SETS.get(name, (name, "y"))
        data = load(options.folder, stem)
        with np.load(locate(options.folder, stem)) as arrays:
            task = Task(data.dense, arrays[key], data.metric, options.device)
        for dims in options.dims:
            print(f"\n## {name}, {dims} dimensions, {options.seeds} seeds", flush=True)
            runs = {
                method: [task.run(method, dims, seed) for seed in range(options.seeds)]
                for method in options.methods
                if method != "tsne" or dims <= MOST_TSNE_DIMS
            }
            print_accuracy(task, runs, dims, options.checks)
            if options.seeds > 1 and len(runs) > 1:
                print_u_tests(task, runs)
            if "classes" in options.checks:
                print_classes(task, runs)
            if "half" in options.checks and (name == "20newsgroups" or len(options.sets) == 1):
                print_half(task, runs, dims)


if __name__ == "__main__":
    run(main)
