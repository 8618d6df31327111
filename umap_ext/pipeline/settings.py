"""Check the parameters, and take from them what each stage needs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from umap_ext.bridge.options import check_upstream_parameters
from umap_ext.data.constraints import check_fields
from umap_ext.data.rows import as_array
from umap_ext.distances.table import metric_info
from umap_ext.graph.supervision import Supervision
from umap_ext.layout.curve import Curve, fit_curve
from umap_ext.layout.settings import LayoutSettings
from umap_ext.neighbors.backends.descent import GivenBackend
from umap_ext.neighbors.choice import named_backend
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.options import IndexOptions, index_options
from umap_ext.parameters import DEFAULTS, MAX_EPOCHS, Parameters
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.devices import use_device
from umap_ext.runtime.threads import use_threads


def check_parameters(parameters: Parameters, supervised: bool = False) -> None:
    """Raise every error that needs no rows."""
    check_fields(parameters)
    if parameters.min_dist > parameters.spread:
        raise ValueError(
            f"min_dist ({parameters.min_dist}) must not be more than spread ({parameters.spread})"
        )
    if parameters.checkpoint == "":
        raise ValueError("checkpoint must name a folder, or be None")
    if (parameters.a is None) != (parameters.b is None):
        raise ValueError("Give both a and b, or neither")
    check_upstream_parameters(parameters, supervised)


def with_changes(parameters: Parameters, **changes: Any) -> Parameters:
    """`dataclasses.replace` would call the constructor of an estimator, which may be a user's."""
    return Parameters(**{name: getattr(parameters, name) for name in DEFAULTS} | changes)


@contextlib.contextmanager
def hardware(parameters: Parameters) -> Iterator[None]:
    with use_threads(parameters.n_jobs), use_device(parameters.device):
        yield


def options_of_index(parameters: Parameters, given: Neighbors | None, **changes: Any) -> IndexOptions:
    """Given neighbours serve as the index, unless the parameters name one."""
    for_pynndescent = {
        "low_memory": bool(parameters.low_memory),
        "angular_trees": bool(parameters.angular_rp_forest),
    }
    options = index_options(parameters, pynndescent_kwds=for_pynndescent, device=None, **changes)
    if given is not None and named_backend(options) is None:
        options.nearest_neighbor_backend = GivenBackend(given.indices)
    return options


def disconnection_limit(parameters: Parameters) -> float:
    if parameters.disconnection_distance is not None:
        return float(parameters.disconnection_distance)
    return metric_info(parameters.metric).largest * (1 - 1e-6)  # rounding may leave a distance just short


def supervision(parameters: Parameters, seed: int) -> Supervision:
    count = parameters.n_neighbors if parameters.target_n_neighbors == -1 else parameters.target_n_neighbors
    kwds = dict(parameters.target_metric_kwds or {})
    return Supervision(parameters.target_metric, kwds, parameters.target_weight, count, seed)


def checked_init(parameters: Parameters, count: int) -> str | Array:
    """Return the name of a method, or a position for each of `count` rows."""
    if isinstance(parameters.init, str):
        return parameters.init
    init, shape = as_array(parameters.init, "init", dtype=np.float64), (count, int(parameters.n_components))
    if init.shape != shape:
        raise ValueError(f"init must have shape {shape}, a position for each row, not {init.shape}")
    return init


def layout_settings(parameters: Parameters, seed: int, init: str | Array) -> LayoutSettings:
    epochs, snapshots = parameters.n_epochs, None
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
    if parameters.a is None or parameters.b is None:
        curve = fit_curve(float(parameters.min_dist), float(parameters.spread))
    else:
        curve = Curve(float(parameters.a), float(parameters.b))
    return LayoutSettings(
        n_components=int(parameters.n_components),
        curve=curve,
        seed=seed,
        init=init,
        epochs=None if epochs is None else int(epochs),
        snapshots=snapshots,
        learning_rate=parameters.learning_rate,
        repulsion_strength=parameters.repulsion_strength,
        negative_sample_rate=parameters.negative_sample_rate,
        verbose=bool(parameters.verbose),
        tqdm_kwds=dict(parameters.tqdm_kwds or {}),
    )
