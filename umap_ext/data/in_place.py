"""Decide how a large dense array is kept: as an encoded float32 copy, or as they came."""

import contextlib
import itertools

import numpy as np

from umap_ext.data.blocks import (
    CACHE_VALUES,
    in_one_array,
    in_scratch_file,
    mapping_of,
    row_blocks,
    scratch_copy,
)
from umap_ext.data.gather import as_exact_floats, can_gather, copy_as_bytes, read_only
from umap_ext.data.lazy import Encoder, LazyRows
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.devices import active_device
from umap_ext.runtime.threads import for_blocks

ALWAYS_COPIED = 2**23  # values, which is 34 MB as float32
SLOW_ROWS_COPIED = 2**28  # values, of rows that take longer to read in place than from a copy
MOST_BYTES_HELD = 2**28  # a larger copy goes to disk


def rows_in_place(X: Rows, encoding: Encoder, slow_to_encode: bool) -> LazyRows | None:
    """Return a view of the rows as they came, or None if a float32 copy serves better.

    Only a read-only memory map is used as it is. From anything else the view is safe against changes.
    """
    if not isinstance(X, np.ndarray) or X.size <= ALWAYS_COPIED:
        return None
    if (mapping := mapping_of(X)) is not None:
        with memoryview(mapping) as view:
            if view.readonly:
                return LazyRows(X, encoding, file_size=mapping.size())
        return LazyRows(scratch_copy(X), encoding)
    # Few wide rows are searched exactly, in tiles that would each be as large as the copy.
    if (slow_to_encode or len(X) < X.shape[1]) and X.size < SLOW_ROWS_COPIED:
        return None
    if (narrow := _as_bytes(X)) is not None:
        return LazyRows(narrow, encoding)
    if is_spilled(X):
        with contextlib.suppress(OSError):  # with no room on disk, the copy is made in memory
            return LazyRows(scratch_copy(X), encoding, borrowed=X, spilled=True)
    return LazyRows(np.array(X, order="C"), encoding) if X.dtype == np.float16 else None


def is_spilled(X: Array) -> bool:
    """Say whether the model's copy of an array goes to disk. With a GPU, that would outlast the search."""
    return X.nbytes > MOST_BYTES_HELD and can_gather(X) and active_device() is None


def extended(rows: LazyRows, X: Array) -> LazyRows:
    """Return a copy that holds `rows` and then `X`, in the narrowest type that loses nothing."""
    dtype = rows.source.dtype
    with np.errstate(all="ignore"):
        for wider in (np.float32, np.float64):
            if not all((block.astype(dtype) == block).all() for block in row_blocks(X)):
                dtype = np.result_type(dtype, wider)
    blocks = itertools.chain(rows.original_blocks(), row_blocks(X))
    shape = len(rows) + len(X), X.shape[1]
    return LazyRows(
        (in_one_array if rows.in_memory else in_scratch_file)(blocks, shape, dtype), rows.encoding
    )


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
        return copy_as_bytes(read_only(as_exact_floats(X[start:stop])), out[start:stop])

    return out if all(for_blocks(copy, len(X), 4 * CACHE_VALUES // X.shape[1])) else None
