"""UMAP's parameters: their defaults, their checks, and the options that each stage takes from them."""

import contextlib
import copy
import os
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils._param_validation import Interval, Options, StrOptions

from umap_ext.data.containers import reject_nested
from umap_ext.graph.supervision import Supervision
from umap_ext.layout.curve import Curve, fit_curve
from umap_ext.layout.settings import LayoutSettings
from umap_ext.neighbors.backends.base import Backend
from umap_ext.neighbors.choice import BACKEND_NAMES
from umap_ext.neighbors.index import MAX_NEIGHBORS
from umap_ext.neighbors.spaces.choice import resolve_metric
from umap_ext.runtime.devices import Device, present_or_cpu, use_device
from umap_ext.runtime.threads import use_threads

FLAT_METRICS = ("euclidean", "l2")
MAX_COMPONENTS = 1024
MAX_EPOCHS = 10**7
MAX_NEGATIVE_SAMPLES = 10_000
# At this distance two rows have nothing in common, so being each other's nearest says nothing.
LARGEST_DISTANCES = {"cosine": 2, "correlation": 2, "hellinger": 1, "jaccard": 1, "dice": 1, "bit_jaccard": 1}
# These steer umap-learn's own layout, so changing one hands the layout to it.
UPSTREAM_OPTIONS = (
    "optimizer",
    "negative_selection_range",
    "negative_sample_scale",
    "exclude_graph_neighbors",
    "negative_sample_scale_adaptation_samples",
    "recursive_coarsening_ratio",
    "coarse_layout_weights",
    "coarsen_on_layout_weights",
    "init_rescale",
    "init_scale_factor",
    "recursive_init_kwds",
    "umato",
)

POSITIVE = Interval(Real, 0, None, closed="neither")
NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
FACTOR = Interval(Real, 0, 1e6, closed="both")
SHARE = Interval(Real, 0, 1, closed="both")
NEIGHBOR_COUNT = Interval(Integral, 2, MAX_NEIGHBORS, closed="both")
FLAG = ["boolean", Options(Integral, {0, 1})]
KEYWORDS = [Mapping, None]


class UMAPParameters(BaseEstimator):
    """umap-learn's parameters in its order, then ours. `UMAP` documents them."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_neighbors": [NEIGHBOR_COUNT],
        "n_components": [Interval(Real, 1, MAX_COMPONENTS, closed="both")],
        "metric": [str, callable],
        "metric_kwds": KEYWORDS,
        "output_metric": [str, callable],
        "output_metric_kwds": KEYWORDS,
        "n_epochs": [Interval(Integral, 0, MAX_EPOCHS, closed="both"), "array-like", None],
        "learning_rate": [FACTOR],
        "init": [StrOptions({"auto", "recursive", "spectral", "tswspectral", "pca", "random"}), "array-like"],
        "min_dist": [NOT_NEGATIVE],
        "spread": [POSITIVE],
        "low_memory": FLAG,
        "n_jobs": [Integral, None],
        "set_op_mix_ratio": [SHARE],
        "local_connectivity": [NOT_NEGATIVE],
        "repulsion_strength": [FACTOR],
        "negative_sample_rate": [Interval(Real, 0, MAX_NEGATIVE_SAMPLES, closed="both")],
        "transform_queue_size": [POSITIVE],
        "a": [POSITIVE, None],
        "b": [POSITIVE, None],
        "random_state": ["random_state", np.random.Generator],
        "angular_rp_forest": FLAG,
        "target_n_neighbors": [NEIGHBOR_COUNT, Options(Integral, {-1})],
        "target_metric": [str, callable],
        "target_metric_kwds": KEYWORDS,
        "target_weight": [SHARE],
        "transform_seed": ["random_state", np.random.Generator],
        "transform_mode": [StrOptions({"embedding", "graph"})],
        "force_approximation_algorithm": FLAG,
        "verbose": ["verbose"],
        "tqdm_kwds": KEYWORDS,
        "unique": FLAG,
        "densmap": FLAG,
        "dens_lambda": [NOT_NEGATIVE],
        "dens_frac": [SHARE],
        "dens_var_shift": [NOT_NEGATIVE],
        "output_dens": FLAG,
        "disconnection_distance": [Interval(Real, 0, np.inf, closed="both"), None],
        "precomputed_knn": [tuple, list, None],
        "compatibility_layout": [*FLAG, None],
        "optimizer": [StrOptions({"adam", "momentum", "compatibility"}), None],
        "negative_selection_range": [StrOptions({"auto"}), POSITIVE],
        "negative_sample_scale": [NOT_NEGATIVE, None],
        "exclude_graph_neighbors": FLAG,
        "negative_sample_scale_adaptation_samples": [Interval(Integral, 0, None, closed="left")],
        "recursive_coarsening_ratio": [Options(Integral, {2, 3, 4})],
        "nearest_neighbor_backend": [StrOptions(set(BACKEND_NAMES)), Backend],
        "coarse_layout_weights": [StrOptions({"transition", "fuzzy_union"})],
        "coarsen_on_layout_weights": FLAG,
        "init_rescale": [StrOptions({"balance", "isotropic", "per_axis", "graph_edge"})],
        "init_scale_factor": [POSITIVE],
        "recursive_init_kwds": KEYWORDS,
        "umato": FLAG,
        "umato_n_hubs": [Interval(Integral, 2, None, closed="left"), None],
        "umato_global_epochs": [Interval(Integral, 0, None, closed="left"), None],
        "use_pynndescent": [*FLAG, None],
        "faiss_index_factory_str": [str, None],
        "faiss_kwds": KEYWORDS,
        "target_recall": [Interval(Real, 0, 1, closed="right"), None],
        "device": "no_validation",  # it may be a torch.device, and is checked when it is used
        "checkpoint": [str, os.PathLike, None],
    }
    _only_for_fitting = ("checkpoint",)

    def __init__(
        self,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        output_metric: Any = "euclidean",
        output_metric_kwds: dict[str, Any] | None = None,
        n_epochs: Any = None,
        learning_rate: float = 1.0,
        init: Any = "auto",
        min_dist: float = 0.1,
        spread: float = 1.0,
        low_memory: bool = True,
        n_jobs: int | None = -1,
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        transform_queue_size: float = 4.0,
        a: float | None = None,
        b: float | None = None,
        random_state: Any = None,
        angular_rp_forest: bool = False,
        target_n_neighbors: int = -1,
        target_metric: Any = "categorical",
        target_metric_kwds: dict[str, Any] | None = None,
        target_weight: float = 0.5,
        transform_seed: Any = 42,
        transform_mode: str = "embedding",
        force_approximation_algorithm: bool = False,
        verbose: bool = False,
        tqdm_kwds: dict[str, Any] | None = None,
        unique: bool = False,
        densmap: bool = False,
        dens_lambda: float = 2.0,
        dens_frac: float = 0.3,
        dens_var_shift: float = 0.1,
        output_dens: bool = False,
        disconnection_distance: float | None = None,
        precomputed_knn: Any = (None, None, None),
        compatibility_layout: bool | None = None,
        optimizer: str | None = None,
        negative_selection_range: str | float = "auto",
        negative_sample_scale: float | None = None,
        exclude_graph_neighbors: bool = False,
        negative_sample_scale_adaptation_samples: int = 128,
        recursive_coarsening_ratio: int = 4,
        nearest_neighbor_backend: str | Backend = "auto",
        coarse_layout_weights: str = "transition",
        coarsen_on_layout_weights: bool = True,
        init_rescale: str = "balance",
        init_scale_factor: float = 1.0,
        recursive_init_kwds: dict[str, Any] | None = None,
        umato: bool = False,
        umato_n_hubs: int | None = None,
        umato_global_epochs: int | None = None,
        *,
        use_pynndescent: bool | None = None,
        faiss_index_factory_str: str | None = None,
        faiss_kwds: dict[str, Any] | None = None,
        target_recall: float | None = None,
        device: Device = "cpu",
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.output_metric = output_metric
        self.output_metric_kwds = output_metric_kwds
        self.n_epochs = n_epochs
        self.learning_rate = learning_rate
        self.init = init
        self.min_dist = min_dist
        self.spread = spread
        self.low_memory = low_memory
        self.n_jobs = n_jobs
        self.set_op_mix_ratio = set_op_mix_ratio
        self.local_connectivity = local_connectivity
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.transform_queue_size = transform_queue_size
        self.a = a
        self.b = b
        self.random_state = random_state
        self.angular_rp_forest = angular_rp_forest
        self.target_n_neighbors = target_n_neighbors
        self.target_metric = target_metric
        self.target_metric_kwds = target_metric_kwds
        self.target_weight = target_weight
        self.transform_seed = transform_seed
        self.transform_mode = transform_mode
        self.force_approximation_algorithm = force_approximation_algorithm
        self.verbose = verbose
        self.tqdm_kwds = tqdm_kwds
        self.unique = unique
        self.densmap = densmap
        self.dens_lambda = dens_lambda
        self.dens_frac = dens_frac
        self.dens_var_shift = dens_var_shift
        self.output_dens = output_dens
        self.disconnection_distance = disconnection_distance
        self.precomputed_knn = precomputed_knn
        self.compatibility_layout = compatibility_layout
        self.optimizer = optimizer
        self.negative_selection_range = negative_selection_range
        self.negative_sample_scale = negative_sample_scale
        self.exclude_graph_neighbors = exclude_graph_neighbors
        self.negative_sample_scale_adaptation_samples = negative_sample_scale_adaptation_samples
        self.recursive_coarsening_ratio = recursive_coarsening_ratio
        self.nearest_neighbor_backend = nearest_neighbor_backend
        self.coarse_layout_weights = coarse_layout_weights
        self.coarsen_on_layout_weights = coarsen_on_layout_weights
        self.init_rescale = init_rescale
        self.init_scale_factor = init_scale_factor
        self.recursive_init_kwds = recursive_init_kwds
        self.umato = umato
        self.umato_n_hubs = umato_n_hubs
        self.umato_global_epochs = umato_global_epochs
        self.use_pynndescent = use_pynndescent
        self.faiss_index_factory_str = faiss_index_factory_str
        self.faiss_kwds = faiss_kwds
        self.target_recall = target_recall
        self.device = device
        self.checkpoint = checkpoint

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may lack newer parameters, and a fitted one must work where its GPU is absent."""
        super().__setstate__(DEFAULTS | state)
        if "graph_" in state:
            self.device = present_or_cpu(self.device)
        if self.device != "cpu" and "index_" in state and state["index_"].backend.name == "gpu":
            with use_device(self.device):  # an index opens on the device that is in use
                self.index_ = copy.deepcopy(state["index_"])

    @contextlib.contextmanager
    def _hardware(self) -> Iterator[None]:
        with use_threads(self.n_jobs), use_device(self.device):
            yield

    def _check_parameters(self) -> None:
        self._validate_params()
        if self.n_components % 1:
            raise ValueError(f"n_components must be a whole number, not {self.n_components}")
        if self.min_dist > self.spread:
            raise ValueError(f"min_dist ({self.min_dist}) must not be more than spread ({self.spread})")
        if self.checkpoint == "":
            raise ValueError("checkpoint must name a folder, or be None")
        if (self.a is None) != (self.b is None):
            raise ValueError("Give both a and b, or neither")

    def _uses_upstream_layout(self) -> bool:
        changed = changed_options(vars(self), UPSTREAM_OPTIONS)
        return bool(changed or self.compatibility_layout or not has_own_geometry(vars(self)))

    def _keeps_force_law(self) -> bool:
        """Say whether our optimiser can carry on from this layout and give all that it gave."""
        return self._has_flat_output() and not (self.umato or (self.densmap and self._uses_upstream_layout()))

    def _names_a_backend(self) -> bool:
        chosen = self.use_pynndescent, self.faiss_index_factory_str, self.faiss_kwds or None
        return self.nearest_neighbor_backend != "auto" or any(option is not None for option in chosen)

    def _has_flat_output(self) -> bool:
        return is_flat(vars(self))

    def _disconnection_limit(self) -> float:
        if self.disconnection_distance is not None:
            return float(self.disconnection_distance)
        name = resolve_metric(self.metric, self.metric_kwds).name
        # Rounding may leave a largest distance just short of its bound.
        return LARGEST_DISTANCES.get(name, np.inf) * (1 - 1e-6) if isinstance(name, str) else np.inf

    def _index_options(self) -> dict[str, Any]:
        for_pynndescent = {"low_memory": bool(self.low_memory), "angular_trees": bool(self.angular_rp_forest)}
        return {
            "n_neighbors": self.n_neighbors,
            "metric": self.metric,
            "metric_kwds": self.metric_kwds,
            "nearest_neighbor_backend": self.nearest_neighbor_backend,
            "use_pynndescent": self.use_pynndescent,
            "faiss_index_factory_str": self.faiss_index_factory_str,
            "faiss_kwds": self.faiss_kwds,
            "pynndescent_kwds": for_pynndescent,
            "target_recall": self.target_recall,
            "force_approximation_algorithm": bool(self.force_approximation_algorithm),
            "n_jobs": self.n_jobs,
        }

    def _supervision(self, seed: int) -> Supervision:
        count = self.n_neighbors if self.target_n_neighbors == -1 else self.target_n_neighbors
        return Supervision(
            self.target_metric, dict(self.target_metric_kwds or {}), self.target_weight, count, seed
        )

    def _layout_settings(self, seed: int, row_count: int | None) -> LayoutSettings:
        """Collect the layout's options. An `init` array must have `row_count` rows; None drops it."""
        dims, init, epochs, snapshots = int(self.n_components), self.init, self.n_epochs, None
        if not isinstance(init, str):
            reject_nested(init, "init")
            init = "auto" if row_count is None else check_array(init, dtype=np.float64, input_name="init")
            if not isinstance(init, str) and init.shape != (row_count, dims):
                raise ValueError(
                    f"init must have shape {(row_count, dims)}, a position for each row, not {init.shape}"
                )
        if np.ndim(epochs):
            listed = np.asarray(epochs)
            if (
                listed.ndim != 1
                or listed.dtype.kind not in "iu"
                or not 0 <= listed.min() <= listed.max() <= MAX_EPOCHS
            ):
                raise ValueError(f"A list of n_epochs must hold whole numbers from 0 to {MAX_EPOCHS:,}")
            snapshots = tuple(sorted(listed.tolist()))
            epochs = snapshots[-1]
        if self.a is None or self.b is None:
            curve = fit_curve(float(self.min_dist), float(self.spread))
        else:
            curve = Curve(float(self.a), float(self.b))
        return LayoutSettings(
            n_components=dims,
            curve=curve,
            seed=seed,
            init=init,
            epochs=None if epochs is None else int(epochs),
            snapshots=snapshots,
            learning_rate=self.learning_rate,
            repulsion_strength=self.repulsion_strength,
            negative_sample_rate=self.negative_sample_rate,
            verbose=bool(self.verbose),
            tqdm_kwds=dict(self.tqdm_kwds or {}),
        )


DEFAULTS = vars(UMAPParameters())


def changed_options(params: Mapping[str, Any], names: tuple[str, ...]) -> list[str]:
    """Return those of `names` that are not at their default. An empty dict of keywords changes nothing."""
    return [name for name in names if params[name] not in (DEFAULTS[name], {})]


def is_flat(params: Mapping[str, Any]) -> bool:
    return params["output_metric"] in FLAT_METRICS


def has_own_geometry(params: Mapping[str, Any]) -> bool:
    """Say whether the map is flat or a sphere, for which our layout needs no function from umap-learn."""
    sphere = params["output_metric"] == "haversine" and params["n_components"] == 2
    return is_flat(params) or (sphere and not params["output_metric_kwds"])
