"""Names for the array types that the stages hand on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

type Array = NDArray[Any]
type Floats = NDArray[np.float32]
type Ids = NDArray[np.int32]
type Csr = csr_matrix[Any]
type Rows = Array | Csr

CACHE_LINE = 64


def aligned_empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """Allocate on a cache line, since a vector load that straddles two lines costs double."""
    size = int(np.dtype(dtype).itemsize)
    for length in shape:
        size *= int(length)
    raw = np.empty(size + CACHE_LINE, np.uint8)
    skip = -raw.__array_interface__["data"][0] % CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


def aligned_full(shape: tuple[int, ...], value: Any, dtype: Any) -> Array:
    array = aligned_empty(shape, dtype)
    array.fill(value)
    return array


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
