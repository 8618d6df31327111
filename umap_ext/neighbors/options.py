"""The options that choose and tune an index. Estimators inherit them as parameters."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from umap_ext.data.constraints import FLAG, FUNCTION, Constraint, instance, number, one_of, parameter, whole
from umap_ext.distances.table import MetricName
from umap_ext.neighbors.backends.base import Backend
from umap_ext.runtime.devices import Device

BACKEND_NAMES = ("auto", "exact", "partition", "pynndescent", "faiss", "rinnd")
MAX_NEIGHBORS = 10_000
_WHOLE = whole(1, MAX_NEIGHBORS)
NEIGHBOR_COUNT = Constraint(_WHOLE.text, lambda value: _WHOLE.holds(value) and value is not True)


@dataclass(kw_only=True, repr=False, eq=False)
class BackendOptions:
    """Those that umap-learn lacks. Its own have fixed places in `UMAP`'s signature."""

    use_pynndescent: bool | None = parameter(None, FLAG)
    faiss_index_factory_str: str | None = parameter(None, instance(str))
    faiss_kwds: dict[str, Any] | None = parameter(None, instance(Mapping))
    target_recall: float | None = parameter(None, number(0, 1, excluding=0))


@dataclass(repr=False, eq=False)
class IndexOptions(BackendOptions):
    """All that `GeneralizedIndex` takes beside its rows. It documents them."""

    n_neighbors: int = parameter(15, NEIGHBOR_COUNT)
    metric: MetricName = parameter("euclidean", instance(str), FUNCTION)
    metric_kwds: dict[str, Any] | None = parameter(None, instance(Mapping))
    _: KW_ONLY
    nearest_neighbor_backend: str | Backend = parameter("auto", one_of(*BACKEND_NAMES), instance(Backend))
    pynndescent_kwds: dict[str, Any] | None = parameter(None, instance(Mapping))
    force_approximation_algorithm: bool = parameter(False, FLAG)
    # These are checked where they are used.
    ensure_all_finite: bool | str = True
    random_state: Any = None
    n_jobs: int | None = -1
    device: Device | None = None


def index_options(holder: object, **changes: Any) -> IndexOptions:
    """Take the options that an estimator, or the like, has as attributes of the same names."""
    names = [field.name for field in fields(IndexOptions) if hasattr(holder, field.name)]
    return IndexOptions(**{name: getattr(holder, name) for name in names} | changes)
