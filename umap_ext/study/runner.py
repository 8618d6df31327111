"""Fit every setting of a grid."""

import os
import warnings
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import umap_ext
from umap_ext.data.rows import check_rows, reject_non_finite
from umap_ext.estimators.umap import UMAP
from umap_ext.metrics.accuracy import FOLDS
from umap_ext.metrics.checks import check_count, check_counts, check_labels, labelled_rows
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.progress import progress_bar
from umap_ext.runtime.seeds import SEEDS, draw_seed
from umap_ext.runtime.threads import thread_count, use_threads
from umap_ext.study.columns import Record, Table, as_table, pandas
from umap_ext.study.grids import BACKEND, FACTORY, Setting, family_of, name_of, resolve_grid
from umap_ext.study.journal import Journal, digest
from umap_ext.study.judge import Judge
from umap_ext.study.timing import fit_warm

# What only a setting may give, since the reference must not; and what no setting may, since it must.
CHOOSE_AN_INDEX = {BACKEND, FACTORY, "faiss_kwds", "use_pynndescent", "target_recall", "precomputed_knn"}
DEFINE_THE_TRUTH = {"n_neighbors", "metric", "metric_kwds", "n_components", "random_state"}
TRIAL_ROWS = 100


class Trial(NamedTuple):
    n_neighbors: int
    setting: Setting
    repeat: int


def run(
    X: Any,
    labels: Any = None,
    grid: Any = "short",
    *,
    n_neighbors: Any = 15,
    repeats: int = 3,
    knn_k: Any = 100,
    path: str | os.PathLike[str] | None = None,
    random_state: Any = 0,
    progress: bool = True,
    **parameters: Any,
) -> Table:
    """Fit `X` with each index of a grid, and compare every fit with that from exact neighbours.

    The exact search takes time that grows with the square of the rows: study a sample of large data.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    labels : array-like of shape (n_samples,), optional
        For k-NN accuracy alone: the maps are unsupervised.
    grid : {"short", "published"} or list of dict, default="short"
        Each dict holds the `UMAP` parameters that choose an index.
    n_neighbors : int or sequence of int, default=15
    repeats : int, default=3
        Fits of each setting, each with its own seed.
    knn_k : int or sequence of int, default=100
        The classifier's neighbours. A value for which there are too few labelled rows gives NaN.
    path : path-like, optional
        A file that takes each result as it comes. Run again to resume, with a larger grid or more
        repeats if you like. A file from other data or other parameters is refused.
    random_state : int, RandomState or Generator, default=0
    progress : bool, default=True
    **parameters
        `UMAP` parameters for all fits, such as `metric`.

    Returns
    -------
    DataFrame
        A row for each fit: its `setting`, `family`, `n_neighbors` and `repeat`; seconds for
        `neighbors`, `graph`, `init`, `layout` and their `total`; `recall` and `recall_histogram`;
        `procrustes` and `procrustes_baseline`; `knn_accuracy_<k>`; the `backend` that ran; the
        `parameters` to give `UMAP`; and the `error` of a fit that failed.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import study
    >>> X, y = load_iris(return_X_y=True)
    >>> grid = [{"nearest_neighbor_backend": "exact"}, {"nearest_neighbor_backend": "partition"}]
    >>> results = study.run(X, y, grid, repeats=2, knn_k=10, progress=False)
    >>> results["setting"].tolist(), bool(results["knn_accuracy_10"].min() > 0.9)
    (['exact', 'exact', 'partition', 'partition'], True)
    """
    pandas()  # if it is missing, say so before the work
    X, seed = check_rows(X), draw_seed(random_state)
    settings, sizes = _by_name(resolve_grid(grid, X.shape)), check_counts("n_neighbors", n_neighbors, 2)
    repetitions = range(check_count("repeats", repeats))
    codes, asked, feasible = _classification(labels, X.shape[0], knn_k)
    _check_parameters(X, parameters, settings)
    journal = None
    if path is not None:
        journal = Journal(path, _conditions(X, codes, feasible, seed, parameters))
        for setting in settings.values():
            journal.find(setting)  # one that the file cannot record is refused before the work
    records = []
    with progress_bar(len(sizes) * len(settings) * repeats, progress, unit="fit") as advance:
        for k in sizes:
            judge = Judge(X, codes, feasible, {"n_neighbors": k, **parameters}, seed)
            for (name, setting), repeat in product(settings.items(), repetitions):
                described = {
                    "setting": name,
                    "family": family_of(setting),
                    "n_neighbors": k,
                    "repeat": repeat,
                }
                result = _result(Trial(k, setting, repeat), judge, journal)
                records.append({**described, **result, "parameters": judge.parameters | setting})
                advance(1)
    return as_table(records, asked)


def _result(trial: Trial, judge: Judge, journal: Journal | None) -> Record:
    if journal and (known := journal.find(trial)):
        return known
    seed = (judge.reference_seed + 1 + trial.repeat) % SEEDS
    try:
        result = judge.measure(fit_warm(judge.X, {**judge.parameters, **trial.setting, "random_state": seed}))
    except Exception as error:  # whatever one index raises, the others are still worth measuring
        result = {"error": f"{type(error).__name__}: {error}"}
    if journal:
        journal.add(trial, result)
    return result


def _by_name(settings: list[Setting]) -> dict[str, Setting]:
    """Keep a repeated setting once, and number those that differ in what their names leave out."""
    named: dict[str, Setting] = {}
    for number, setting in enumerate(settings, 1):
        if named.setdefault(name := name_of(setting), setting) != setting:
            named[f"{name} #{number}"] = setting
    return named


def _classification(labels: Any, count: int, knn_k: Any) -> tuple[Array | None, list[int], list[int]]:
    """Return the labels' codes, the classifier sizes asked for, and those that the labels allow."""
    if labels is None:
        return None, [], []
    read, asked = check_labels(labels, count), check_counts("knn_k", knn_k)
    sizes = np.bincount(read.codes[labelled_rows(read)])
    trained_on = sizes.sum() * (FOLDS - 1) // FOLDS if sizes.max() >= FOLDS else 0
    return read.codes, asked, [k for k in asked if k <= trained_on]


def _check_parameters(X: Rows, shared: dict[str, Any], settings: dict[str, Setting]) -> None:
    """Raise now what would make every fit fail or mislead."""
    if misplaced := CHOOSE_AN_INDEX & set(shared):
        raise ValueError(f"{', '.join(sorted(misplaced))} chooses the index, so it belongs in the grid")
    if misplaced := DEFINE_THE_TRUTH.intersection(key for setting in settings.values() for key in setting):
        raise ValueError(
            f"{', '.join(sorted(misplaced))} must be the same for the whole grid: give it to run"
        )
    if shared.get("metric") == "precomputed" or shared.get("transform_mode") == "graph":
        raise ValueError('A study needs an index and a map, which "precomputed" and "graph" leave out')
    reject_non_finite(X, allow_nan=shared.get("metric") == "nan_euclidean")
    # Fitting a few rows checks the shared parameters, and loads what the first timing would have to.
    few = {**shared, "init": "auto", BACKEND: "exact", "n_neighbors": 2, "random_state": 0}
    with warnings.catch_warnings(action="ignore"):
        UMAP(**few).fit(X[:TRIAL_ROWS])


def _conditions(X: Rows, codes: Array | None, knn_k: list[int], seed: int, shared: dict[str, Any]) -> Record:
    """Return all that a result depends on beyond its trial."""
    with use_threads(shared.get("n_jobs", -1)):
        return {
            **shared,
            "X": digest(X),
            "labels": None if codes is None else digest(codes),
            "knn_k": knn_k,
            "random_state": seed,
            "threads": thread_count(),
            "version": umap_ext.__version__,
        }
