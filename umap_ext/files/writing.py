"""Write results whole or not at all, and never over an input."""

import os
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from umap_ext.files.contents import Column, as_text, is_numeric
from umap_ext.files.names import normalized
from umap_ext.files.numbers import PLAIN
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.replacing import replacing

TABLES = (".csv", ".tsv", ".parquet")
MAPS = (".npy", *TABLES, ".h5ad")
POSITION = "umap{}"  # as `get_feature_names_out` has it
FORMULA = r"^(\s*[-+=@\x{FF0B}\x{FF0D}\x{FF1D}\x{FF20}]|[\t\r])"


def check_ending(flag: str, path: Path | None, endings: Collection[str]) -> None:
    if path is not None and path.suffix.lower() not in endings:
        raise ValueError(f"{flag} {path} must end in {' or '.join(endings)}")


def _same(first: Path, second: Path) -> bool:
    return (
        first.samefile(second) if first.exists() and second.exists() else first.resolve() == second.resolve()
    )


def check_outputs(outputs: Mapping[str, Path | None], inputs: Collection[Path | None]) -> None:
    """Refuse now any output that could not be written, or would cost the user a file."""
    claimed: dict[str, Path] = {}
    for flag, path in outputs.items():
        if path is None:
            continue
        target = path.resolve()
        for source in filter(None, inputs):
            if _same(target, source):
                raise ValueError(f"{flag} {path} would overwrite the input {source}. Choose another name")
            if any(_same(folder, source) for folder in target.parents):
                raise ValueError(f"{flag} {path} is inside the input folder {source}. Choose another place")
        for other, earlier in claimed.items():
            if _same(target, earlier):
                raise ValueError(f"{other} and {flag} are the same file, {path}")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise ValueError(f"{flag} {path} is there already, and is not a file that may be written")
        if not target.parent.is_dir():
            raise ValueError(f"{flag} {path}: there is no folder {path.parent}")
        try:
            tempfile.TemporaryFile(dir=target.parent).close()
        except OSError as error:
            raise ValueError(f"{flag} {path} cannot be written: {error.strerror}") from error
        claimed[flag] = target


def write_map(path: Path, positions: Array, carried: Mapping[str, Column]) -> list[str]:
    """Write the positions, after the carried columns if the file is a table. Return as `write_table` does."""
    if path.suffix.lower() == ".npy":
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, positions)
        return []
    own = {POSITION.format(axis): pa.array(values) for axis, values in enumerate(positions.T)}
    columns: dict[str, Column] = {}
    for name, column in carried.items():
        free = name
        while normalized(free) in own or (free != name and free in carried):
            free = f"input_{free}"
        columns[free] = column
    return write_table(path, columns | own)


def write_table(path: Path, columns: Mapping[str, Column]) -> list[str]:
    """Return the columns in which a cell, or the name, gained an apostrophe."""
    kind = path.suffix.lower()
    with replacing(path) as partial, partial.open("wb") as file:
        if kind == ".parquet":
            from pyarrow import parquet

            parquet.write_table(pa.table(dict(columns)), file)
            return []
        from pyarrow import csv

        names, cells = (
            _escape_formulas(pa.array(list(columns))).to_pylist(),
            list(map(_escape_formulas, columns.values())),
        )
        csv.write_csv(
            pa.table(cells, names), file, csv.WriteOptions(delimiter="\t" if kind == ".tsv" else ",")
        )
    return [
        name
        for (name, column), new_name, new in zip(columns.items(), names, cells, strict=True)
        if name != new_name or (new is not column and not new.equals(as_text(column)))
    ]


def _escape_formulas(column: Column) -> Column:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    if is_numeric(column.type):
        return column
    cells = as_text(column)
    is_number = pc.match_substring_regex(pc.replace_substring(cells, ",", "."), PLAIN)
    runs = pc.and_not(pc.match_substring_regex(cells, FORMULA), is_number)
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
