"""Choose a file's reader by its extension."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from umap_ext.files import embeddings, single_cell
from umap_ext.files.arrays import read_npy, read_npz
from umap_ext.files.contents import Contents
from umap_ext.files.delimited import parse_delimited
from umap_ext.files.errors import errors_naming
from umap_ext.files.excel import read_excel
from umap_ext.files.on_disk import PARQUET, is_zarr, open_array, starts_as_parquet
from umap_ext.files.options import ReadOptions
from umap_ext.files.text import DECOMPRESSORS, read_text

TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ARRAY_READERS = {
    ".npy": read_npy,
    ".npz": read_npz,
    ".h5ad": single_cell.read_h5ad,
    ".h5": single_cell.read_tenx_h5,
    ".mtx": single_cell.read_matrix_market,
    ".vec": embeddings.read_word_vectors,
    ".fcs": single_cell.read_fcs,
}
READERS = ARRAY_READERS | dict.fromkeys((".jsonl", ".ndjson"), embeddings.read_json_lines)


def kind_of_file(path: Path) -> str:
    """Return the extension, less that of any compression."""
    if path.is_dir():
        return ".zarr" if is_zarr(path) else ".mtx" if any(path.glob("*matrix.mtx*")) else ".parquet"
    if (kind := path.suffix.lower()) in DECOMPRESSORS:
        inner = Path(path.stem).suffix.lower() or ".txt"
        kind = inner if inner in (*TEXT, ".mtx", ".vec", ".jsonl", ".ndjson") else kind
    return ".parquet" if kind in PARQUET or (kind not in TEXT and starts_as_parquet(path)) else kind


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
        kind = kind_of_file(path)
        if options.array is not None and kind not in (".npz", ".h5ad", ".h5", ".mtx"):
            raise ValueError("--array chooses within an .npz, .h5ad or 10x file only")
        if options.sheet is not None and kind not in WORKBOOKS:
            raise ValueError("--sheet chooses within a workbook only")
        if kind == ".zarr" or (as_dask and kind == ".npy"):
            contents = Contents({}, open_array(path, as_dask), named=False)
        elif kind == ".parquet":
            from umap_ext.files.parquet import read_parquet  # Arrow's reader takes a moment to import

            contents = read_parquet(path, options, as_dask, allow_missing)
        elif as_dask:
            raise ValueError("The workers of --scheduler can read .npy, Zarr and Parquet only")
        elif kind in READERS:
            contents = READERS[kind](path, options)
        elif kind in WORKBOOKS:
            contents = read_excel(path, options, expected)
        elif kind in TEXT:
            text = read_text(path, options.encoding)
            is_table = (
                kind != ".txt"
                or options.describes_table()
                or any(re.match(r"(?i)column\d", name) for name in expected)
            )
            is_words = not is_table and embeddings.holds_word_vectors(text)
            contents = (
                embeddings.parse_word_vectors(text) if is_words else parse_delimited(text, options, expected)
            )
        else:
            known = ", ".join([".csv", ".tsv", ".txt", ".parquet", ".xlsx", *READERS])
            raise ValueError(f"This kind of file is not read. These are: {known}")
        if not len(contents):
            raise ValueError("It has no rows")
        return replace(contents, decimal=options.decimal, allow_missing=allow_missing)
