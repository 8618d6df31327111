"""Bring rows to a network and gather its outputs, a block at a time."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from umap_ext.data.rows import NonFiniteError, as_dense, output_dtype, reject_non_finite
from umap_ext.runtime.arrays import Array, Rows

VALUES_AT_ONCE = 2**22
MAX_CACHED_VALUES = 2**28  # 1 GiB


class OverflowingRowError(ValueError):
    """A finite row gave a result that is not finite."""


def split_rows(rows: Rows, size: int | None = None) -> Iterator[Rows]:
    """Yield consecutive blocks of `size` rows, or by default of few enough to be made dense."""
    size = size or max(VALUES_AT_ONCE // rows.shape[1], 1)
    for start in range(0, rows.shape[0], size):
        yield rows if size >= rows.shape[0] else rows[start : start + size]


def as_tensor(rows: Rows, device: torch.device) -> Tensor:
    """Return a dense copy on the device: float32, or float64 if the values may need it."""
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    return torch.from_numpy(as_dense(rows, dtype)).to(device)


def rows_at_once(width: int) -> int:
    return min(max(VALUES_AT_ONCE // width, 1), 4096)


def row_groups(count: int, size: int, shuffled: bool = False) -> list[Array]:
    """Divide row numbers into sorted groups of at most `size`.

    Shuffled groups are random and equal in size, so that each resembles the whole even if that is sorted.
    """
    if not shuffled:
        return np.split(np.arange(count), range(size, count, size))
    drawn = np.random.default_rng(0).permutation(count)
    return [np.sort(group) for group in np.array_split(drawn, -(-count // size))]


def by_blocks(work: Callable[[Rows], Tensor], rows: Rows, size: int, shuffled: bool = False) -> Array:
    """Check each block and gather what `work` makes of it: as float64 for float64 rows, or else float32."""
    result, groups = None, row_groups(rows.shape[0], size, shuffled)
    blocks = (rows[group] for group in groups) if shuffled else split_rows(rows, size)
    for group, block in zip(groups, blocks, strict=True):
        try:
            reject_non_finite(block)
        except NonFiniteError:
            reject_non_finite(rows)  # to name the row by its number in the whole
        part = work(block).cpu().numpy()
        if not np.isfinite(part).all():
            row = "A row" if shuffled else f"Row {group[np.argwhere(~np.isfinite(part))[0, 0]]}"
            raise OverflowingRowError(f"{row} of X is so far from the fitted rows that the network overflows")
        if result is None:
            result = np.empty((rows.shape[0], *part.shape[1:]), output_dtype(rows))
        result[group] = part
    return np.asarray(result)


class TrainingSet:
    """Finite rows as a network takes them: cached on its device if they fit, or else read for each batch."""

    def __init__(self, rows: Rows, read: Callable[[Rows], Tensor], width: int, block: int) -> None:
        """`read` gives `width` values for each of up to `block` rows."""
        self.rows, self.read, self.cached = rows, read, None
        if rows.shape[0] * width <= MAX_CACHED_VALUES:
            self.cached = read(rows[:1]).new_empty(rows.shape[0], width)
            for destination, part in zip(self.cached.split(block), split_rows(rows, block), strict=True):
                destination.copy_(read(part))

    def __getitem__(self, ids: Tensor) -> Tensor:
        if self.cached is None:
            return self.read(self.rows[ids.cpu().numpy()])
        return self.cached.index_select(0, ids)
