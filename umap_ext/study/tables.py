"""From a study's fits to a choice."""

from collections.abc import Iterable
from numbers import Real

import numpy as np

from umap_ext.study.columns import ACCURACY, MEASURES, TIMES, Table, pandas
from umap_ext.study.grids import BASELINE

THRESHOLDS = (0.99, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7)


def check_stage(stage: str) -> str:
    if stage not in TIMES:
        raise ValueError(f"stage must be one of {', '.join(TIMES)}, not {stage!r}")
    return stage


def summarize(results: Table) -> Table:
    """Return a row for each setting and `n_neighbors`, with median times and mean measures.

    Parameters
    ----------
    results : DataFrame
        From `run`. Fits that failed are left out.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import study
    >>> results = study.run(load_iris().data, grid=[{}], repeats=2, progress=False)
    >>> study.summarize(results)[["setting", "recall"]].values.tolist()
    [['auto', 1.0]]
    """
    keys = ["n_neighbors", "setting"]
    if not {*keys, *TIMES, *MEASURES} <= set(getattr(results, "columns", ())):
        raise ValueError("results must be the DataFrame that study.run returned, or some of its rows")
    accuracies = [column for column in results.columns if str(column).startswith(ACCURACY)]
    how = {
        "family": "first",
        **dict.fromkeys(TIMES, "median"),
        **dict.fromkeys([*MEASURES, *accuracies], "mean"),
        "recall_histogram": lambda shares: np.mean(shares.tolist(), axis=0).tolist(),
        "backend": "first",
        "parameters": "first",
    }
    return results.dropna(subset="recall").groupby(keys, sort=False).agg(how).reset_index()


def fastest(results: Table, thresholds: Iterable[float] = THRESHOLDS, *, stage: str = "total") -> Table:
    """Return the fastest setting that reaches each recall, and its speed-up over PyNNDescent.

    Parameters
    ----------
    results : DataFrame
        From `run`.
    thresholds : sequence of float, default=(0.99, 0.95, 0.9 ... 0.7)
        One that no setting reaches gets no row.
    stage : str, default="total"
        The time to compare: the whole fit, or a stage such as "neighbors".

    Returns
    -------
    DataFrame
        `n_neighbors`, `threshold`, `setting`, `recall`, `seconds` and `speedup`, which is against
        the grid's first PyNNDescent setting, or NaN without one. `call` is code to paste, and
        `parameters` is the same as a dict.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import study
    >>> grid = [{"nearest_neighbor_backend": "exact"}]
    >>> results = study.run(load_iris().data, grid=grid, repeats=1, progress=False)
    >>> study.fastest(results, [0.99])["call"].item()
    "UMAP(n_neighbors=15, nearest_neighbor_backend='exact')"
    """
    check_stage(stage)
    wanted = list(thresholds) if np.iterable(thresholds) else [thresholds]
    if not all(isinstance(threshold, Real) and 0 <= float(threshold) <= 1 for threshold in wanted):
        raise ValueError(f"thresholds must be recalls from 0 to 1, not {thresholds!r}")
    rows = []
    for _, settings in summarize(results).groupby("n_neighbors"):
        baseline = next(iter(settings.loc[settings["family"] == BASELINE, stage]), np.nan)
        for threshold in wanted:
            for best in settings[settings["recall"] >= threshold].nsmallest(1, stage).to_dict("records"):
                call = f"UMAP({', '.join(f'{key}={value!r}' for key, value in best['parameters'].items())})"
                times = {"seconds": best[stage], "speedup": baseline / best[stage]}
                rows.append(best | times | {"threshold": threshold, "call": call})
    columns = ["n_neighbors", "threshold", "setting", "recall", "seconds", "speedup", "call", "parameters"]
    return pandas().DataFrame(rows, columns=columns)
