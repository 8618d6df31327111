"""Open rows on disk without reading them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from umap_ext.data.blocks import is_chunked
from umap_ext.data.parquet import ParquetRows
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require

CHUNK_VALUES = 2**24


def is_zarr(path: Path) -> bool:
    return any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))


def open_rows(
    path: str | os.PathLike[str], columns: Sequence[str] | None = None, *, as_dask: bool = False
) -> Any:
    """Open a `.npy` file, a Zarr array, or a Parquet file or folder, for `fit` or `transform`.

    Nothing is read until it is needed, and then in blocks.

    Parameters
    ----------
    path : str or path
    columns : list of str, optional
        For Parquet: columns of numbers, or of lists of numbers. By default the one column of lists, or
        else every numeric column. A folder's files are read in the order of their names, 2 before 10.
    as_dask : bool, default=False
        Return a Dask array whose chunks the workers read, so they must see the same path.

    Returns
    -------
    array
        A read-only memory map, a Zarr array, `ParquetRows` or a Dask array. Each has `shape` and
        `dtype`, and `np.asarray(rows[start:stop])` reads a run of rows.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> from umap_ext import UMAP
    >>> from umap_ext.scale import open_rows
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/rows.npy", np.random.default_rng(0).random((300, 8)).astype(np.float16))
    ...     UMAP().fit_transform(open_rows(f"{folder}/rows.npy")).shape
    (300, 2)
    """
    # Caches link to files that have no suffix.
    suffix, path = Path(path).suffix.lower(), Path(path).resolve(strict=True)
    rows: Any
    if ".npy" in (suffix, path.suffix.lower()) or is_zarr(path):
        if columns is not None:
            raise ValueError(f"Only Parquet files have named columns, and {path} is not one")
        rows = require("zarr", "dask").open(path, mode="r") if is_zarr(path) else np.load(path, mmap_mode="r")
    else:
        rows = ParquetRows(path, [columns] if isinstance(columns, str) else columns)
    if not hasattr(rows, "shape"):
        raise ValueError(f"{path} is a group: give the path of one of its arrays, {sorted(rows)[:20]}")
    if len(rows.shape) != 2 or rows.dtype.kind not in "buif":
        raise ValueError(f"{path} must hold a table of numbers, not {rows.dtype} of shape {rows.shape}")
    return _as_dask(rows, path) if as_dask else rows


def _as_dask(rows: Any, path: Path) -> Any:
    chunks: Any = max(CHUNK_VALUES // rows.shape[1], 1)
    if isinstance(rows, ParquetRows):
        chunks = rows.chunks[0]
    elif is_chunked(rows):
        chunks = max(chunks // rows.chunks[0], 1) * rows.chunks[0]
    else:
        rows = _NpyFile(path, rows)
    meta = np.empty((0, 0), rows.dtype)
    return require("dask.array", "dask").from_array(rows, (chunks, -1), name=False, fancy=False, meta=meta)


class _NpyFile:
    """Travels as its path, whereas a memory map would be pickled with all its rows."""

    def __init__(self, path: Path, rows: Array) -> None:
        self.path, self.shape, self.dtype, self.ndim = path, rows.shape, rows.dtype, rows.ndim

    def __getitem__(self, key: Any) -> Array:
        return np.array(np.load(self.path, mmap_mode="r")[key])
