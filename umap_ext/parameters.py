"""The parameters of a map, each with its default and the values that it allows. `UMAP` documents them."""

import dataclasses
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from umap_ext.data.constraints import (
    ARRAY,
    FLAG,
    FUNCTION,
    NONE,
    NOT_NEGATIVE,
    POSITIVE,
    SEED,
    SHARE,
    Constraint,
    instance,
    number,
    one_of,
    parameter,
    whole,
)
from umap_ext.distances.table import METRICS, metric_info
from umap_ext.neighbors.backends.base import Backend
from umap_ext.neighbors.options import BACKEND_NAMES, MAX_NEIGHBORS, BackendOptions
from umap_ext.runtime.devices import Device

MAX_COMPONENTS = 1024
MAX_EPOCHS = 10**7
COMPONENTS = Constraint(
    whole(1, MAX_COMPONENTS).text, lambda n: number(1, MAX_COMPONENTS).holds(n) and n % 1 == 0
)
FACTOR = number(0, 1e6)
METRIC = instance(str), FUNCTION
KEYWORDS = instance(Mapping)

type Keywords = dict[str, Any] | None


@dataclass(repr=False, eq=False)
class Parameters(BackendOptions):
    """umap-learn's parameters in its order, then ours."""

    n_neighbors: int = parameter(15, whole(2, MAX_NEIGHBORS))
    n_components: int = parameter(2, COMPONENTS)
    metric: Any = parameter("euclidean", *METRIC)
    metric_kwds: Keywords = parameter(None, KEYWORDS)
    output_metric: Any = parameter("euclidean", *METRIC)
    output_metric_kwds: Keywords = parameter(None, KEYWORDS)
    n_epochs: Any = parameter(None, whole(0, MAX_EPOCHS), ARRAY)
    learning_rate: float = parameter(1.0, FACTOR)
    init: Any = parameter(
        "auto", one_of("auto", "recursive", "spectral", "tswspectral", "pca", "random"), ARRAY
    )
    min_dist: float = parameter(0.1, NOT_NEGATIVE)
    spread: float = parameter(1.0, POSITIVE)
    low_memory: bool = parameter(True, FLAG)
    n_jobs: int | None = parameter(-1, whole(), NONE)
    set_op_mix_ratio: float = parameter(1.0, SHARE)
    local_connectivity: float = parameter(1.0, NOT_NEGATIVE)
    repulsion_strength: float = parameter(1.0, FACTOR)
    negative_sample_rate: int = parameter(5, number(0, 10_000))
    transform_queue_size: float = parameter(4.0, POSITIVE)
    a: float | None = parameter(None, POSITIVE)
    b: float | None = parameter(None, POSITIVE)
    random_state: Any = parameter(None, SEED)
    angular_rp_forest: bool = parameter(False, FLAG)
    target_n_neighbors: int = parameter(-1, whole(2, MAX_NEIGHBORS), one_of(-1))
    target_metric: Any = parameter("categorical", *METRIC)
    target_metric_kwds: Keywords = parameter(None, KEYWORDS)
    target_weight: float = parameter(0.5, SHARE)
    transform_seed: Any = parameter(42, SEED, NONE)
    transform_mode: str = parameter("embedding", one_of("embedding", "graph"))
    force_approximation_algorithm: bool = parameter(False, FLAG)
    verbose: bool = parameter(False, FLAG, whole(0))
    tqdm_kwds: Keywords = parameter(None, KEYWORDS)
    unique: bool = parameter(False, FLAG)
    densmap: bool = parameter(False, FLAG)
    dens_lambda: float = parameter(2.0, NOT_NEGATIVE)
    dens_frac: float = parameter(0.3, SHARE)
    dens_var_shift: float = parameter(0.1, NOT_NEGATIVE)
    output_dens: bool = parameter(False, FLAG)
    disconnection_distance: float | None = parameter(None, NOT_NEGATIVE, one_of(math.inf))
    precomputed_knn: Any = parameter((None, None, None), instance(tuple, list), NONE)
    compatibility_layout: bool | None = parameter(None, FLAG)
    optimizer: str | None = parameter(None, one_of("adam", "momentum", "compatibility"))
    negative_selection_range: str | float = parameter("auto", one_of("auto"), POSITIVE)
    negative_sample_scale: float | None = parameter(None, NOT_NEGATIVE)
    exclude_graph_neighbors: bool = parameter(False, FLAG)
    negative_sample_scale_adaptation_samples: int = parameter(128, whole(0))
    recursive_coarsening_ratio: int = parameter(4, whole(2, 4))
    nearest_neighbor_backend: str | Backend = parameter("auto", one_of(*BACKEND_NAMES), instance(Backend))
    coarse_layout_weights: str = parameter("transition", one_of("transition", "fuzzy_union"))
    coarsen_on_layout_weights: bool = parameter(True, FLAG)
    init_rescale: str = parameter("balance", one_of("balance", "isotropic", "per_axis", "graph_edge"))
    init_scale_factor: float = parameter(1.0, POSITIVE)
    recursive_init_kwds: Keywords = parameter(None, KEYWORDS)
    umato: bool = parameter(False, FLAG)
    umato_n_hubs: int | None = parameter(None, whole(2))
    umato_global_epochs: int | None = parameter(None, whole(0))
    _: dataclasses.KW_ONLY
    device: Device = "cpu"  # it is checked when it is used
    checkpoint: str | os.PathLike[str] | None = parameter(None, instance(str, os.PathLike))


DEFAULTS = vars(Parameters())


def changed(parameters: Parameters, names: tuple[str, ...]) -> list[str]:
    """Return those of `names` that are not at their default. An empty dict of keywords changes nothing."""
    return [name for name in names if getattr(parameters, name) not in (DEFAULTS[name], {})]


def is_flat(parameters: Parameters) -> bool:
    return metric_info(parameters.output_metric) is METRICS["euclidean"]


def is_sphere(parameters: Parameters) -> bool:
    on_two_angles = parameters.output_metric == "haversine" and parameters.n_components == 2
    return on_two_angles and not parameters.output_metric_kwds
