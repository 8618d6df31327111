"""Scale columns, before rows are cast to float32."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from umap_ext.data.rows import reject_non_finite
from umap_ext.neural.blocks import finite_blocks
from umap_ext.runtime.arrays import Array, Rows


def column_range(rows: Rows) -> tuple[Array, Array]:
    """Return each column's least and greatest value, and refuse values that are not finite."""
    if sparse.issparse(rows):
        reject_non_finite(rows)
        return rows.min(0).toarray().ravel().astype(float), rows.max(0).toarray().ravel().astype(float)
    ends = np.array([(block.min(0), block.max(0)) for block in finite_blocks(rows)], float)
    return ends[:, 0].min(0), ends[:, 1].max(0)


def unit_factors(low: Array, high: Array) -> Array:
    """Return what gives each column a range of 1. A constant column has taught nothing, and gets 0."""
    return np.divide(1, high - low, out=np.zeros(len(low)), where=high > low)


def stretch(rows: Rows, column_factors: Array | None) -> Rows:
    if column_factors is None:
        return rows
    return rows @ sparse.diags(column_factors) if sparse.issparse(rows) else rows * column_factors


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

    def undo(self, scaled: Tensor) -> Tensor:
        """Return float64, since the offset may be too large for float32."""
        return scaled * self.unit + self.offset
