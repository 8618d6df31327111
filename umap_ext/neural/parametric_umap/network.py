"""The whole network of a `ParametricUMAP`, from rows to positions and back."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from umap_ext.neural.blocks import as_tensor, rows_at_once
from umap_ext.neural.parametric_umap.encoders import Sizes, build_encoder, dense_net
from umap_ext.neural.parametric_umap.preprocessing import Preprocessor, values_per_row
from umap_ext.neural.row_network import RowNetwork, check_size
from umap_ext.runtime.arrays import Floats, Rows, round_up

TILE = 32  # rows
MAX_WEIGHTS = 2**30  # which need 16 GiB to train


@dataclass(frozen=True)
class Architecture:
    """The shape of a network, in plain values. The names of the fields are keys in the model file."""

    n_features: int
    n_components: int
    encoder: str | None  # None for the user's
    sizes: dict[str, Any]
    n_directions: int | None
    unit_length: bool
    dims: tuple[int, ...] | None
    decodes: bool
    decodes_rows: bool  # rather than the preprocessor's features


class MapNetwork(RowNetwork):
    """Rows in, positions out. The encoder answers in units of `radius`, from `centre`.

    Built-in encoders and decoders work on the preprocessor's features. A user's work on the raw rows.
    """

    stored_names: ClassVar = {"preprocessor": "intake"}
    centre: Tensor
    radius: Tensor

    def __init__(self, architecture: Architecture, custom: Mapping[str, nn.Module]) -> None:
        """An "encoder" or a "decoder" in `custom` takes the place of the built-in one."""
        super().__init__(architecture.n_components)
        self.architecture, width = architecture, architecture.n_features
        self.preprocessor = Preprocessor(width, architecture.n_directions, architecture.unit_length)
        self.encodes_rows, self.decodes_rows = architecture.encoder is None, architecture.decodes_rows
        self.encoder = custom["encoder"] if "encoder" in custom else self._build_encoder()
        self.decoder = custom["decoder"] if "decoder" in custom else self._build_decoder()
        self.register_buffer("centre", torch.zeros(self.n_outputs))
        self.register_buffer("radius", torch.ones(()))

    def _build_encoder(self) -> nn.Module:
        if (name := self.architecture.encoder) is None:
            raise ValueError("`encoder` must be the module of your own that this network was trained with")
        sizes = Sizes(**self.architecture.sizes)
        build = partial(build_encoder, name, sizes, self.preprocessor.n_outputs, self.n_outputs)
        check_size(build, MAX_WEIGHTS, "Choose smaller sizes.")
        return build()

    def _build_decoder(self) -> nn.Module | None:
        if not self.architecture.decodes:
            return None
        build = partial(dense_net, [self.n_outputs, 256, 256, 256], self.input_width(self.decodes_rows))
        check_size(build, MAX_WEIGHTS, "Give a decoder of your own.")
        return build()

    def blank(self) -> MapNetwork:
        return MapNetwork(self.architecture, {"encoder": nn.Module()} if self.encodes_rows else {})

    def scale_output(self, positions: Floats, min_radius: float) -> None:
        """Give the output the mean and the spread of `positions`, of which there may be none."""
        self.centre[:] = torch.tensor(positions.mean(0) if len(positions) else 0)
        self.radius.fill_(max(float(positions.std(0).mean()) if len(positions) else 0, min_radius))

    def forward(self, rows: Tensor) -> Tensor:
        return self.encode(rows.float() if self.encodes_rows else self.preprocessor(rows))

    def read(self, rows: Rows, raw: bool) -> Tensor:
        return as_tensor(rows, self.device).float() if raw else self.preprocessor.read(rows, self.device)

    def input_width(self, raw: bool) -> int:
        return self.architecture.n_features if raw else self.preprocessor.n_outputs

    def project(self, rows: Rows) -> Tensor:
        """Whole tiles spare a small block the matrix routines for odd sizes, which round differently."""
        count = rows.shape[0]
        tiled = rows[np.minimum(np.arange(round_up(count, TILE)), count - 1)] if count % TILE else rows
        return self.encode(self.read(tiled, self.encodes_rows))[:count]

    def rows_at_once(self, rows: Rows) -> int:
        """Bound both a block of the input and the widest layer's output for it."""
        if self.encodes_rows:  # the user's layers may be far wider than their input
            return min(round_up(rows_at_once(rows.shape[1]), TILE), 512)
        sizes = Sizes(**self.architecture.sizes)
        hidden = sizes.n_tokens * max(sizes.width, sizes.n_tokens * sizes.n_heads)
        return round_up(rows_at_once(max(values_per_row(rows), self.preprocessor.n_outputs, hidden)), TILE)

    def encode(self, inputs: Tensor) -> Tensor:
        return self.encoder(inputs).float() * self.radius + self.centre

    def decode(self, positions: Tensor) -> Tensor:
        assert self.decoder is not None
        return self.decoder((positions - self.centre) / self.radius).float().flatten(1)

    def reconstruct(self, positions: Rows) -> Tensor:
        decoded = self.decode(self.read(positions, raw=True))
        return decoded if self.decodes_rows else self.preprocessor.inverse(decoded)


def copy_modules(
    architecture: Architecture, encoder: str | nn.Module, decoder: nn.Module | None
) -> dict[str, nn.Module]:
    """Return checked copies of the user's modules, for `MapNetwork`."""
    width, dims, copies = architecture.n_features, architecture.n_components, {}
    if architecture.encoder is None and isinstance(encoder, nn.Module):
        copies["encoder"] = _checked_copy(encoder, "encoder", width, dims, architecture.dims)
    if decoder is not None:
        copies["decoder"] = _checked_copy(decoder, "decoder", dims, width)
    return copies


def _checked_copy(
    module: nn.Module, name: str, n_inputs: int, n_outputs: int, dims: Sequence[int] | None = None
) -> nn.Module:
    """Copy a user's module, to take rows of the shape `dims`, and check the size of what it gives."""
    module = copy.deepcopy(module).to("cpu", torch.float32).eval()
    module = module if dims is None else nn.Sequential(nn.Unflatten(1, tuple(dims)), module)
    try:
        with torch.no_grad():
            result = module(torch.ones(2, n_inputs))
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        shape = ", ".join(map(str, dims or [n_inputs]))
        raise ValueError(f"The {name} cannot take a float32 tensor of shape (n, {shape}): {error}") from error
    if not isinstance(result, Tensor):
        raise ValueError(f"The {name} must return a tensor, not a {type(result).__name__}")
    if (result.flatten(1) if name == "decoder" and result.ndim > 2 else result).shape != (2, n_outputs):
        raise ValueError(
            f"The {name} must give {n_outputs} values a row, but for 2 rows it gave {tuple(result.shape)}"
        )
    if not any(weights.requires_grad for weights in module.parameters()):
        raise ValueError(f"The {name} has no weights to train")
    return module
