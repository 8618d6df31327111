"""A Parquet file, or a folder of them, as one table with one type for each column."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from umap_ext.files.contents import SAVED_INDEX, as_text, row_number
from umap_ext.files.names import check_unique
from umap_ext.files.on_disk import PARQUET, starts_as_parquet
from umap_ext.files.vectors import as_lists, flatten, list_element
from umap_ext.runtime.arrays import Array


class Part(NamedTuple):
    path: Path
    starts: Array  # the first row of each row group in the whole table, and the end of the last
    partitions: dict[str, str | None]  # the cells in folder names such as year=2024


class ParquetTable:
    """It holds only names, types and sizes, so it can be sent to a worker that sees the same paths."""

    def __init__(self, root: Path) -> None:
        self.root, self.parts = root.absolute(), list[Part]()
        self.types: dict[str, pa.DataType] = {}
        self.index: dict[str, str] = {}  # as in `Contents`, and so is `absent`
        self.count = self.values = self.bytes = 0
        columns = {path: self._add(path) for path in _find_parts(self.root)}
        if not self.count:
            raise ValueError("It has no rows")
        self.absent = {
            name: str(path.relative_to(self.root))
            for path, names in columns.items()
            for name in (self.types.keys() - names if names else ())
        }

    def _add(self, path: Path) -> set[str]:
        """Note a file's sizes and types, and return its columns. A file without rows has no say."""
        with _open(path) as file:
            schema, groups = file.schema_arrow, [*map(file.metadata.row_group, range(file.num_row_groups))]
        if not any(sizes := [group.num_rows for group in groups]):
            return set()
        check_unique(names := schema.names)
        partitions = {name: cell for name, cell in _partitions(self.root, path).items() if name not in names}
        types = dict(zip(names, schema.types, strict=True)) | dict.fromkeys(partitions, pa.string())
        for name, kind in types.items():
            self.types[name] = _common_type(self.types.get(name, kind), kind, name, path)
        saved = (schema.pandas_metadata or {}).get("index_columns", ())
        self.index |= {name: SAVED_INDEX for name in saved if isinstance(name, str)}
        self.index |= dict.fromkeys(partitions, "from folder names")
        self.parts.append(Part(path, np.cumsum([self.count, *sizes]), partitions))
        self.count += sum(sizes)
        self.bytes += sum(group.total_byte_size for group in groups)
        self.values += sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
        return set(types)

    def locate(self, row: int, first: int = 0) -> str:
        row += first
        path = next(part.path for part in self.parts if row < part.starts[-1])
        return row_number(row) + ("" if path == self.root else f" (in {path.relative_to(self.root)})")

    def batches(self, names: list[str], size: int, start: int, stop: int) -> Iterator[pa.Table]:
        """Yield these columns from row `start` to `stop`, at most `size` rows at once."""
        for part in self.parts:
            groups = np.flatnonzero((part.starts[:-1] < stop) & (part.starts[1:] > start)).tolist()
            if not groups or start >= stop:
                continue
            at = int(part.starts[groups[0]])
            with _open(part.path) as file:
                if file.metadata.num_rows != part.starts[-1] - part.starts[0]:
                    raise ValueError(f"{part.path} has changed since it was opened")
                stored = set(file.schema_arrow.names)
                for batch in file.iter_batches(size, groups, [name for name in names if name in stored]):
                    if at + len(batch) > start:
                        yield self._conform(batch[max(start - at, 0) : stop - at], names, part)
                    if (at := at + len(batch)) >= stop:
                        return

    def _conform(self, batch: pa.RecordBatch, names: list[str], part: Part) -> pa.Table:
        """Give a batch the table's types, its partition columns, and nulls for the columns that it lacks."""
        stored, columns = dict(zip(batch.column_names, batch.columns, strict=True)), []
        for name in names:
            kind = self.types[name]
            if (column := stored.get(name)) is None:
                column = pa.repeat(part.partitions.get(name), len(batch))
            if column.type != kind and list_element(column.type) is not None:
                column = as_lists(*flatten(column))
            if column.type != kind:
                exact = not pa.types.is_floating(kind)
                column = as_text(column) if kind == pa.large_string() else column.cast(kind, safe=exact)
            columns.append(column)
        return pa.table(columns, names)


@contextlib.contextmanager
def _open(path: Path) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(bytes(path)) as source:  # given a name, Arrow would look for a URL in it
        try:
            file = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
        except ValueError as error:
            raise ValueError(f"{path.name} is not a whole Parquet file: {error}") from error
        yield file


def _find_parts(root: Path) -> list[Path]:
    """List files so that part.2 comes before part.10. Writers mark their side files with . or _."""
    if not root.is_dir():
        return [root]
    if (root / "_delta_log").is_dir():
        raise ValueError("A Delta table's files include deleted rows. Export the table as plain Parquet")
    files = [
        path
        for path in root.rglob("*")
        if path.is_file()
        and not any(re.fullmatch(r"\..*|_[^=]*", name) for name in path.relative_to(root).parts)
    ]
    usual = {path for path in files if path.suffix.lower() in PARQUET}
    others = [path for path in files if path not in usual and starts_as_parquet(path)]
    if usual and (odd := [path for path in others if path.suffix]):
        raise ValueError(
            f"{odd[0].relative_to(root)} may be a part or a copy of one. End its name with .parquet to "
            "read it, or start it with _ to leave it out"
        )
    if not (usual or others):
        raise ValueError("The folder holds no Parquet file and no Zarr array")
    return sorted([*usual, *others], key=_natural_order)


def _natural_order(path: Path) -> tuple[str, Path]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(24), str(path)), path


def _partitions(root: Path, path: Path) -> dict[str, str | None]:
    """Read the folder names as text. Arrow's own reader would turn 007 into 7."""
    pairs = (folder.partition("=") for folder in path.relative_to(root).parent.parts)
    cells = {unquote(name): unquote(cell) for name, has, cell in pairs if has}
    return {name: None if cell == "__HIVE_DEFAULT_PARTITION__" else cell for name, cell in cells.items()}


def _common_type(first: pa.DataType, second: pa.DataType, name: str, path: Path) -> pa.DataType:
    """Return a type that holds both. That is text if nothing else does, as in a CSV file."""
    if pa.string_view() in (first, second):  # which few of Arrow's functions take
        return pa.large_string()
    if first == second:
        return first
    if None not in (elements := [list_element(first), list_element(second)]):
        return pa.large_list(_common_type(elements[0], elements[1], name, path))
    try:
        schemas = [pa.schema({name: kind}) for kind in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException as error:
        if any(pa.types.is_nested(getattr(kind, "storage_type", kind)) for kind in (first, second)):
            raise ValueError(
                f"Column {name!r} holds {second} in {path.name}, but {first} in the files before it"
            ) from error
        return pa.large_string()
