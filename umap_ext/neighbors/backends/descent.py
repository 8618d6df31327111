"""Backends that hold a neighbour graph and answer queries by a beam search on it.

PyNNDescent's own search takes a minute to compile and cannot be saved as plain arrays. This one
needs neither, and gives a query the same answer in any batch.
"""

import inspect
from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from umap_ext.distances.compiled import metric_function, plain_distance
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.contract import rank
from umap_ext.neighbors.space import Space
from umap_ext.neighbors.tuning import EXPANDED_AT_ONCE, GRAPH_DEGREE
from umap_ext.runtime.arrays import Array, Ids, Rows
from umap_ext.runtime.extras import require
from umap_ext.runtime.forks import require_numba_threads
from umap_ext.runtime.threads import for_blocks, thread_count
from umap_ext.storage.archive import State
from umap_ext.storage.checks import ids_below


class GraphBackend(Backend):
    needs_dense_rows = False
    space: Space
    graph: Ids

    def to_plain(self) -> State:
        return {"graph": self.graph}

    @classmethod
    def from_plain(cls, state: State, task: Task) -> Self:
        backend, count = object.__new__(cls), task.space.rows.shape[0]
        backend.space, backend.graph = task.space, ids_below(state["graph"], count, count, None, lowest=-1)
        return backend

    def neighbors(self, task: Task, ids: Ids | None = None) -> Ids:
        return self.graph if ids is None else self.graph[ids]

    @cached_property
    def _links(self) -> tuple[Ids, Ids]:
        """Each row's links, and the rows from which every search starts."""
        count, forward = len(self.graph), self.graph[:, : 2 * GRAPH_DEGREE + 1]
        places, sources = np.nonzero(forward.T >= 0)  # by rank, so the nearest come first
        targets = forward[sources, places]
        order = np.argsort(targets, kind="stable")
        slots = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
        backward, kept = np.full((count, GRAPH_DEGREE + 1), -1, np.int32), slots <= GRAPH_DEGREE
        backward[targets[order][kept], slots[kept]] = sources[order][kept]
        edges = sparse.csr_matrix((np.ones(len(sources), bool), (sources, targets)), (count, count))
        in_each_part = np.unique(connected_components(edges, directed=False)[1], return_index=True)[1]
        spread = np.random.default_rng(0).choice(
            count, min(count, max(256, 2 * int(count**0.5))), replace=False
        )
        return np.hstack([forward, backward]), np.union1d(in_each_part, spread).astype(np.int32)

    def prepare(self) -> None:
        self._links  # noqa: B018

    def release(self) -> None:
        vars(self).pop("_links", None)

    def search(self, queries: Rows, k: int) -> Ids:
        self.prepare()
        return np.vstack(
            for_blocks(lambda a, b: self._search(queries[a:b], 2 * k + 8), queries.shape[0], 128)
        )

    def _search(self, queries: Rows, beam: int) -> Ids:
        """Expand the nearest rows not yet expanded, until all in the beam have been."""
        links, starts = self._links
        best = rank(self.space, queries, np.tile(starts, (queries.shape[0], 1)), beam).indices
        open_, active = best >= 0, np.arange(len(best))
        while len(active := active[open_[active].any(axis=1)]):
            places = np.argsort(~open_[active], axis=1, kind="stable")[:, :EXPANDED_AT_ONCE]
            lines = active[:, None]
            found = np.where(open_[lines, places, None], links[best[lines, places]], -1).reshape(
                len(active), -1
            )
            open_[lines, places] = False
            candidates = np.sort(np.hstack([best[active], found]), axis=1)
            candidates[:, 1:][candidates[:, 1:] == candidates[:, :-1]] = -1
            closed = np.where(open_[active], -1, best[active])
            best[active] = rank(self.space, queries[active], candidates, beam).indices
            open_[active] = (best[active][:, :, None] != closed[:, None, :]).all(axis=2) & (best[active] >= 0)
        return best


class GivenBackend(GraphBackend):
    """A graph that the user supplied."""

    name = "given"
    needs_one_array = refinable = False

    def __init__(self, indices: Array) -> None:
        self.graph = indices

    def build(self, task: Task) -> None:
        self.space, repeats = task.space, task.space.repeats
        listed = self.graph[repeats.first]
        self.graph = np.where(listed >= 0, repeats.inverse[listed], -1).astype(np.int32)


class DescentBackend(GraphBackend):
    """NN-descent. A longer list for each row is what raises its recall."""

    length: int

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options

    def to_plain(self) -> State:
        return super().to_plain() | {"options": self.options}

    @classmethod
    def from_plain(cls, state: State, task: Task) -> Self:
        backend = super().from_plain(state, task)
        backend.options = state["options"]
        return backend

    @abstractmethod
    def descend(self, task: Task, settings: dict[str, Any]) -> Array: ...

    def build(self, task: Task) -> None:
        self.space, self.length = task.space, task.k
        self._run(task)

    def _run(self, task: Task) -> None:
        count = task.space.rows.shape[0]
        self.release()
        if count <= 2 * self.length + 16:  # the lists would hold most of the rows anyway
            self.graph = task.space.exact(task.space.rows, min(count, self.length))
            return
        settings = {
            "n_neighbors": self.length,
            "n_trees": 8,
            "max_candidates": int(np.clip(1.5 * self.length, 20, 60)),
            "random_state": task.seed,
            "n_jobs": thread_count(),
        }
        self.graph = np.ascontiguousarray(self.descend(task, settings), np.int32)

    def work_harder(self, task: Task) -> bool:
        if task.target_recall is None or self.length >= max(8 * task.k, 128):
            return False
        self.length = max(self.length + 8, int(1.6 * self.length))
        self._run(task)
        return True


class PyNNDescentBackend(DescentBackend):
    name = "pynndescent"

    def descend(self, task: Task, settings: dict[str, Any]) -> Array:
        require_numba_threads("PyNNDescent")
        import numba
        from pynndescent import NNDescent
        from pynndescent.distances import named_distances

        space, kwds = task.space, {}
        metric: Any = space.geometry
        if metric is None:
            metric, kwds = space.metric.name, space.metric.kwds
            function, arguments = metric_function(
                space.metric, space.encoding.width, sparse.issparse(space.rows)
            )
            if sparse.issparse(space.rows):
                metric = function if callable(metric) else metric
            elif named_distances.get(metric) is not function:
                metric, kwds = plain_distance(function, arguments), {}
        settings["n_jobs"] = min(settings["n_jobs"], numba.config.NUMBA_NUM_THREADS)
        rows = space.rows if sparse.issparse(space.rows) else np.asarray(space.rows)
        settings |= self.options
        if "angular_trees" not in inspect.signature(NNDescent).parameters:  # before 0.7 the metric decides
            settings.pop("angular_trees", None)
        index = NNDescent(rows, metric=metric, metric_kwds=kwds, **settings)
        return index.neighbor_graph[0]


class RinndBackend(DescentBackend):
    name = "rinnd"
    needs_dense_rows = True

    def descend(self, task: Task, settings: dict[str, Any]) -> Array:
        space = task.space
        if space.geometry is None and (callable(space.metric.name) or space.metric.kwds):
            raise ValueError("rinnd takes only named metrics without metric_kwds")
        metric = space.geometry or space.metric.name
        return (
            require("rinnd", "rinnd").RINND(space.rows, metric, graph_only=True, **settings).neighbor_graph[0]
        )
