"""One small table, and ways to save and read it."""

import csv
import io

import numpy as np

from umap_ext.files.dataset import read_dataset
from umap_ext.files.options import ColumnOptions, ReadOptions

HEADER = ["id", "name", "height", "weight", "age", "label"]
ROWS = [
    ["007", "Ann, B", "1.62", "1055.5", "31", "a"],
    ["008", 'Bob "B"', "1.8", "80.25", "45", "b"],
    ["009", "Zoë", "1.75", "2070.1", "22", ""],
    ["010", "Dee", "1.55", "-49.9", "60", "a"],
    ["011", "Ed", "1.91", "99", "38", "b"],
    ["013", "Flo", "1.68", "61.5", "27", "a"],
]
X = np.array([row[2:5] for row in ROWS], float)


def as_csv(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def with_cell(row, column, cell):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = cell
    return as_csv([HEADER, *rows])


def read(path, content=None, fitted=None, allow_missing=False, **options):
    """Write the content, if any, and read the file with options of either group."""
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    reading = {name: options.pop(name) for name in list(options) if name in ReadOptions.__dataclass_fields__}
    return read_dataset(
        path, ReadOptions(**reading), ColumnOptions(**options), fitted, allow_missing=allow_missing
    )


def carried(data):
    return {name: column.to_pylist() for name, column in data.carried.columns.items()}
