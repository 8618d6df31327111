"""GeneralizedIndex: one interface to every neighbour backend."""

import contextlib
import copy
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from umap_ext.data.rows import NonFiniteError, check_rows, reject_non_finite
from umap_ext.neighbors.autotune import build_first_good, warn_of_low_recall
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.deferred import DeferredBackend
from umap_ext.neighbors.backends.descent import GivenBackend
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.backends.partition.backend import MANY_ROWS
from umap_ext.neighbors.choice import SearchOptions
from umap_ext.neighbors.cluster.search import search_on_cluster
from umap_ext.neighbors.contract import Neighbors, completed, enforce, finished
from umap_ext.neighbors.copies import with_copies
from umap_ext.neighbors.opening import is_for_cluster, open_space
from umap_ext.neighbors.outliers import OutlierLimits
from umap_ext.neighbors.recall import Recall
from umap_ext.neighbors.refinement import search_graph, search_queries
from umap_ext.neighbors.spaces.base import Space
from umap_ext.neighbors.spaces.choice import resolve_metric
from umap_ext.runtime.arrays import Array, Ids, Rows
from umap_ext.runtime.devices import Device, use_device
from umap_ext.runtime.heap import return_freed_memory
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.seeds import draw_seed
from umap_ext.runtime.threads import use_threads

MAX_NEIGHBORS = 10_000


class Matches(NamedTuple):
    neighbors: Neighbors
    equal: Ids  # the distinct row that each query equals, or -1
    undefined: Array  # queries that the metric cannot compare


class GeneralizedIndex:
    """A k-nearest-neighbour graph of `X`, and an index that answers queries, from any backend.

    Results are int32 indices and float32 true distances, nearest first, with none missing. In
    `neighbor_graph` each row is its own first neighbour, at exactly 0.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The index keeps its own copy, unless `X` is a large read-only memory map or a Dask array. Those are
        read in place, and `SourceChangedError` is raised if they change. Zarr and Parquet are read in blocks.
    n_neighbors : int, default=15
        Counts the row itself. With fewer rows than this, every row is listed.
    metric : str or callable, default="euclidean"
        Any of umap-learn's metrics, "precomputed", or a function of two rows that numba can compile.
    metric_kwds : dict, optional
        The metric's further arguments, by name.
    nearest_neighbor_backend : str or Backend, default="auto"
        "auto", "exact", "partition", "pynndescent", "faiss", "rinnd", or your own `Backend`.
    use_pynndescent : bool, optional
        True means PyNNDescent, False means Faiss.
    faiss_index_factory_str : str, optional
        A Faiss index, such as "HNSW32" or "IVF512,PQ98x4fs".
    faiss_kwds : dict, optional
        Its settings, such as "efSearch" or "nprobe". Those left out are tuned to the recall.
    pynndescent_kwds : dict, optional
        Arguments for `pynndescent.NNDescent`, if that is the backend.
    target_recall : float, optional
        Work until this recall is measured, and warn if it cannot be. By default the aim is 0.95,
        given up where more work gains little, with a warning if that is under 0.9.
    force_approximation_algorithm : bool, default=False
        Never let "auto" choose exact search.
    ensure_all_finite : bool or "allow-nan", default=True
        Anything but True lets NaN through to a metric function of your own.
    random_state : int, RandomState or Generator, optional
    n_jobs : int, default=-1
        Threads. They never change the result.
    device : str or torch.device, optional
        "cuda" or "cuda:<number>" searches on that GPU, through torch.

    Attributes
    ----------
    neighbor_graph : (indices, distances), each of shape (n_samples, n_neighbors)
    backend : Backend
        Its `name` says what was chosen.
    recall : float
        Of `neighbor_graph`, estimated on a sample of the distinct rows that is searched exactly.
    low_recall : float
        The 5th percentile of the sampled rows' recall. NaN if the model was saved without it.
    times : dict
        Seconds for "index_creation", "knn_construction" and their "total".

    Examples
    --------
    >>> from umap_ext import GeneralizedIndex
    >>> index = GeneralizedIndex([[0.0], [1.0], [5.0]], n_neighbors=2)
    >>> index.neighbor_graph.indices.tolist()
    [[0, 1], [1, 0], [2, 1]]
    >>> index.query([[4.0]], k=1).distances.tolist()
    [[1.0]]
    """

    space: Space
    backend: Backend
    distinct_graph: Neighbors  # among the rows of `space`, which holds each repeated row once
    recall: float
    low_recall: float
    times: dict[str, float]

    def __init__(
        self,
        X: Any,
        n_neighbors: int = 15,
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        *,
        nearest_neighbor_backend: str | Backend = "auto",
        use_pynndescent: bool | None = None,
        faiss_index_factory_str: str | None = None,
        faiss_kwds: dict[str, Any] | None = None,
        pynndescent_kwds: dict[str, Any] | None = None,
        target_recall: float | None = None,
        force_approximation_algorithm: bool = False,
        ensure_all_finite: bool | str = True,
        random_state: Any = None,
        n_jobs: int | None = -1,
        device: Device | None = None,
    ) -> None:
        self.n_neighbors, self.n_jobs = _checked_count("n_neighbors", n_neighbors), n_jobs
        self.options = SearchOptions(
            nearest_neighbor_backend,
            use_pynndescent,
            faiss_index_factory_str,
            faiss_kwds,
            pynndescent_kwds,
            target_recall,
            force_approximation_algorithm,
        )
        named = self.options.named_backend()
        resolved = resolve_metric(metric, metric_kwds, ensure_all_finite is not True)
        if resolved.name == "precomputed" and not isinstance(named, ExactBackend | GivenBackend | None):
            raise ValueError(
                f"Precomputed distances need no index, so the {named.name} backend cannot serve them"
            )
        # A given graph serves the first rows only, so an update chooses afresh.
        self.automatic = named is None or isinstance(named, GivenBackend)
        if resolved.name == "precomputed":
            named = None
        self.seed, watch = draw_seed(random_state), Stopwatch()
        with use_threads(n_jobs), contextlib.nullcontext() if device is None else use_device(device):
            with watch.stage("index_creation"):
                X = check_rows(X, unread=True)
                self.n_features, remote = X.shape[1], is_for_cluster(X, resolved, named)
                # The search reads a Dask array several times, so the workers hold it meanwhile.
                space = open_space(X.persist() if remote else X, resolved, self.n_neighbors, named)
            if remote:
                self._index_on_cluster(space, watch)
                space.rows.source.array = X
            else:
                self._index(space, named, 0, watch)

    def _task(self, space: Space) -> Task:
        # Lists of the row alone could not tell how hard a query must search.
        k = self.n_neighbors if space.metric.name == "precomputed" else max(self.n_neighbors, 2)
        return Task(space, min(k, space.rows.shape[0]), self.seed, self.options.target_recall)

    def _index_on_cluster(self, space: Space, watch: Stopwatch) -> None:
        task, backend = self._task(space), DeferredBackend(self.options, "dask")
        with watch.stage("knn_construction"):
            graph, recall = search_on_cluster(task, self.options)
        backend.build(task)
        self._keep(task, backend, graph, recall, watch)

    def _index(self, space: Space, named: Backend | None, known: int, watch: Stopwatch) -> None:
        """Build a backend, or extend one that holds `known` rows. Nothing changes if that fails."""
        task = self._task(space)
        backends = [named] if named else self.options.automatic_backends(space, task.k)
        backend = build_first_good(backends, task, watch, known)
        with watch.stage("knn_construction"):
            graph = finished(space, search_graph(task, backend), self_first=True)
            exact = isinstance(backend, ExactBackend)
            recall = Recall(1.0, 0.0, 1.0) if exact else task.sample.measure(graph.indices[task.sample.ids])
        self._keep(task, backend, graph, recall, watch)

    def _keep(self, task: Task, backend: Backend, graph: Neighbors, recall: Recall, watch: Stopwatch) -> None:
        task.space.release()
        if len(graph.indices) > MANY_ROWS:  # the layout needs the room, and no query may ever come
            backend.release()
            return_freed_memory()
        self.space, self.backend, self.distinct_graph = task.space, backend, graph
        self.recall, self.low_recall = recall.mean, recall.low
        self.times = {**watch.seconds, "total": sum(watch.seconds.values())}
        for name in ("neighbor_graph", "_limits"):
            vars(self).pop(name, None)
        if not isinstance(backend, GivenBackend):  # its graph need not follow the metric
            warn_of_low_recall(recall, task, backend.name)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle as the plain values of the model file, which outlive changes to these classes."""
        from umap_ext.neighbors.state import index_state

        return index_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from umap_ext.neighbors.state import restore_index

        restore_index(self, state)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __len__(self) -> int:
        return len(self.space.repeats.inverse)

    def __repr__(self) -> str:
        return f"<GeneralizedIndex: {self.backend.name}, {len(self):,} rows, recall {self.recall:.3f}>"

    @cached_property
    def neighbor_graph(self) -> Neighbors:
        k = min(self.n_neighbors, len(self))
        with use_threads(self.n_jobs):
            graph = with_copies(self.distinct_graph, self.space.repeats, k, True)
        return Neighbors(graph.indices[:, :k].copy(), graph.distances[:, :k].copy())

    @cached_property
    def _limits(self) -> OutlierLimits | None:
        """None if no query is to be searched again."""
        judged = self.backend.refinable and self.distinct_graph.indices.shape[1] > 1
        return OutlierLimits.of(self.distinct_graph) if judged else None

    def query(self, X: Any, k: int | None = None) -> Neighbors:
        """Return the `k` nearest indexed rows of each row of `X`; by default `n_neighbors` of them.

        A row's answer does not depend on the rest of its batch.
        """
        k = min(self.n_neighbors, len(self)) if k is None else _checked_count("k", k)
        if k > len(self):
            raise ValueError(f"k={k} is more than the {len(self)} rows in the index")
        with use_threads(self.n_jobs):
            return with_copies(self.query_distinct(X, k).neighbors, self.space.repeats, k, False)

    def query_distinct(self, X: Any, k: int, effort: float = 1.0) -> Matches:
        """Search among the distinct rows, with `effort` times the usual number of candidates."""
        X, space = self._check_width(X), self.space
        count, effort = space.rows.shape[0], 1.0 if isinstance(self.backend, ExactBackend) else effort
        k, asked = min(k, count), min(int(np.ceil(k * max(effort, 1.0))), count)

        def search(batch: Rows) -> tuple[Any, ...]:
            queries = space.prepare(batch)
            equal = space.find(queries)
            if self._limits is None:
                found = completed(space, queries, self.backend.search(queries, asked), k, equal)
            else:
                found = search_queries(
                    self._task(space), self.backend, self._limits, queries, equal, k, asked
                )
            return *finished(space, found, self_first=True), equal, space.undefined(queries)

        size = space.batch_size(asked)
        try:
            parts = [search(X[start : start + size]) for start in range(0, X.shape[0], size)]
        except NonFiniteError:
            reject_non_finite(X)  # names the row by its number in the whole of X
            raise
        indices, distances, equal, undefined = map(np.concatenate, zip(*parts, strict=True))
        return Matches(Neighbors(indices, distances), equal, undefined)

    def update(self, X: Any) -> Self:
        """Add rows, numbered after the present ones, and bring `neighbor_graph` up to date."""
        watch = Stopwatch()
        with use_threads(self.n_jobs):
            with watch.stage("index_creation"):
                space = self.space.with_rows(self._check_width(X))
            if self.automatic:
                self._index(space, None, 0, watch)
            elif isinstance(self.backend, DeferredBackend):
                self._index(space.as_one_array(), self.options.named_backend(), 0, watch)
            else:
                self._index(space, copy.copy(self.backend), self.space.rows.shape[0], watch)
        return self

    def prepare(self) -> Self:
        """Do now whatever the first query would have to do."""
        with use_threads(self.n_jobs):
            self.backend.prepare()
            self._limits  # noqa: B018
            enforce(self.space, self.space.rows[:1], self.backend.search(self.space.rows[:1], 1), 1)
        return self

    def _check_width(self, X: Any) -> Rows:
        X = check_rows(X)
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the index holds rows of {self.n_features}")
        return X


def _checked_count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= MAX_NEIGHBORS:
        raise ValueError(f"{name} must be a whole number from 1 to {MAX_NEIGHBORS:,}, not {value!r}")
    return int(value)
