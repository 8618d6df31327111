"""scanpy's `pp.neighbors` and `tl.umap` on our stages. They read and write the same keys of an AnnData."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from umap_ext.graph.fuzzy import build_fuzzy_graph
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.pipeline.stages import embed_graph
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require
from umap_ext.runtime.seeds import draw_seed
from umap_ext.runtime.threads import use_threads
from umap_ext.umap_ import find_ab_params

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["neighbors", "umap"]
PCS = 50  # scanpy takes this many principal components of wider data
# scanpy's keywords that we take at their defaults alone, and what to do for any other value.
ONLY_DEFAULT = {
    "knn": (True, "pass transformer=umap_ext.KNeighborsTransformer() to scanpy's function"),
    "method": ("umap", "call scanpy's function"),
    "transformer": (None, "choose the search with nearest_neighbor_backend"),
    "distances": (None, "call scanpy's function after umap_ext.install()"),
    "out": (False, "name the result with key_added"),
    "rep": (None, "leave it out, as separate groups are placed without it"),
}


def neighbors(
    adata: AnnData,
    n_neighbors: int = 15,
    n_pcs: int | None = None,
    *,
    use: Any = None,
    use_rep: str | None = None,
    metric: Any = "euclidean",
    metric_kwds: Mapping[str, Any] | None = None,
    random_state: Any = 0,
    rng: Any = None,
    key_added: str | None = None,
    copy: bool = False,
    **index_options: Any,
) -> AnnData | None:
    """Find the neighbour graph of the cells, for Leiden clustering, PAGA, UMAP and `ingest`.

    Parameters
    ----------
    adata : AnnData
    n_neighbors : int, default=15
        Counts the cell itself.
    n_pcs : int, optional
        Use only this many columns of the representation. 0 means `X`.
    use : str or accessor, optional
        The representation as scanpy 1.13 names it, such as "obsm.X_scvi" or `A.layers["scaled"]`.
    use_rep : str, optional
        "X" or a key of `obsm`. By default it is `X` up to 50 genes, and beyond that `obsm["X_pca"]`, which
        scanpy computes if it is absent.
    metric, metric_kwds, random_state
        As for `GeneralizedIndex`.
    rng : optional
        Another name for `random_state`.
    key_added : str, optional
        Write `uns[key_added]`, and that key and "_" before "distances" and "connectivities" in `obsp`.
        By default the keys are "neighbors", "distances" and "connectivities".
    copy : bool, default=False
        Return a copy with the results, and leave `adata` as it is.
    **index_options
        For `GeneralizedIndex`, such as `faiss_index_factory_str`, `target_recall` or `n_jobs`.

    Examples
    --------
    >>> import anndata, umap_ext
    >>> from sklearn.datasets import load_iris
    >>> adata = anndata.AnnData(load_iris().data)
    >>> umap_ext.scanpy.neighbors(adata)
    >>> sorted(adata.obsp)
    ['connectivities', 'distances']
    """
    options, kwds = _without_defaults(index_options), dict(metric_kwds or {})
    source = {"use_rep": use_rep, "n_pcs": n_pcs} | _named_by(use, use_rep)
    adata, metric = _copy(adata) if copy else adata, metric or "euclidean"
    seed = draw_seed(random_state if rng is None else rng)
    index = GeneralizedIndex(
        _representation(adata, source), n_neighbors, metric, kwds, random_state=seed, **options
    )
    (indices, distances), prefix = index.neighbor_graph, f"{key_added}_" if key_added else ""
    count, k = indices.shape
    with use_threads(index.n_jobs):
        adata.obsp[f"{prefix}connectivities"] = build_fuzzy_graph(index.neighbor_graph).edges
    entries = distances[:, 1:].ravel(), indices[:, 1:].ravel(), np.arange(count + 1) * (k - 1)
    adata.obsp[f"{prefix}distances"] = sparse.csr_matrix(entries, (count, count))
    given = {"metric_kwds": kwds or None, **source}
    adata.uns[key_added or "neighbors"] = {
        "connectivities_key": f"{prefix}connectivities",
        "distances_key": f"{prefix}distances",
        "params": {"n_neighbors": k, "method": "umap", "metric": metric, "random_state": seed}
        | {name: value for name, value in given.items() if value is not None},
    }
    return adata if copy else None


def umap(
    adata: AnnData,
    *,
    min_dist: float = 0.5,
    spread: float = 1.0,
    n_components: int = 2,
    maxiter: int | None = None,
    alpha: float = 1.0,
    gamma: float = 1.0,
    negative_sample_rate: int = 5,
    init_pos: Any = "auto",
    random_state: Any = 0,
    rng: Any = None,
    a: float | None = None,
    b: float | None = None,
    use: Any = None,
    key_added: str | None = None,
    neighbors_key: str | None = None,
    copy: bool = False,
    **parameters: Any,
) -> AnnData | None:
    """Lay out the neighbour graph that `adata` has, whether from `neighbors`, scanpy, BBKNN or muon.

    Parameters
    ----------
    adata : AnnData
    min_dist, spread, n_components, negative_sample_rate, random_state, a, b
        As for `UMAP`.
    rng : optional
        Another name for `random_state`.
    maxiter, alpha, gamma
        `UMAP`'s `n_epochs`, `learning_rate` and `repulsion_strength`.
    init_pos : str or array, default="auto"
        As `UMAP`'s `init`; or a key of `obsm`; or "paga", for the positions from `scanpy.pl.paga`.
    use : str or accessor, optional
        Any graph in `obsp`, as scanpy 1.13 names it, such as "obsp.connectivities".
    key_added : str, optional
        Write `obsm[key_added]` and `uns[key_added]`, in place of `obsm["X_umap"]` and `uns["umap"]`.
    neighbors_key : str, optional
        The `key_added` under which the graph was stored.
    copy : bool, default=False
        Return a copy with the results, and leave `adata` as it is.
    **parameters
        For `embed_graph`, such as `n_jobs` or `device`.

    Examples
    --------
    >>> import anndata, umap_ext
    >>> from sklearn.datasets import load_iris
    >>> adata = umap_ext.scanpy.neighbors(anndata.AnnData(load_iris().data), copy=True)
    >>> umap_ext.scanpy.umap(adata)
    >>> adata.obsm["X_umap"].shape
    (150, 2)
    """
    parameters, seed = _without_defaults(parameters), draw_seed(random_state if rng is None else rng)
    key = neighbors_key or "neighbors"
    stored: Any = adata.uns.get(key) if use is None else {"connectivities_key": _accessor(use).k}
    if stored is None:
        raise ValueError(f"adata.uns has no {key!r}: run umap_ext.scanpy.neighbors first")
    edges: Any = adata.obsp.get(key := stored.get("connectivities_key", "connectivities"))
    if edges is None:
        raise ValueError(f"adata.obsp has no graph {key!r}, but only {list(adata.obsp)}")
    adata, graph = _copy(adata) if copy else adata, sparse.csr_matrix(edges)
    if a is None or b is None:
        a, b = find_ab_params(spread, min_dist)
    adata.obsm[key_added or "X_umap"] = embed_graph(
        graph.maximum(graph.T),
        _rows_of_graph(adata, stored.get("params", {})),
        n_components,
        _initial_positions(adata, init_pos, seed),
        random_state=seed,
        n_epochs=maxiter,
        a=a,
        b=b,
        learning_rate=alpha,
        repulsion_strength=gamma,
        negative_sample_rate=negative_sample_rate,
        **parameters,
    )
    adata.uns[key_added or "umap"] = {"params": {"a": a, "b": b, "random_state": seed}}
    return adata if copy else None


def _without_defaults(options: Mapping[str, Any]) -> dict[str, Any]:
    for name, (default, advice) in ONLY_DEFAULT.items():
        if name in options and not (type(options[name]) is type(default) and options[name] == default):
            raise ValueError(f"umap_ext.scanpy takes only {name}={default!r}: {advice}")
    return {name: value for name, value in options.items() if name not in ONLY_DEFAULT}


def _copy(adata: AnnData) -> AnnData:
    return adata.to_memory(copy=True) if adata.isbacked else adata.copy()


def _accessor(use: Any) -> Any:
    return require("anndata.acc", "scanpy").A.resolve(use, vec=False) if isinstance(use, str) else use


def _named_by(use: Any, use_rep: str | None) -> dict[str, str]:
    """Return the entry of `params` under which scanpy records this representation."""
    if use is None:
        return {}
    if use_rep is not None:
        raise ValueError("Give use or use_rep, not both")
    accessors, use = require("anndata.acc", "scanpy"), _accessor(use)
    if isinstance(use, accessors.LayerAcc):
        return {"use_rep": "X"} if use.k is None else {"layer": use.k}
    if isinstance(use, accessors.MultiAcc) and use.dim == "obs":
        return {"use_rep": use.k}
    raise ValueError(f"use must name X, a layer or an entry of obsm, not {use!r}")


def _source(adata: AnnData, params: Mapping[str, Any]) -> tuple[str, str]:
    """Return the attribute that should have the rows, and their key in it."""
    if (layer := params.get("layer")) is not None:
        return "layers", layer
    use_rep = params.get("use_rep")
    if use_rep == "X" or (use_rep is None and (params.get("n_pcs") == 0 or adata.n_vars <= PCS)):
        return "X", "X"
    return "obsm", use_rep or next((key for key in ("X_pca", "pca") if key in adata.obsm), "X_pca")


def _representation(adata: AnnData, params: Mapping[str, Any]) -> Any:
    (part, key), n_pcs = _source(adata, params), params.get("n_pcs")
    if part == "X":
        return adata
    if part == "obsm" and key not in adata.obsm and params.get("use_rep") is None:
        whole = adata.to_memory() if adata.isbacked else adata
        count = min(n_pcs or PCS, adata.n_obs - 1, adata.n_vars - 1)
        require("scanpy", "scanpy").pp.pca(whole, n_comps=count)
        key = _source(whole, params)[1]
        adata.obsm[key] = whole.obsm[key]
    if key not in (tables := getattr(adata, part)):
        raise ValueError(f"The rows must be 'X' or one of adata.{part}'s keys {list(tables)}, not {key!r}")
    rows = tables[key]
    if part == "layers" or not n_pcs:
        return rows
    if n_pcs > rows.shape[1]:
        raise ValueError(f"n_pcs is {n_pcs}, but adata.obsm[{key!r}] has only {rows.shape[1]} columns")
    return getattr(rows, "iloc", rows)[:, :n_pcs]


def _rows_of_graph(adata: AnnData, params: Mapping[str, Any]) -> Any:
    """Return the rows that the graph was made from, if they are at hand. They orient the map."""
    # BBKNN's rows would set the batches apart, and WNN has a representation for each modality.
    if not params or "bbknn" in params or not isinstance(params.get("use_rep"), str | None):
        return None
    part, key = _source(adata, params)
    at_hand = adata.X is not None and adata.n_vars > 0 if part == "X" else key in getattr(adata, part)
    return _representation(adata, params) if at_hand else None


def _initial_positions(adata: AnnData, init_pos: Any, seed: int) -> str | Array:
    if not isinstance(init_pos, str):
        return "auto" if init_pos is None else init_pos
    if init_pos in adata.obsm:
        return np.asarray(adata.obsm[init_pos])
    if init_pos != "paga":
        return init_pos
    if "pos" not in (paga := adata.uns.get("paga", {})):
        raise ValueError(
            "init_pos='paga' needs adata.uns['paga']['pos']: run scanpy.tl.paga and scanpy.pl.paga first"
        )
    centres, codes = np.asarray(paga["pos"], float), adata.obs[paga["groups"]].cat.codes.to_numpy()
    radius = centres.std() / np.sqrt(len(centres)) / 2  # so the groups have room, but hardly overlap
    return centres[codes] + radius * np.random.default_rng(seed).standard_normal(
        (len(codes), centres.shape[1])
    )
