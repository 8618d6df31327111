"""The graph and the layout, for use on their own. `GeneralizedIndex` is the stage before them."""

from typing import Any

import numpy as np

from umap_ext.bridge.options import TUNING
from umap_ext.data.rows import check_unread
from umap_ext.distances.table import resolve_metric
from umap_ext.graph.checks import check_graph
from umap_ext.graph.fuzzy import build_fuzzy_graph, disconnect
from umap_ext.graph.vertices import locator
from umap_ext.layout.settings import Layout
from umap_ext.neighbors.contract import Neighbors, nearest_of
from umap_ext.neighbors.given import ROUNDING, check_lists
from umap_ext.neighbors.opening import open_space
from umap_ext.parameters import Parameters
from umap_ext.pipeline.layout import lay_out_graph
from umap_ext.pipeline.settings import (
    check_parameters,
    checked_init,
    disconnection_limit,
    hardware,
    layout_settings,
)
from umap_ext.runtime.arrays import Csr, Floats
from umap_ext.runtime.devices import Device
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.seeds import draw_seed

LAYOUT_PARAMETERS = (
    *("spread", "a", "b", "learning_rate", "repulsion_strength", "negative_sample_rate"),
    *("metric", "metric_kwds", "output_metric", "output_metric_kwds"),
    *("n_jobs", "device", "verbose", "tqdm_kwds", "compatibility_layout", *TUNING),
)


def fuzzy_graph(
    indices: Any,
    distances: Any,
    *,
    local_connectivity: float = 1.0,
    set_op_mix_ratio: float = 1.0,
    disconnection_distance: float | None = None,
    n_jobs: int | None = -1,
    device: Device = "cpu",
) -> Csr:
    """Turn lists of nearest neighbours into UMAP's weighted graph, its fuzzy simplicial set.

    Parameters
    ----------
    indices, distances : array-like of shape (n_samples, n_neighbors)
        Each row's neighbours, with or without the row itself. An index of -1 or an infinite distance marks
        a gap.
    local_connectivity, set_op_mix_ratio, n_jobs, device
        As for `UMAP`.
    disconnection_distance : float, optional
        Rows this far apart get no edge.

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)
        Symmetric, with float32 weights up to 1 and an empty diagonal.

    Examples
    --------
    >>> from umap_ext import GeneralizedIndex, fuzzy_graph
    >>> index = GeneralizedIndex([[0.0], [1.0], [5.0]], n_neighbors=2)
    >>> fuzzy_graph(*index.neighbor_graph).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """
    parameters = Parameters(
        local_connectivity=local_connectivity,
        set_op_mix_ratio=set_op_mix_ratio,
        disconnection_distance=disconnection_distance,
        n_jobs=n_jobs,
        device=device,
    )
    check_parameters(parameters)
    neighbors = _self_first(check_lists(indices, distances, "The neighbour graph"))
    undefined = np.zeros(len(neighbors.indices), bool)
    with hardware(parameters):
        neighbors = disconnect(neighbors, disconnection_limit(parameters), undefined, undefined)
        return build_fuzzy_graph(neighbors, local_connectivity, set_op_mix_ratio).edges


def embed_graph(
    graph: Any,
    X: Any = None,
    n_components: int = 2,
    init: Any = "auto",
    min_dist: float = 0.1,
    random_state: Any = None,
    *,
    n_epochs: int | None = None,
    **parameters: Any,
) -> Floats:
    """Lay out any undirected graph as `UMAP` lays out its own.

    Parameters
    ----------
    graph : sparse matrix of shape (n_vertices, n_vertices)
        Symmetric, with weights of 0 or more, where larger means closer. Only their ratios count, and the
        diagonal does not. Separate parts are kept apart, and vertices without an edge lie beside the map.
    X : array-like or sparse matrix of shape (n_vertices, n_features), optional
        A row for each vertex. The rows give the map its overall arrangement, and say where separate parts
        lie. Without them the graph's spectrum does.
    n_components, init, min_dist, random_state, n_epochs
        As for `UMAP`. `init="pca"` needs `X`.
    **parameters
        Any other of `UMAP`'s parameters that a layout uses, such as `spread`, `repulsion_strength`,
        `output_metric`, `n_jobs` or `device`. `metric` says how rows of `X` are compared.

    Returns
    -------
    float32 ndarray of shape (n_vertices, n_components)

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from umap_ext import GeneralizedIndex, embed_graph, fuzzy_graph
    >>> X = load_digits().data
    >>> graph = fuzzy_graph(*GeneralizedIndex(X).neighbor_graph)
    >>> embed_graph(graph, X, random_state=0).shape
    (1797, 2)
    """
    if unknown := [name for name in parameters if name not in LAYOUT_PARAMETERS]:
        raise TypeError(
            f"{unknown[0]} is no parameter of a layout. Those are: {', '.join(LAYOUT_PARAMETERS)}"
        )
    options = Parameters(
        n_components=n_components,
        init=init,
        min_dist=min_dist,
        random_state=random_state,
        n_epochs=n_epochs,
        **parameters,
    )
    if np.ndim(options.n_epochs):
        raise ValueError("n_epochs must be one number, as embed_graph returns one map")
    return layout_of_graph(graph, X, options).positions


def layout_of_graph(graph: Any, X: Any, options: Parameters) -> Layout:
    check_parameters(options)
    with hardware(options):
        edges, locate = check_graph(graph), None
        if X is not None:
            rows = check_unread(X)
            if rows.shape[0] != edges.shape[0]:
                raise ValueError(f"graph has {edges.shape[0]:,} vertices, but X has {rows.shape[0]:,} rows")
            space = open_space(
                rows, resolve_metric(options.metric, options.metric_kwds), options.n_neighbors, None
            )
            locate = locator(space, space.repeats.inverse)
        elif isinstance(options.init, str) and options.init == "pca":
            raise ValueError("init='pca' needs the rows, as X")
        settings = layout_settings(
            options, draw_seed(options.random_state), checked_init(options, edges.shape[0])
        )
        return lay_out_graph(edges, locate, options, settings, Stopwatch(bool(options.verbose)))


def _self_first(neighbors: Neighbors) -> Neighbors:
    """Weights are scaled as in `UMAP`, whose lists start with their own row. Copies may lack theirs."""
    indices, distances = neighbors
    if distances.min() < -ROUNDING * distances.max(where=np.isfinite(distances), initial=0):
        raise ValueError(f"Distances must be 0 or more, but one is {distances.min():g}. Subtract the least.")
    own = np.arange(len(indices), dtype=np.int32)[:, None]
    is_own = (indices == own) & np.isfinite(distances)
    if is_own[:, 0].all():
        return neighbors
    others = indices.shape[1] - int(is_own.any(axis=1).mean() > 0.5)
    indices, distances = nearest_of(indices, np.where(is_own, np.float32(np.inf), distances), others)
    return Neighbors(np.hstack([own, indices]), np.hstack([np.zeros(own.shape, np.float32), distances]))
