"""The metric of a map that is not flat."""

import functools
from typing import Any

import numba
import numpy as np

from umap_ext.distances.compiled import metric_function
from umap_ext.distances.table import Metric, metric_info
from umap_ext.parameters import Parameters
from umap_ext.runtime.arrays import Array


def output_metric(parameters: Parameters) -> tuple[Any, tuple[Any, ...]]:
    """Return a compiled function of two points that gives a distance and its gradient, and its arguments."""
    asked, dims = parameters.output_metric, int(parameters.n_components)
    metric = Metric(asked if callable(asked) else _named(asked, dims), parameters.output_metric_kwds or {})
    try:
        function, arguments = metric_function(metric, dims)
    except ValueError as error:
        raise ValueError(str(error).replace("metric", "output_metric")) from None
    if axes := max(metric_info(asked).keywords.values(), default=0):  # the default suits two coordinates only
        shape = (dims,) * axes
        if np.shape(arguments[0]) != shape:
            raise ValueError(f"output_metric={asked!r} needs an array of shape {shape} in output_metric_kwds")
    # umap-learn's parallel loops cannot take a tuple among the arguments.
    arguments = tuple(np.asarray(each) if isinstance(each, tuple) else each for each in arguments)
    _try_out(function, arguments, dims)
    return _in_float64(function), arguments


def _named(name: str, dims: int) -> Any:
    from umap_ext.upstream.library import named_distances_with_gradients as known

    if name not in known:
        raise ValueError(
            f"output_metric={name!r} has no gradient. Pass a function, or one of: {', '.join(sorted(known))}"
        )
    if (columns := metric_info(name).columns) not in (None, dims):
        raise ValueError(f"output_metric={name!r} needs n_components={columns}, not {dims}")
    return known[name]


def _try_out(function: Any, arguments: tuple[Any, ...], dims: int) -> None:
    try:
        result = function(*np.random.default_rng(0).random((2, dims), np.float32), *arguments)
    except numba.core.errors.NumbaError as error:
        raise ValueError("output_metric must be a function of two points that numba can compile") from error
    if not isinstance(result, tuple) or [np.shape(part) for part in result] != [(), (dims,)]:
        raise ValueError(f"output_metric must return a distance and its gradient, an array of {dims} values")


@functools.lru_cache(16)
def _in_float64(function: Any) -> Any:
    """umap-learn's optimisers compile for float64 gradients only, though some of its metrics give float32."""

    def measure(x: Array, y: Array, *arguments: Any) -> tuple[Any, Array]:
        distance, gradient = function(x, y, *arguments)
        return np.float64(distance), np.asarray(gradient, np.float64)

    return numba.njit(measure)
