"""A built backend as plain values. Each of ours gives and takes its own."""

from umap_ext.neighbors.autotune import tune
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.descent import GivenBackend, GraphBackend, PyNNDescentBackend, RinndBackend
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.backends.faiss.backend import FaissBackend
from umap_ext.neighbors.backends.partition.backend import PartitionBackend
from umap_ext.neighbors.choice import DeferredBackend, named_backend
from umap_ext.neighbors.options import IndexOptions
from umap_ext.storage.archive import State
from umap_ext.storage.checks import ids_below

KINDS: dict[str, type[ExactBackend | GraphBackend | PartitionBackend | FaissBackend]] = {
    "exact": ExactBackend,
    "given": GivenBackend,
    "pynndescent": PyNNDescentBackend,
    "rinnd": RinndBackend,
    "partition": PartitionBackend,
    "faiss": FaissBackend,
}


def backend_state(backend: Backend) -> State:
    """Return two branches of an index's tree. Only a backend of the user's own stays in them as an object."""
    if isinstance(backend, DeferredBackend) and type(backend.built) is PartitionBackend:
        backend = backend.built  # so that no copy of the model has to build it again
    if not backend.saved:
        return {"backend": {"kind": "deferred", "name": backend.name}, "hard_rows": Backend.hard_rows}
    for kind, ours in KINDS.items():
        if isinstance(backend, ours) and type(backend) is ours:
            return {"backend": {"kind": kind, **backend.to_plain()}, "hard_rows": backend.hard_rows}
    return {"backend": {"kind": "custom", "built": backend}, "hard_rows": backend.hard_rows}


def restore_backend(tree: State, task: Task, options: IndexOptions) -> Backend:
    state, backend = tree["backend"], tree["backend"].get("built")
    if state["kind"] in KINDS:
        backend = KINDS[state["kind"]].from_plain(state, task)
    elif state["kind"] == "deferred":
        backend = DeferredBackend(options, str(state.get("name", "deferred")), task)
    elif backend is None:  # a file holds no code, so the user's backend is built again
        if (backend := named_backend(options)) is None:
            raise ValueError("the index needs its nearest_neighbor_backend")
        backend.build(task)
        tune(backend, task)
    if len(tree.get("hard_rows", ())):
        backend.hard_rows = ids_below(tree["hard_rows"], task.space.rows.shape[0], None)
    return backend
