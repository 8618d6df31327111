"""Bring rows to a network: a block at a time, checked, and scaled before they are cast to float32."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from umap_ext.inputs.rows import NonFiniteError, as_dense, reject_non_finite
from umap_ext.runtime.arrays import Array, Rows

VALUES_AT_ONCE = 2**22


def row_blocks(rows: Rows, size: int | None = None) -> Iterator[Rows]:
    """Yield consecutive blocks of finite rows: `size` rows, or by default few enough to be made dense."""
    size = size or max(VALUES_AT_ONCE // rows.shape[1], 1)
    for start in range(0, rows.shape[0], size):
        block = rows if size >= rows.shape[0] else rows[start : start + size]
        try:
            reject_non_finite(block)
        except NonFiniteError:
            reject_non_finite(rows[: start + size])  # to name the row by its number in the whole
        yield block


def reject_non_finite_blocks(rows: Rows) -> None:
    for _ in row_blocks(rows):
        pass


def as_tensor(rows: Rows, device: torch.device) -> Tensor:
    """Return a dense copy on the device: float32, or float64 if the values may need it."""
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    return torch.from_numpy(np.array(as_dense(rows), dtype, order="C")).to(device)


def column_range(rows: Rows) -> tuple[Array, Array]:
    """Return each column's least and greatest value, and refuse values that are not finite."""
    if sparse.issparse(rows):
        reject_non_finite(rows)
        return rows.min(0).toarray().ravel().astype(float), rows.max(0).toarray().ravel().astype(float)
    ends = np.array([(block.min(0), block.max(0)) for block in row_blocks(rows)], float)
    return ends[:, 0].min(0), ends[:, 1].max(0)


class Scaling(nn.Module):
    """Compute (rows - offset) / unit. It changes nothing until it is set."""

    offset: Tensor
    unit: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("unit", torch.ones(width, dtype=torch.float64))

    def set(self, offset: Array | float, unit: Array | float) -> Self:
        """A unit of 0, that of a constant column, counts as 1."""
        self.offset[:] = torch.tensor(np.asarray(offset, float))
        self.unit[:] = torch.tensor(np.where(np.asarray(unit, float) > 0, unit, 1.0))
        return self

    def set_unit_range(self, rows: Rows, each_column: bool = True) -> Self:
        """Send the rows into [0, 1]. One unit for all columns keeps their proportions."""
        low, high = column_range(rows)
        return self.set(low, high - low if each_column else (high - low).max())

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.offset.to(rows.dtype)) / self.unit.to(rows.dtype)).float()

    def undo(self, scaled: Tensor) -> Tensor:
        """Return float64, since the offset may be too large for float32."""
        return scaled * self.unit + self.offset
