"""How well labels can be read back from a map, or from its clusters."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from sklearn.model_selection import StratifiedKFold

from umap_ext.data.targets import UNLABELLED, is_minus_one
from umap_ext.metrics.checks import check_count, check_counts, check_labels, check_map, labelled_rows
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.seeds import draw_seed
from umap_ext.runtime.threads import for_blocks, use_threads

FOLDS = 10


def knn_accuracy(
    Y: Any, labels: Any, k: Any = 100, *, folds: int = FOLDS, random_state: Any = 0, n_jobs: int | None = -1
) -> Any:
    """Return the cross-validated accuracy of a k-nearest-neighbour classifier on the map.

    Parameters
    ----------
    Y : array-like of shape (n_samples, n_components)
    labels : array-like of shape (n_samples,)
        Rows with -1 or a missing value take no part.
    k : int or sequence of int, default=100
        Several values share one search.
    folds : int, default=10
        Stratified and shuffled.
    random_state : int, RandomState or Generator, default=0
    n_jobs : int, default=-1

    Returns
    -------
    float, or for several `k` a dict from each to its accuracy

    Examples
    --------
    >>> from umap_ext import metrics
    >>> metrics.knn_accuracy([[0], [1], [2], [7], [8], [9]], list("aaabbb"), k=1, folds=3)
    1.0
    """
    Y = check_map(Y)
    read = check_labels(labels, len(Y))
    known = labelled_rows(read)
    Y, codes = Y[known], read.codes[known]
    sizes = check_counts("k", k)
    if check_count("folds", folds, 2) > np.bincount(codes).max():
        raise ValueError(f"folds={folds} is more than the number of rows in any class")
    with warnings.catch_warnings(action="ignore"):  # a rare class need not be in every fold
        splits = list(
            StratifiedKFold(folds, shuffle=True, random_state=draw_seed(random_state)).split(Y, codes)
        )
    if max(sizes) > (fewest := min(len(train) for train, _ in splits)):
        raise ValueError(f"k={max(sizes)} is more than the {fewest} labelled rows that a fold trains on")
    with use_threads(n_jobs):
        right = sum(_count_right(Y, codes, train, test, sizes) for train, test in splits)
    shares = dict(zip(sizes, np.divide(right, len(Y)).tolist(), strict=True))
    return shares if np.ndim(k) else shares[sizes[0]]


def _count_right(Y: Array, codes: Array, train: Array, test: Array, sizes: list[int]) -> Array:
    tree, train_codes, classes = KDTree(Y[train], balanced_tree=False), codes[train], codes.max() + 1

    def classify(start: int, stop: int) -> list[int]:
        rows = test[start:stop]
        near = tree.query(Y[rows], max(sizes))[1].reshape(len(rows), -1)
        choices = train_codes[near] + classes * np.arange(len(rows))[:, None]
        votes = (np.bincount(choices[:, :size].ravel(), minlength=len(rows) * classes) for size in sizes)
        return [(tally.reshape(-1, classes).argmax(axis=1) == codes[rows]).sum() for tally in votes]

    return np.sum(for_blocks(classify, len(test), 2**16 // max(*sizes, classes)), axis=0)


def clustering_accuracy(labels: Any, clusters: Any, *, per_class: bool = False) -> Any:
    """Return the share of rows that are right when clusters are matched one to one with classes.

    The Hungarian method finds the best matching.

    Parameters
    ----------
    labels : array-like of shape (n_samples,)
        Rows with -1 or a missing value take no part.
    clusters : array-like of shape (n_samples,)
        -1 is noise, as from HDBSCAN, and counts as wrong.
    per_class : bool, default=False
        Return a dict from each class to the share of its rows that are right.

    Examples
    --------
    >>> from umap_ext import metrics
    >>> metrics.clustering_accuracy(["a", "a", "b", "b"], [1, 1, 0, 1])
    0.75
    >>> metrics.clustering_accuracy(["a", "a", "b", "b"], [1, 1, 0, 1], per_class=True)
    {'a': 1.0, 'b': 0.5}
    """
    classes = check_labels(labels, np.size(labels))
    groups, known = check_labels(clusters, len(classes), "clusters"), labelled_rows(classes)
    noise = [UNLABELLED, *np.flatnonzero([is_minus_one(name) for name in groups.classes])]
    clustered = known[~np.isin(groups.codes[known], noise)]
    contingency = np.zeros((len(classes.classes), len(groups.classes)), np.int64)
    np.add.at(contingency, (classes.codes[clustered], groups.codes[clustered]), 1)
    matched, right = linear_sum_assignment(contingency, maximize=True), np.zeros(len(contingency))
    right[matched[0]] = contingency[matched]
    if not per_class:
        return float(right.sum() / len(known))
    return dict(zip(classes.classes, (right / np.bincount(classes.codes[known])).tolist(), strict=True))
