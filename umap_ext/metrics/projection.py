"""The eight projection scores, computed together so that they share their work."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import umap_ext
from umap_ext.metrics.checks import check_count, check_labels, check_map
from umap_ext.metrics.estimates import Estimate, correlation, mean_of, rank_score, stress
from umap_ext.metrics.neighborhoods import centroid_hits, label_hits, map_neighbors, rotation_errors
from umap_ext.metrics.pair_statistics import pair_statistics
from umap_ext.metrics.pairwise import Pairwise, pairwise_of_rows
from umap_ext.runtime.arrays import Array, Ids
from umap_ext.runtime.seeds import draw_seed
from umap_ext.runtime.threads import use_threads

# The field of `PairStatistics` that each score reads. The two that read none need labels instead of data.
SCORE_INPUTS = {
    "trustworthiness": "intrusions",
    "continuity": "extrusions",
    "true_neighbors": "intrusions",
    "neighborhood_hit": None,
    "distance_consistency": None,
    "scale_normalized_stress": "moments",
    "pearson_correlation": "moments",
    "local_procrustes": "neighbors",
}


class Scores(dict[str, float]):
    """A dict from the name of each score to its value, which also says how it was measured.

    Attributes
    ----------
    rows : ndarray of int
        The rows that were scored, in rising order: all of them, or the sample.
    errors : dict
        The standard error of each score; 0 if every row was scored.
    per_row : dict
        For each score but `pearson_correlation`, its value for each of `rows`, or NaN where a row
        has none. The mean of the rest is the score.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import metrics
    >>> X = load_iris().data
    >>> scores = metrics.projection_scores(X, X[:, 2:], sample_size=50)
    >>> scores.per_row["continuity"].shape, 0 < scores.errors["continuity"] < 0.01
    ((50,), True)
    """

    rows: Ids
    errors: dict[str, float]
    per_row: dict[str, Array]

    def __reduce__(self) -> tuple[Any, ...]:
        return umap_ext._new, ("Scores",), vars(self), None, iter(self.items())


def projection_scores(
    X: Any,
    Y: Any,
    labels: Any = None,
    k: int = 7,
    *,
    metric: Any = "euclidean",
    metric_kwds: dict[str, Any] | None = None,
    only: Collection[str] | None = None,
    sample_size: int | None = None,
    random_state: Any = 0,
    n_jobs: int | None = -1,
) -> Scores:
    """Score how faithful a map is to its data, exactly and without an n x n matrix.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    Y : array-like of shape (n_samples, n_components)
        The map, on which distance is Euclidean.
    labels : array-like of shape (n_samples,), optional
        Needed for `neighborhood_hit` and `distance_consistency`, in which rows with -1 or a
        missing value take no part.
    k : int, default=7
        The size of a neighbourhood, not counting the row itself.
    metric : str or callable, default="euclidean"
        Distance in the data: any that `UMAP` takes.
    metric_kwds : dict, optional
    only : collection of str, optional
        Compute just these scores.
    sample_size : int, optional
        Score this many random rows, each against all rows. The time falls in proportion.
    random_state : int, RandomState or Generator, default=0
        Draws the sample.
    n_jobs : int, default=-1

    Returns
    -------
    Scores
        A dict of `trustworthiness`, `continuity`, `true_neighbors`, `neighborhood_hit`,
        `distance_consistency` and `pearson_correlation`, for which 1 is best, and
        `scale_normalized_stress` and `local_procrustes`, for which 0 is. A score that is not
        defined, such as a correlation with equal distances, is NaN.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import metrics
    >>> X, y = load_iris(return_X_y=True)
    >>> scores = metrics.projection_scores(X, X[:, 2:], y)
    >>> len(scores), round(scores["pearson_correlation"], 2)
    (8, 0.99)
    """
    names = applicable_scores(True, labels is not None) if only is None else _check_names(only, labels)
    with use_threads(n_jobs):
        data = pairwise_of_rows(X, metric, metric_kwds) if any(SCORE_INPUTS[name] for name in names) else None
        return score_map(data, check_map(Y), labels, check_count("k", k), names, sample_size, random_state)


def applicable_scores(has_data: bool, has_labels: bool) -> list[str]:
    return [name for name, field in SCORE_INPUTS.items() if (has_data if field else has_labels)]


def check_neighborhood_size(k: int, count: int) -> None:
    if 2 * k >= count:
        raise ValueError(f"k={k} must be less than half the number of rows, which is {count}")


def _check_names(only: Collection[str], labels: Any) -> list[str]:
    names = [only] if isinstance(only, str) else list(only)
    for name in names:
        if name not in SCORE_INPUTS:
            raise ValueError(f"There is no score {name!r}. The scores are {', '.join(SCORE_INPUTS)}")
        if labels is None and not SCORE_INPUTS[name]:
            raise ValueError(f"{name} needs labels")
    return names


def score_map(
    data: Pairwise | None, Y: Array, labels: Any, k: int, names: list[str], sample_size: int | None, seed: Any
) -> Scores:
    """Compute the scores `names`. `data` may be None if they need only labels."""
    count, ids = len(Y), _sample(len(Y), sample_size, seed)
    formulas: dict[str, Callable[[], Estimate]] = {}
    if labels is not None:
        read = check_labels(labels, count)
        formulas["neighborhood_hit"] = lambda: mean_of(label_hits(Y, read, ids, k))
        formulas["distance_consistency"] = lambda: mean_of(centroid_hits(Y, read, ids))
    # These come first, so that too few labels are refused before the long work.
    estimates = {name: formulas[name]() for name in names if name in formulas}
    if data is not None:
        estimates |= _compare(data, Y, ids, k, [name for name in names if SCORE_INPUTS[name]])
    scores, unsampled = Scores((name, estimates[name].value) for name in names), 1 - len(ids) / count
    scores.rows = ids
    scores.errors = {name: unsampled and estimates[name].error * unsampled**0.5 for name in names}
    scores.per_row = {name: rows for name in names if (rows := estimates[name].per_row) is not None}
    return scores


def _sample(count: int, size: int | None, random_state: Any) -> Ids:
    if size is None or check_count("sample_size", size, 2) >= count:
        return np.arange(count, dtype=np.int32)
    chosen = np.random.default_rng(draw_seed(random_state)).choice(count, size, replace=False)
    return np.sort(chosen).astype(np.int32)


def _compare(data: Pairwise, Y: Array, ids: Ids, k: int, names: list[str]) -> dict[str, Estimate]:
    count, wanted = len(Y), {str(SCORE_INPUTS[name]) for name in names}
    if data.count != count:
        raise ValueError(f"X has {data.count} rows but Y has {count}")
    if count < 2:
        raise ValueError("A map of one row has no distances to score")
    if wanted != {"moments"}:
        check_neighborhood_size(k, count)
    near = map_neighbors(Y, ids, k) if "intrusions" in wanted else np.empty((len(ids), k), np.int32)
    pairs = pair_statistics(data, pairwise_of_rows(Y), ids, near, wanted)
    formulas: dict[str, Callable[[], Estimate]] = {
        "trustworthiness": lambda: rank_score(pairs.intrusions, count),
        "continuity": lambda: rank_score(pairs.extrusions, count),
        "true_neighbors": lambda: mean_of((pairs.intrusions == 0).mean(axis=1)),
        "scale_normalized_stress": lambda: stress(pairs.moments),
        "pearson_correlation": lambda: correlation(pairs.moments, count),
        "local_procrustes": lambda: mean_of(rotation_errors(data, Y, pairs.neighbors)),
    }
    return {name: formulas[name]() for name in names}
