"""`points` and `show`, with the signatures of `umap.plot`, and what every picture of a model shares."""

import contextlib
import sys
import tempfile
import webbrowser
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from umap_ext.data.targets import is_missing
from umap_ext.plot.axes import Axes, escape_math, plain_legend, scatter
from umap_ext.plot.colors import GREY, Coloring, choose_coloring
from umap_ext.plot.interactive import InteractiveMap
from umap_ext.plot.maps import MAX_SCATTER_POINTS, draw_image
from umap_ext.plot.themes import Theme, choose_theme, colormap
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require
from umap_ext.upstream.redirection import original

LEGEND_ROWS, LEGEND_COLUMNS = 30, 4


def points(
    umap_object: Any,
    points: Any = None,
    labels: Any = None,
    values: Any = None,
    theme: str | None = None,
    cmap: Any = "Blues",
    color_key: Any = None,
    color_key_cmap: Any = "Spectral",
    background: Any = "white",
    width: int = 800,
    height: int = 800,
    show_legend: bool = True,
    subset_points: Any = None,
    ax: Axes | None = None,
    alpha: float | None = None,
) -> Axes:
    """Draw a fitted model's map, as `umap.plot.points` does.

    Parameters
    ----------
    umap_object : a fitted model, or any object with `embedding_`
    points : array-like of shape (n_samples, 2), optional
        Positions to draw instead of the model's, such as those from `transform`.
    labels, values : array-like of shape (n_samples,), optional
        Classes or quantities to colour by. Rows with None or NaN are grey.
    theme : str, optional
        "blue", "red", "green", "fire", "viridis", "inferno", "darkblue", "darkred" or "darkgreen".
        It overrides `cmap`, `color_key_cmap` and `background`.
    cmap : str or Colormap, default="Blues"
        For `values`. With nothing to colour by, dots take its middle, and an image shows density in it.
    color_key : dict, Series or sequence, optional
        The colour of each label, by label or in the labels' sorted order.
    color_key_cmap : str or Colormap, default="Spectral"
        Without a `color_key`, the labels' colours are spread evenly over it.
    background : colour, default="white"
    width, height : int, default=800
        Of a new figure, in pixels.
    show_legend : bool, default=True
        For up to 120 labels.
    subset_points : array-like of bool, of shape (n_samples,), optional
        The rows to draw.
    ax : matplotlib Axes, optional
    alpha : float, optional
        Opacity, from 0 to 1.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> from umap_ext import plot
    >>> model = SimpleNamespace(embedding_=[[0, 0], [1, 2], [3, 1]])
    >>> ax = plot.points(model, labels=["dog", "cat", "dog"], theme="fire")
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['cat', 'dog']
    """
    style, Y = choose_theme(theme, Theme(cmap, color_key_cmap, background)), positions(umap_object, points)
    if alpha is not None and not 0 <= alpha <= 1:
        raise ValueError(f"alpha must be from 0 to 1, not {alpha!r}")
    subset = np.ones(len(Y), bool) if subset_points is None else np.asarray(subset_points)
    if subset.shape != (len(Y),) or not np.isin(subset, (0, 1)).all():
        raise ValueError(f"subset_points must hold True or False for each of {len(Y)} rows")
    subset = subset.astype(bool)
    shown, colors, names = row_colors(Y, subset, labels, values, color_key, style)
    ax = new_axes(width, height).item() if ax is None else ax
    draw_rows(ax, Y[subset], shown, colors, alpha=alpha)
    if show_legend and 0 < len(names) <= LEGEND_ROWS * LEGEND_COLUMNS:
        patches = [require("matplotlib.patches", "plot").Patch(color=color) for color in colors[: len(names)]]
        plain_legend(ax, patches, names, ncols=-(-len(names) // LEGEND_ROWS)).set_in_layout(False)
    return finish(ax, umap_object, style.background)


def show(plot_to_show: Any) -> None:
    """Show matplotlib axes, a page from `interactive`, or a plot from `umap.plot.interactive`."""
    pyplot = require("matplotlib.pyplot", "plot")
    panels = plot_to_show.flat if isinstance(plot_to_show, np.ndarray) else [plot_to_show]
    if any(isinstance(each, pyplot.Axes) for each in panels):
        pyplot.show()
    elif isinstance(plot_to_show, InteractiveMap) and "ipykernel" in sys.modules:
        require("IPython.display", "plot").display(plot_to_show)
    elif isinstance(plot_to_show, InteractiveMap):
        plot_to_show.save(path := Path(tempfile.mkdtemp(prefix="umap_ext-"), "map.html"))
        webbrowser.open(path.as_uri())
    elif type(plot_to_show).__module__.startswith(("bokeh.", "holoviews.")):
        original("umap.plot", "show")(plot_to_show)
    else:
        raise ValueError(f"show takes what a plotting function returned, not a {type(plot_to_show).__name__}")


def positions(model: Any, given: Any = None) -> Array:
    """They may hold NaN, which umap-learn gives to disconnected rows."""
    for name in ("embedding_", "embedding"):
        given = getattr(model, name, None) if given is None else given
    if given is None:
        raise ValueError(
            f"This {type(model).__name__} has no embedding_. Pass a fitted model, or draw an array of "
            "positions with umap_ext.plot.embedding"
        )
    if (Y := np.asarray(given, np.float64)).shape[1:] != (2,):
        raise ValueError(f"This plot needs a 2D embedding, not one of shape {Y.shape}")
    return Y


def new_axes(width: float, height: float, rows: int = 1, columns: int = 1) -> Array:
    """Single axes get no layout engine, which would make a program's own `tight_layout` fail."""
    if not (width >= 1 and height >= 1):
        raise ValueError(f"width and height must be at least 1 pixel, not {width!r} and {height!r}")
    pyplot, layout = require("matplotlib.pyplot", "plot"), "constrained" if rows * columns > 1 else None
    size = np.divide((width, height), pyplot.rcParams["figure.dpi"])
    return pyplot.subplots(rows, columns, figsize=size, layout=layout, squeeze=False)[1]


def color_scale(cmap: Any, values: Array, clipped: float = 0) -> Any:
    """Return a ScalarMappable over the finite `values`, less a percentage at each end."""
    scale, finite = require("matplotlib.cm", "plot").ScalarMappable(cmap=colormap(cmap)), np.isfinite(values)
    if finite.any():
        low, high = np.percentile(values[finite], [clipped, 100 - clipped])
        scale.set_clim((low, high) if low < high else (low - 1, high + 1))
    return scale


def equalized(amounts: Array) -> Array:
    """Histogram equalisation: each amount becomes the share of amounts that are no larger."""
    _, places, counts = np.unique(amounts, return_inverse=True, return_counts=True)
    return counts.cumsum()[places] / len(amounts)


def row_colors(
    Y: Array, subset: Array, labels: Any, values: Any, color_key: Any, style: Theme
) -> tuple[Array, Any, list[Any]]:
    """Return the `values` and `colors` with which `draw_rows` draws the subset, and its labels' names."""
    if values is not None:
        values = choose_coloring(len(Y), labels, values, colormap(style.cmap)).values[subset]
        return values, color_scale(style.cmap, values), []
    if labels is not None:
        # As objects, or a missing label would become text among strings, and make whole numbers floats.
        if np.ma.is_masked(labels) or not isinstance(getattr(labels, "dtype", None), np.dtype):
            labels = np.asarray(labels.tolist() if hasattr(labels, "tolist") else labels, object)
        labels = np.asarray(labels)
        if labels.shape not in ((len(Y),), (len(Y), 1)):
            raise ValueError(f"labels must hold one for each of {len(Y)} rows, not have shape {labels.shape}")
        codes, names = _classes(labels.ravel()[subset])
        return codes, np.vstack([_label_colors(names, color_key, style.color_key_cmap), (*GREY, 1)]), names
    Y = Y[subset]
    if (finite := np.isfinite(Y).all(axis=1)).sum() <= MAX_SCATTER_POINTS:
        return np.zeros(len(Y), int), colormap(style.cmap)([0.5]), []
    cells = np.zeros(len(Y), int)
    for column in Y[finite].T:
        cells[finite] = 400 * cells[finite] + np.interp(column, (column.min(), column.max()), (0, 399))
    counts = np.bincount(cells)
    shares = equalized(counts[counts > 0])[(counts > 0).cumsum()[cells] - 1]
    return shares, color_scale(style.cmap, np.array([0, 1])), []


def _classes(labels: Array) -> tuple[Array, list[Any]]:
    """Return codes and sorted names. Unlike in `fit`, -1 is a class, since a `color_key` counts on that."""
    distinct, places = (labels, ...) if labels.dtype == object else np.unique(labels, return_inverse=True)
    names = [name for name in dict.fromkeys(distinct) if not is_missing(name)]
    with contextlib.suppress(TypeError):  # names and numbers together have no order
        names = sorted(names)
    codes = {name: code for code, name in enumerate(names)}
    return np.array([codes.get(name, -1) for name in distinct], int)[places], names


def _label_colors(names: list[Any], color_key: Any, cmap: Any) -> Array:
    if color_key is None:
        return colormap(cmap)(np.linspace(0, 1, len(names)))
    if isinstance(color_key, str) or callable(color_key):
        raise ValueError("color_key must be a dict or a list of colours. A colour map goes in color_key_cmap")
    if hasattr(color_key, "to_dict") and list(color_key.keys()) != list(range(len(color_key))):
        color_key = color_key.to_dict()  # a pandas Series that is indexed by label
    if isinstance(color_key, Mapping):
        if absent := [str(name) for name in names if name not in color_key]:
            raise ValueError(f"color_key has no colour for these labels: {', '.join(absent[:10])}")
        color_key = [color_key[name] for name in names]
    if len(color_key) < len(names):
        raise ValueError(f"color_key has {len(color_key)} colours for {len(names)} labels")
    return require("matplotlib.colors", "plot").to_rgba_array(list(color_key)[: len(names)])


def draw_rows(
    ax: Axes, Y: Array, values: Array, colors: Any, size: float | None = None, alpha: float | None = None
) -> None:
    """`colors` is a ScalarMappable for the `values`, or a table of colours in which -1 means unlabelled."""
    if table := isinstance(colors, np.ndarray):
        coloring = Coloring(values, values >= 0, lambda codes: colors[codes, :3], id)
    else:
        coloring = Coloring(values, np.isfinite(values), lambda shown: colors.to_rgba(shown)[:, :3], id)
        coloring = coloring._replace(span=colors.get_clim())
    order = coloring.drawing_order()
    order = order[np.isfinite(Y).all(axis=1)[order]]
    if len(order) > MAX_SCATTER_POINTS and size is None:
        draw_image(ax, Y[order], coloring, order)
        ax.images[-1].set_alpha(alpha)
    else:
        # The dots of `umap.plot` have an outline one point wide, and ours have none.
        size = (np.sqrt(dot_size(len(order)) if size is None else size) + 1) ** 2
        if table:
            scatter(ax, Y[order], s=size, alpha=alpha, c=colors[values[order]])
        else:  # the dots keep their values, for a colour bar of the user's
            scale = {"cmap": colors.cmap, "norm": colors.norm, "plotnonfinite": True}
            scatter(ax, Y[order], s=size, alpha=alpha, c=values[order], **scale)


def dot_size(count: int) -> float:
    return 100 / max(count, 1) ** 0.5


def finish(ax: Axes, model: Any, background: Any) -> Axes:
    """Set the background, and write in a corner those of the main parameters that the model has."""
    ax.set(xticks=[], yticks=[], aspect="auto", facecolor="none" if background is None else background)
    found = {name: getattr(model, name, None) for name in ("metric", "n_neighbors", "min_dist")}
    parts = [
        f"{name}={getattr(value, '__name__', value)}"
        for name, value in found.items()
        if value not in (None, "euclidean")
    ]
    if parts:
        *rgb, opacity = require("matplotlib.colors", "plot").to_rgba(ax.get_facecolor())
        color = "white" if opacity and np.mean(rgb) < 0.5 else "black"
        text = escape_math("UMAP: " + ", ".join(parts))
        ax.text(0.99, 0.01, text, transform=ax.transAxes, ha="right", color=color, in_layout=False)
    return ax
