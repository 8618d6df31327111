"""Find and compile a metric's function: one of PyNNDescent's or umap-learn's, or the user's own."""

import functools
import inspect
import pickle
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from umap_ext.distances.table import METRICS, Metric, metric_info
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.upstream.distances import named_distance

type Function = Callable[..., Any]


def metric_function(metric: Metric, width: int, is_sparse: bool = False) -> tuple[Function, tuple[Any, ...]]:
    """Return the compiled function of two rows, and its further arguments."""
    name, kwds = metric.name, dict(metric.kwds)
    function = _compiled(name) if callable(name) else _named_function(name, is_sparse)
    parameters = list(inspect.signature(function).parameters.values())[4 if is_sparse else 2 :]
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return function, tuple(kwds.values())
    names = [parameter.name for parameter in parameters]
    if unknown := set(kwds) - set(names):
        raise ValueError(f"The metric takes no {', '.join(sorted(unknown))} in metric_kwds; it takes {names}")
    if "n_features" in names:
        kwds.setdefault("n_features", width)
    if "w" in metric.info.keywords:
        kwds.setdefault("w", np.ones(width))
    if missing := [p.name for p in parameters if p.name not in kwds and p.default is p.empty]:
        raise ValueError(f"The metric needs {', '.join(missing)} in metric_kwds")
    values = (kwds.get(parameter.name, parameter.default) for parameter in parameters)
    return function, tuple(np.asarray(value) if isinstance(value, list) else value for value in values)


def takes_sparse_rows(metric: Metric) -> bool:
    """A function of sparse rows takes the columns and the values of each."""
    if callable(metric.name):
        parameters = inspect.signature(metric.name).parameters.values()
        return sum(p.name not in metric.kwds and p.default is p.empty for p in parameters) >= 4
    from pynndescent.sparse import sparse_named_distances

    return metric.name in sparse_named_distances and not metric.info.from_umap_learn


def _named_function(name: str, is_sparse: bool) -> Function:
    if metric_info(name).from_umap_learn:
        return named_distance(name)
    from pynndescent.distances import named_distances
    from pynndescent.sparse import sparse_named_distances

    if name not in named_distances:
        ours = (name for name, info in METRICS.items() if info.from_umap_learn or info.reduction)
        known = ", ".join(sorted({*named_distances, *ours, "precomputed"}))
        raise ValueError(f"Unknown metric {name!r}. Pass a function of two rows, or one of: {known}")
    return (sparse_named_distances if is_sparse else named_distances)[name]


@functools.lru_cache(16)
def _compiled(function: Function) -> Function:
    return function if numba.extending.is_jitted(function) else numba.njit(function)


def _distance_alone(result: Any) -> Any:
    """Drop the gradient from a metric that returns one."""
    return result[0] if isinstance(result, tuple) else result


@numba.extending.overload(_distance_alone)
def _compile_distance_alone(result: Any) -> Any:
    def first(result: Any) -> Any:
        return result[0]

    def whole(result: Any) -> Any:
        return result

    return first if isinstance(result, numba.types.BaseTuple) else whole


def plain_distance(function: Function, arguments: tuple[Any, ...]) -> Function:
    """Return a compiled function of the rows alone, which gives only their distance.

    It is the same object each time, since PyNNDescent compiles for many seconds for each new one.
    """
    return _bound(function, pickle.dumps(arguments))


@functools.lru_cache(16)
def _bound(function: Function, pickled_arguments: bytes) -> Function:
    arguments = pickle.loads(pickled_arguments)

    def distance(x: Array, y: Array) -> Any:
        return np.float32(_distance_alone(function(x, y, *arguments)))

    return numba.njit(distance)


@functools.lru_cache(64)
def scoring_kernel(function: Function, is_sparse: bool) -> Function:
    """Compile the loop that applies a function to each query and its candidates."""

    def dense_pair(queries: Any, query: int, rows: Any, row: int, arguments: Any) -> Any:
        return function(queries[query], rows[row], *arguments)

    def sparse_pair(queries: Any, query: int, rows: Any, row: int, arguments: Any) -> Any:
        a, b = slice(queries[0][query], queries[0][query + 1]), slice(rows[0][row], rows[0][row + 1])
        return function(queries[1][a], queries[2][a], rows[1][b], rows[2][b], *arguments)

    pair = numba.njit(sparse_pair if is_sparse else dense_pair)

    def score(
        start: int, stop: int, queries: Any, rows: Any, candidates: Ids, arguments: Any, out: Floats
    ) -> None:
        for query in range(start, stop):
            for place in range(candidates.shape[1]):
                if candidates[query, place] >= 0:
                    distance = _distance_alone(
                        pair(queries, query, rows, candidates[query, place], arguments)
                    )
                    out[query, place] = distance if distance < 3e38 else 3e38  # NaN counts as far

    return numba.njit(score, nogil=True)
