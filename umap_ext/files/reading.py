"""Choose a file's reader by its extension."""

import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import pyarrow as pa

from umap_ext.data.parquet import SUFFIXES as PARQUET
from umap_ext.files.arrays import read_h5ad, read_npy, read_npz
from umap_ext.files.contents import Contents
from umap_ext.files.delimited import read_delimited
from umap_ext.files.options import ReadOptions
from umap_ext.scale.sources import is_zarr, open_rows

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException)


@contextlib.contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Put the file's name in front of whatever is wrong with it."""
    try:
        yield
    except READ_ERRORS as error:
        raise ValueError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def read_contents(
    path: Path, options: ReadOptions, expected: Collection[str] = (), as_dask: bool = False
) -> Contents:
    """Read any kind of file. `expected` are column names, which help to find a header."""
    with errors_naming(path):
        if not len(contents := _read(path, options, expected, as_dask)):
            raise ValueError("It has no rows")
        return contents


def _read(path: Path, options: ReadOptions, expected: Collection[str], as_dask: bool) -> Contents:
    path.stat()
    kind = path.suffix.lower()
    if options.array is not None and kind not in (".npz", ".h5ad"):
        raise ValueError("--array chooses within an .npz or .h5ad file only")
    if is_zarr(path) or (as_dask and kind == ".npy"):
        return Contents({}, open_rows(path, as_dask=as_dask), named=False)
    if kind in PARQUET or path.is_dir():
        from umap_ext.files.parquet import read_parquet  # Arrow's reader takes a moment to import

        return read_parquet(path, options, as_dask)
    if as_dask:
        raise ValueError("The workers of --scheduler can read .npy, Zarr and Parquet only")
    if kind in (".npy", ".npz", ".h5ad"):
        return {".npy": read_npy, ".npz": read_npz, ".h5ad": read_h5ad}[kind](path, options)
    if kind in TEXT or (kind in COMPRESSED and Path(path.stem).suffix.lower() in (*TEXT, "")):
        return read_delimited(path, options, expected)
    raise ValueError(
        "This kind of file is not read. Save it as .csv or .tsv (which may be compressed), "
        ".parquet, .npy, .npz or .h5ad"
    )
