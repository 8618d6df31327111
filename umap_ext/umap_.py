"""The functions of `umap.umap_`, with its signatures, on our stages. Any other name is fetched from it."""

import inspect
from typing import Any

import numpy as np
from scipy import sparse

import umap_ext
from umap_ext.distances.table import metric_info
from umap_ext.graph.fuzzy import directed_graph, symmetrise
from umap_ext.graph.memberships import memberships
from umap_ext.graph.radii import neighbor_distances
from umap_ext.layout.curve import fit_curve
from umap_ext.neighbors.given import check_lists
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.parameters import Parameters
from umap_ext.pipeline.stages import layout_of_graph
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.threads import use_threads
from umap_ext.upstream.redirection import original

__all__ = [
    "find_ab_params",
    "fuzzy_simplicial_set",
    "nearest_neighbors",
    "simplicial_set_embedding",
    "smooth_knn_dist",
]
INT32_MIN, INT32_MAX = -(2**31) + 1, 2**31 - 2


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return umap_ext.UMAP if name == "UMAP" else original("umap.umap_", name)


def _by_umap_learn(name: str, arguments: dict[str, Any]) -> Any:
    """Pass on only what differs from our defaults, since an older release has fewer parameters."""
    ours = inspect.signature(globals()[name]).parameters
    given = {
        key: value for key, value in arguments.items() if key not in ours or value is not ours[key].default
    }
    return original("umap.umap_", name)(**given)


def find_ab_params(spread: float, min_dist: float) -> tuple[float, float]:
    """Return the `a` and `b` that `UMAP` takes from `spread` and `min_dist`."""
    curve = fit_curve(float(min_dist), float(spread))
    return curve.a, curve.b


def nearest_neighbors(
    X: Any,
    n_neighbors: int,
    metric: Any,
    metric_kwds: dict[str, Any] | None,
    angular: bool,
    random_state: Any,
    low_memory: bool = True,
    use_pynndescent: bool = True,
    n_jobs: int | None = -1,
    compatibility_layout: bool = True,
    verbose: bool = False,
    nearest_neighbor_backend: Any = "auto",
    graph_only: bool = False,
) -> tuple[Ids, Floats, Any]:
    """Return each row's neighbours, their distances and a `GeneralizedIndex`: a value for `precomputed_knn`.

    A metric that is a function goes to umap-learn, since some put a row far from itself on purpose.
    """
    if callable(metric):
        return _by_umap_learn("nearest_neighbors", locals())
    index = GeneralizedIndex(
        X,
        n_neighbors,
        metric,
        metric_kwds,
        nearest_neighbor_backend="auto" if metric == "precomputed" else nearest_neighbor_backend,
        pynndescent_kwds={"low_memory": bool(low_memory), "angular_trees": bool(angular)},
        random_state=random_state,
        n_jobs=n_jobs,
    )
    indices, distances = index.neighbor_graph
    kept = None if graph_only or metric == "precomputed" else index
    return np.where(np.isinf(distances), np.int32(-1), indices), distances.copy(), kept


def smooth_knn_dist(
    distances: Array,
    k: float,
    n_iter: int = 64,
    local_connectivity: float = 1.0,
    bandwidth: float = 1.0,
    compatibility_layout: bool = True,
) -> tuple[Floats, Floats]:
    """Return each row's bandwidth sigma and its offset rho, from its sorted distances to `k` neighbours."""
    if np.ndim(distances) != 2 or (k, bandwidth) != (np.shape(distances)[1], 1):
        return _by_umap_learn("smooth_knn_dist", locals())
    with use_threads(-1):
        return memberships(np.array(distances, np.float32, order="C"), local_connectivity)[1:]


def fuzzy_simplicial_set(
    X: Any,
    n_neighbors: int,
    random_state: Any,
    metric: Any,
    metric_kwds: dict[str, Any] | None = None,
    knn_indices: Array | None = None,
    knn_dists: Array | None = None,
    angular: bool = False,
    set_op_mix_ratio: float = 1.0,
    local_connectivity: float = 1.0,
    apply_set_operations: bool = True,
    verbose: bool = False,
    return_dists: bool | None = None,
    compatibility_layout: bool = True,
) -> tuple[Any, ...]:
    """Return the fuzzy graph, the sigmas and the rhos; and the distances unless `return_dists` is None."""
    if knn_indices is None and knn_dists is None:
        knn_indices, knn_dists = nearest_neighbors(
            X, n_neighbors, metric, metric_kwds, angular, random_state
        )[:2]
    knn_indices = np.asarray(knn_indices)
    if knn_indices.shape != (np.shape(X)[0], n_neighbors) or knn_indices.dtype.kind == "f":
        return _by_umap_learn("fuzzy_simplicial_set", locals())
    neighbors = check_lists(knn_indices, knn_dists, "(knn_indices, knn_dists)")
    with use_threads(-1):
        graph = directed_graph(neighbors, local_connectivity)
        edges = symmetrise(graph.edges, set_op_mix_ratio) if apply_set_operations else graph.edges.tocoo()
        edges.eliminate_zeros()
        if return_dists is None:
            return edges, graph.sigmas, graph.rhos
        return (
            edges,
            graph.sigmas,
            graph.rhos,
            neighbor_distances(neighbors).todok() if return_dists else None,
        )


def simplicial_set_embedding(
    data: Any,
    graph: Any,
    n_components: int,
    initial_alpha: float,
    a: float,
    b: float,
    gamma: float,
    negative_sample_rate: int,
    n_epochs: Any,
    init: Any,
    random_state: Any,
    metric: Any,
    metric_kwds: dict[str, Any] | None,
    densmap: bool,
    densmap_kwds: dict[str, Any] | None,
    output_dens: bool,
    output_metric: Any = None,
    output_metric_kwds: dict[str, Any] | None = None,
    euclidean_output: bool = True,
    parallel: bool = False,
    verbose: bool = False,
    compatibility_layout: bool | None = None,
    optimizer: str | None = None,
    tqdm_kwds: dict[str, Any] | None = None,
    **options: Any,
) -> tuple[Floats, dict[str, Any]]:
    """Lay out a graph, and return the positions and a dict that has "embedding_list" if `n_epochs` is a list.

    The layout is ours whatever `compatibility_layout`, which scanpy sets by default. It is umap-learn's for
    densities, for an output that is not Euclidean, and if an `optimizer` or one of its `options` is named.
    """
    if densmap or output_dens or not euclidean_output or optimizer or options:
        named = {name: value for name, value in locals().items() if name != "options"}
        return _by_umap_learn("simplicial_set_embedding", named | options)
    parameters = Parameters(
        n_components=n_components,
        learning_rate=initial_alpha,
        a=a,
        b=b,
        repulsion_strength=gamma,
        negative_sample_rate=negative_sample_rate,
        n_epochs=n_epochs,
        init="auto" if init is None else init,
        random_state=random_state,
        verbose=verbose,
        tqdm_kwds=tqdm_kwds,
    )
    # The rows only orient the start, so a metric that would have to be compiled is not worth its time.
    if metric == "precomputed" or metric_info(metric).reduction:
        parameters.metric, parameters.metric_kwds = metric, metric_kwds
    shape = np.shape(data)
    rows = data if len(shape) == 2 and shape[0] == graph.shape[0] and shape[1] else None
    edges = sparse.csr_matrix(graph)
    layout = layout_of_graph(edges.maximum(edges.T), rows, parameters)
    return layout.positions, {"embedding_list": layout.snapshots} if layout.snapshots else {}
