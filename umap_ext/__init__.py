"""A fast drop-in for umap-learn, on pluggable neighbour indexes."""

# joblib and others import these, which Python refuses to load once the main thread has returned.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
import importlib
import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from umap_ext.storage import migration

if TYPE_CHECKING:
    from umap_ext import metrics, plot, scale, scanpy, study, umap_
    from umap_ext.estimators.aligned import AlignedUMAP
    from umap_ext.estimators.loading import load
    from umap_ext.estimators.transformer import KNeighborsTransformer
    from umap_ext.estimators.umap import UMAP
    from umap_ext.installation import install, uninstall
    from umap_ext.neighbors.backends.base import Backend
    from umap_ext.neighbors.index import GeneralizedIndex
    from umap_ext.neural.neural_projection.estimator import NeuralProjection
    from umap_ext.neural.parametric_umap.estimator import ParametricUMAP
    from umap_ext.pipeline.stages import embed_graph, fuzzy_graph

__version__ = "0.4.0"
__all__ = [
    "UMAP",
    "AlignedUMAP",
    "Backend",
    "GeneralizedIndex",
    "KNeighborsTransformer",
    "NeuralProjection",
    "ParametricUMAP",
    "embed_graph",
    "fuzzy_graph",
    "install",
    "load",
    "metrics",
    "plot",
    "scale",
    "scanpy",
    "study",
    "umap_",
    "uninstall",
]

# Nothing is imported until it is used: numba, Faiss and umap-learn each take seconds.
_HOMES = {
    "UMAP": "estimators.umap",
    "AlignedUMAP": "estimators.aligned",
    "Backend": "neighbors.backends.base",
    "GeneralizedIndex": "neighbors.index",
    "KNeighborsTransformer": "estimators.transformer",
    "NeuralProjection": "neural.neural_projection.estimator",
    "ParametricUMAP": "neural.parametric_umap.estimator",
    "embed_graph": "pipeline.stages",
    "fuzzy_graph": "pipeline.stages",
    "install": "installation",
    "uninstall": "installation",
    "load": "estimators.loading",
    # A user's backend may keep these, so its pickle may name them.
    "Task": "neighbors.backends.base",
    "Space": "neighbors.space",
    "Metric": "distances.table",
    # Results, whose pickles name them so.
    "Attention": "neural.neural_projection.projectors",
    "Neighbors": "neighbors.contract",
    "Report": "metrics.report",
    "Scores": "metrics.projection",
}
# For `import umap_ext as umap`: the modules that `import umap` brings, and that we do not have.
_UMAP_LEARN = ("aligned_umap", "layouts", "sparse", "spectral", "utils", "validation")
# `import *` and `help` fetch every listed name, and must work without the torch extra.
if importlib.util.find_spec("torch") is None:
    __all__.remove("NeuralProjection")
    __all__.remove("ParametricUMAP")
sys.meta_path.append(migration.OldModules())


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"umap_ext.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"umap_ext.{name}")
    if name in _UMAP_LEARN:
        return importlib.import_module(f"umap.{name}")
    raise AttributeError(f"module 'umap_ext' has no attribute {name!r}")


def _new(name: str, *fields: Any) -> Any:
    """Return a blank instance of a public class. Pickles name this function, so it must stay as it is."""
    if name not in _HOMES:
        raise ValueError(f"This pickle holds a {name!r}, which this release does not have: upgrade umap_ext")
    kind = __getattr__(name)
    return kind.__new__(kind, *fields)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
