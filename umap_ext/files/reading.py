"""Choose a file's reader by its extension."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from umap_ext.files.arrays import read_h5ad, read_npy, read_npz
from umap_ext.files.contents import Contents
from umap_ext.files.delimited import read_delimited
from umap_ext.files.errors import errors_naming
from umap_ext.files.on_disk import PARQUET, is_zarr, open_array, starts_as_parquet
from umap_ext.files.options import ReadOptions
from umap_ext.files.text import DECOMPRESSORS

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
ARRAY_READERS = {".npy": read_npy, ".npz": read_npz, ".h5ad": read_h5ad}


def read_contents(
    path: Path,
    options: ReadOptions,
    expected: Collection[str] = (),
    as_dask: bool = False,
    allow_missing: bool = False,
) -> Contents:
    """Read any kind of file. `expected` are column names, which help to find a header."""
    with errors_naming(path):
        path.stat()
        kind = path.suffix.lower()
        is_text = kind in TEXT or (kind in DECOMPRESSORS and Path(path.stem).suffix.lower() in (*TEXT, ""))
        if options.array is not None and kind not in (".npz", ".h5ad"):
            raise ValueError("--array chooses within an .npz or .h5ad file only")
        if is_zarr(path) or (as_dask and kind == ".npy"):
            contents = Contents({}, open_array(path, as_dask), named=False)
        elif kind in PARQUET or path.is_dir() or (not is_text and starts_as_parquet(path)):
            from umap_ext.files.parquet import read_parquet  # Arrow's reader takes a moment to import

            contents = read_parquet(path, options, as_dask, allow_missing)
        elif as_dask:
            raise ValueError("The workers of --scheduler can read .npy, Zarr and Parquet only")
        elif kind in ARRAY_READERS:
            contents = ARRAY_READERS[kind](path, options)
        elif is_text:
            contents = read_delimited(path, options, expected)
        else:
            raise ValueError(
                "This kind of file is not read. Save it as .csv or .tsv (which may be compressed), "
                ".parquet, .npy, .npz or .h5ad"
            )
        if not len(contents):
            raise ValueError("It has no rows")
        return replace(contents, decimal=options.decimal, allow_missing=allow_missing)
