"""Open rows on disk without reading them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from umap_ext.files.on_disk import as_dask_array, is_zarr, open_array
from umap_ext.runtime.extras import require


def open_rows(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    as_dask: bool = False,
    allow_missing: bool = False,
) -> Any:
    """Open a `.npy` file, a Zarr array, or a Parquet file or folder, for `fit` or `transform`.

    Rows are read when they are needed, and then in blocks. Parquet's first rows are read at once, to choose
    the columns.

    Parameters
    ----------
    path : str or path
    columns : list of str, optional
        For Parquet: names, or patterns such as "pixel*". By default the columns that `umap-ext embed`
        takes: the one column of vectors, or else the columns of numbers that are not ids or
        labels. A folder's files are read in the order of their names, 2 before 10.
    as_dask : bool, default=False
        Return a Dask array whose chunks the workers read, so they must see the same path.
    allow_missing : bool, default=False
        For Parquet: read nulls and NaN, for `metric="nan_euclidean"`. Otherwise they are an error.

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
    if ".npy" in (suffix, path.suffix.lower()) or is_zarr(path):
        if columns is not None:
            raise ValueError(f"Only Parquet files have named columns, and {path} is not one")
        return open_array(path, as_dask)
    names = [] if columns is None else [columns] if isinstance(columns, str) else list(columns)
    if columns is not None and not names:
        raise ValueError("columns is empty")
    require("pyarrow.parquet", "dask")
    from umap_ext.files.parquet import open_parquet

    rows = open_parquet(path, names, allow_missing)
    return as_dask_array(rows, rows.chunks[0]) if as_dask else rows
