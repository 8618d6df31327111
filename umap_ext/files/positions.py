"""Read a map back."""

from itertools import count, takewhile
from pathlib import Path

import numpy as np

from umap_ext.data.rows import as_dense, read_chunks
from umap_ext.files.dataset import Dataset
from umap_ext.files.errors import errors_naming
from umap_ext.files.features import choose_features, take_features
from umap_ext.files.metadata import are_reordered
from umap_ext.files.options import ReadOptions
from umap_ext.files.reading import read_contents
from umap_ext.files.writing import POSITION
from umap_ext.runtime.arrays import Array


def read_positions(path: Path, data: Dataset) -> Array:
    """Return a position for each row of `data`: from the columns that `embed` writes, or else all numbers."""
    contents = read_contents(path, ReadOptions())
    with errors_naming(path):
        if contents.whole is not None:
            raise ValueError("It is too large to be a map")
        if len(contents) != len(data):
            raise ValueError(f"It has {len(contents):,} rows, but the data has {len(data):,}")
        if contents.matrix is not None:
            return np.asarray(as_dense(read_chunks(contents.matrix)))
        for name in contents.columns.keys() & data.carried.columns.keys():
            if are_reordered(contents.columns[name], data.carried.columns[name]):
                raise ValueError(f"Its rows are not in the order of the data, going by the column {name!r}")
        if own := list(takewhile(contents.columns.__contains__, map(POSITION.format, count()))):
            return take_features(contents, own)
        return np.asarray(choose_features(contents, data.carried.columns, []).X)
