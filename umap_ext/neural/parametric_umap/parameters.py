"""`ParametricUMAP`'s parameters, which it documents: their defaults, their checks and what they describe."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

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
from umap_ext.neural.base import umap_parameter
from umap_ext.neural.parametric_umap import tuning
from umap_ext.neural.parametric_umap.encoders import SIZES, Sizes
from umap_ext.neural.parametric_umap.losses import Loss
from umap_ext.neural.parametric_umap.network import Architecture
from umap_ext.parameters import FACTOR, Parameters, is_flat
from umap_ext.pipeline.settings import check_parameters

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


# All of `UMAP`'s, by keyword. `learning_rate` is the network's here.
SHARED = [field for field in dataclasses.fields(Parameters) if field.name != "learning_rate"]
if TYPE_CHECKING:

    class MapParameters(Parameters):
        learning_rate: Any

else:
    MapParameters = dataclasses.make_dataclass(
        "MapParameters",
        [(field.name, field.type, umap_parameter(field.name)) for field in SHARED],
        kw_only=True,
        repr=False,
        eq=False,
    )


@dataclass(repr=False, eq=False)
class ParametricParameters(MapParameters, NetworkParameters):
    """The network's, then the map's."""


def check_all(parameters: ParametricParameters) -> None:
    check_fields(parameters)
    check_parameters(map_parameters(parameters))
    if not is_flat(parameters) or parameters.output_dens or parameters.transform_mode == "graph":
        raise ValueError(
            "A network gives positions in a Euclidean space and nothing else: for another output_metric, "
            "output_dens or transform_mode='graph', use UMAP"
        )
    if parameters.n_warm_steps == 0 and (parameters.densmap or parameters.umato):
        raise ValueError("densmap and umato shape only the layout, which n_warm_steps=0 leaves out")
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
    return Parameters(**{field.name: getattr(parameters, field.name) for field in SHARED} | changes)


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
