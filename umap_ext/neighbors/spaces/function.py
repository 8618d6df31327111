"""Rows under any other metric: one of PyNNDescent's or umap-learn's functions, or the user's own."""

import functools
import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from scipy import sparse

from umap_ext.data.rows import as_canonical_csr, as_dense, reject_non_finite
from umap_ext.neighbors.spaces.base import Metric, Space
from umap_ext.neighbors.spaces.tables import DIFFERENCES, SETS, csr_arrays, search_by_tables
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.threads import for_blocks

BIT_METRICS = ("bit_hamming", "bit_jaccard")
SET_METRICS = ("jaccard", "dice")  # an empty set has nothing in common with any other
TABLE_ORDERS = {"manhattan": DIFFERENCES, "jaccard": SETS, "dice": SETS, "sokalsneath": SETS}
UPSTREAM_METRICS = ("poincare", "ll_dirichlet", "softmax_hellinger", "symmetric_kl")
SHIFT_INVARIANT = ("chebyshev", "minkowski", "wminkowski")


@dataclass
class FunctionSpace(Space):
    metric: Metric
    width: int
    is_sparse: bool
    centre: Array | None = None  # taken off before the cast to float32, where the metric allows

    @classmethod
    def around(cls, X: Rows, metric: Metric, dense: bool) -> FunctionSpace:
        name = metric.name
        if callable(name):
            is_sparse = sparse.issparse(X) and _takes_sparse_rows(name, metric.kwds)
        else:
            is_sparse = sparse.issparse(X) and not dense and _has_sparse_form(name)
        space = cls(metric, X.shape[1], is_sparse)
        if name in SHIFT_INVARIANT and not sparse.issparse(X):
            space.centre = np.nan_to_num(
                np.sort(X[:: max(1, len(X) // 32)], axis=0)[min(len(X), 32) // 2].astype(np.float64)
            )
        space.function  # noqa: B018  (an unknown metric or argument fails before the long work)
        return space

    @property
    def function(self) -> tuple[Any, tuple[Any, ...]]:
        """The compiled function of two rows, and its further arguments."""
        name, kwds = self.metric.name, dict(self.metric.kwds)
        function = _compiled(name) if callable(name) else _named_function(name, self.is_sparse)
        parameters = list(inspect.signature(function).parameters.values())[4 if self.is_sparse else 2 :]
        if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
            return function, tuple(kwds.values())
        names = [parameter.name for parameter in parameters]
        if unknown := set(kwds) - set(names):
            raise ValueError(
                f"The metric takes no {', '.join(sorted(unknown))} in metric_kwds; it takes {names}"
            )
        if "n_features" in names:
            kwds.setdefault("n_features", self.width)
        if name == "wminkowski":
            kwds.setdefault("w", np.ones(self.width))
        if missing := [p.name for p in parameters if p.name not in kwds and p.default is p.empty]:
            raise ValueError(f"The metric needs {', '.join(missing)} in metric_kwds")
        values = (kwds.get(parameter.name, parameter.default) for parameter in parameters)
        return function, tuple(np.asarray(value) if isinstance(value, list) else value for value in values)

    def prepare(self, X: Rows) -> Rows:
        with np.errstate(over="ignore", invalid="ignore"):
            if self.is_sparse:
                rows = as_canonical_csr(X, np.float32)
            else:
                rows = as_dense(X if self.centre is None else as_dense(X) - self.centre, np.float32)
        reject_non_finite(X.tocsr() if sparse.issparse(X) else X, self.metric.allow_nan)
        if np.isinf(rows.data if self.is_sparse else rows).any():
            raise ValueError("Input X has values that are too large for float32")
        if self.metric.name not in BIT_METRICS:
            return rows
        if rows.min() < 0 or rows.max() > 255 or (rows % 1).any():
            raise ValueError(f"The {self.metric.name} metric needs bytes of packed bits, as from np.packbits")
        return rows.astype(np.uint8)

    def restore(self, ids: Ids) -> Array:
        return super().restore(ids) + (0 if self.centre is None else self.centre)

    def undefined(self, rows: Rows) -> Array:
        if self.metric.name not in SET_METRICS:
            return super().undefined(rows)
        return np.diff(rows.indptr) == 0 if self.is_sparse else ~rows.any(axis=1)

    def scores(self, queries: Rows, candidates: Ids, order: Ids | None = None) -> Floats:
        function, arguments = self.function
        score, out = _scorer(function, self.is_sparse), np.empty(candidates.shape, np.float32)
        left, right = (csr_arrays(rows) if self.is_sparse else rows for rows in (queries, self.rows))
        for_blocks(
            lambda start, stop: score(start, stop, left, right, candidates, arguments, out),
            len(out),
            2**22 // (candidates.shape[1] * min(self.width, 1024)),
        )
        return out

    @property
    def by_tables(self) -> bool:  # type: ignore[override]
        return self.is_sparse and self.metric.name in TABLE_ORDERS

    def exact(self, queries: Rows, k: int) -> Ids:
        if not self.by_tables:
            return super().exact(queries, k)
        return search_by_tables(queries, self.rows, k, TABLE_ORDERS[str(self.metric.name)])


def _has_sparse_form(name: str) -> bool:
    from pynndescent.sparse import sparse_named_distances

    return name in sparse_named_distances and name not in UPSTREAM_METRICS


def _takes_sparse_rows(function: Callable[..., Any], kwds: dict[str, Any]) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return sum(p.name not in kwds and p.default is p.empty for p in parameters) >= 4


def _named_function(name: str, is_sparse: bool) -> Any:
    if name in UPSTREAM_METRICS:
        from umap_ext.upstream.distances import named_distance

        return named_distance(name)
    from pynndescent.distances import named_distances
    from pynndescent.sparse import sparse_named_distances

    if name not in named_distances:
        known = ", ".join(sorted({*named_distances, *UPSTREAM_METRICS, "precomputed"}))
        raise ValueError(f"Unknown metric {name!r}. Pass a function of two rows, or one of: {known}")
    return (sparse_named_distances if is_sparse else named_distances)[name]


@functools.lru_cache(16)
def _compiled(function: Callable[..., Any]) -> Any:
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


def plain_distance(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Return a compiled function of the rows alone, which gives only their distance.

    It is the same object each time, since PyNNDescent compiles for many seconds for each new one.
    """
    return _bound(function, pickle.dumps(arguments))


@functools.lru_cache(16)
def _bound(function: Any, pickled_arguments: bytes) -> Any:
    arguments = pickle.loads(pickled_arguments)

    def distance(x: Array, y: Array) -> Any:
        return np.float32(_distance_alone(function(x, y, *arguments)))

    return numba.njit(distance)


@functools.lru_cache(64)
def _scorer(function: Any, is_sparse: bool) -> Any:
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
