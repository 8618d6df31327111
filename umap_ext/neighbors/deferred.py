"""Stands in for a backend that built a graph somewhere else: on a GPU, or on a cluster."""

import threading
from dataclasses import replace

from umap_ext.neighbors.autotune import build_first_good
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.choice import backends_to_try, named_backend
from umap_ext.neighbors.options import IndexOptions
from umap_ext.neighbors.refinement import search_graph
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.progress import Stopwatch


class DeferredBackend(Backend):
    """Builds and tunes the backend that the options ask for, at its first search."""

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
