"""Fit every setting of a grid."""

import os
import sys
import warnings
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numba.core.event import install_timer

import umap_ext
from umap_ext.data.rows import check_rows, reject_non_finite
from umap_ext.distances.table import metric_info
from umap_ext.estimators.umap import UMAP
from umap_ext.metrics.accuracy import FOLDS
from umap_ext.metrics.checks import check_count, check_counts, check_labels, labelled_rows
from umap_ext.neighbors.options import BackendOptions
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.progress import progress_bar
from umap_ext.runtime.seeds import SEEDS, draw_seed
from umap_ext.runtime.threads import thread_count, use_threads
from umap_ext.study.columns import Record, Table, as_table, pandas
from umap_ext.study.grids import BACKEND, NAMED_GRIDS, Setting, check_grid, family_of, name_of
from umap_ext.study.reference import Reference
from umap_ext.study.results_file import ResultsFile, digest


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
    grid = NAMED_GRIDS[grid](*X.shape) if isinstance(grid, str) and grid in NAMED_GRIDS else check_grid(grid)
    settings, sizes = _by_name(grid), check_counts("n_neighbors", n_neighbors, 2)
    repetitions = range(check_count("repeats", repeats))
    codes, asked, feasible = _classification(labels, X.shape[0], knn_k)
    _check_parameters(X, parameters, settings)
    results_file = None
    if path is not None:
        results_file = ResultsFile(path, _conditions(X, codes, feasible, seed, parameters))
        for setting in settings.values():
            results_file.find(setting)  # one that the file cannot record is refused before the work
    records = []
    with progress_bar(len(sizes) * len(settings) * repeats, progress, unit="fit") as advance:
        for k in sizes:
            reference = Reference(X, codes, feasible, {"n_neighbors": k, **parameters}, seed)
            for (name, setting), repeat in product(settings.items(), repetitions):
                result = _result(Trial(k, setting, repeat), reference, results_file)
                trial = {"setting": name, "family": family_of(setting), "n_neighbors": k, "repeat": repeat}
                records.append({**trial, **result, "parameters": reference.parameters | setting})
                advance(1)
    return as_table(records, asked)


def _result(trial: Trial, reference: Reference, results_file: ResultsFile | None) -> Record:
    if results_file and (known := results_file.find(trial)):
        return known
    seed = (reference.seed + 1 + trial.repeat) % SEEDS
    try:
        result = reference.compare(
            fit_warm(reference.X, {**reference.parameters, **trial.setting, "random_state": seed})
        )
    except Exception as error:  # whatever one index raises, the others are still worth measuring
        result = {"error": f"{type(error).__name__}: {error}"}
    if results_file:
        results_file.add(trial, result)
    return result


def fit_warm(X: Rows, parameters: dict[str, Any]) -> UMAP:
    """Fit, and fit again if that imported a module or spent time on compiled code.

    A warm-up on a few rows would not do, since the size of the data decides which code runs.
    """
    modules, compiling = len(sys.modules), list[float]()
    with install_timer("numba:compiler_lock", compiling.append):  # held to load from the cache too
        model = UMAP(**parameters).fit(X)
    if len(sys.modules) == modules and sum(compiling) <= model.times["total"] / 100:
        return model
    return model.fit(X)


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
    # Only a setting may choose the index, and none may change what the reference is.
    if misplaced := {BACKEND, "precomputed_knn", *BackendOptions.__dataclass_fields__} & set(shared):
        raise ValueError(f"{', '.join(sorted(misplaced))} chooses the index, so it belongs in the grid")
    common = {"n_neighbors", "metric", "metric_kwds", "n_components", "random_state"}
    if misplaced := common.intersection(key for setting in settings.values() for key in setting):
        raise ValueError(
            f"{', '.join(sorted(misplaced))} must be the same for the whole grid: give it to run"
        )
    if shared.get("metric") == "precomputed" or shared.get("transform_mode") == "graph":
        raise ValueError('A study needs an index and a map, which "precomputed" and "graph" leave out')
    reject_non_finite(X, allow_nan=metric_info(shared.get("metric")).allows_nan)
    # Fitting a few rows checks the shared parameters, and loads what the first timing would have to.
    few = {**shared, "init": "auto", BACKEND: "exact", "n_neighbors": 2, "random_state": 0}
    with warnings.catch_warnings(action="ignore"):
        UMAP(**few).fit(X[:100])


def _conditions(X: Rows, codes: Array | None, knn_k: list[int], seed: int, shared: dict[str, Any]) -> Record:
    """Return all that a result depends on beyond its trial."""
    with use_threads(shared.get("n_jobs", -1)):
        return {
            **shared,
            "X": digest(X),
            "labels": None if codes is None else digest(codes[:, None]),
            "knn_k": knn_k,
            "random_state": seed,
            "threads": thread_count(),
            "version": umap_ext.__version__,
        }
