"""Settle what a `NeuralProjection` learns: the positions, and how the rows behind them are compared."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target

from umap_ext.data.containers import reject_nested
from umap_ext.runtime.arrays import Array


def read_target(Y: Any, projection: Any) -> tuple[Any, Any]:
    """Return the positions or the estimator that makes them, if there is either, and any labels."""
    if not (is_estimator := hasattr(Y, "fit_transform")):
        reject_nested(Y, "Y")
    if Y is None or (not is_estimator and not sparse.issparse(Y) and np.asarray(Y).ndim < 2):
        Y = Y if Y is None or hasattr(Y, "shape") else np.asarray(Y)
        if projection is None and _is_continuous(np.asarray(Y)):
            raise ValueError(
                "Y has one dimension, so it is read as labels, but it holds fractions. "
                "For a projection with one column, pass Y.reshape(-1, 1)."
            )
        return None if projection is None else clone(projection, safe=False), Y
    if projection is not None:
        raise ValueError("Both `projection` and Y say what to learn: give only one of them")
    return clone(Y, safe=False) if is_estimator and not _is_fitted(Y) else Y, None


def _is_continuous(values: Array) -> bool:
    return values.dtype.kind == "f" and type_of_target(values[np.isfinite(values)]) == "continuous"


def _is_fitted(estimator: Any) -> bool:
    if hasattr(estimator, "__sklearn_is_fitted__"):
        return bool(estimator.__sklearn_is_fitted__())
    return any(name.endswith("_") and not name.startswith("_") for name in vars(estimator))


def positions_from(source: Any, X: Any, labels: Any, count: int, seed: int) -> Array:
    """Run `source` if it is an estimator. One that is fitted is only asked where the rows lie."""
    if hasattr(source, "fit_transform"):
        if _is_fitted(source):
            source = source.transform(X) if hasattr(source, "transform") else source.embedding_
        else:
            if getattr(source, "random_state", 0) is None:
                source.random_state = seed
            source = source.fit_transform(X) if labels is None else source.fit_transform(X, labels)
    positions = check_array(source, dtype=[np.float64, np.float32], order="C", copy=True, input_name="Y")
    if len(positions) != count:
        raise ValueError(f"X has {count} rows but Y has {len(positions)}")
    return positions


def metric_of(source: Any) -> tuple[Any, dict[str, Any] | None]:
    """Return the metric that an estimator names, and its arguments. Otherwise it is Euclidean."""
    metric = getattr(source, "metric", None) if hasattr(source, "fit_transform") else None
    if not isinstance(metric, str):
        return "euclidean", None
    arguments = getattr(source, "metric_kwds", None) or getattr(source, "metric_params", None)
    if metric == "minkowski" and hasattr(source, "p"):
        arguments = {"p": source.p, **(arguments or {})}
    return metric, arguments
