"""The Faiss backend."""

from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from umap_ext.distances.dense import DenseEncoding
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.faiss import building, ivf, strings
from umap_ext.neighbors.backends.faiss.child_process import build_in_child
from umap_ext.neighbors.backends.faiss.effort import Effort
from umap_ext.neighbors.backends.faiss.library import explained, from_bytes, to_bytes
from umap_ext.neighbors.backends.faiss.metrics import FaissMetric
from umap_ext.neighbors.backends.faiss.searching import search
from umap_ext.neighbors.backends.faiss.settings import BUILD_SETTINGS, checked_values
from umap_ext.neighbors.backends.partition.quantizer import hierarchical_kmeans
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.neighbors.contract import rank
from umap_ext.neighbors.tuning import LARGE_STEP, MAX_EF_CONSTRUCTION, MIN_EF_CONSTRUCTION, SMALL_STEP
from umap_ext.runtime.arrays import Array, Ids
from umap_ext.runtime.threads import thread_count
from umap_ext.storage.archive import State

GRAPH_CHUNK = 8192  # rows whose surplus candidates are held at once


class FaissBackend(Backend):
    """Any Faiss index, with the settings that were left out tuned to the recall.

    Parameters
    ----------
    factory : str
        An index-factory string, such as "HNSW32" or "IVF512,PQ98x4fs".
    kwds : dict
        Settings to keep as given, such as "efSearch" or "nprobe".

    Examples
    --------
    >>> from umap_ext import GeneralizedIndex
    >>> index = GeneralizedIndex([[0.0], [1.0], [5.0]], 2, faiss_index_factory_str="HNSW32")
    >>> index.backend.name
    'faiss HNSW32'
    >>> index.neighbor_graph.indices.tolist()
    [[0, 1], [1, 0], [2, 1]]
    """

    index: Any = None
    string: str  # the factory string as fitted to the rows
    metric: FaissMetric
    effort: Effort
    count: int  # of rows; ids from here on are padding
    trained_count: int
    may_rebuild = False

    def __init__(self, factory: str, kwds: dict[str, Any]) -> None:
        strings.check_factory(factory)
        self.factory, self.kwds = str(factory), checked_values(kwds)

    @property
    def name(self) -> str:
        return f"faiss {self.factory}"

    @property
    def refinable(self) -> bool:  # type: ignore[override]
        """The user's own settings for the search are kept for every row."""
        return all(name.endswith(BUILD_SETTINGS) for name in self.kwds)

    @property
    def cost(self) -> float:  # type: ignore[override]
        """The default cost is that of an efSearch or nprobe up to 32."""
        return Backend.cost * max([32, *self.effort.levels.values()]) / 32

    def build(self, task: Task) -> None:
        least = MIN_EF_CONSTRUCTION if task.goal < 0.97 else MAX_EF_CONSTRUCTION
        self._build(task, max(least, min(task.k, MAX_EF_CONSTRUCTION)))

    def _build(self, task: Task, ef_construction: int) -> None:
        space, count = task.space, task.space.rows.shape[0]
        unit_length = isinstance(space.encoding, DenseEncoding) and space.encoding.reduction.unit_length
        string = strings.fitted(self.factory, count, unit_length)
        metric = FaissMetric.serving(space, self.factory, string)
        self.may_rebuild = ef_construction < MAX_EF_CONSTRUCTION and "efConstruction" not in self.kwds
        spec = building.IndexSpec(
            self.factory, string, metric.name, metric.power, self.kwds, ef_construction, task.seed
        )
        rows = metric.prepare(space.dense_rows[:])
        if not strings.is_known_safe(string, rows.shape[1]):
            # NSG, for one, cannot link a handful of rows.
            rows = building.padded(rows, strings.MIN_TRAINING_ROWS, task.seed)
            self.index = build_in_child(spec, rows, thread_count())
        elif ivf.can_build(spec, rows):
            self.index = ivf.build(spec, rows)
        else:
            self.index = building.build(spec, rows, thread_count())
        self.string, self.metric, self.count, self.trained_count = string, metric, count, count
        self.effort = Effort.first(self.index, self.kwds, task.k, not strings.is_uncompressed(string))

    def extend(self, task: Task, known: int) -> None:
        rows = task.space.dense_rows
        if len(rows) > 2 * self.trained_count or not strings.is_known_safe(self.string, rows.shape[1]):
            self.build(task)
            return
        index = from_bytes(to_bytes(self.index))
        with explained(f"Faiss cannot add to the index {self.factory!r}"):
            building.add(index, self.string, self.metric.prepare(rows[known:]), task.seed, thread_count())
        self.index, self.count, self.effort = index, len(rows), replace(self.effort, k=task.k)

    def search(self, queries: Array, k: int) -> Ids:
        if self.string == "Flat" and self.metric.name == "L2":
            # Faiss would read every row again for each query; this answers a batch in one pass.
            return exact_euclidean(queries, self._flat_rows(), k)
        return self._search(queries, k, self.effort, not strings.is_plain_graph(self.string))

    def neighbors(self, task: Task, ids: Ids | None = None) -> Array:
        rows = task.space.dense_rows
        if ids is not None:
            return self._search(rows[ids], task.k, self.effort)
        # Nearby queries visit the same rows and lists, which then stay in cache.
        order = np.arange(len(rows), dtype=np.int32)
        if task.space.geometry and len(rows) > GRAPH_CHUNK:
            order = hierarchical_kmeans(rows, 128, np.random.default_rng(task.seed)).members
        graph = np.empty((len(rows), task.k), np.int32)
        for start in range(0, len(rows), GRAPH_CHUNK):
            own = order[start : start + GRAPH_CHUNK]
            found = self._search(queries := rows[own], task.k, self.effort)
            if found.shape[1] > task.k:
                found = rank(task.space, queries, found, task.k, own).indices
            graph[own] = found
        self.visit_order = order
        return graph

    def work_harder(self, task: Task) -> bool:
        """Raise the levels that gain most on the recall sample; all of them if none gains alone."""
        queries = task.space.dense_rows[task.sample.ids]

        def recall(effort: Effort) -> float:
            return task.sample.measure(self._search(queries, task.k, effort)).mean

        # Searching harder cannot find links that were never made.
        if self.may_rebuild and self.effort.levels.get("efSearch", 0) >= MAX_EF_CONSTRUCTION:
            effort = self.effort
            self._build(task, MAX_EF_CONSTRUCTION)
            self.effort = effort
            return True
        if not (names := self.effort.raisable(self.index)):
            return False
        before = recall(self.effort)
        if len(names) > 1:
            gains = {name: recall(self.effort.raised([name], LARGE_STEP)) - before for name in names}
            names = [name for name in names if gains[name] >= max(gains.values()) / 2] or names
        near = 1 - before < 1.5 * (1 - task.goal)
        self.effort = self.effort.raised(names, SMALL_STEP if near else LARGE_STEP)
        return True

    def _search(self, queries: Array, k: int, effort: Effort, one_by_one: bool = False) -> Ids:
        copies = -(-self.index.ntotal // self.count)  # of a padded row, which crowd out the others
        with explained(f"Faiss cannot search the index {self.factory!r}"):
            found = search(self.index, effort, self.metric.prepare(queries), k * copies, one_by_one)
        return found if copies == 1 else np.where(found < 0, found, found % self.count)

    def _flat_rows(self) -> Array:
        import faiss

        return faiss.rev_swig_ptr(self.index.get_xb(), self.count * self.index.d).reshape(self.count, -1)

    def to_plain(self) -> State:
        state = {name: getattr(self, name) for name in ("factory", "string", "count", "trained_count")}
        state |= {"kwds": dict(self.kwds), "index": to_bytes(self.index), "metric": asdict(self.metric)}
        return {"state": state | {"levels": dict(self.effort.levels), "k": self.effort.k}}

    @classmethod
    def from_plain(cls, state: State, task: Task) -> Self:
        state = state["state"]
        self = cls(state["factory"], state["kwds"])
        self.index, self.string = from_bytes(state["index"]), state["string"]
        self.metric = FaissMetric(**state["metric"])
        self.effort = Effort(self.kwds, dict(state["levels"]), state["k"])
        self.count, self.trained_count = state["count"], state["trained_count"]
        if not task.space.rows.shape[0] == self.count <= self.index.ntotal:
            raise ValueError(f"The stored Faiss index is damaged: it does not hold {self.count} rows")
        return self
