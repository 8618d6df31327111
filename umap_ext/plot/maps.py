"""Draw maps: as a scatter plot while the points can be told apart, then as an image shaded by density."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from umap_ext.metrics.checks import check_map
from umap_ext.metrics.procrustes import procrustes_align, procrustes_distance
from umap_ext.plot.axes import MAP_SIZE, Axes, ensure_axes, scatter, style_map, subplots
from umap_ext.plot.colors import BACKGROUND, Coloring, choose_coloring
from umap_ext.runtime.arrays import Array

MAX_SCATTER_POINTS = 100_000


def embedding(
    Y: Any,
    labels: Any = None,
    values: Any = None,
    ax: Axes | None = None,
    *,
    title: str | None = None,
    cmap: Any = "viridis",
    point_size: float | None = None,
    legend: bool = True,
    background: Any = None,
) -> Axes:
    """Draw a map, coloured by label or by value.

    Rows are drawn in random order, so that no class hides another. Above 100,000 rows the map
    becomes an image: a pixel shows the label of one of its rows, or their mean value, and is the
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
    background : array-like of shape (n_fitted, 2 or more), optional
        A fitted map, drawn in light grey beneath `Y`, its new rows. Unlabelled rows are then dark grey.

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
    background = None if background is None else check_map(background, "background")
    if Y.shape[1] < 2 or (background is not None and background.shape[1] < 2):
        raise ValueError("Y has one column, and a picture of a map needs two")
    coloring, ax = (
        choose_coloring(len(Y), labels, values, cmap, background is not None),
        ensure_axes(ax, MAP_SIZE),
    )
    if background is not None:
        grey = choose_coloring(len(background), None, None, cmap)
        _draw(ax, background, grey._replace(known=~grey.known, grey=BACKGROUND), point_size)
    _draw(ax, Y, coloring, point_size)
    if background is not None:  # an image sets the limits to its own
        ax.update_datalim(np.vstack([background[:, :2], Y[:, :2]]))
        ax.autoscale()
    style_map(ax, title)
    if legend:
        coloring.draw_legend(ax)
    return ax


def _draw(ax: Axes, Y: Array, coloring: Coloring, point_size: float | None) -> None:
    order = coloring.drawing_order()
    if len(Y) > MAX_SCATTER_POINTS and point_size is None:
        draw_image(ax, Y[order, :2], coloring, order)
    else:
        side = min(ax.bbox.size) * 72 / ax.figure.dpi  # in points
        size = np.clip(side**2 / 1200 / np.sqrt(len(Y) / 20), 0.7, 30) if point_size is None else point_size
        scatter(ax, Y[order], s=size, c=coloring.colors(order))


def draw_image(ax: Axes, points: Array, coloring: Coloring, order: Array) -> None:
    """Bin the `points`, which are the map's rows in the drawing `order`."""
    # Bins of about a pixel each, but not so many that most rows would have one to themselves.
    resolution = np.clip(min(min(ax.bbox.size), np.sqrt(len(points))), 100, 1000)
    low, spans = np.array([(column.min(), np.ptp(column)) for column in points.T]).T
    step = (spans.max() or 1) / resolution
    shape = (np.maximum(spans / step, resolution / 4) + resolution / 10).astype(int)
    low -= (shape * step - spans) / 2
    bins = ((points - low) / step).astype(np.intp) @ [1, shape[0]]
    counts = np.bincount(bins, minlength=shape.prod())
    filled, top = np.flatnonzero(counts), np.zeros(len(counts), np.intp)
    np.maximum.at(top, bins, np.arange(len(bins)))
    image = np.zeros((len(counts), 4), np.float32)
    image[filled, :3] = coloring.colors(order[top[filled]])
    if coloring.span:
        known = coloring.known[order]
        sums, sizes = np.bincount(bins, np.where(known, coloring.values[order], 0)), np.bincount(bins, known)
        valued = np.flatnonzero(sizes)
        image[valued, :3] = coloring.colormap(sums[valued] / sizes[valued])
    density = np.log(counts[filled])
    opaque_from = np.percentile(density, 98)
    image[filled, 3] = np.interp(density, [0, opaque_from], [0.3, 1]) if opaque_from else 1  # one row shows
    right, upper = low + shape * step
    ax.imshow(image.reshape(shape[1], shape[0], 4), origin="lower", extent=(low[0], right, low[1], upper))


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
        axes = subplots(1, len(panels), (4 * len(panels) + 1, 4.5))
    axes, legend = np.ravel(axes), options.pop("legend", True)
    if len(axes) != len(panels):
        raise ValueError(f"There are {len(panels)} maps but {len(axes)} axes")
    for ax, (title, Y) in zip(axes, panels, strict=True):
        embedding(Y, labels, values, ax, title=title, legend=legend and ax is axes[-1], **options)
    x, y = np.array([(ax.get_xlim(), ax.get_ylim()) for ax in axes]).transpose(1, 0, 2)
    for ax in axes:
        ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
    return axes
