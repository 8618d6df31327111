"""From the labels or values of rows to their colours."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from umap_ext.data.targets import UNLABELLED, Labels
from umap_ext.metrics.checks import check_labels
from umap_ext.plot.axes import Axes, add_legend
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require

GREY = (0.82, 0.82, 0.82)
BACKGROUND, GREY_OVER_BACKGROUND = (0.85, 0.85, 0.85), (0.3, 0.3, 0.3)
MAX_LEGEND_ENTRIES = 24


class Coloring(NamedTuple):
    values: Array  # one for each row
    known: Array  # the other rows are grey, and lie underneath
    colormap: Callable[[Array], Array]  # from values to RGB
    draw_legend: Callable[[Axes], object]  # or the colour bar
    classes: Sequence[str] = ()  # in the order of the legend, if the values are places among them
    span: tuple[float, float] | None = None  # the ends of the colour bar, if the values are quantities
    grey: tuple[float, float, float] = GREY

    def colors(self, rows: Array) -> Array:
        return np.where(self.known[rows, None], self.colormap(self.values[rows]), self.grey)

    def drawing_order(self) -> Array:
        """Put grey rows first, and the rest at random so that no class hides another."""
        order = np.random.default_rng(0).permutation(len(self.known))
        return order[np.argsort(self.known[order], kind="stable")]


def palette(count: int) -> Array:
    """Return `count` RGB colours that are as easy to tell apart as that number allows."""
    maps = require("matplotlib", "plot").colormaps
    if count <= 20:
        colors = maps["tab20"](np.r_[0:20:2, 1:20:2])[:, :3]
        colors[17] = 0.1, 0.1, 0.3  # in place of a light grey, which would pass for unlabelled
        return colors[:count]
    # Steps of the golden ratio put classes with neighbouring numbers far apart in colour.
    return maps["turbo"](np.arange(count) * 0.618034 % 1)[:, :3]


def choose_coloring(
    count: int, labels: Any, values: Any, cmap: Any, has_background: bool = False
) -> Coloring:
    grey = GREY_OVER_BACKGROUND if has_background else GREY
    if labels is not None and values is not None:
        raise ValueError("Give labels or values to colour by, not both")
    if values is not None:
        return _by_value(count, values, cmap)._replace(grey=grey)
    if labels is None:
        return Coloring(np.zeros(count, int), np.ones(count, bool), palette(1).__getitem__, lambda ax: None)
    read = check_labels(labels, count)
    numbers = _as_numbers(read.classes)
    if numbers is not None and len(numbers) > MAX_LEGEND_ENTRIES and (numbers != numbers.round()).any():
        return _by_value(count, np.append(numbers, np.nan)[read.codes], cmap)._replace(grey=grey)
    return _by_label(read, read.classes if numbers is None else numbers.tolist(), grey)


def _as_numbers(classes: list[Any]) -> Array | None:
    """Read the classes as numbers if they all are, also as the text of a table's cells."""
    try:
        return np.array(classes, np.float64)
    except ValueError, OverflowError:
        return None


def _name(label: object) -> str:
    # A column of whole numbers turns to floats once a cell is missing.
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def _by_label(read: Labels, keys: list[Any], grey: tuple[float, float, float]) -> Coloring:
    known, order = read.codes != UNLABELLED, range(len(keys))
    try:
        ranked = sorted(order, key=keys.__getitem__)
    except TypeError:  # names and numbers together have no order
        ranked = list(order)
    classes, colors = [_name(read.classes[code]) for code in ranked], np.vstack([palette(len(ranked)), grey])

    def draw_legend(ax: Axes) -> None:
        names = classes if known.all() else [*classes, "unlabelled"]
        if len(names) <= MAX_LEGEND_ENTRIES:
            line = require("matplotlib.lines", "plot").Line2D
            dots = [line([], [], color=color, marker="o", linestyle="") for color in colors[: len(names)]]
            add_legend(ax, dots, names)

    places = np.append(np.argsort(ranked), UNLABELLED)[read.codes]
    return Coloring(places, known, colors.__getitem__, draw_legend, classes, grey=grey)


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
    # The extreme values share the colours of the ends, so that outliers cannot flatten the rest.
    least, low, high, most = np.percentile(values[known], [0, 1, 99, 100], method="nearest")
    low, high = (low, high) if low < high else (least, most)
    scale.set_clim((low, high) if low < high else (low - 1, high + 1))
    arrows = ("neither", "min", "max", "both")[int(least < low) + 2 * int(most > high)]
    return Coloring(
        values,
        known,
        lambda shown: scale.to_rgba(shown)[:, :3],
        lambda ax: ax.figure.colorbar(scale, ax=ax, shrink=0.7, extend=arrows),
        span=scale.get_clim(),
    )
