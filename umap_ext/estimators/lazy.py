"""Make an estimator's `transform` lazy on a Dask array."""

import functools
import pickle
import threading
import uuid
import warnings
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from scipy import sparse

from umap_ext.data.blocks import is_dask
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require


def lazy_on_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Decorate a method that maps rows to a dense array, a row for each, such as `transform`.

    Given a Dask array it returns one, and reads no row until that is computed. The model, as it is
    at the call, is one node of the graph: each worker receives and unpacks it once.
    """

    @functools.wraps(method)
    def either(model: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(model, X, *arguments, **options)
        if X.ndim < 2 or np.isnan(X.shape[1:]).any():
            raise ValueError(f"X must be a table of rows of a known width, not of shape {X.shape}")
        if method.__name__ == "transform" and getattr(model, "transform_mode", None) == "graph":
            raise ValueError("A graph cannot be a lazy array: pass the chunks of X one at a time")
        call = functools.partial(_call, method.__name__, arguments, options)
        # One made-up row shows the shape of the result, and an unfitted model or a wrong width at once.
        empty = _trial(functools.partial(method, model), X, arguments, options)[:0]
        pickled_model = _PickledModel(require("cloudpickle", "dask").dumps(model))
        node = require("dask", "dask").delayed(
            pickled_model, name=f"model-{uuid.uuid4().hex}", traverse=False
        )
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        return X.map_blocks(
            call,
            node,
            empty,
            name=f"{method.__name__}-{uuid.uuid4().hex}",
            drop_axis=list(range(empty.ndim, X.ndim)),
            chunks=(X.chunks[0], *empty.shape[1:]),
            meta=empty,
        )

    return cast(Method, either)


def _trial(method: Callable[..., Any], X: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Array:
    with warnings.catch_warnings(action="ignore"):  # they would be about the made-up row
        return np.asarray(method(np.ones((1, *X.shape[1:]), X.dtype), *arguments, **options))


class _PickledModel:
    """A pickled model, which passes between workers as the bytes that it is."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled, self.lock = pickled, threading.Lock()
        self.opened: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _PickledModel, (self.pickled,)

    def __sizeof__(self) -> int:
        return len(self.pickled)  # the scheduler weighs it when it moves work

    def model(self) -> Any:
        with self.lock:
            if self.opened is None:
                self.opened = pickle.loads(self.pickled)
                if hasattr(self.opened, "n_jobs"):
                    self.opened.n_jobs = 1  # Dask runs a task on each of a worker's threads
            return self.opened


def _call(
    name: str,
    arguments: tuple[Any, ...],
    options: dict[str, Any],
    block: Any,
    pickled_model: _PickledModel,
    empty: Array,
) -> Array:
    if block.shape[0] == 0:
        return empty
    block = block if sparse.issparse(block) else np.asarray(block)
    return np.asarray(getattr(pickled_model.model(), name)(block, *arguments, **options), empty.dtype)
