"""From the labels or values of rows to their colours."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from umap_ext.inputs.targets import UNLABELLED
from umap_ext.metrics.checks import check_labels
from umap_ext.plot.canvas import Axes, add_legend, palette
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require

GREY = (0.82, 0.82, 0.82)
LONGEST_LEGEND = 24
TAIL = 1  # per cent of the values at each end that share its colour, so that outliers cannot flatten the rest


class Coloring(NamedTuple):
    values: Array  # one for each row
    known: Array  # the other rows are grey, and lie underneath
    paint: Callable[[Array], Array]  # from values to RGB
    explain: Callable[[Axes], Any]  # draws the legend or the colour bar
    averages: bool = False  # whether a mean of values is a value


def choose_coloring(count: int, labels: Any, values: Any, cmap: Any) -> Coloring:
    if labels is not None and values is not None:
        raise ValueError("Give labels or values to colour by, not both")
    if values is not None:
        return _by_value(count, values, cmap)
    if labels is not None:
        return _by_label(count, labels)
    return Coloring(np.zeros(count, int), np.ones(count, bool), palette(1).__getitem__, lambda ax: None)


def _by_label(count: int, labels: Any) -> Coloring:
    read = check_labels(labels, count)
    known, order = read.codes != UNLABELLED, range(len(read.classes))
    try:
        ranked = sorted(order, key=read.classes.__getitem__)
    except TypeError:  # names and numbers together have no order
        ranked = list(order)
    colors = np.vstack([palette(len(ranked))[np.argsort(ranked)], GREY])

    def explain(ax: Axes) -> None:
        entries = [(colors[code], read.classes[code]) for code in ranked]
        if not known.all():
            entries.append((GREY, "unlabelled"))
        if len(entries) <= LONGEST_LEGEND:
            line = require("matplotlib.lines", "plot").Line2D
            dots = [line([], [], color=color, marker="o", linestyle="") for color, _ in entries]
            add_legend(ax, dots, [name for _, name in entries])

    return Coloring(read.codes, known, colors.__getitem__, explain)


def _by_value(count: int, values: Any, cmap: Any) -> Coloring:
    try:
        values = np.ma.asarray(values, np.float64).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError("values must be numbers. To colour by names, pass them as labels") from error
    if values.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"values must hold one number for each of {count} rows, not have shape {values.shape}"
        )
    values = values.ravel()
    known, scale = np.isfinite(values), require("matplotlib.cm", "plot").ScalarMappable(cmap=cmap)
    if not known.any():
        raise ValueError("values has no finite number to colour by")
    least, low, high, most = np.percentile(values[known], [0, TAIL, 100 - TAIL, 100], method="nearest")
    low, high = (low, high) if low < high else (least, most)
    scale.set_clim((low, high) if low < high else (low - 1, high + 1))
    arrows = ("neither", "min", "max", "both")[int(least < low) + 2 * int(most > high)]
    return Coloring(
        values,
        known,
        lambda shown: scale.to_rgba(shown)[:, :3],
        lambda ax: ax.figure.colorbar(scale, ax=ax, shrink=0.7, extend=arrows),
        averages=True,
    )
