"""Make `import umap` give umap_ext."""

import functools
import importlib
import importlib.metadata
from collections.abc import Callable
from typing import Any

import umap_ext
from umap_ext.upstream.redirection import Replacements, original, redirect, restore


def install() -> None:
    """Make umap-learn's classes and functions ours in this process, also for libraries that are built on it.

    It works before or after `import umap`. Whatever umap_ext lacks still comes from umap-learn, which is not
    imported until then.

    Examples
    --------
    >>> import umap_ext
    >>> umap_ext.install()
    >>> import umap
    >>> umap.UMAP is umap_ext.UMAP
    True
    >>> umap_ext.uninstall()
    """
    networks = {}
    if "ParametricUMAP" in umap_ext.__all__:  # it needs torch
        networks = _ours("", "ParametricUMAP") | {"load_ParametricUMAP": lambda: umap_ext.load}
    functions = "nearest_neighbors", "smooth_knn_dist", "fuzzy_simplicial_set", "simplicial_set_embedding"
    modules: dict[str, Replacements] = {
        "umap": _ours("", "UMAP", "AlignedUMAP")
        | networks
        | {"__version__": functools.partial(importlib.metadata.version, "umap-learn")},
        "umap.umap_": _ours(".umap_", "UMAP", "find_ab_params", "INT32_MIN", "INT32_MAX", *functions),
        "umap.aligned_umap": _ours("", "AlignedUMAP"),
        "umap.parametric_umap": networks,
        "umap.plot": _ours(".plot", "points", "connectivity", "diagnostic", "show"),
        "pynndescent.rp_trees": {"make_forest": lambda: _make_forest},
    }
    redirect(modules)


def uninstall() -> None:
    """Make `import umap` give umap-learn again. A name that was imported in the meantime stays ours."""
    restore()


def _ours(module: str, *names: str) -> dict[str, Callable[[], Any]]:
    def get(name: str) -> Any:
        return getattr(importlib.import_module(f"umap_ext{module}"), name)

    return {name: functools.partial(get, name) for name in names}


def _make_forest(data: Any, n_neighbors: int, n_trees: int | None, *arguments: Any, **options: Any) -> Any:
    """Up to scanpy 1.12.0, `tl.ingest` passes on a number of trees that PyNNDescent 0.7 has made None."""
    n_trees = 1 if n_trees is None else n_trees
    return original("pynndescent.rp_trees", "make_forest")(data, n_neighbors, n_trees, *arguments, **options)
