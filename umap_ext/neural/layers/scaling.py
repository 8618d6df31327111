"""A fixed affine layer, which scales columns before they are cast to float32."""

import numpy as np
import torch
from torch import Tensor, nn

from umap_ext.runtime.arrays import Array


class Scaling(nn.Module):
    """Compute (rows - offset) / unit. It changes nothing until it is set."""

    offset: Tensor
    unit: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("unit", torch.ones(width, dtype=torch.float64))

    def set(self, offset: Array | float, unit: Array | float) -> None:
        """A unit of 0, that of a constant column, counts as 1."""
        self.offset[:] = torch.tensor(np.asarray(offset, float))
        self.unit[:] = torch.tensor(np.where(np.asarray(unit, float) > 0, unit, 1.0))

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.offset.to(rows.dtype)) / self.unit.to(rows.dtype)).float()

    def inverse(self, scaled: Tensor) -> Tensor:
        """Return float64, since the offset may be too large for float32."""
        return scaled * self.unit + self.offset
