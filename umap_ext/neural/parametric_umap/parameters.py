# ruff: noqa: RUF009  (`umap_parameter` returns a dataclass field)
"""`ParametricUMAP`'s parameters, which it documents: their defaults, their checks and what they describe."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from torch import nn

from umap_ext.data.constraints import (
    ARRAY,
    FLAG,
    FUNCTION,
    NONE,
    POSITIVE,
    Constraint,
    check_fields,
    instance,
    number,
    one_of,
    parameter,
    whole,
)
from umap_ext.distances.table import metric_info
from umap_ext.neighbors.backends.base import Backend
from umap_ext.neighbors.options import BackendOptions
from umap_ext.neural.base import umap_parameter
from umap_ext.neural.parametric_umap import tuning
from umap_ext.neural.parametric_umap.encoders import SIZES, Sizes
from umap_ext.neural.parametric_umap.losses import Loss
from umap_ext.neural.parametric_umap.network import Architecture
from umap_ext.parameters import FACTOR, Keywords, Parameters
from umap_ext.pipeline.settings import check_parameters
from umap_ext.runtime.devices import Device

ENCODERS = tuple(SIZES["default"])
MAX_DIRECTIONS = 4096  # wider rows are projected under any preset
WIDTH, STEPS = whole(1, 2**14), whole(0, 10**8)
WIDTHS = Constraint(
    f"a list of which each item is {WIDTH.text}",
    lambda sizes: isinstance(sizes, tuple | list) and all(map(WIDTH.holds, sizes)),
)


@dataclass(repr=False, eq=False)
class NetworkParameters:
    encoder: str | nn.Module = parameter("mlp", one_of(*ENCODERS), instance(nn.Module))
    _: KW_ONLY
    preset: str = parameter("default", one_of(*SIZES))
    n_layers: int | None = parameter(None, whole(1, 256))
    width: int | None = parameter(None, WIDTH)
    n_tokens: int | None = parameter(None, whole(1, 1024))
    n_heads: int | None = parameter(None, whole(1, 256))
    feed_forward_width: int | None = parameter(None, WIDTH)
    dense_widths: Sequence[int] | None = parameter(None, WIDTHS)
    dropout: float | None = parameter(None, number(0, 1, excluding=1))
    n_directions: int | str | None = parameter("auto", one_of("auto"), whole(1, MAX_DIRECTIONS), NONE)
    dims: Sequence[int] | None = parameter(None, WIDTHS)
    n_warm_steps: int | None = parameter(None, STEPS)
    n_steps: int | None = parameter(None, STEPS)
    batch_size: int | None = parameter(None, whole(2, 2**17))
    learning_rate: float | None = parameter(None, POSITIVE)
    noise: float | None = parameter(None, FACTOR)
    mixed_precision: bool | str = parameter("auto", one_of("auto"), FLAG)
    decoder: nn.Module | None = parameter(None, instance(nn.Module))
    parametric_reconstruction: bool = parameter(False, FLAG)
    parametric_reconstruction_loss_fcn: Loss | None = parameter(None, FUNCTION)
    parametric_reconstruction_loss_weight: float = parameter(1.0, FACTOR)
    autoencoder_loss: bool = parameter(False, FLAG)
    reconstruction_validation: Any = parameter(None, ARRAY)
    global_correlation_loss_weight: float = parameter(0.0, FACTOR)
    landmark_loss_fn: Loss | None = parameter(None, FUNCTION)
    landmark_loss_weight: float = parameter(1.0, FACTOR)
    n_remembered: int = parameter(2048, whole(0))


@dataclass(kw_only=True, repr=False, eq=False)
class MapParameters(BackendOptions):
    """Those of `UMAP` that go to the pipeline. A line here is all that it takes to offer another."""

    n_neighbors: int = umap_parameter("n_neighbors")
    n_components: int = umap_parameter("n_components")
    metric: Any = umap_parameter("metric")
    metric_kwds: Keywords = umap_parameter("metric_kwds")
    min_dist: float = umap_parameter("min_dist")
    spread: float = umap_parameter("spread")
    a: float | None = umap_parameter("a")
    b: float | None = umap_parameter("b")
    n_epochs: int | None = umap_parameter("n_epochs")
    init: Any = umap_parameter("init")
    set_op_mix_ratio: float = umap_parameter("set_op_mix_ratio")
    local_connectivity: float = umap_parameter("local_connectivity")
    repulsion_strength: float = umap_parameter("repulsion_strength")
    negative_sample_rate: int = umap_parameter("negative_sample_rate")
    disconnection_distance: float | None = umap_parameter("disconnection_distance")
    target_n_neighbors: int = umap_parameter("target_n_neighbors")
    target_metric: Any = umap_parameter("target_metric")
    target_metric_kwds: Keywords = umap_parameter("target_metric_kwds")
    target_weight: float = umap_parameter("target_weight")
    precomputed_knn: Any = umap_parameter("precomputed_knn")
    nearest_neighbor_backend: str | Backend = umap_parameter("nearest_neighbor_backend")
    low_memory: bool = umap_parameter("low_memory")
    random_state: Any = umap_parameter("random_state")
    n_jobs: int | None = umap_parameter("n_jobs")
    device: Device = umap_parameter("device")
    verbose: bool = umap_parameter("verbose")
    tqdm_kwds: Keywords = umap_parameter("tqdm_kwds")


@dataclass(repr=False, eq=False)
class ParametricParameters(MapParameters, NetworkParameters):
    """The network's, then the map's."""


def check_all(parameters: ParametricParameters) -> None:
    check_fields(parameters)
    check_parameters(map_parameters(parameters))
    built_in = isinstance(parameters.encoder, str)
    if not built_in and (sizes := _given_sizes(parameters)):
        raise ValueError(f"{', '.join(sizes)} can size only a built-in encoder")
    if built_in and len(parameters.dims or ()) > 1:
        raise ValueError("dims shapes the rows for an encoder of your own; the built-in ones take them flat")
    if parameters.n_steps == parameters.n_warm_steps == 0:
        raise ValueError("n_steps and n_warm_steps are both 0, so nothing would be trained")
    if parameters.reconstruction_validation is not None and not _decodes(parameters):
        raise ValueError("reconstruction_validation needs a decoder: set parametric_reconstruction=True")


def map_parameters(parameters: MapParameters, **changes: Any) -> Parameters:
    names = [field.name for field in dataclasses.fields(MapParameters)]
    return Parameters(**{name: getattr(parameters, name) for name in names} | changes)


def architecture(parameters: ParametricParameters, width: int, few_labelled: bool = False) -> Architecture:
    name = parameters.encoder if isinstance(parameters.encoder, str) else None
    directions = parameters.n_directions
    if isinstance(directions, str):
        usual = tuning.DIRECTIONS_FOR_FEW if few_labelled else tuning.DIRECTIONS
        directions = None if parameters.preset == "published" and width <= MAX_DIRECTIONS else usual
    return Architecture(
        n_features=width,
        n_components=int(parameters.n_components),
        encoder=name,
        sizes=vars(SIZES[parameters.preset][name]) | _given_sizes(parameters) if name else {},
        n_directions=directions,
        unit_length=metric_info(parameters.metric).scale_free,
        dims=None if parameters.dims is None else tuple(parameters.dims),
        decodes=_decodes(parameters),
        decodes_rows=bool(_given(parameters, ("decoder", "parametric_reconstruction_loss_fcn"))),
    )


def hyperparameters(parameters: NetworkParameters) -> tuning.Hyperparameters:
    usual = tuning.CUSTOM_ENCODER
    if isinstance(parameters.encoder, str):
        usual = tuning.HYPERPARAMETERS[parameters.preset][parameters.encoder]
    return dataclasses.replace(usual, **_given(parameters, ("batch_size", "learning_rate", "noise")))


def _decodes(parameters: NetworkParameters) -> bool:
    asked = parameters.parametric_reconstruction or parameters.autoencoder_loss
    return bool(asked) or parameters.decoder is not None


def _given(parameters: NetworkParameters, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(parameters, name)) is not None}


def _given_sizes(parameters: NetworkParameters) -> dict[str, Any]:
    return _given(parameters, Sizes.__dataclass_fields__)
