"""GeneralizedIndex: one interface to every neighbour backend.

Its methods check their rows. The functions after it do the same work on rows that are checked already.
"""

import contextlib
import copy
from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

import umap_ext
from umap_ext.data.blocks import Chunked
from umap_ext.data.constraints import check_fields, check_value
from umap_ext.data.lazy import LazyRows
from umap_ext.data.remote import RemoteSource
from umap_ext.data.rows import check_rows, check_unread, reading_blocks_of
from umap_ext.distances.table import resolve_metric
from umap_ext.neighbors.autotune import build_first_good, warn_of_low_recall
from umap_ext.neighbors.backend_state import backend_state, restore_backend
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.descent import GivenBackend
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.backends.partition.search import MANY_ROWS
from umap_ext.neighbors.choice import DeferredBackend, backends_to_try, named_backend
from umap_ext.neighbors.cluster.search import search_on_cluster
from umap_ext.neighbors.contract import Neighbors, completed, enforce, finished, with_copies
from umap_ext.neighbors.opening import on_active_device, open_space
from umap_ext.neighbors.options import NEIGHBOR_COUNT, BackendOptions, IndexOptions, index_options
from umap_ext.neighbors.outliers import OutlierLimits
from umap_ext.neighbors.precomputed import PrecomputedSpace
from umap_ext.neighbors.recall import Recall
from umap_ext.neighbors.refinement import search_graph, search_queries
from umap_ext.neighbors.space import Space, saved_metric
from umap_ext.runtime.arrays import Array, Ids, Rows
from umap_ext.runtime.devices import use_device
from umap_ext.runtime.heap import return_freed_memory
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.seeds import draw_seed
from umap_ext.runtime.threads import use_threads
from umap_ext.storage.archive import FORMAT_VERSION, State
from umap_ext.storage.checks import ids_below, shaped

# These keys, and the fields of `BackendOptions`, are part of the file format.
SAVED_ATTRIBUTES = ("n_neighbors", "n_features", "n_jobs", "seed", "automatic", "recall", "times")
SAVED_OPTIONS = ("nearest_neighbor_backend", "pynndescent_kwds", "force_approximation_algorithm")


class Matches(NamedTuple):
    neighbors: Neighbors
    equal: Ids  # the distinct row that each query equals, or -1
    undefined: Array  # queries that the metric cannot compare


@dataclass(repr=False, eq=False)
class _FirstArgument:
    X: InitVar[Any]


@dataclass(repr=False, eq=False)
class GeneralizedIndex(IndexOptions, _FirstArgument):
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
        "allow-nan" lets NaN through to a metric function of your own, and False infinity too.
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

    def __post_init__(self, X: Any) -> None:
        self._build(check_unread(X))

    def _build(self, rows: Rows | Chunked) -> None:
        check_fields(self)
        metric = resolve_metric(self.metric, self.metric_kwds, self.ensure_all_finite)
        named, watch = named_backend(self), Stopwatch()
        # A given graph serves the first rows only, so an update chooses afresh.
        self.automatic = named is None or isinstance(named, GivenBackend)
        if metric.is_precomputed:
            if not isinstance(named, ExactBackend | GivenBackend | None):
                raise ValueError(
                    f"Precomputed distances need no index, so the {named.name} backend cannot serve them"
                )
            named = None
        self.n_neighbors, self.n_features = int(self.n_neighbors), rows.shape[1]
        self.seed = draw_seed(self.random_state)
        device = contextlib.nullcontext() if self.device is None else use_device(self.device)
        with use_threads(self.n_jobs), device:
            with watch.stage("index_creation"):
                space = open_space(rows, metric, self.n_neighbors, named)
            if isinstance(space.rows, LazyRows) and isinstance(space.rows.source, RemoteSource):
                task, options = self._task(space), index_options(self, random_state=None, device=None)
                with watch.stage("knn_construction"):
                    graph, recall = search_on_cluster(task, options)
                self._keep(task, DeferredBackend(options, "dask", task), graph, recall, watch)
            else:
                self._search(space, named, 0, watch)

    def _task(self, space: Space) -> Task:
        # Lists of the row alone could not tell how hard a query must search.
        k = self.n_neighbors if space.metric.is_precomputed else max(self.n_neighbors, 2)
        return Task(space, min(k, space.rows.shape[0]), self.seed, self.target_recall)

    def _search(self, space: Space, named: Backend | None, known: int, watch: Stopwatch) -> None:
        """Build a backend, or extend one that holds `known` rows, and find the graph."""
        task = self._task(space)
        backend = build_first_good(backends_to_try(named, self, task), task, watch, known)
        with watch.stage("knn_construction"):
            graph = finished(space, search_graph(task, backend), self_first=True)
            exact = isinstance(backend, ExactBackend)
            recall = Recall(1.0, 0.0, 1.0) if exact else task.sample.measure(graph.indices[task.sample.ids])
        self._keep(task, backend, graph, recall, watch)

    def _keep(self, task: Task, backend: Backend, graph: Neighbors, recall: Recall, watch: Stopwatch) -> None:
        """It comes last, so an update that fails changes nothing."""
        task.space.release()
        if len(graph.indices) > MANY_ROWS:  # the layout needs the room, and no query may ever come
            backend.release()
            return_freed_memory()
        self.space, self.backend = task.space, backend
        self.distinct_graph = graph  # among the rows of `space`, which holds each repeated row once
        self.recall, self.low_recall = recall.mean, recall.low
        self.times = {**watch.seconds, "total": sum(watch.seconds.values())}
        for name in ("neighbor_graph", "_limits"):
            vars(self).pop(name, None)
        if not isinstance(backend, GivenBackend):  # its graph need not follow the metric
            warn_of_low_recall(recall, task, backend.name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Name no module but `umap_ext`, so that the pickle outlives any change to the package's layout."""
        if type(self) is GeneralizedIndex:
            return umap_ext._new, ("GeneralizedIndex",), self.__getstate__()
        return object.__new__, (type(self),), self.__getstate__()

    def __getstate__(self) -> State:
        """Only a metric function or a backend of the user's own stays in the tree as an object."""
        options = {name: getattr(self, name) for name in (*SAVED_OPTIONS, *vars(BackendOptions()))}
        if isinstance(self.nearest_neighbor_backend, GivenBackend):
            options["nearest_neighbor_backend"] = "auto"
        return {
            **{name: getattr(self, name) for name in SAVED_ATTRIBUTES},
            **backend_state(self.backend),
            **self.distinct_graph._asdict(),
            "version": FORMAT_VERSION,
            "low_recall": self.low_recall,
            "options": options,
            "space": self.space.to_plain(),
        }

    def __setstate__(self, state: State, rows: Rows | Chunked | None = None) -> None:
        if state["version"] > FORMAT_VERSION:
            raise ValueError(f"This index is in format {state['version']}: upgrade umap_ext to open it")
        metric, indices = saved_metric(state["space"]), state["indices"]
        options = IndexOptions(state["n_neighbors"], metric.name, metric.kwds, **state["options"])
        options.random_state, options.ensure_all_finite = state["seed"], not metric.allow_nan
        vars(self).update(vars(options) | {name: state[name] for name in SAVED_ATTRIBUTES})
        if rows is None:
            kind = PrecomputedSpace if metric.is_precomputed else Space
            self.space = on_active_device(kind.from_plain(state["space"], self.n_features))
        else:
            named = GivenBackend(indices) if state["backend"]["kind"] == "given" else named_backend(options)
            self.space = open_space(rows, metric, self.n_neighbors, named)
            self.space.release()
        count = self.space.rows.shape[0]
        k = min(max(self.n_neighbors, indices.shape[-1]), count)
        distances = shaped(state["distances"], np.float32, count, k)
        self.distinct_graph = Neighbors(ids_below(indices, count, count, k), distances)
        self.backend = restore_backend(state, Task(self.space, k, self.seed, self.target_recall), options)
        self.low_recall = state.get("low_recall", np.nan)

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        return copied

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

    @property
    def _raw_data(self) -> Rows:
        """The rows, to rounding, under the name by which users of PyNNDescent read them."""
        space = self.space
        if space.metric.is_precomputed:
            raise AttributeError("The index does not keep all precomputed distances")
        if sparse.issparse(stored := space.rows if space.residue is None else space.residue):
            return stored[space.repeats.inverse]
        dtype = np.uint8 if space.metric.info.packed_bits else np.float32
        return space.restore(space.repeats.inverse).astype(dtype)

    @cached_property
    def _limits(self) -> OutlierLimits | None:
        """None if no query is to be searched again."""
        refined = self.backend.refinable and self.distinct_graph.indices.shape[1] > 1
        return OutlierLimits.of(self.distinct_graph) if refined else None

    def query(self, X: Any, k: int | None = None, epsilon: float | None = None) -> Neighbors:
        """Return the `k` nearest indexed rows of each row of `X`; by default `n_neighbors` of them.

        A row's answer does not depend on the rest of its batch. `epsilon` is PyNNDescent's, and has no
        effect: the search is tuned to a measured recall.
        """
        k = min(self.n_neighbors, len(self)) if k is None else k
        check_value("k", k, NEIGHBOR_COUNT)
        if k > len(self):
            raise ValueError(f"k={k} is more than the {len(self)} rows in the index")
        return query_rows(self, self._check_rows(X), int(k))

    def query_distinct(self, X: Any, k: int, effort: float = 1.0) -> Matches:
        """Search among the distinct rows, with `effort` times the usual number of candidates."""
        return match_rows(self, self._check_rows(X), k, effort)

    def update(self, X: Any) -> Self:
        """Add rows, numbered after the present ones, and bring `neighbor_graph` up to date."""
        add_rows(self, self._check_rows(X))
        return self

    def prepare(self) -> Self:
        """Do now whatever the first query would have to do."""
        with use_threads(self.n_jobs):
            self.backend.prepare()
            self._limits  # noqa: B018
            enforce(self.space, self.space.rows[:1], self.backend.search(self.space.rows[:1], 1), 1)
        return self

    def _check_rows(self, X: Any) -> Rows:
        X = check_rows(X)
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the index holds rows of {self.n_features}")
        return X


# The generated code claims to be in no file, so a warning would point at it and not at the user's line.
GeneralizedIndex.__init__.__code__ = GeneralizedIndex.__init__.__code__.replace(
    co_filename=f"{__file__}:init"
)


def build_index(rows: Rows | Chunked, options: IndexOptions) -> GeneralizedIndex:
    index = object.__new__(GeneralizedIndex)
    vars(index).update(vars(options))
    index._build(rows)
    return index


def add_rows(index: GeneralizedIndex, rows: Rows) -> None:
    watch, known = Stopwatch(), 0
    with use_threads(index.n_jobs):
        with watch.stage("index_creation"):
            space = index.space.with_rows(rows)
        if index.automatic:
            named = None
        elif isinstance(index.backend, DeferredBackend):
            space, named = space.as_one_array(), named_backend(index)
        else:
            named, known = copy.copy(index.backend), index.space.rows.shape[0]
        index._search(space, named, known, watch)


def query_rows(index: GeneralizedIndex, rows: Rows, k: int) -> Neighbors:
    with use_threads(index.n_jobs):
        return with_copies(match_rows(index, rows, k).neighbors, index.space.repeats, k, False)


def match_rows(index: GeneralizedIndex, rows: Rows, k: int, effort: float = 1.0) -> Matches:
    """Find the `k` nearest distinct rows of each row, among `effort` times as many candidates."""
    space, backend, limits = index.space, index.backend, index._limits
    count, effort = space.rows.shape[0], 1.0 if isinstance(backend, ExactBackend) else max(effort, 1.0)
    k, asked = min(k, count), min(int(np.ceil(k * effort)), count)

    def search(batch: Rows) -> tuple[Array, ...]:
        queries = space.prepare(batch)
        equal = space.find(queries)
        if limits is None:
            found = completed(space, queries, backend.search(queries, asked), k, equal)
        else:
            found = search_queries(index._task(space), backend, limits, queries, equal, k, asked)
        return *finished(space, found, self_first=True), equal, space.encoding.undefined(queries)

    size = space.batch_size(asked)
    with reading_blocks_of(rows):
        parts = [search(rows[start : start + size]) for start in range(0, rows.shape[0], size)]
    indices, distances, equal, undefined = map(np.concatenate, zip(*parts, strict=True))
    return Matches(Neighbors(indices, distances), equal, undefined)
