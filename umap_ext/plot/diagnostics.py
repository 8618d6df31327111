"""Colour a map by what its rows are like in their own space."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from umap_ext.data.rows import as_dense, check_rows
from umap_ext.metrics.checks import check_count
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.plot.axes import Axes
from umap_ext.plot.maps import MAX_SCATTER_POINTS
from umap_ext.plot.models import color_scale, dot_size, draw_rows, finish, new_axes, positions
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.threads import for_blocks, serial_blas, thread_count

TITLES = {
    "pca": "Three principal components as RGB",
    "ica": "Three independent components as RGB",
    "vq": "Distances to three k-means centres as RGB",
    "local_dim": "Local dimension",
    "neighborhood": "Neighbours kept (Jaccard index)",
}


def diagnostic(
    umap_object: Any,
    diagnostic_type: str = "pca",
    nhood_size: int = 15,
    local_variance_threshold: float = 0.8,
    ax: Axes | None = None,
    cmap: Any = "viridis",
    point_size: float | None = None,
    background: Any = "white",
    width: int = 800,
    height: int = 800,
    return_diagnostics: bool = False,
    plot_result: bool = True,
) -> Any:
    """Colour a fitted model's map to show what it keeps of the rows, as `umap.plot.diagnostic` does.

    Parameters
    ----------
    umap_object : a fitted model, or any object with `embedding_` and its rows as `_raw_data`
    diagnostic_type : str, default="pca"
        "pca", "ica" and "vq" give each row an RGB colour, which changes smoothly where the map keeps the
        global structure. "neighborhood" is the Jaccard index of a row's neighbours in the data and the map.
        "local_dim" is the number of principal components of a row's `n_neighbors` neighbours that stay within
        `local_variance_threshold` together, or -1 if all do. "all" draws the five on a new figure.
    nhood_size : int, default=15
        For "neighborhood". It counts the row itself.
    local_variance_threshold : float, default=0.8
    ax : matplotlib Axes, optional
    cmap : str or Colormap, default="viridis"
        For "local_dim" and "neighborhood", spread from the 5th to the 95th percentile.
    point_size : float, optional
        The area of a dot in square points. Giving it draws dots for any number of rows.
    background, width, height
        As for `points`.
    return_diagnostics : bool, default=False
        Return the rows' colours or numbers, or for "all" a dict of them.
    plot_result : bool, default=True

    Returns
    -------
    The axes (for "all" the last ones), the diagnostics, both as a tuple, or None: whichever were asked for.
    """
    if diagnostic_type not in (*TITLES, "all"):
        raise ValueError(
            f"diagnostic_type must be one of {', '.join(TITLES)} or all, not {diagnostic_type!r}"
        )
    if not 0 <= local_variance_threshold <= 1:
        raise ValueError(f"local_variance_threshold must be from 0 to 1, not {local_variance_threshold!r}")
    if point_size is not None and not point_size >= 0:
        raise ValueError(f"point_size must be at least 0, not {point_size!r}")
    Y, every = positions(umap_object), diagnostic_type == "all"
    found = {
        kind: _measure(kind, umap_object, Y, nhood_size, local_variance_threshold)
        for kind in (TITLES if every else [diagnostic_type])
    }
    result = found if every else found[diagnostic_type]
    if not plot_result:
        return result if return_diagnostics else None
    if every:
        *axes, spare = new_axes(1.25 * width, 1.25 * height, 3, 2).flat
        spare.remove()
        if point_size is not None or len(Y) <= MAX_SCATTER_POINTS:
            point_size = (dot_size(len(Y)) if point_size is None else point_size) / 4
    else:
        has_bar = found[diagnostic_type].ndim == 1
        axes = [new_axes(1.1 * width if has_bar else width, height).item() if ax is None else ax]
    for panel, (kind, data) in zip(axes, found.items(), strict=True):
        if data.ndim == 2:
            draw_rows(panel, Y, np.arange(len(Y)), data, point_size)
        else:
            draw_rows(panel, Y, data, scale := color_scale(cmap, data, clipped=5), point_size)
            panel.figure.colorbar(scale, ax=panel)
        finish(panel, umap_object, background).set_title(TITLES[kind])
    return (axes[-1], result) if return_diagnostics else axes[-1]


def _measure(kind: str, model: Any, Y: Array, nhood_size: int, threshold: float) -> Array:
    if kind == "neighborhood":
        if check_count("nhood_size", nhood_size) > (count := np.isfinite(Y).all(axis=1).sum()):
            raise ValueError(f"nhood_size={nhood_size} is more than the {count} rows on the map")
        return _jaccard(_neighbors(model, len(Y), nhood_size), Y)
    rows = _rows(model, len(Y))
    if kind == "local_dim":
        neighbors = _neighbors(model, len(Y), min(getattr(model, "n_neighbors", nhood_size), len(Y)))
        return _local_dimensions(rows, neighbors, threshold)
    found, colors = _three_coordinates(rows, kind), np.zeros((len(Y), 3))
    colors[:, : found.shape[1]] = found
    colors -= colors.min()
    return colors / np.where(colors.any(axis=0), colors.max(axis=0), 1)


def _rows(model: Any, count: int) -> Rows:
    if (rows := getattr(model, "_raw_data", None)) is None:
        raise ValueError(
            f"This diagnostic needs the fitted rows, which this {type(model).__name__} does not keep. "
            "Give them to it as `model._raw_data = X`"
        )
    rows = check_rows(rows)
    if rows.shape[0] < count == len(vertex_of_row := np.ravel(getattr(model, "_unique_inverse_", ()))):
        rows = rows[vertex_of_row]
    if rows.shape[0] != count:
        raise ValueError(f"_raw_data has {rows.shape[0]} rows, but the embedding has {count}")
    return rows


def _neighbors(model: Any, count: int, k: int) -> Array:
    """Take the model's own lists if they are whole and long enough, or else search under its metric."""
    known = getattr(model, "_knn_indices", None)
    if known is not None and len(known) == count and known.shape[1] >= k and known[:, :k].min() >= 0:
        return known[:, :k]
    metric, kwds = getattr(model, "metric", "euclidean"), getattr(model, "metric_kwds", None)
    return GeneralizedIndex(_rows(model, count), k, metric, kwds, random_state=0).neighbor_graph.indices


def _three_coordinates(rows: Rows, kind: str) -> Array:
    """There are fewer if the rows span fewer dimensions."""
    from sklearn.cluster import KMeans  # slow to import, and the other plots do without them
    from sklearn.decomposition import PCA, FastICA

    if kind == "vq":
        return KMeans(min(3, rows.shape[0]), random_state=0).fit_transform(rows)
    rows = as_dense(rows) if min(rows.shape) <= 3 else rows
    scores = PCA(min(3, *rows.shape), random_state=0).fit_transform(rows)
    scores = scores[:, scores.std(axis=0) > 1e-6 * scores.std()]
    # ICA starts by reducing the rows to these components anyway, and takes no sparse ones.
    return FastICA(random_state=0).fit_transform(scores) if kind == "ica" and scores.size else scores


def _jaccard(neighbors: Array, Y: Array) -> Array:
    k, result = neighbors.shape[1], np.full(len(Y), np.nan)
    finite = np.flatnonzero(np.isfinite(Y).all(axis=1))
    tree = KDTree(Y[finite])
    rows = finite[tree.indices]  # in the tree's order, a query finds its part of the tree in the cache
    on_map = finite[tree.query(Y[rows], range(1, k + 1), workers=thread_count())[1]]
    shared = (np.diff(np.sort(np.hstack([neighbors[rows], on_map]))) == 0).sum(axis=1)
    result[rows] = shared / (2 * k - shared)
    return result


@serial_blas
def _local_dimensions(rows: Rows, neighbors: Array, threshold: float) -> Array:
    k = neighbors.shape[1]

    def measure(start: int, stop: int) -> Array:
        ids = neighbors[start:stop]
        # Offsets from one of the neighbours lose no digits to a large mean, and are exactly 0 for copies.
        offsets = rows[ids.ravel()].astype(np.float64) - rows[ids[:, 0].repeat(k)]
        products = _inner_products(offsets, k)
        products -= products.mean(axis=1, keepdims=True)
        products -= products.mean(axis=2, keepdims=True)
        explained = np.linalg.eigvalsh(products)[:, ::-1].clip(0).cumsum(axis=1)
        beyond = explained > threshold * explained[:, -1:]
        return np.where(beyond.any(axis=1), beyond.argmax(axis=1), -1)

    block = 2**19 // (k * max(k, rows.size // rows.shape[0]))
    return np.concatenate(for_blocks(measure, len(neighbors), block))


def _inner_products(rows: Rows, k: int) -> Array:
    """Return the Gram matrix of each `k` consecutive rows."""
    if isinstance(rows, np.ndarray):
        groups = rows.reshape(-1, k, rows.shape[1])
        return groups @ groups.mT
    # Each group gets columns of its own, so that the product has no entry between groups.
    cells, products = rows.tocoo(), np.zeros((rows.shape[0], k))
    keys = cells.row.astype(np.int64) // k * rows.shape[1] + cells.col
    used, columns = np.unique(keys, return_inverse=True)
    apart = sparse.csr_matrix((cells.data, (cells.row, columns)), (rows.shape[0], len(used)))
    cells = (apart @ apart.T).tocoo()
    products[cells.row, cells.col % k] = cells.data
    return products.reshape(-1, k, k)
