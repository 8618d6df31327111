"""Read the second file that --metadata names, and notice rows that are out of order."""

from collections.abc import Collection
from pathlib import Path

import pyarrow as pa

from umap_ext.files.arrays import read_npy_column
from umap_ext.files.contents import Column, as_text
from umap_ext.files.errors import errors_naming
from umap_ext.files.names import ColumnNames
from umap_ext.files.options import ReadOptions
from umap_ext.files.reading import kind_of_file, read_contents
from umap_ext.files.text import read_text


def read_metadata(
    path: Path, encoding: str | None, expected: Collection[str], count: int
) -> dict[str, Column]:
    """`count` is the number of rows that it should have."""
    with errors_naming(path):
        if (kind := kind_of_file(path)) == ".npy":
            return {path.stem: read_npy_column(path)}
        # The Embedding Projector has no quoting, and no header above a single column, which it calls label.
        if kind == ".tsv" and b"\t" not in (text := read_text(path, encoding)):
            lines, names = [line.decode() for line in text.splitlines()], ColumnNames(list(expected))
            if len(lines) == count and lines[0] not in names and "column1" not in names:
                return {"label": pa.array(lines)}
    contents = read_contents(path, ReadOptions(encoding=encoding), expected)
    if contents.matrix is not None or contents.whole is not None:
        raise ValueError(f"--metadata {path} must be a table that fits in memory, such as a CSV file")
    return contents.columns


def are_reordered(first: Column, second: Column) -> bool:
    """Say whether two columns hold the same unique ids, in different orders."""
    ours, theirs = (pa.chunked_array(as_text(column).fill_null("")) for column in (first, second))
    return not ours.equals(theirs) and len(ours.unique()) == len(ours) and ours.sort().equals(theirs.sort())
