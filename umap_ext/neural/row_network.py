"""What every fitted network offers its estimator."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from umap_ext.neural.blocks import by_blocks, rows_at_once
from umap_ext.runtime.arrays import Array, Rows


class RowNetwork(nn.Module):
    """A network that takes rows as the user gave them, and answers in the map's units."""

    mixes_rows = False  # whether the rows of a block affect each other

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def project(self, rows: Rows) -> Tensor:
        """Place a block of at most `rows_at_once` rows."""
        raise NotImplementedError

    def rows_at_once(self, rows: Rows) -> int:
        return rows_at_once(rows.shape[1])

    @torch.no_grad()
    def positions_of(self, rows: Rows) -> Array:
        return by_blocks(self.project, rows, self.rows_at_once(rows), self.mixes_rows)


def count_weights(build: Callable[[], nn.Module]) -> int:
    """Size a network without taking the memory for it."""
    with torch.device("meta"):
        return sum(weights.numel() for weights in build().parameters())
