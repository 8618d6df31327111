"""From a user's options to a built backend."""

import copy
import importlib
import threading
from collections.abc import Iterator
from dataclasses import replace

from scipy import sparse

from umap_ext.neighbors.autotune import build_first_good
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.descent import PyNNDescentBackend, RinndBackend
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.backends.faiss.backend import FaissBackend
from umap_ext.neighbors.backends.partition.backend import MAX_WIDTH, PartitionBackend
from umap_ext.neighbors.options import IndexOptions
from umap_ext.neighbors.refinement import search_graph
from umap_ext.neighbors.tuning import (
    EXACT_AS_FALLBACK,
    EXACT_DENSE,
    EXACT_FOR_A_TARGET,
    EXACT_FUNCTION,
    EXACT_SPARSE,
)
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.progress import Stopwatch


def named_backend(options: IndexOptions) -> Backend | None:
    """Return a new backend of the kind that the options ask for, or None to choose from the data."""
    match wanted := _wanted(options):
        case Backend():
            return copy.deepcopy(wanted)  # the user's object is a parameter, which a fit must not change
        case "faiss":
            factory = options.faiss_index_factory_str
            return FaissBackend("HNSW32" if factory is None else factory, dict(options.faiss_kwds or {}))
        case "exact" if options.force_approximation_algorithm:
            raise ValueError(
                "force_approximation_algorithm=True contradicts nearest_neighbor_backend='exact'"
            )
        case "exact":
            return ExactBackend()
        case "partition":
            return PartitionBackend()
        case "pynndescent":
            return PyNNDescentBackend(dict(options.pynndescent_kwds or {}))
        case "rinnd":
            return RinndBackend({})
    return None


def _wanted(options: IndexOptions) -> str | Backend:
    backend, use_pynndescent = options.nearest_neighbor_backend, options.use_pynndescent
    asked: dict[str, str | Backend] = {}
    if backend != "auto":
        asked[f"nearest_neighbor_backend={backend!r}"] = backend
    if use_pynndescent or (use_pynndescent is not None and backend in ("auto", "pynndescent")):
        asked[f"use_pynndescent={use_pynndescent}"] = "pynndescent" if use_pynndescent else "faiss"
    if options.faiss_index_factory_str is not None:
        asked["faiss_index_factory_str"] = "faiss"
    if options.faiss_kwds:
        asked["faiss_kwds"] = "faiss"
    wanted = next(iter(asked.values()), "auto")
    if any(other != wanted for other in asked.values()):
        raise ValueError(f"These options contradict each other: {', '.join(asked)}")
    return wanted


def backends_to_try(named: Backend | None, options: IndexOptions, task: Task) -> Iterator[Backend]:
    """Yield the named backend. Or else the fastest for these rows, then those to try if its recall is low."""
    space = task.space
    if named is not None or hasattr(space, "device"):
        yield named or importlib.import_module("umap_ext.gpu.backend").DeviceBackend()
        return
    count, width = space.rows.shape
    work, may_be_exact = count * space.exact_cost, not options.force_approximation_algorithm
    if sparse.issparse(space.rows) and space.metric.info.sparse_kernel is not None:
        cheap = work <= EXACT_SPARSE
    elif space.geometry is None:
        cheap = work <= EXACT_FUNCTION or count < 4096
    else:
        cheap = work <= EXACT_DENSE or count <= max(2000, 12 * task.k)
    if (cheap and may_be_exact) or space.metric.is_precomputed:
        yield ExactBackend()
        return
    partition = None
    if space.geometry and not sparse.issparse(space.rows) and width <= MAX_WIDTH:
        yield (partition := PartitionBackend())
    limit = EXACT_AS_FALLBACK if options.target_recall is None else EXACT_FOR_A_TARGET
    exact_remains = may_be_exact and work <= (limit if space.geometry == "euclidean" else limit / 10)
    # NN-descent would read rows on disk whole.
    if partition is None or not (partition.codes_suffice or exact_remains or space.on_disk):
        yield PyNNDescentBackend(dict(options.pynndescent_kwds or {}))
    if exact_remains:
        yield ExactBackend()


class DeferredBackend(Backend):
    """Stands in for one that ran on a GPU or a cluster. Its first search builds what the options ask for."""

    saved = False
    needs_dense_rows = False
    built: Backend | None = None

    def __init__(self, options: IndexOptions, name: str, task: Task) -> None:
        self.options, self._name, self.task, self._lock = options, name, task, threading.Lock()

    @property
    def name(self) -> str:
        """That of the backend which built the graph."""
        return self._name

    refinable = property(lambda self: self._backend().refinable)
    efforts = property(lambda self: self._backend().efforts)
    cost = property(lambda self: self._backend().cost)
    hard_rows = property(lambda self: self._backend().hard_rows)

    def build(self, task: Task) -> None:
        self.task, self.built = task, None

    def prepare(self) -> None:
        self._backend().prepare()

    def search(self, queries: Rows, k: int) -> Array:
        return self._backend().search(queries, k)

    def _backend(self) -> Backend:
        with self._lock:
            if self.built is None:
                task, named = self.task, named_backend(self.options)
                if named and named.needs_one_array:
                    task = replace(task, space=task.space.as_one_array())
                backend = build_first_good(backends_to_try(named, self.options, task), task, Stopwatch())
                if not isinstance(backend, ExactBackend):
                    search_graph(task, backend)  # ends the building
                self.built = backend
            return self.built
