"""Draw maps: as dots while those can be told apart, then as an image shaded by density."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from umap_ext.metrics.checks import check_map
from umap_ext.metrics.procrustes import procrustes_align, procrustes_distance
from umap_ext.plot.canvas import Axes, literal, own_axes, pyplot
from umap_ext.plot.colors import GREY, Coloring, choose_coloring
from umap_ext.runtime.arrays import Array

MOST_DOTS = 100_000
FEWEST_CELLS, MOST_CELLS = 100, 1000  # along the longer side of an image
FAINTEST = 0.3  # the opacity of a cell with one row, which must stay visible


def embedding(
    Y: Any,
    labels: Any = None,
    values: Any = None,
    ax: Axes = None,
    *,
    title: str | None = None,
    cmap: Any = "viridis",
    point_size: float | None = None,
    legend: bool = True,
) -> Axes:
    """Draw a map, coloured by label or by value.

    Rows are drawn in random order, so that no class hides another. Above 100,000 rows the map
    becomes an image: a cell shows the label of one of its rows, or their mean value, and is the
    more opaque the more rows it holds.

    Parameters
    ----------
    Y : array-like of shape (n_samples, 2 or more)
        The first two columns are drawn.
    labels : array-like of shape (n_samples,), optional
        Names or numbers. Unlabelled rows, as in `fit`, are grey. More than 24 different numbers
        that are not all whole count as `values`.
    values : array-like of shape (n_samples,), optional
        Quantities, such as a score for each row. Rows with NaN are grey.
    ax : matplotlib Axes, optional
        By default, those of a new figure.
    title : str, optional
    cmap : str or Colormap, default="viridis"
        For `values`, spread from their 1st to their 99th percentile.
    point_size : float, optional
        The area of a dot in square points. Giving it draws dots for any number of rows.
    legend : bool, default=True
        Draw the colour bar, or a legend if it has at most 24 entries.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from umap_ext import plot
    >>> ax = plot.embedding([[0, 0], [1, 2], [3, 1]], labels=["cat", "dog", "cat"])
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['cat', 'dog']
    """
    Y = check_map(Y)
    if Y.shape[1] < 2:
        raise ValueError("Y has one column, and a picture of a map needs two")
    coloring, ax = choose_coloring(len(Y), labels, values, cmap), own_axes(ax, (7.5, 6.5))
    order = coloring.drawing_order()
    if len(Y) > MOST_DOTS and point_size is None:
        _draw_image(ax, Y[order, :2], coloring, order)
    else:
        size = (
            np.clip(_side(ax) ** 2 / 1200 / np.sqrt(len(Y) / 20), 0.7, 30)
            if point_size is None
            else point_size
        )
        colors = _colors(coloring, coloring.values[order], coloring.known[order])
        ax.scatter(*Y[order, :2].T, s=size, c=colors, linewidths=0, rasterized=len(Y) > 5000)
    ax.set(aspect="equal", xticks=[], yticks=[])
    if title is not None:
        ax.set_title(literal(title))
    if legend:
        coloring.explain(ax)
    return ax


def _side(ax: Axes) -> float:
    """Return the shorter side of the axes, in points."""
    return min(ax.bbox.size) * 72 / ax.figure.dpi


def _colors(coloring: Coloring, values: Array, known: Array) -> Array:
    return np.where(known[:, None], coloring.paint(values), GREY)


def _draw_image(ax: Axes, points: Array, coloring: Coloring, order: Array) -> None:
    # Cells of about a pixel each, but not so many that most rows would have one to themselves.
    across = np.clip(min(min(ax.bbox.size), np.sqrt(len(points))), FEWEST_CELLS, MOST_CELLS)
    low, spans = np.array([(column.min(), np.ptp(column)) for column in points.T]).T
    step = (spans.max() or 1) / across
    shape = (np.maximum(spans / step, across / 4) + across / 10).astype(int)
    low -= (shape * step - spans) / 2
    cells = ((points - low) / step).astype(np.intp) @ [1, shape[0]]
    counts = np.bincount(cells, minlength=shape.prod())
    values = coloring.values[order]
    known = coloring.known[order]
    filled, top = np.flatnonzero(counts), np.zeros(len(counts), np.intp)
    np.maximum.at(top, cells, np.arange(len(cells)))
    shown = values[top[filled]]
    if coloring.span:
        sums, sizes = (np.bincount(cells, weights)[filled] for weights in (np.where(known, values, 0), known))
        shown = sums / np.maximum(sizes, 1)
    crowding = np.log(counts[filled])
    dense = np.percentile(crowding, 98)
    image = np.zeros((len(counts), 4), np.float32)
    image[filled, :3] = _colors(coloring, shown, known[top[filled]])
    image[filled, 3] = np.interp(crowding, [0, dense], [FAINTEST, 1]) if dense else 1
    extent = np.column_stack([low, low + shape * step]).ravel()
    ax.imshow(image.reshape(shape[1], shape[0], 4), origin="lower", extent=extent)


def aligned_maps(
    maps: Mapping[Any, Any] | Sequence[Any],
    labels: Any = None,
    values: Any = None,
    axes: Any = None,
    **options: Any,
) -> Array:
    """Draw maps of the same rows side by side, each turned and scaled to match the first.

    Parameters
    ----------
    maps : dict from title to map, or sequence of maps
        Each title after the first gains that map's Procrustes distance from the first.
    labels, values : array-like of shape (n_samples,), optional
    axes : sequence of matplotlib Axes, optional
        One for each map. By default, those of a new figure.
    **options
        For `embedding`.

    Returns
    -------
    ndarray of matplotlib Axes

    Examples
    --------
    >>> from umap_ext import plot
    >>> axes = plot.aligned_maps({"a": [[0, 0], [1, 0], [0, 2]], "b": [[0, 0], [0, 1], [2, 0]]})
    >>> axes[1].get_title().splitlines()
    ['b', 'Procrustes distance 0.000']
    """
    titled = dict(maps) if isinstance(maps, Mapping) else {f"map {n}": Y for n, Y in enumerate(maps, 1)}
    if not titled:
        raise ValueError("maps is empty")
    (title, first), *others = titled.items()
    panels = [(str(title), check_map(first))] + [
        (f"{name}\nProcrustes distance {procrustes_distance(first, Y):.3f}", procrustes_align(Y, first))
        for name, Y in others
    ]
    if axes is None:
        axes = pyplot().subplots(1, len(panels), figsize=(4 * len(panels) + 1, 4.5), layout="constrained")[1]
    axes, legend = np.ravel(axes), options.pop("legend", True)
    if len(axes) != len(panels):
        raise ValueError(f"There are {len(panels)} maps but {len(axes)} axes")
    for ax, (title, Y) in zip(axes, panels, strict=True):
        embedding(Y, labels, values, ax, title=title, legend=legend and ax is axes[-1], **options)
    across, up = np.array([(ax.get_xlim(), ax.get_ylim()) for ax in axes]).transpose(1, 0, 2)
    for ax in axes:
        ax.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
    return axes
