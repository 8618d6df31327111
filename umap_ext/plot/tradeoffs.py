"""Draw what a study found: what each index costs in time and gives up in recall."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np

from umap_ext.pipeline.fitted import STAGES
from umap_ext.plot.axes import Axes, add_legend, ensure_axes, escape_math
from umap_ext.plot.colors import palette
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require
from umap_ext.study.columns import RECALL_BINS, Table, recall_shares
from umap_ext.study.tables import check_stage, summarize


def recall_vs_time(results: Table, ax: Axes | None = None, *, stage: str = "neighbors") -> Axes:
    """Draw each setting's recall against its time, with the Pareto frontier.

    Parameters
    ----------
    results : DataFrame
        From `study.run`, at one `n_neighbors`.
    ax : matplotlib Axes, optional
    stage : str, default="neighbors"
        The time to show: "neighbors", "graph", "init", "layout" or "total".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import plot, study
    >>> results = study.run(load_iris().data, grid=[{}], repeats=1, progress=False)
    >>> plot.recall_vs_time(results).get_ylabel()
    'recall'
    """
    settings, ax = _settings(results).sort_values(check_stage(stage)), ensure_axes(ax)
    frontier = settings[settings["recall"] >= settings["recall"].cummax()].drop_duplicates("recall")
    ax.step(frontier[stage], frontier["recall"], "--", where="post", color="grey", label="frontier")
    _draw_families(ax, settings, stage, "recall")
    ax.set(xscale="log", xlabel=f"seconds ({stage})", ylabel="recall")
    # Write 0.2, 0.5, 1, 2: matplotlib's own labels overlap when times span about one decade.
    ticker = require("matplotlib.ticker", "plot")
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5), numticks=12))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    return ax


def procrustes_vs_recall(results: Table, ax: Axes | None = None) -> Axes:
    """Draw each setting's distance from the exact map against its recall.

    A band shows the distances that a change of seed alone gave. Within it, an index did no harm
    that this distance can see.

    Parameters
    ----------
    results : DataFrame
        From `study.run`, at one `n_neighbors`.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import plot, study
    >>> results = study.run(load_iris().data, grid=[{}], repeats=2, progress=False)
    >>> plot.procrustes_vs_recall(results).get_xlabel()
    'recall'
    """
    settings, ax, by_seed = _settings(results), ensure_axes(ax), results["procrustes_baseline"]
    ax.axhspan(by_seed.min(), by_seed.max(), color="grey", alpha=0.2, linewidth=0)
    ax.axhline(by_seed.mean(), linestyle="--", color="grey", label="exact, other seeds")
    _draw_families(ax, settings, "recall", "procrustes")
    ax.set(xlabel="recall", ylabel="Procrustes distance from the exact map", ylim=(0, None))
    return ax


def recall_histogram(recalls: Any, ax: Axes | None = None) -> Axes:
    """Draw how recall is spread over the rows, which shows the few that a good mean can hide.

    Parameters
    ----------
    recalls : DataFrame, array-like, or dict from name to array-like
        Results of `study.run` at one `n_neighbors`, or each row's recall as from `metrics.recall`.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from umap_ext import plot
    >>> plot.recall_histogram({"mine": [1, 1, 0.8, 0.4]}).get_yscale()
    'log'
    """
    if hasattr(recalls, "columns"):
        settings = _settings(recalls)
        shares = dict(zip(settings["setting"], settings["recall_histogram"], strict=True))
    else:
        named = recalls if isinstance(recalls, Mapping) else {"rows": recalls}
        shares = {name: recall_shares(values) for name, values in named.items()}
    ax, edges = ensure_axes(ax), np.linspace(0, 1, RECALL_BINS + 1)
    width = 0.9 / RECALL_BINS / max(len(shares), 1)
    bars = [
        ax.bar(edges[:-1] + (place + 0.5) * width, heights, width, color=color, log=True)
        for place, (heights, color) in enumerate(zip(shares.values(), palette(len(shares)), strict=True))
    ]
    add_legend(ax, bars, list(shares))
    ax.set(xlabel="recall of a row", ylabel="share of rows", xlim=(0, 1), xticks=edges)
    return ax


def stage_times(times: Any, ax: Axes | None = None) -> Axes:
    """Draw a bar for each fit, divided among its stages.

    Parameters
    ----------
    times : DataFrame, dict of seconds, or dict from name to such a dict
        Results of `study.run` at one `n_neighbors`, or the `times` of one or more models.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> from umap_ext import plot
    >>> ax = plot.stage_times({"neighbors": 0.4, "graph": 0.1, "init": 0.1, "layout": 0.2})
    >>> [bar.get_width().round(2).item() for bar in ax.patches]
    [0.4, 0.1, 0.1, 0.2]
    """
    if hasattr(times, "columns"):
        fits = _settings(times).sort_values("total").set_index("setting").to_dict("index")
    else:
        fits = times if isinstance(times, Mapping) and STAGES[0] not in times else {"": times}
    if not fits or not all(isinstance(fit, Mapping) and set(STAGES) <= set(fit) for fit in fits.values()):
        raise ValueError(f"times must give seconds for {', '.join(STAGES)}, as `model.times` does")
    seconds: Array = np.array([[fit[stage] for fit in fits.values()] for stage in STAGES], float)
    ax, places = ensure_axes(ax, (8, 1.3 + 0.3 * len(fits))), -np.arange(len(fits))
    bars = [
        ax.barh(places, widths, left=ends - widths, color=color)
        for widths, ends, color in zip(seconds, seconds.cumsum(axis=0), palette(len(STAGES)), strict=True)
    ]
    add_legend(ax, bars, STAGES)
    ax.set_yticks(places, [escape_math(name) for name in fits])
    ax.set(xlabel="seconds", xlim=(0, 1.05 * seconds.sum(axis=0).max()))
    return ax


def _settings(results: Table) -> Table:
    settings = summarize(results)
    if settings.empty:
        raise ValueError("The results hold no setting that worked: see their error column")
    if len(sizes := settings["n_neighbors"].unique()) > 1:
        raise ValueError(f"Draw one n_neighbors at a time, as in results.query('n_neighbors == {sizes[0]}')")
    return settings


def _draw_families(ax: Axes, settings: Table, x: str, y: str) -> None:
    """Add a point for each setting, and a legend that also names what was drawn before."""
    (handles, names), families = ax.get_legend_handles_labels(), settings.groupby("family")
    for (family, members), color, marker in zip(families, palette(len(families)), cycle("os^Dv<>P")):
        handles.append(ax.scatter(members[x], members[y], color=color, marker=marker, zorder=3))
        names.append(family)
    add_legend(ax, handles, names)
    ax.grid(alpha=0.3)
