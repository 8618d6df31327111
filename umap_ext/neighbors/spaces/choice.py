"""Choose the space that serves a metric on some rows."""

import copy
import importlib
from collections.abc import Mapping
from typing import Any

from scipy import sparse

from umap_ext.data.rows import may_be_dense
from umap_ext.neighbors.spaces.base import Metric, Space
from umap_ext.neighbors.spaces.dense import DenseSpace
from umap_ext.neighbors.spaces.function import FunctionSpace
from umap_ext.neighbors.spaces.keeping import rows_in_place
from umap_ext.neighbors.spaces.precomputed import PrecomputedSpace
from umap_ext.neighbors.spaces.reductions import find_reduction
from umap_ext.neighbors.spaces.sparse import SPARSE_METRICS, SparseSpace
from umap_ext.runtime.arrays import Rows
from umap_ext.runtime.devices import active_device

ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "taxicab": "manhattan",
    "cityblock": "manhattan",
    "linf": "chebyshev",
    "linfty": "chebyshev",
    "linfinity": "chebyshev",
    "weighted_minkowski": "wminkowski",
    "standardised_euclidean": "seuclidean",
    "direct_cosine": "cosine",
    "jensen-shannon": "jensen_shannon",
    "symmetric-kl": "symmetric_kl",
}
NAMED_POWERS = {1: "manhattan", 2: "euclidean", float("inf"): "chebyshev"}
# Up to this many values, dense rows are searched sooner than the sparse function is imported.
SMALL_WHEN_DENSE: dict[Any, int] = {"manhattan": 2**20, "correlation": 2**24}
DENSE_SHARE = 1 / 8  # from this share of stored values on, dense rows are faster and at most 4 times larger


def resolve_metric(metric: Any, metric_kwds: Mapping[str, Any] | None, allow_nan: bool = False) -> Metric:
    if not (isinstance(metric, str) or callable(metric)):
        raise ValueError(f"metric must be a name or a function of two rows, not {metric!r}")
    name, kwds = ALIASES.get(metric, metric) if isinstance(metric, str) else metric, dict(metric_kwds or {})
    if name == "minkowski" and set(kwds) <= {"p"} and kwds.get("p", 2) in NAMED_POWERS:
        return Metric(NAMED_POWERS[kwds.get("p", 2)], {})
    return Metric(name, copy.deepcopy(kwds), name == "nan_euclidean" or (allow_nan and callable(name)))


def choose_space(X: Rows, metric: Metric, k: int, dense: bool, one_array: bool = True) -> Space:
    """Return the space holding `X`.

    `dense` is for a backend that cannot take sparse rows, and `one_array` for one that cannot read blocks.
    Without it, the space may read `X` itself until `release` is called.
    """
    return on_active_device(_space_on_cpu(X, metric, k, dense, one_array))


def on_active_device(space: Space) -> Space:
    if active_device() is not None:
        return importlib.import_module("umap_ext.gpu.space").on_device(space)
    return space


def _space_on_cpu(X: Rows, metric: Metric, k: int, dense: bool, one_array: bool) -> Space:
    if metric.name == "precomputed":
        return PrecomputedSpace(metric, max(4 * k, 128)).with_rows(X)
    reduction = find_reduction(metric, X.shape[1])
    if sparse.issparse(X) and not dense:
        values = X.shape[0] * X.shape[1]
        dense = may_be_dense(*X.shape) and X.nnz >= DENSE_SHARE * values
        if metric.name in SPARSE_METRICS and not dense:
            return SparseSpace(metric).with_rows(X)
        if not dense and values > SMALL_WHEN_DENSE.get(metric.name, values):
            reduction = None
    if reduction is not None:
        form = DenseSpace.around(X, metric)
        rows = None if one_array else rows_in_place(X, form)
        return form.with_rows(X) if rows is None else form.reading(rows)
    return FunctionSpace.around(X, metric, dense).with_rows(X)
