"""Read a Parquet file, or a folder of them."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from umap_ext.data.parquet import index_columns, parquet_files
from umap_ext.files.contents import SAVED_INDEX, Column, Contents, is_vectors
from umap_ext.files.names import repeated
from umap_ext.files.options import ReadOptions, listed
from umap_ext.scale.sources import open_rows

MOST_VALUES = 2**28  # that are read at once; the features of a larger table stay on disk
BATCH_ROWS = 256
GLANCE = 4096  # the rows by which such a table's columns are judged
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # Given a name, Arrow would look for a URL in it.
    with pa.OSFile(bytes(path.absolute())) as file:
        yield pq.ParquetFile(file)


def _count_values(path: Path) -> int:
    with _opened(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return sum(group.column(at).num_values for group in groups for at in range(group.num_columns))


def _partitions(root: Path, path: Path) -> dict[str, str | None]:
    """Return the cells in folder names such as year=2024. Arrow's own reader would turn 007 into 7."""
    pairs = (folder.partition("=") for folder in path.relative_to(root).parent.parts)
    return {
        unquote(name): None if cell == NO_PARTITION else unquote(cell) for name, has, cell in pairs if has
    }


def _read(root: Path, files: list[Path], skipped: Collection[str] = (), most: int | None = None) -> Contents:
    """Read all columns but the `skipped`, or else about the first `most` rows."""
    tables, from_folders = list[Any](), set[str]()
    for path in files:
        with _opened(path) as file:
            names = file.schema_arrow.names
            if twice := repeated(names):
                raise ValueError(f"More than one column is named {listed(twice)}. Rename them")
            if most and file.metadata.num_rows:
                table = pa.table(next(file.iter_batches(most)))
            else:
                table = _read_whole(file, [name for name in names if name not in skipped])
        for name, cell in _partitions(root, path).items():
            if name not in names:
                table = table.append_column(name, pa.repeat(pa.scalar(cell, pa.string()), len(table)))
                from_folders.add(name)
        if tables and (odd := set(tables[0].column_names) ^ set(table.column_names)):
            pair = (str(name.relative_to(root)) for name in (path, files[0]))
            raise ValueError(f"{' and '.join(pair)} differ in the columns {listed(sorted(odd))}")
        tables.append(table)
        if most is not None and sum(map(len, tables)) >= most:
            break
    whole = pa.concat_tables(tables, promote_options="permissive") if len(tables) > 1 else tables[0]
    return _contents(whole, from_folders)


def _read_whole(file: Any, names: list[str]) -> Any:
    nested = [name for name in names if pa.types.is_nested(file.schema_arrow.field(name).type)]
    vectors = {name: column for name in nested if (column := _even_vectors(file, name)) is not None}
    table = file.read([name for name in names if name not in vectors])
    columns = [vectors[name] if name in vectors else table[name] for name in names]
    return pa.table(columns, names, metadata=table.schema.metadata) if vectors else table


def _even_vectors(file: Any, name: str) -> Column | None:
    """Decode whole vectors of one length straight into their matrix. Arrow takes several times its size."""
    values, filled, width = np.empty(0), 0, 0
    for batch in file.iter_batches(BATCH_ROWS, columns=[name]):
        if not is_vectors(column := batch[name]) or column.null_count:
            return None
        cells, width = column.flatten(), width or len(column[0])
        if not width or cells.null_count or (column.value_lengths().to_numpy() != width).any():
            return None
        part = cells.to_numpy(zero_copy_only=False)
        if not filled:
            values = np.empty(file.metadata.num_rows * width, part.dtype)
        values[filled : filled + len(part)] = part
        filled += len(part)
    return pa.LargeListArray.from_arrays(np.arange(0, filled + 1, width), values) if filled else None


def _contents(table: Any, from_folders: Collection[str]) -> Contents:
    columns = [
        column.cast(pa.large_string()) if column.type == pa.string_view() else column for column in table
    ]
    named = dict(zip(table.column_names, columns, strict=True))
    reasons = dict.fromkeys(index_columns(table.schema), SAVED_INDEX)
    return Contents(named, index=reasons | dict.fromkeys(from_folders, "from folder names"))


def read_parquet(path: Path, options: ReadOptions, as_dask: bool) -> Contents:
    if not (files := parquet_files(path)):
        raise ValueError("The folder holds neither Parquet files nor a Zarr array")
    if not as_dask and sum(map(_count_values, files)) <= MOST_VALUES:
        contents = _read(path, files)
        kept = max(len(contents) - (options.skip_footer or 0), 0)
        return dataclasses.replace(
            contents, columns={name: cells[:kept] for name, cells in contents.columns.items()}
        )
    if options.skip_footer:
        raise ValueError("--skip-footer needs a table that is read into memory")
    first = _read(path, files, most=GLANCE)

    def whole(features: list[str]) -> Contents:
        nested = [name for name, column in first.columns.items() if pa.types.is_nested(column.type)]
        matrix = open_rows(path, features, as_dask=as_dask) if features else None
        return dataclasses.replace(_read(path, files, {*features, *nested}), matrix=matrix)

    return dataclasses.replace(first, whole=whole)
