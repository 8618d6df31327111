"""Stands in for a backend that built a graph somewhere else: on a GPU, or on a cluster."""

import threading
from dataclasses import replace
from typing import Any

from umap_ext.neighbors.autotune import build_first_good
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.choice import SearchOptions
from umap_ext.neighbors.refinement import search_graph
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.progress import Stopwatch


class DeferredBackend(Backend):
    """Builds and tunes the backend that the options ask for, at its first search."""

    saved = False
    needs_dense_rows = False
    task: Task
    built: Backend | None = None

    def __init__(self, options: SearchOptions, name: str = "deferred") -> None:
        self.options, self._name, self._lock = options, name, threading.Lock()

    @property
    def name(self) -> str:
        """That of the backend which built the graph."""
        return self._name

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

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
                task, named = self.task, self.options.named_backend()
                if named and named.needs_one_array:
                    task = replace(task, space=task.space.as_one_array())
                backends = [named] if named else self.options.automatic_backends(task.space, task.k)
                backend = build_first_good(backends, task, Stopwatch())
                if not isinstance(backend, ExactBackend):
                    search_graph(task, backend)  # ends the building
                self.built = backend
            return self.built
