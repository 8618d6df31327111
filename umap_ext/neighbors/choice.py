"""From a user's options to the backends to try."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

from umap_ext.neighbors.backends.base import Backend
from umap_ext.neighbors.backends.descent import PyNNDescentBackend, RinndBackend
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.backends.partition.backend import MAX_WIDTH, PartitionBackend
from umap_ext.neighbors.spaces.base import Space
from umap_ext.neighbors.spaces.placed import PlacedRows

BACKEND_NAMES = ("auto", "exact", "partition", "pynndescent", "faiss", "rinnd")
DEFAULT_FAISS_INDEX = "HNSW32"
# Exact search is chosen up to these numbers of multiplications.
EXACT_DENSE = 2.5e9
EXACT_SPARSE = 2e12
EXACT_FUNCTION = 2e10
EXACT_SECOND_TRY = 1e11
EXACT_FOR_A_TARGET = 2e13


@dataclass(frozen=True)
class SearchOptions:
    """The options of `GeneralizedIndex` that choose and tune its backend."""

    nearest_neighbor_backend: str | Backend = "auto"
    use_pynndescent: bool | None = None
    faiss_index_factory_str: str | None = None
    faiss_kwds: dict[str, Any] | None = None
    pynndescent_kwds: dict[str, Any] | None = None
    target_recall: float | None = None
    force_approximation_algorithm: bool = False

    def named_backend(self) -> Backend | None:
        """Return a new backend of the kind that the options ask for, or None to choose from the data."""
        if self.target_recall is not None and not (
            isinstance(self.target_recall, Real) and 0 < self.target_recall <= 1
        ):
            raise ValueError(f"target_recall must be above 0 and at most 1, not {self.target_recall!r}")
        wanted = self._wanted()
        if isinstance(wanted, Backend):
            return copy.deepcopy(wanted)  # the user's object is a parameter, which a fit must not change
        if wanted == "faiss":
            from umap_ext.neighbors.backends.faiss.backend import FaissBackend

            factory = (
                DEFAULT_FAISS_INDEX if self.faiss_index_factory_str is None else self.faiss_index_factory_str
            )
            return FaissBackend(factory, dict(self.faiss_kwds or {}))
        if wanted == "exact" and self.force_approximation_algorithm:
            raise ValueError(
                "force_approximation_algorithm=True contradicts nearest_neighbor_backend='exact'"
            )
        makers: dict[str, Any] = {
            "auto": lambda: None,
            "exact": ExactBackend,
            "partition": PartitionBackend,
            "pynndescent": self._pynndescent,
            "rinnd": lambda: RinndBackend({}),
        }
        return makers[wanted]()

    def _pynndescent(self) -> Backend:
        return PyNNDescentBackend(dict(self.pynndescent_kwds or {}))

    def _wanted(self) -> str | Backend:
        backend = self.nearest_neighbor_backend
        if not isinstance(backend, Backend) and (
            not isinstance(backend, str) or backend not in BACKEND_NAMES
        ):
            raise ValueError(
                f"nearest_neighbor_backend must be one of {BACKEND_NAMES} or a Backend, not {backend!r}"
            )
        asked: dict[str, str | Backend] = {}
        if backend != "auto":
            asked[f"nearest_neighbor_backend={backend!r}"] = backend
        if self.use_pynndescent or (self.use_pynndescent is not None and backend in ("auto", "pynndescent")):
            asked[f"use_pynndescent={self.use_pynndescent}"] = (
                "pynndescent" if self.use_pynndescent else "faiss"
            )
        if self.faiss_index_factory_str is not None:
            asked["faiss_index_factory_str"] = "faiss"
        if self.faiss_kwds:
            asked["faiss_kwds"] = "faiss"
        wanted = next(iter(asked.values()), "auto")
        if any(other != wanted for other in asked.values()):
            raise ValueError(f"These options contradict each other: {', '.join(asked)}")
        return wanted

    def automatic_backends(self, space: Space, k: int) -> Iterator[Backend]:
        """Yield the fastest backend for these rows, then those to turn to while its recall is too low."""
        if (own := space.own_backend()) is not None:
            yield own
            return
        count, width = space.rows.shape
        work = count * space.exact_cost
        if space.by_tables:
            cheap = work <= EXACT_SPARSE
        elif space.geometry is None:
            cheap = work <= EXACT_FUNCTION or count < 4096
        else:
            cheap = work <= EXACT_DENSE or count <= max(2000, 12 * k)
        if (cheap and not self.force_approximation_algorithm) or space.metric.name == "precomputed":
            yield ExactBackend()
            return
        partition = None
        if space.geometry and not space.by_tables and width <= MAX_WIDTH:
            yield (partition := PartitionBackend())
        limit = EXACT_SECOND_TRY if self.target_recall is None else EXACT_FOR_A_TARGET
        affordable = work <= (limit if space.geometry == "euclidean" else limit / 10)
        exact_remains = affordable and not self.force_approximation_algorithm
        on_disk = isinstance(space.rows, PlacedRows) and not space.rows.in_memory  # it would read them whole
        if partition is None or not (partition.codes_suffice or exact_remains or on_disk):
            yield self._pynndescent()
        if exact_remains:
            yield ExactBackend()
