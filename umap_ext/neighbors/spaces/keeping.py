"""Decide where a dense space keeps many rows: as its own float32 array, or as they came."""

import contextlib
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from umap_ext.data.blocks import in_one_array, in_scratch_file, mapping_of, row_blocks
from umap_ext.neighbors.spaces.gathering import can_gather, copy_as_bytes, read_only
from umap_ext.neighbors.spaces.placed import IN_CACHE, PlacedRows
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.devices import active_device
from umap_ext.runtime.threads import for_blocks

if TYPE_CHECKING:
    from umap_ext.neighbors.spaces.dense import DenseSpace

ALWAYS_COPIED = 2**23  # values, which is 34 MB as float32
# Rows that need more than centring take longer to read than their float32 copy, so only many are kept so.
MANY_VALUES = 2**28
MOST_BYTES_HELD = 2**28


def rows_in_place(X: Rows, form: DenseSpace) -> PlacedRows | None:
    """Return a view of the rows as they came, or None if a float32 copy serves better.

    Only a read-only memory map is used as it is. From anything else the view is safe against changes.
    """
    if not isinstance(X, np.ndarray) or X.size <= ALWAYS_COPIED:
        return None
    if (mapping := mapping_of(X)) is not None:
        with memoryview(mapping) as view:
            return PlacedRows.of(
                X if view.readonly else in_scratch_file(row_blocks(X), X.shape, X.dtype), form
            )
    # Few wide rows are searched exactly, in tiles that would each be as large as the copy.
    if (
        form.reduction.transform or form.reduction.unit_length or len(X) < X.shape[1]
    ) and X.size < MANY_VALUES:
        return None
    if (narrow := _as_bytes(X)) is not None:
        return PlacedRows(narrow, form)
    if is_spilled(X):
        with contextlib.suppress(OSError):  # with no room on disk, the copy is made in memory
            return PlacedRows(in_scratch_file(row_blocks(X), X.shape, X.dtype), form, lent=X, spilled=True)
    return PlacedRows(np.array(X, order="C"), form) if X.dtype == np.float16 else None


def is_spilled(X: Array) -> bool:
    """Say whether the model's copy of an array goes to disk. With a GPU, that would outlast the search."""
    return X.nbytes > MOST_BYTES_HELD and can_gather(X) and active_device() is None


def extended(rows: PlacedRows, X: Array) -> PlacedRows:
    """Return a copy that holds `rows` and then `X`, in the narrowest type that loses nothing."""
    dtype: Any = rows.source.dtype
    with np.errstate(all="ignore"):
        for wider in (np.float32, np.float64):
            if not all((block.astype(dtype) == block).all() for block in row_blocks(X)):
                dtype = np.result_type(dtype, wider)
    blocks = itertools.chain(rows.given_blocks(), row_blocks(X))
    shape = len(rows) + len(X), X.shape[1]
    return PlacedRows((in_one_array if rows.in_memory else in_scratch_file)(blocks, shape, dtype), rows.form)


def _as_bytes(X: Array) -> Array | None:
    """Copy rows whose values are all whole numbers from 0 to 255, as those of images are."""
    sample = X[:: max(len(X) // 32, 1)]
    if not ((sample >= 0) & (sample <= 255) & (sample == np.rint(sample))).all():
        return None
    out = np.empty(X.shape, np.uint8)

    def copy(start: int, stop: int) -> bool:
        if np.can_cast(X.dtype, np.uint8):
            out[start:stop] = X[start:stop]
            return True
        exact: Any = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
        return copy_as_bytes(read_only(np.ascontiguousarray(X[start:stop], exact)), out[start:stop])

    return out if all(for_blocks(copy, len(X), 4 * IN_CACHE // X.shape[1])) else None
