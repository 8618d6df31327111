"""What every reader returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from umap_ext.data.blocks import Chunked
from umap_ext.files.errors import OptionNeeded
from umap_ext.runtime.arrays import Array, Rows

type Column = pa.Array | pa.ChunkedArray
type Matrix = Rows | Chunked

SAVED_INDEX = "saved index"


def row_number(row: int) -> str:
    return f"row {row + 1:,}"


class Features(NamedTuple):
    X: Matrix
    names: list[str]
    left_out: dict[str, str]  # the reason for each column that was not chosen


@dataclass(frozen=True)
class Contents:
    """A table, or a matrix of features with a table beside it."""

    columns: dict[str, Column]  # those of a text file hold each cell as it was typed
    matrix: Matrix | None = None
    matrix_names: list[str] | None = None
    named: bool = True  # whether the names of the features came from the file
    index: dict[str, str] = field(default_factory=dict)  # why the file shows a column to be no measure
    locate: Callable[[int], str] = row_number
    delimiter: str | None = None  # of a text file. Semicolons suggest that a point may group thousands
    decimal: str | None = None  # the decimal mark, if the user gave it
    allow_missing: bool = False
    notes: list[str] = field(default_factory=list)
    absent: dict[str, str] = field(default_factory=dict)  # for a column that a folder's file lacks, that file
    sample_size: int | None = None  # the first rows, if they alone decide which columns are features
    # Set if `columns` has only the first rows. It opens all rows of these features and carried columns.
    whole: Callable[[Features, list[str]], Contents] | None = None
    whole_count: int | None = None

    def __len__(self) -> int:
        if self.matrix is not None:
            return self.matrix.shape[0]
        return max(map(len, self.columns.values()), default=0)

    def require_whole(self, names: Iterable[str]) -> None:
        """Refuse to make a map of a column that only some of a folder's files have."""
        for name in filter(self.absent.__contains__, names):
            raise OptionNeeded(
                f"{self.absent[name]} has no column {name!r}, which other files have",
                "Move the file, or choose columns that all files have with --feature-columns",
            )

    def without(self, rows: Array, note: str) -> Contents:
        """Return the table less these rows. The others are still located as the file has them."""
        kept = np.delete(np.arange(len(self)), rows)
        columns = {name: column.take(kept) for name, column in self.columns.items()}
        return replace(
            self, columns=columns, locate=lambda row: self.locate(int(kept[row])), notes=[*self.notes, note]
        )


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_numeric(kind: pa.DataType) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in kinds)


def as_text(column: Column) -> Column:
    """Return any column as strings."""
    try:
        return column.cast(pa.large_string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # lists, records and bytes
        cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
        return pa.array(cells, pa.large_string())
