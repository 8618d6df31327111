"""A GeneralizedIndex as plain values. The names used here are the file format, not the classes' own."""

import copy
from typing import Any

import numpy as np

from umap_ext.data.repeats import Repeats, hash_rows
from umap_ext.neighbors.autotune import tune
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.deferred import DeferredBackend
from umap_ext.neighbors.backends.descent import (
    DescentBackend,
    GivenBackend,
    PyNNDescentBackend,
    RinndBackend,
)
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.backends.faiss.backend import FaissBackend
from umap_ext.neighbors.backends.partition.backend import PartitionBackend
from umap_ext.neighbors.choice import SearchOptions
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.opening import open_space
from umap_ext.neighbors.spaces.base import Metric, Space
from umap_ext.neighbors.spaces.choice import on_active_device
from umap_ext.neighbors.spaces.dense import DenseSpace
from umap_ext.neighbors.spaces.function import BIT_METRICS, FunctionSpace
from umap_ext.neighbors.spaces.placed import PlacedRows
from umap_ext.neighbors.spaces.precomputed import PrecomputedSpace
from umap_ext.neighbors.spaces.sparse import SparseSpace
from umap_ext.storage.archive import FORMAT_VERSION, State, StreamedRows
from umap_ext.storage.checks import ids_below, is_plain, shaped

SETTINGS = ("n_neighbors", "n_features", "n_jobs", "seed", "automatic", "recall", "times")
DESCENTS = {"pynndescent": PyNNDescentBackend, "rinnd": RinndBackend}


def index_state(index: GeneralizedIndex) -> State:
    """Only a metric function or a backend of the user's own stays in it as an object."""
    options = dict(vars(index.options))
    if isinstance(options["nearest_neighbor_backend"], GivenBackend):
        options["nearest_neighbor_backend"] = "auto"
    backend = index.backend
    if isinstance(backend, DeferredBackend) and type(backend.built) is PartitionBackend:
        backend = backend.built  # so that no copy of the model has to build it again
    return {
        **{name: getattr(index, name) for name in SETTINGS},
        "version": FORMAT_VERSION,
        "low_recall": index.low_recall,
        "hard_rows": backend.hard_rows if backend.saved else Backend.hard_rows,
        "options": options,
        "space": _space_state(index.space),
        "backend": _backend_state(backend),
        "indices": index.distinct_graph.indices,
        "distances": index.distinct_graph.distances,
    }


def restore_index(index: GeneralizedIndex, state: State, X: Any = None) -> GeneralizedIndex:
    """Given `X`, the checked rows that were indexed, the state of the space needs only its metric."""
    if state["version"] > FORMAT_VERSION:
        raise ValueError(f"This index is in format {state['version']}: upgrade umap_ext to open it")
    for name in SETTINGS:
        setattr(index, name, state[name])
    index.options, index.low_recall = SearchOptions(**state["options"]), state.get("low_recall", np.nan)
    if X is None:
        index.space = on_active_device(_space(state["space"], index.n_features))
    else:
        given = state["backend"]["kind"] == "given"
        named = GivenBackend(state["indices"]) if given else index.options.named_backend()
        index.space = open_space(X, _metric(state["space"]), index.n_neighbors, named)
        index.space.release()
    count = index.space.rows.shape[0]
    k = min(max(index.n_neighbors, state["indices"].shape[-1]), count)
    task = Task(index.space, k, index.seed, index.options.target_recall)
    indices, distances = ids_below(state["indices"], count, count, task.k), state["distances"]
    index.distinct_graph = Neighbors(indices, shaped(distances, np.float32, count, task.k))
    index.backend = _backend(state["backend"], task, index.options)
    if len(state.get("hard_rows", ())):
        index.backend.hard_rows = ids_below(state["hard_rows"], count, None)
    return index


def _space_state(space: Space) -> State:
    form: State
    if isinstance(space, DenseSpace):
        form = {"kind": "dense", "centre": space.centre, "scale": space.scale}
    elif isinstance(space, FunctionSpace):
        form = {"kind": "function", "centre": space.centre, "sparse": space.is_sparse}
    else:
        form = {"kind": "sparse" if isinstance(space, SparseSpace) else "precomputed"}
    metric = {"metric": space.metric.name, "kwds": space.metric.kwds, "allow_nan": space.metric.allow_nan}
    rows = space.rows
    if isinstance(rows, PlacedRows):
        form["kind"], shape = "as given", (len(rows), rows.source.shape[1])
        rows = StreamedRows(rows.given_blocks, shape, rows.source.dtype, rows.in_memory)
    return {**form, **metric, "rows": rows, "residue": space.residue, "inverse": space.repeats.inverse}


def _metric(state: State) -> Metric:
    return Metric(state["metric"], state["kwds"], state["allow_nan"])


def _space(state: State, width: int) -> Space:
    metric, rows = _metric(state), state["rows"]
    space: Space
    if state["kind"] == "as given":
        if rows.shape[1:] != (width,) or rows.dtype.kind not in "buif":
            raise ValueError(f"an array is {rows.dtype} {rows.shape} where rows of {width} numbers belong")
        inverse = ids_below(state["inverse"], len(rows), None)
        form = _dense_space(state, metric, width)
        return _checked_order(form.reading(PlacedRows(np.asarray(rows), form), inverse))
    if state["kind"] == "precomputed":
        rows = shaped(rows, np.int64, None, None)
        space, hashes = PrecomputedSpace(metric, rows.shape[1]), np.zeros(len(rows), np.uint64)
    else:
        if state["kind"] == "dense":
            space = _dense_space(state, metric, width)
            stored_width = len(space.centre)
        elif state["kind"] == "function":
            space, stored_width = FunctionSpace(metric, width, state["sparse"], state["centre"]), width
        else:
            space, stored_width = SparseSpace(metric), width
        rows = shaped(rows, np.uint8 if metric.name in BIT_METRICS else np.float32, None, stored_width)
        hashes = hash_rows(rows)
    space.rows, space.residue, space.undefined_rows = rows, state["residue"], space.undefined(rows)
    space.repeats = Repeats(ids_below(state["inverse"], rows.shape[0], None), hashes)
    return _checked_order(space)


def _dense_space(state: State, metric: Metric, width: int) -> DenseSpace:
    centre = shaped(state["centre"], np.float64, 3 if metric.name == "haversine" else width)
    return DenseSpace(metric, width, centre, state["scale"])


def _checked_order(space: Space) -> Space:
    if not np.array_equal(space.repeats.inverse[space.repeats.first], np.arange(space.rows.shape[0])):
        raise ValueError("the distinct rows are not numbered in order of appearance")
    return space


def _backend_state(backend: Backend) -> State:
    if not backend.saved:
        return {"kind": "deferred", "name": backend.name}
    if type(backend) is ExactBackend:
        return {"kind": "exact"}
    if type(backend) is GivenBackend:
        return {"kind": "given", "graph": backend.graph}
    if isinstance(backend, DescentBackend) and type(backend) in DESCENTS.values():
        return {"kind": backend.name, "graph": backend.graph, "options": backend.options}
    if type(backend) is PartitionBackend:
        return {"kind": "partition", **backend.to_plain()}
    if type(backend) is FaissBackend:
        return {"kind": "faiss", **backend.to_plain()}
    return {"kind": "custom", "built": backend}


def _backend(state: State, task: Task, options: SearchOptions) -> Backend:
    kind, count = state["kind"], task.space.rows.shape[0]
    backend: Any
    if kind == "partition":
        return PartitionBackend.from_plain(state, task)
    if kind == "faiss":
        return FaissBackend.from_plain(state, task)
    if kind == "deferred":
        backend = DeferredBackend(options, str(state.get("name", kind)))
        backend.build(task)
    elif kind in ("given", *DESCENTS):
        graph = ids_below(state["graph"], count, count, None, lowest=-1)
        backend = GivenBackend(graph) if kind == "given" else DESCENTS[kind](state["options"])
        backend.space, backend.graph = task.space, graph
    elif state.get("built") is not None:
        backend = state["built"]
    else:
        backend = ExactBackend() if kind == "exact" else copy.deepcopy(options.nearest_neighbor_backend)
        backend.build(task)
        if kind == "custom":
            tune(backend, task)
    return backend


def _places_of_code(state: State) -> list[tuple[State, str, str]]:
    """Where an index holds what may be the user's code, and the parameter that it came from."""
    return [
        (state["space"], "metric", "metric"),
        (state["space"], "kwds", "metric_kwds"),
        (state["options"], "nearest_neighbor_backend", "nearest_neighbor_backend"),
    ]


def index_from_file(state: State, code: dict[str, Any], rows: Any = None) -> GeneralizedIndex:
    """`rows` are those that were indexed, if the state was stored without them."""
    for holder, key, name in _places_of_code(state):
        if name in code:
            holder[key] = code[name]
    return restore_index(GeneralizedIndex.__new__(GeneralizedIndex), state, rows)


def index_to_file(index: GeneralizedIndex) -> State:
    """Return the index's state without the user's code."""
    state = index_state(index)
    state["backend"].pop("built", None)
    for holder, key, _ in _places_of_code(state):
        holder[key] = holder[key] if is_plain(holder[key]) else None
    return state
