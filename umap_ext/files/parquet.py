"""Read a Parquet file, or a folder of them."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from umap_ext.files.contents import Column, Contents, is_vectors
from umap_ext.files.names import repeated
from umap_ext.files.options import Reading, listed

MOST_VALUES = 2**28  # that are read at once; the features of a larger table stay on disk
BATCH_ROWS = 256
GLANCE = 4096  # the rows by which such a table's columns are judged


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # Given a name, Arrow would look for a URL in it.
    with pa.OSFile(bytes(path.absolute())) as file:
        yield pq.ParquetFile(file)


def _count_values(path: Path) -> int:
    with _opened(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return sum(group.column(at).num_values for group in groups for at in range(group.num_columns))


def _read(files: list[Path], columns: list[str] | None = None, most: int | None = None) -> Any:
    tables: list[Any] = []
    for path in files:
        with _opened(path) as file:
            names = file.schema_arrow.names
            if twice := repeated(names):
                raise ValueError(f"More than one column is named {listed(twice)}. Rename them")
            if tables and (odd := set(tables[0].column_names).symmetric_difference(columns or names)):
                raise ValueError(
                    f"{path.name} and {files[0].name} differ in the columns {listed(sorted(odd))}"
                )
            if most and file.metadata.num_rows:
                tables.append(pa.table(next(file.iter_batches(most))))
            else:
                tables.append(_read_whole(file, names if columns is None else columns))
        if most is not None and sum(map(len, tables)) >= most:
            break
    return pa.concat_tables(tables, promote_options="permissive") if len(tables) > 1 else tables[0]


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


def _contents(table: Any) -> Contents:
    index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    columns = [
        column.cast(pa.large_string()) if column.type == pa.string_view() else column for column in table
    ]
    named = dict(zip(table.column_names, columns, strict=True))
    return Contents(named, index=[name for name in index if isinstance(name, str)])


def read_parquet(path: Path, options: Reading, as_dask: bool) -> Contents:
    files = [path]
    if path.is_dir():
        from umap_ext.inputs.parquet import _files

        if not (files := _files(path)):
            raise ValueError("The folder holds neither Parquet files nor a Zarr array")
    if not as_dask and sum(map(_count_values, files)) <= MOST_VALUES:
        table = _read(files)
        return _contents(table.slice(0, max(len(table) - (options.skip_footer or 0), 0)))
    if options.skip_footer:
        raise ValueError("--skip-footer needs a table that is read into memory")
    first = _contents(_read(files, most=GLANCE))

    def whole(features: list[str]) -> Contents:
        from umap_ext.scale import open_rows

        others = [
            name
            for name in first.columns
            if name not in features and not pa.types.is_nested(first.columns[name].type)
        ]
        matrix = open_rows(path, features, as_dask=as_dask) if features else None
        return dataclasses.replace(_contents(_read(files, others)), matrix=matrix)

    return dataclasses.replace(first, whole=whole)
