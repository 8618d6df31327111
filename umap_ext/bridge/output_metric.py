"""The metric of a map that is not flat."""

import functools
from typing import Any

import numba
import numpy as np

from umap_ext.neighbors.spaces.base import Metric
from umap_ext.neighbors.spaces.function import FunctionSpace
from umap_ext.parameters import Parameters
from umap_ext.runtime.arrays import Array

# The coordinates that a metric reads, and the arguments whose default suits two coordinates only.
COORDINATES = {
    "haversine": 2,
    "spherical_gaussian_energy": 3,
    "diagonal_gaussian_energy": 4,
    "gaussian_energy": 5,
}
AXES_OF_ARGUMENT = {
    "seuclidean": 1,
    "standardised_euclidean": 1,
    "wminkowski": 1,
    "weighted_minkowski": 1,
    "mahalanobis": 2,
}


def output_metric(parameters: Parameters) -> tuple[Any, tuple[Any, ...]]:
    """Return a compiled function of two points that gives a distance and its gradient, and its arguments."""
    asked, dims = parameters.output_metric, int(parameters.n_components)
    metric = Metric(asked if callable(asked) else _named(asked, dims), parameters.output_metric_kwds or {})
    try:
        function, arguments = FunctionSpace(metric, dims, False).function
    except ValueError as error:
        raise ValueError(str(error).replace("metric", "output_metric")) from None
    if not callable(asked) and asked in AXES_OF_ARGUMENT:
        shape = (dims,) * AXES_OF_ARGUMENT[asked]
        if np.shape(arguments[0]) != shape:
            raise ValueError(f"output_metric={asked!r} needs an array of shape {shape} in output_metric_kwds")
    _try_out(function, arguments, dims)
    return _in_float64(function), arguments


def _named(name: str, dims: int) -> Any:
    from umap_ext.upstream.library import named_distances_with_gradients as known

    if name not in known:
        raise ValueError(
            f"output_metric={name!r} has no gradient. Pass a function, or one of: {', '.join(sorted(known))}"
        )
    if dims != COORDINATES.get(name, dims):
        raise ValueError(f"output_metric={name!r} needs n_components={COORDINATES[name]}, not {dims}")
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
