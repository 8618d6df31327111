"""Parquet files as one array of rows."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from umap_ext.data.blocks import BLOCK_VALUES
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require

SUFFIXES = (".parquet", ".parq", ".pq")


class ParquetRows:
    """The rows of a Parquet file, or of all those under a folder, read when they are asked for.

    It holds only names and sizes, so it can be sent to a worker that sees the same paths.
    """

    ndim = 2

    def __init__(self, path: Path, columns: Sequence[str] | None = None) -> None:
        self.groups: list[tuple[Path, int]] = []  # each row group's file, and its number there
        sizes, dtypes = [], []
        for name in parquet_files(path):
            with _opened(name) as file:
                if not self.groups:
                    self.columns = _vector_columns(file.schema_arrow) if columns is None else list(columns)
                dtypes += [_dtype(file.schema_arrow, column, name) for column in self.columns]
                for number in range(file.num_row_groups):
                    if size := file.metadata.row_group(number).num_rows:
                        self.groups.append((name, number))
                        sizes.append(size)
        if not sizes or not dtypes:
            raise ValueError(f"{path} holds no Parquet file with rows of numbers")
        self.dtype, self.starts = np.result_type(*set(dtypes)), np.cumsum([0, *sizes])
        self.shape = int(self.starts[-1]), next(self._read(0, 1)).shape[1]
        self.chunks = tuple(sizes), self.shape[1:]

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<ParquetRows: {self.shape[0]:,} x {self.shape[1]:,} {self.dtype}>"

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Array:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("Parquet rows are read in runs, as in rows[start:stop]")
        start, stop, _ = rows.indices(len(self))
        first = int(np.searchsorted(self.starts, start, side="right")) - 1
        at, parts = int(self.starts[first]), [np.empty((0, self.shape[1]), self.dtype)]
        for batch in self.batches(first) if start < stop else ():
            if at + len(batch) > start:
                parts.append(batch[max(start - at, 0) : stop - at])
            if (at := at + len(batch)) >= stop:
                break
        return np.concatenate(parts)[:, columns]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def batches(self, first: int = 0) -> Iterator[Array]:
        """Yield the rows from row group `first` on, in batches that are small however large a group is."""
        for group in range(first, len(self.groups)):
            for batch in self._read(group, max(BLOCK_VALUES // self.shape[1], 1)):
                if batch.shape[1] != self.shape[1]:
                    raise ValueError(
                        f"{self.groups[group][0]} has rows of {batch.shape[1]} numbers, not {self.shape[1]}"
                    )
                yield batch

    def _read(self, group: int, size: int) -> Iterator[Array]:
        name, number = self.groups[group]
        with _opened(name) as file:
            if file.metadata.row_group(number).num_rows != self.starts[group + 1] - self.starts[group]:
                raise ValueError(f"{name} has changed since it was opened")
            for batch in file.iter_batches(size, [number], self.columns):
                parts = [_values(batch[column], column, name) for column in self.columns]
                yield np.concatenate(parts, axis=1, dtype=self.dtype)


def _opened(name: Path) -> Any:
    parquet = require("pyarrow.parquet", "dask")
    try:
        return parquet.ParquetFile(name, buffer_size=2**20, pre_buffer=False)
    except ValueError as error:
        raise ValueError(f"{name} is not a whole Parquet file: {error}") from error


def parquet_files(path: Path) -> list[Path]:
    """List files so that part.2 comes before part.10. Writers mark their side files with . or _."""
    if not path.is_dir():
        return [path]
    found = [
        name
        for name in path.rglob("*")
        if name.is_file()
        and name.suffix.lower() in (*SUFFIXES, "")
        and not any(part.startswith((".", "_")) for part in name.relative_to(path).parts)
    ]
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(name)))


def _element(kind: Any) -> Any:
    """Return the Arrow type of the numbers in a column of numbers or of lists of them, or else None."""
    types = require("pyarrow.types", "dask")
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        kind = kind.value_type
    return kind if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) else None


def index_columns(schema: Any) -> list[str]:
    """Name the columns that hold a pandas index."""
    return [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]


def _vector_columns(schema: Any) -> list[str]:
    """Choose the one column of vectors, or else every numeric column but a pandas index."""
    index = index_columns(schema)
    numeric = [field for field in schema if _element(field.type) is not None and field.name not in index]
    vectors = [field.name for field in numeric if _element(field.type) != field.type]
    if len(vectors) > 1:
        raise ValueError(f"Several Parquet columns hold vectors: choose from {vectors} with columns=[...]")
    return vectors or [field.name for field in numeric]


def _dtype(schema: Any, column: str, name: Path) -> Any:
    if column not in schema.names or (kind := _element(schema.field(column).type)) is None:
        raise ValueError(f"{name} has no column {column!r} of numbers; its columns are {schema.names[:20]}")
    return require("pyarrow", "dask").array([], kind).to_numpy(zero_copy_only=False).dtype


def _values(array: Any, column: str, name: Path) -> Array:
    count = len(array)
    if not array.null_count and _element(array.type) != array.type:
        if np.ptp(array.value_lengths().to_numpy()):
            raise ValueError(f"The vectors in column {column!r} of {name} differ in length")
        array = array.flatten()
    if array.null_count:
        raise ValueError(f"Column {column!r} of {name} has missing values")
    return array.to_numpy(zero_copy_only=False).reshape(count, -1)
