"""Rows that are read a block at a time: memory maps, chunked arrays, and scratch files made from those."""

import itertools
import math
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, TypeIs

import numpy as np

from umap_ext.runtime.arrays import Array

if TYPE_CHECKING:
    import dask.array

BLOCK_VALUES = 2**22  # read from a file at once
CACHE_VALUES = 2**18  # worked on at once, so that they stay in the processor's cache


class Chunked(Protocol):
    """A Dask, Zarr or like array, or `ParquetRows`: cheap to read only in whole chunks."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def chunks(self) -> tuple[int | tuple[int, ...], ...]: ...
    def __getitem__(self, key: Any, /) -> Any: ...


class ScratchMap(mmap.mmap):
    """The map of a file that has no name, so that nothing can change it and nothing is left behind."""


def is_chunked(X: object) -> TypeIs[Chunked]:
    return hasattr(X, "dtype") and getattr(X, "chunks", None) is not None


def is_dask(X: object) -> TypeGuard[dask.array.Array]:
    return is_chunked(X) and hasattr(X, "to_delayed")


def mapping_of(X: object) -> mmap.mmap | None:
    """Return the memory map that an array is a view of, if any."""
    while isinstance(X, np.ndarray | memoryview):
        X = X.base if isinstance(X, np.ndarray) else X.obj
    return X if isinstance(X, mmap.mmap) else None


def row_blocks(X: Any) -> Iterator[Array]:
    """Yield dense rows in order, as arrays of a few million values or of one stored chunk."""
    if hasattr(X, "batches"):
        yield from X.batches()
        return
    count, step = X.shape[0], max(BLOCK_VALUES // X.shape[1], 1)
    chunk = X.chunks[0] if is_chunked(X) else 1
    if isinstance(chunk, tuple):  # Dask and xarray list the size of each
        starts = np.cumsum([0, *chunk]).tolist()
    else:
        starts = [*range(0, count, max(step // chunk, 1) * chunk), count]
    for start, stop in itertools.pairwise(starts):
        if start < stop:
            yield as_stated(X[start:stop], (stop - start, *X.shape[1:]), X.dtype)


def as_stated(chunk: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    """Read a chunk in the type that its array states. Dask takes that, and the shape, on trust."""
    block = np.asarray(chunk)
    if block.shape != shape:
        raise ValueError(f"A chunk of X has the shape {block.shape}, not {shape} as stated")
    with np.errstate(invalid="ignore"):
        cast = block.astype(dtype, copy=False)
    if cast is not block and cast.dtype.kind != "f" and (cast != block).any():
        raise ValueError(f"A chunk of X holds {block.dtype} values, not {cast.dtype} as stated")
    return cast


def in_one_array(blocks: Iterable[Array], shape: tuple[int, ...], dtype: Any) -> Array:
    out, at = np.empty(shape, dtype), 0
    for block in blocks:
        out[at : at + len(block)] = block
        at += len(block)
    return out


def scratch_copy(X: Array | Chunked) -> Array:
    return in_scratch_file(row_blocks(X), X.shape, X.dtype)


def in_scratch_file(blocks: Iterable[Array], shape: tuple[int, ...], dtype: Any) -> Array:
    """Write blocks of rows to the temporary folder, and return them as one read-only memory map."""
    dtype = np.dtype(dtype).newbyteorder("=")
    size = math.prod(shape) * dtype.itemsize
    with tempfile.TemporaryFile(buffering=0) as file:
        for block in blocks:
            left = np.ascontiguousarray(block, dtype).reshape(-1).view(np.uint8)
            try:
                while len(left):
                    left = left[file.write(left.data) :]
            except OSError as error:
                raise OSError(
                    error.errno,
                    f"These rows need a scratch file of {size / 1e9:.3g} GB, which could not be written: "
                    f"{error.strerror}. Set TMPDIR to a folder with room",
                    tempfile.gettempdir(),
                ) from error
        if file.tell() != size:
            raise ValueError(f"The blocks of X do not add up to the shape that it states, {shape}")
        return np.ndarray(shape, dtype, ScratchMap(file.fileno(), 0, access=mmap.ACCESS_READ))
