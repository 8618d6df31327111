"""The whole network of a `ParametricUMAP`, from rows to positions and back."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from umap_ext.neural.blocks import as_tensor, rows_at_once
from umap_ext.neural.parametric_umap.encoders import Sizes, build_encoder, dense_net
from umap_ext.neural.parametric_umap.preprocessing import Intake, values_per_row
from umap_ext.neural.row_network import RowNetwork, count_weights
from umap_ext.runtime.arrays import Array, Floats, Rows, round_up

DECODER_WIDTHS = (256, 256, 256)
OWN_MODULE_ROWS = 512  # at once, since its layers may be far wider than its input
TILE = 32  # rows
MAX_WEIGHTS = 2**30  # which need 16 GiB to train


@dataclass(frozen=True)
class Design:
    """The shape of a network, in plain values."""

    n_features: int
    n_components: int
    encoder: str | None  # None for the user's
    sizes: dict[str, Any]
    n_directions: int | None
    unit_length: bool
    dims: tuple[int, ...] | None
    decodes: bool
    decodes_rows: bool


class MapNetwork(RowNetwork):
    """Rows in, positions out. The encoder answers in units of `radius`, from `centre`.

    Built-in encoders and decoders work on the intake's features. A user's work on the rows as they are.
    """

    centre: Tensor
    radius: Tensor

    def __init__(self, design: Design, encoder: Any = None, decoder: nn.Module | None = None) -> None:
        super().__init__()
        width, dims = design.n_features, design.n_components
        self.design, self.intake = design, Intake(width, design.n_directions, design.unit_length)
        self.encodes_rows, self.decodes_rows = design.encoder is None, design.decodes_rows
        if design.encoder is None:
            self.encoder = own_copy(encoder, "encoder", width, dims, design.dims)
        else:
            self.encoder = _within_limit(
                partial(build_encoder, design.encoder, Sizes(**design.sizes), self.intake.n_outputs, dims)
            )
        self.decoder = None if decoder is None else own_copy(decoder, "decoder", dims, width)
        if decoder is None and design.decodes:
            outputs = width if design.decodes_rows else self.intake.n_outputs
            self.decoder = _within_limit(partial(dense_net, [dims, *DECODER_WIDTHS], outputs))
        self.register_buffer("centre", torch.zeros(dims))
        self.register_buffer("radius", torch.ones(()))

    def adapt(
        self, rows: Rows, distinct: Array, usual: Floats, least_radius: float, rng: np.random.Generator
    ) -> None:
        """Fit the fixed parts: the intake to the distinct rows, and the output to `usual` positions."""
        self.intake.fit(rows, distinct, rng)
        self.centre[:] = torch.tensor(usual.mean(0) if len(usual) else 0)
        self.radius.fill_(max(float(usual.std(0).mean()) if len(usual) else 0, least_radius))

    def forward(self, rows: Tensor) -> Tensor:
        return self.encode(rows.float() if self.encodes_rows else self.intake(rows))

    def read(self, rows: Rows, as_they_are: bool) -> Tensor:
        return as_tensor(rows, self.device).float() if as_they_are else self.intake.read(rows, self.device)

    def project(self, rows: Rows) -> Tensor:
        """Whole tiles spare a small block the matrix routines for odd sizes, which round differently."""
        count = rows.shape[0]
        tiled = rows[np.minimum(np.arange(round_up(count, TILE)), count - 1)] if count % TILE else rows
        return self.encode(self.read(tiled, self.encodes_rows))[:count]

    def rows_at_once(self, rows: Rows) -> int:
        """Bound both a block of the input and the widest layer's output for it."""
        sizes = self.design.sizes
        hidden = sizes["n_tokens"] * max(sizes["width"], sizes["n_tokens"] * sizes["n_heads"]) if sizes else 1
        as_read = rows.shape[1] if self.encodes_rows else max(values_per_row(rows), self.intake.n_outputs)
        size = round_up(rows_at_once(max(as_read, hidden)), TILE)
        return min(size, OWN_MODULE_ROWS) if self.encodes_rows else size

    def encode(self, inputs: Tensor) -> Tensor:
        return self.encoder(inputs).float() * self.radius + self.centre

    def decode(self, positions: Tensor) -> Tensor:
        assert self.decoder is not None
        return self.decoder((positions - self.centre) / self.radius).float().flatten(1)

    def reconstruct(self, positions: Tensor) -> Tensor:
        decoded = self.decode(positions.float())
        return decoded if self.decodes_rows else self.intake.undo(decoded)


def _within_limit(build: Callable[[], nn.Module]) -> nn.Module:
    if (count := count_weights(build)) > MAX_WEIGHTS:
        raise ValueError(f"These sizes give a network of {count:,} weights; the limit is {MAX_WEIGHTS:,}")
    return build()


def own_copy(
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
