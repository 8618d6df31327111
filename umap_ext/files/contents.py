"""What every reader returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from umap_ext.runtime.arrays import Array

type Column = Any  # an Arrow array, whole or in chunks

SAVED_INDEX = "saved index"


def row_number(row: int) -> str:
    return f"row {row + 1:,}"


@dataclass(frozen=True)
class Contents:
    """A table, or a matrix of features with a table beside it."""

    columns: dict[str, Column]  # those of a text file hold each cell as it was typed
    matrix: Any = None
    matrix_names: list[str] | None = None
    named: bool = True  # whether the names of the features came from the file
    index: dict[str, str] = field(default_factory=dict)  # why the file shows a column to be no measure
    locate: Callable[[int], str] = row_number
    semicolons: bool = False  # which suggest that a point may group thousands
    notes: list[str] = field(default_factory=list)
    # Set if `columns` has only the first rows. Given the features' names, it opens all rows.
    whole: Callable[[list[str]], Contents] | None = None

    def __len__(self) -> int:
        return (
            self.matrix.shape[0]
            if self.matrix is not None
            else max(map(len, self.columns.values()), default=0)
        )

    def without(self, rows: Array, note: str) -> Contents:
        """Return the table less these rows. The others are still located as the file has them."""
        kept = np.delete(np.arange(len(self)), rows)
        columns = {name: column.take(kept) for name, column in self.columns.items()}
        return replace(
            self, columns=columns, locate=lambda row: self.locate(int(kept[row])), notes=[*self.notes, note]
        )


def is_text(column: Column) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_vectors(column: Column) -> bool:
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType
    return isinstance(column.type, lists) and is_numeric(column.type.value_type)


def is_numeric(kind: Any) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in kinds)


def as_text(column: Column) -> Column:
    """Return any column as strings."""
    try:
        return column.cast(pa.large_string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # lists, records and bytes
        return pa.array(
            [None if cell is None else str(cell) for cell in column.to_pylist()], pa.large_string()
        )
