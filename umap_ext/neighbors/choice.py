"""From a user's options to the backends to try."""

import copy
import importlib
from collections.abc import Iterator

from scipy import sparse

from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.descent import PyNNDescentBackend, RinndBackend
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.backends.faiss.backend import FaissBackend
from umap_ext.neighbors.backends.partition.backend import MAX_WIDTH, PartitionBackend
from umap_ext.neighbors.options import IndexOptions
from umap_ext.neighbors.tuning import (
    EXACT_AS_FALLBACK,
    EXACT_DENSE,
    EXACT_FOR_A_TARGET,
    EXACT_FUNCTION,
    EXACT_SPARSE,
)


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
