"""Bring rows to a network and gather its answers, a checked block at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from umap_ext.data.rows import NonFiniteError, as_dense, reject_non_finite
from umap_ext.runtime.arrays import Array, Rows

VALUES_AT_ONCE = 2**22
MOST_HELD = 2**28  # values, which is 1 GiB
MAX_ROWS_AT_ONCE = 4096


class OverflowingRowError(ValueError):
    """A finite row gave a result that is not finite."""


def finite_blocks(rows: Rows, size: int | None = None) -> Iterator[Rows]:
    """Yield consecutive blocks of finite rows: `size` rows, or by default few enough to be made dense."""
    size = size or max(VALUES_AT_ONCE // rows.shape[1], 1)
    for start in range(0, rows.shape[0], size):
        block = rows if size >= rows.shape[0] else rows[start : start + size]
        try:
            reject_non_finite(block)
        except NonFiniteError:
            reject_non_finite(rows[: start + size])  # to name the row by its number in the whole
        yield block


def as_tensor(rows: Rows, device: torch.device) -> Tensor:
    """Return a dense copy on the device: float32, or float64 if the values may need it."""
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    return torch.from_numpy(as_dense(rows, dtype)).to(device)


def rows_at_once(width: int) -> int:
    return min(max(VALUES_AT_ONCE // width, 1), MAX_ROWS_AT_ONCE)


def row_groups(count: int, size: int, mixed: bool = False) -> list[Array]:
    """Divide row numbers into rising groups of at most `size`.

    Mixed groups are random and equal in size, so that each resembles the whole even if that is sorted.
    """
    if not mixed:
        return np.split(np.arange(count), range(size, count, size))
    drawn = np.random.default_rng(0).permutation(count)
    return [np.sort(group) for group in np.array_split(drawn, -(-count // size))]


def by_blocks(work: Callable[[Rows], Tensor], rows: Rows, size: int, mixed: bool = False) -> Array:
    """Gather what `work` makes of each block: as float64 for float64 rows, or else as float32."""
    result, groups = None, row_groups(rows.shape[0], size, mixed)
    if mixed:
        reject_non_finite(rows)
    blocks = (rows[group] for group in groups) if mixed else finite_blocks(rows, size)
    for group, block in zip(groups, blocks, strict=True):
        part = work(block).cpu().numpy()
        if not np.isfinite(part).all():
            row = "A row" if mixed else f"Row {group[np.isfinite(part).all(1).argmin()]}"
            raise OverflowingRowError(f"{row} of X is so far from the fitted rows that the network overflows")
        if result is None:
            result = np.empty((rows.shape[0], part.shape[1]), "f8" if rows.dtype == np.float64 else "f4")
        result[group] = part
    return np.asarray(result)


class Table:
    """Training rows as a network takes them: held on its device if they fit, or else read for each batch."""

    def __init__(self, rows: Rows, read: Callable[[Rows], Tensor], width: int, block: int) -> None:
        """`read` gives `width` values for each of up to `block` rows."""
        self.rows, self.read, self.held = rows, read, None
        if rows.shape[0] * width <= MOST_HELD:
            self.held = read(rows[:1]).new_empty(rows.shape[0], width)
            for place, part in zip(self.held.split(block), finite_blocks(rows, block), strict=True):
                place.copy_(read(part))

    def __getitem__(self, ids: Tensor) -> Tensor:
        if self.held is None:
            return self.read(self.rows[ids.cpu().numpy()])
        return self.held.index_select(0, ids)
