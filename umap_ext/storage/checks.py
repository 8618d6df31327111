"""Check stored arrays before compiled code, which tests no bounds, is given them."""

from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.runtime.arrays import Ids
from umap_ext.storage.archive import NotPlainError, encode


def shaped(array: Any, dtype: Any, *shape: int | None) -> Any:
    """Return a writable array, or a CSR matrix, of this type and shape. None allows any length."""
    fits = len(array.shape) == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=False)
    )
    if array.dtype != dtype or not fits or 0 in array.shape:
        raise ValueError(f"an array is {array.dtype} {array.shape} where {np.dtype(dtype)} {shape} belongs")
    return array if sparse.issparse(array) else np.require(array, requirements=["C", "W", "E"])


def ids_below(array: Any, limit: int, *shape: int | None, lowest: int = 0) -> Ids:
    array = shaped(array, np.int32, *shape)
    if array.min() < lowest or array.max() >= limit:
        raise ValueError(f"an array of ids leaves the range from {lowest} to {limit - 1}")
    return array


def is_plain(value: Any) -> bool:
    try:
        encode(value, [])
    except NotPlainError:
        return False
    return True
