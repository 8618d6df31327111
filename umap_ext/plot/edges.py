"""Draw a model's graph over its map, as an image of the weight that crosses each pixel."""

from typing import Any

import numpy as np
from scipy import ndimage, sparse

from umap_ext.plot.axes import Axes
from umap_ext.plot.maps import MAX_SCATTER_POINTS
from umap_ext.plot.models import dot_size, draw_rows, equalized, finish, new_axes, positions, row_colors
from umap_ext.plot.themes import Theme, choose_theme, colormap
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.jit import kernel

type Lines = tuple[Array, Array, Array, Array]  # nodes, and each line's first node, last node and weight

MAX_BUNDLED_EDGES = 30_000  # more show fainter bundles, and take longer
GRID = 256  # cells a side, for the density that bundles edges


def connectivity(
    umap_object: Any,
    edge_bundling: str | None = None,
    edge_cmap: Any = "gray_r",
    show_points: bool = False,
    labels: Any = None,
    values: Any = None,
    theme: str | None = None,
    cmap: Any = "Blues",
    color_key: Any = None,
    color_key_cmap: Any = "Spectral",
    background: Any = "white",
    width: int = 800,
    height: int = 800,
) -> Axes:
    """Draw the edges of a fitted model's graph on its map, as `umap.plot.connectivity` does.

    Parameters
    ----------
    umap_object : a fitted model, or any object with `embedding_` and `graph_`
    edge_bundling : None or "hammer"
        "hammer" bends long edges into bundles. Of more than 30,000 it draws a sample, chosen by weight.
    edge_cmap : str or Colormap, default="gray_r"
        For the weight that crosses a pixel. A `theme` overrides it.
    show_points : bool, default=False
        Draw the rows over the edges.
    labels, values, theme, cmap, color_key, color_key_cmap, background, width, height
        As for `points`.

    Returns
    -------
    matplotlib Axes
    """
    if edge_bundling not in (None, "hammer"):
        raise ValueError(f"edge_bundling must be None or 'hammer', not {edge_bundling!r}")
    style = choose_theme(theme, Theme(cmap, color_key_cmap, background, edge_cmap))
    Y, shades = positions(umap_object), colormap(style.edge_cmap)
    vertices, graph = _graph(umap_object, Y)
    rows = row_colors(Y, np.ones(len(Y), bool), labels, values, color_key, style) if show_points else None
    ax, finite = new_axes(width, height).item(), Y[np.isfinite(Y).all(axis=1)]
    low, spans = finite.min(axis=0), np.ptp(finite, axis=0)
    margins = np.where(spans > 0, spans / 20, 1)
    low, spans = low - margins, spans + 2 * margins
    # In the unit square of the complex plane.
    places = np.where(np.isfinite(vertices), (vertices - low) / spans, np.nan) @ [1, 1j]
    lines = [(places, graph.row, graph.col, graph.data)]
    weights = np.zeros((int(height), int(width)))
    for part in _bundled(places, graph) if edge_bundling else lines:
        _add_lines(weights, *part)
    image, crossed = np.zeros((*weights.shape, 4), np.float32), weights > 0
    levels = equalized(weights[crossed])
    image[crossed] = shades(0.55 * levels if show_points else levels)  # fainter behind points
    (left, bottom), (right, top) = low, low + spans
    ax.imshow(image, origin="lower", extent=(left, right, bottom, top))
    if rows is not None:
        draw_rows(ax, Y, *rows[:2], None if len(Y) > MAX_SCATTER_POINTS else dot_size(len(Y)) / 2)
    ax.set(xlim=(left, right), ylim=(bottom, top))
    return finish(ax, umap_object, style.background)


def _graph(model: Any, Y: Array) -> tuple[Array, sparse.coo_matrix[Any]]:
    """Return the vertices' positions, and each edge once. Under `unique=True`, equal rows are one vertex."""
    if (graph := getattr(model, "graph_", None)) is None:
        raise ValueError(f"This {type(model).__name__} has no graph_, so there are no edges to draw")
    graph = sparse.csr_matrix(graph)
    if graph.shape[0] < len(Y) == len(vertex_of_row := np.ravel(getattr(model, "_unique_inverse_", ()))):
        Y = Y[np.unique(vertex_of_row, return_index=True)[1]]
    if graph.shape != (len(Y), len(Y)):
        raise ValueError(f"graph_ has shape {graph.shape}, but the embedding has {len(Y)} rows")
    if not np.isfinite(Y).all(axis=1).any():
        raise ValueError("No row of the embedding has a finite position")
    return Y, sparse.coo_matrix(sparse.triu(graph + graph.T, 1))


@kernel
def _add_lines(image: Array, nodes: Array, heads: Array, tails: Array, weights: Array) -> None:
    """Add to each pixel the weights of the lines that cross it, times the length that they have in it."""
    height, width = image.shape
    for edge in range(len(heads)):
        start = nodes[heads[edge]]
        way = nodes[tails[edge]] - start
        length = np.hypot(way.real * width, way.imag * height)
        if np.isfinite(length):
            steps = int(length) + 1
            stride, weight = way / steps, weights[edge] * length / steps
            at = start - stride / 2
            for _ in range(steps):
                at += stride
                row, column = min(int(at.imag * height), height - 1), min(int(at.real * width), width - 1)
                image[row, column] += weight


def _bundled(places: Array, graph: sparse.coo_matrix[Any]) -> list[Lines]:
    """Return the short edges as they are, and the long ones as the segments of their bundled paths."""
    long = (abs(places[graph.row] - places[graph.col]) > 3 / GRID) & (graph.data > 0)
    chosen, weights = np.flatnonzero(long), graph.data[long].astype(np.float64)
    if len(chosen) > MAX_BUNDLED_EDGES:
        shares = weights / weights.sum()
        counts = np.random.default_rng(0).multinomial(MAX_BUNDLED_EDGES, shares)
        chosen, weights = chosen[counts > 0], counts[counts > 0] * weights.sum() / MAX_BUNDLED_EDGES
    lines = [(places, graph.row[~long], graph.col[~long], graph.data[~long])]
    if len(chosen):
        straight = np.linspace(places[graph.row[chosen]], places[graph.col[chosen]], 33, axis=1)
        lines.append(_segments(_bundle(straight, weights), weights))
    return lines


def _segments(paths: Array, weights: Array) -> Lines:
    heads = np.arange(paths.size).reshape(paths.shape)[:, :-1].ravel()
    return paths.ravel(), heads, heads + 1, weights.repeat(paths.shape[1] - 1)


def _bundle(paths: Array, weights: Array) -> Array:
    """Kernel density edge bundling: paths move up their own density, under an ever narrower kernel."""
    for bandwidth in np.geomspace(GRID / 40, 1.5, 10):
        _add_lines(density := np.zeros((GRID, GRID)), *_segments(paths, weights))
        up, right = np.gradient(np.log(ndimage.gaussian_filter(density, bandwidth) + 1e-12))
        inner, ways = paths[:, 1:-1], paths[:, 2:] - paths[:, :-2]
        cells = np.array([inner.imag, inner.real]) * GRID - 0.5
        shifts = ndimage.map_coordinates(right + 1j * up, cells, order=1) * bandwidth**2 / GRID  # mean shift
        # Only across a path, or its nodes would slide along it and into the clusters at its ends.
        across = 1j * np.exp(1j * np.angle(ways))
        reach = abs(paths[:, -1:] - paths[:, :1]) / 16
        inner += across * np.clip(2 * (shifts / across).real, -reach, reach)
        for _ in range(3):
            inner[:] = (paths[:, :-2] + 2 * inner + paths[:, 2:]) / 4
        inner[:] = inner.real.clip(0, 0.999) + 1j * inner.imag.clip(0, 0.999)
    return paths
