"""Read Parquet for the command and for `scale.open_rows`: into memory, or a batch of rows at a time."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from umap_ext.data.blocks import BLOCK_VALUES
from umap_ext.files.contents import Column, Contents, Features, is_numeric, is_text
from umap_ext.files.errors import errors_naming
from umap_ext.files.features import choose_features, take_features
from umap_ext.files.on_disk import MAX_VALUES, as_dask_array
from umap_ext.files.options import ReadOptions, listed
from umap_ext.files.parquet_table import ParquetTable
from umap_ext.files.vectors import as_lists, contains_vectors, flatten, is_vector, list_element
from umap_ext.runtime.arrays import Array


def read_parquet(path: Path, options: ReadOptions, as_dask: bool, allow_missing: bool) -> Contents:
    """Read the whole table, or else its first rows and a way to open the rest."""
    table = ParquetTable(path)
    blank = _blank(table, options.decimal, allow_missing)
    if not as_dask and table.values <= MAX_VALUES:
        return replace(blank, columns=_read(table, [*table.types], table.count - (options.skip_footer or 0)))
    if options.skip_footer:
        raise ValueError("--skip-footer needs a table that is read into memory")

    def whole(features: Features, carried: list[str]) -> Contents:
        names = [name for name in carried if not contains_vectors(table.types[name])]
        rows = ParquetRows(table, blank, features, from_python=False) if features.names else None
        matrix = as_dask_array(rows, rows.chunks[0]) if rows and as_dask else rows
        return replace(blank, columns=_read(table, names, table.count), matrix=matrix)

    return replace(blank, columns=_sample(table), whole=whole, whole_count=table.count)


def open_parquet(path: Path, columns: list[str], allow_missing: bool) -> ParquetRows:
    """Open the columns that the command would map, given `columns` as its --feature-columns."""
    with errors_naming(path, from_python=True):
        blank = _blank(table := ParquetTable(path), None, allow_missing)
        features = choose_features(replace(blank, columns=_sample(table)), [], columns)
    # The command prints its choice. Here, say what was left out for its name or its values alone.
    types = table.types
    numbers = [name for name in features.left_out if is_numeric(types[name]) and name not in table.index]
    if numbers and not any(is_vector(types[name]) for name in features.names):
        warnings.warn(
            f"{path}: these columns of numbers are not read as features: {listed(numbers, 24)}. "
            "Name the features with columns=[...] to choose for yourself",
            stacklevel=3,
        )
    return ParquetRows(table, blank, features, from_python=True)


class ParquetRows:
    """The features of a Parquet table as one array, whose rows are read when they are asked for."""

    ndim = 2

    def __init__(self, table: ParquetTable, blank: Contents, sample: Features, from_python: bool) -> None:
        self._table, self._blank, self._from_python, self.columns = table, blank, from_python, sample.names
        self.shape, self.dtype = (table.count, sample.X.shape[1]), sample.X.dtype
        # Later rows may hold a fraction in a column of text, or a null among whole numbers.
        if any(is_text(table.types[name]) for name in self.columns):
            self.dtype = np.dtype(np.float64)
        elif blank.allow_missing:
            self.dtype = np.promote_types(self.dtype, np.float16)
        sizes = np.concatenate([np.diff(part.starts) for part in table.parts])
        self.chunks = tuple(sizes[sizes > 0].tolist()), self.shape[1:]

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<ParquetRows: {self.shape[0]:,} x {self.shape[1]:,} {self.dtype}>"

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Array:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("Parquet rows are read in runs, as in rows[start:stop]")
        return np.concatenate([np.empty((0, self.shape[1]), self.dtype), *self.batches(rows)])[:, columns]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def batches(self, rows: slice = slice(None)) -> Iterator[Array]:
        """Yield the rows in batches that are small however large a row group is."""
        (at, stop, _), width = rows.indices(len(self)), self.shape[1]
        with errors_naming(self._table.root, self._from_python):
            for batch in self._table.batches(self.columns, max(BLOCK_VALUES // width, 1), at, stop):
                columns = dict(zip(self.columns, batch.columns, strict=True))
                locate = partial(self._table.locate, first=at)
                X = take_features(replace(self._blank, columns=columns, locate=locate), self.columns)
                if X.shape[1] != width:
                    raise ValueError(f"From {locate(0)}, it has rows of {X.shape[1]} numbers, not {width}")
                yield X.astype(self.dtype, copy=False)
                at += len(X)


def _blank(table: ParquetTable, decimal: str | None, allow_missing: bool) -> Contents:
    """Return all that is known of the table, but for its columns."""
    size = _sample_size(table)
    known = Contents({}, index=table.index, locate=table.locate, absent=table.absent, decimal=decimal)
    return replace(known, allow_missing=allow_missing, sample_size=size if size < table.count else None)


def _sample_size(table: ParquetTable) -> int:
    """Count the rows that decide the features: some megabytes, or enough to tell ids from measurements."""
    fewest = 32 if any(map(is_vector, table.types.values())) else 4096
    return max(2**21 * table.count // max(table.values, table.bytes // 8, 1), fewest)


def _sample(table: ParquetTable) -> dict[str, Column]:
    count = min(_sample_size(table), table.count)
    # Images and records can be large, and their type alone says that they are no features.
    unread = {
        name: pa.nulls(count, kind)
        for name, kind in table.types.items()
        if (kind in (pa.binary(), pa.large_binary()) or pa.types.is_nested(kind)) and not is_vector(kind)
    }
    columns = _read(table, [name for name in table.types if name not in unread], count) | unread
    return {name: columns[name] for name in table.types}


def _read(table: ParquetTable, names: list[str], count: int) -> dict[str, Column]:
    """Read the first `count` rows of these columns."""
    if not names or count <= 0:
        return {}
    lists = [name for name in names if list_element(table.types[name]) is not None]
    columns = {name: column for name in lists if (column := _read_matrix(table, name, count)) is not None}
    if rest := [name for name in names if name not in columns]:
        columns |= zip(rest, pa.concat_tables(table.batches(rest, count, 0, count)).columns, strict=True)
    return {name: columns[name] for name in names}


def _read_matrix(table: ParquetTable, name: str, count: int) -> Column | None:
    """Decode whole vectors of one length straight into their matrix. Arrow takes several times its size."""
    matrix, at = np.empty((0, 0)), 0
    for batch in table.batches([name], 256, 0, count):
        cells, lengths = flatten(batch[name])
        values = cells.to_numpy()
        if not at:
            matrix = np.empty((count, lengths[0]), values.dtype)
        is_plain = len(values) and not cells.null_count and values.dtype != object  # decimals are objects
        if not is_plain or np.any(lengths != matrix.shape[1]):
            return None
        matrix[at : at + len(batch)] = values.reshape(len(batch), -1)
        at += len(batch)
    return as_lists(pa.array(matrix.ravel()), np.full(count, matrix.shape[1]))
