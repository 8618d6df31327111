"""Read rows of bytes, halves or floats as float32 `(row - centre) * scale`, without a copy in between."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from umap_ext.runtime.arrays import CACHE_LINE, Array, Floats, Ids, aligned_empty
from umap_ext.runtime.jit import OPTIONS, inlined, kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.vectors import prefetch


def can_gather(source: object) -> bool:
    return (
        isinstance(source, np.ndarray)
        and source.dtype in (np.uint8, np.float16, np.float32)
        and source.flags.c_contiguous
        and source.flags.aligned
    )


def gather(source: Array, ids: Ids, centre: Floats, scale: np.float32) -> Floats:
    out = aligned_empty((len(ids), source.shape[1]), np.float32)
    arguments = for_kernel(source), ids, centre, scale, out
    run_kernel(_gather, len(ids), 10 + source.shape[1] / 4, *arguments)
    return out


def read_only(block: Array) -> Array:
    """Let one compiled form serve read-only and writable input."""
    block = block.view(np.ndarray)
    block.flags.writeable = False
    return block


def as_exact_floats(block: Array) -> Array:
    """Return float32 values if those lose nothing, and else float64."""
    return np.ascontiguousarray(block, np.float32 if np.can_cast(block.dtype, np.float32) else np.float64)


def for_kernel(source: Array) -> Array:
    """numba has no arrays of float16, so they pass as their bits."""
    return read_only(source.view(np.uint16) if source.dtype == np.float16 else source)


def _as_float(value: Any) -> np.float32:
    raise NotImplementedError("_as_float exists only in compiled code")


@overload(_as_float, jit_options={**OPTIONS, "forceinline": True})
def _compile_as_float(value: Any) -> Any:
    def from_half(value: Any) -> np.float32:
        bits = np.uint32(value)
        moved = np.uint32(np.uint32((bits & 0x8000) << 16) | np.uint32((bits & 0x7FFF) << 13))
        # The top exponent, of NaN and infinity, must stay the top one.
        top = np.uint32(0x7F800000 if np.uint32(bits & 0x7C00) == 0x7C00 else 0)
        return np.uint32(moved | top).view(np.float32) * np.float32(2.0**112)  # the exponents' biases differ

    def from_number(value: Any) -> np.float32:
        return np.float32(value)

    return from_half if value == types.uint16 else from_number


@inlined
def read_row(row: Array, centre: Floats, scale: np.float32, out: Floats) -> None:
    for column in range(len(row)):
        out[column] = (_as_float(row[column]) - centre[column]) * scale


@inlined
def prefetch_row(row: Array) -> None:
    """Fetch the first 512 bytes. The hardware takes over on longer rows."""
    for at in range(0, min(len(row), 512 // row.itemsize), CACHE_LINE // row.itemsize):
        prefetch(row, at)


@kernel
def _gather(
    start: int, stop: int, source: Array, ids: Ids, centre: Floats, scale: np.float32, out: Floats
) -> None:
    for number in range(start, stop):
        prefetch_row(source[ids[min(number + 8, stop - 1)]])
        read_row(source[ids[number]], centre, scale, out[number])


@kernel
def copy_as_bytes(block: Array, out: Array) -> bool:
    """Say whether every value is a whole number from 0 to 255, and so was copied exactly."""
    wrong = False
    for number in range(len(block)):
        row, narrow = block[number], out[number]
        for column in range(len(row)):
            value = row[column]
            inside = value if (value >= 0) & (value <= 255) else row.dtype.type(0)
            narrow[column] = np.int32(inside)
            wrong |= row.dtype.type(np.int32(inside)) != value
    return not wrong
