"""Open .npy files and Zarr arrays without reading them. Nothing here needs Arrow."""

from pathlib import Path

import numpy as np

from umap_ext.data.blocks import Chunked
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require

MAX_VALUES = 2**28  # that are read at once; the features of a larger Parquet table stay on disk
PARQUET = (".parquet", ".parq", ".pq")


def is_zarr(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def open_array(path: Path, as_dask: bool) -> Array | Chunked:
    """Return a memory map, a Zarr array or a Dask array."""
    path = path.resolve()
    rows = require("zarr", "dask").open(path, mode="r") if is_zarr(path) else np.load(path, mmap_mode="r")
    if not hasattr(rows, "shape"):
        raise ValueError(f"{path} is a group: give the path of one of its arrays, {sorted(rows)[:20]}")
    if len(rows.shape) != 2 or rows.dtype.kind not in "buif":
        raise ValueError(f"{path} must hold a table of numbers, not {rows.dtype} of shape {rows.shape}")
    if not as_dask:
        return rows
    size = max(2**24 // rows.shape[1], 1)
    if is_zarr(path):
        return as_dask_array(rows, max(size // rows.chunks[0], 1) * rows.chunks[0])
    return as_dask_array(_NpyFile(path, rows), size)


def as_dask_array(rows: Chunked | _NpyFile, sizes: int | tuple[int, ...]) -> Chunked:
    meta = np.empty((0, 0), rows.dtype)
    return require("dask.array", "dask").from_array(rows, (sizes, -1), name=False, fancy=False, meta=meta)


class _NpyFile:
    """Travels as its path, whereas a memory map would be pickled with all its rows."""

    def __init__(self, path: Path, rows: Array) -> None:
        self.path, self.shape, self.dtype, self.ndim = path, rows.shape, rows.dtype, rows.ndim

    def __getitem__(self, key: tuple[slice, ...]) -> Array:
        return np.array(np.load(self.path, mmap_mode="r")[key])
