"""From columns of cells to numbers, with any cell that is not one named."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from umap_ext.data.blocks import BLOCK_VALUES
from umap_ext.files.cells import (
    BOOLEANS,
    GROUP_SEPARATORS,
    MISSING,
    VECTOR_SYNTAX,
    is_missing,
    is_number_like,
    is_vector_like,
    shown,
)
from umap_ext.files.contents import Column, Contents, is_numeric, is_text
from umap_ext.files.errors import OptionNeeded
from umap_ext.files.vectors import contains_vectors, flatten, is_vector
from umap_ext.runtime.arrays import Array

SAMPLE = 32  # cells from each of a column's start, middle and end
NESTED_VECTORS = "nested vectors"
PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a fraction, or thousands


def sample(column: Column) -> Column:
    if len(column) <= 3 * SAMPLE:
        return column
    parts = [column.slice(start, SAMPLE) for start in (0, len(column) // 2, len(column) - SAMPLE)]
    return pa.chunked_array([chunk for part in parts for chunk in getattr(part, "chunks", [part])])


def _cast(column: Column, kind: object) -> Column | None:
    try:
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def kind_of(column: Column) -> str:
    """Return "numbers" or "vectors" if at least half of the filled cells are such, or else what it holds."""
    if contains_vectors(column.type):
        return "vectors" if is_vector(column.type) else NESTED_VECTORS
    if pa.types.is_nested(column.type):
        return "nested"
    if column.null_count == len(column):
        return "empty"
    if not is_text(column.type):
        return "numbers" if is_numeric(column.type) else "text"
    if _cast(column[: 3 * SAMPLE], pa.float64()) is not None and not is_missing(column[0].as_py()):
        return "numbers"
    cells = [cell for cell in sample(column).to_pylist() if not is_missing(cell)]
    cells = cells or sample(column.filter(pc.invert(_missing(column)))).to_pylist()
    if not cells:
        return "empty"
    if 2 * sum(map(is_vector_like, cells)) >= len(cells):
        return "vectors"
    return "numbers" if 2 * sum(map(is_number_like, cells)) >= len(cells) else "text"


def _missing(column: Column) -> Column:
    return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column.fill_null(""))), pa.array(sorted(MISSING)))


def _decimal_marks(cells: Iterable[str]) -> Iterable[str]:
    """Yield the decimal mark that each cell shows, if it leaves no doubt."""
    for cell in cells:
        marks = [character for character in cell if character in ".,"]
        if marks and is_number_like(cell) and not AMBIGUOUS_NUMBER.fullmatch(cell.strip()):
            yield marks[-1] if marks.count(marks[-1]) == 1 else _other(marks[-1])


def _other(mark: str) -> str:
    return "," if mark == "." else "."


@dataclass
class NumberParser:
    """Reads columns that share a decimal mark."""

    contents: Contents
    names: list[str]

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, or None if the file leaves it open."""
        if self.contents.decimal:
            return self.contents.decimal
        columns = [column for name in self.names if is_text((column := self.contents.columns[name]).type)]
        chunks = [
            chunk.cast(pa.string()) for column in columns for chunk in pa.chunked_array(sample(column)).chunks
        ]
        cells = pa.chunked_array(chunks, pa.string())
        if not (self.contents.delimiter == ";" or pc.any(pc.match_substring(cells, ",")).as_py()):
            return "."
        marked = pc.unique(cells.filter(pc.match_substring_regex(cells, "[.,]"))).to_pylist()
        marks = list(_decimal_marks(marked[:: len(marked) // 2000 + 1]))
        return max(".,", key=marks.count) if marks else None

    def read(self, name: str) -> Array:
        """Return a number for each row, or a row of them if the column holds vectors."""
        column = self.contents.columns[name]
        if is_vector(column.type) or (is_text(column.type) and kind_of(column) == "vectors"):
            return self._vectors(name, column)
        if pa.types.is_nested(column.type):
            raise ValueError(f"Column {name!r} holds {column.type}. Save it as one flat list of numbers")
        if not (is_text(column.type) or is_numeric(column.type)):
            column = column.cast(pa.string())
        return self._values(name, column, self.mark)

    def read_leniently(self, name: str) -> Array:
        """Return a number for each row, or NaN for a cell that is none."""
        return self._converted(self.contents.columns[name], self.mark)

    def _vectors(self, name: str, column: Column) -> Array:
        if is_text(column.type):
            bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(column, VECTOR_SYNTAX, ""))
            column = pc.split_pattern_regex(bare, r"\s*,\s*|\s+")
        cells, lengths = flatten(column)
        width = int(np.bincount(lengths).argmax())
        if len(wrong := np.flatnonzero((lengths != width) | (lengths == 0))):
            cause = f"has {lengths[wrong[0]]} values" + (f" where most rows have {width}" if width else "")
            raise ValueError(f"Column {name!r}, {self.contents.locate(wrong[0])}, {cause}")
        return self._values(name, cells, ".", width).reshape(-1, width)

    def _converted(self, cells: Column, mark: str | None) -> Array:
        if is_text(cells.type):
            plain = _read_plain(cells, mark)
            cells = _read_written(cells, mark, bool(self.contents.decimal)) if plain is None else plain
        elif pa.types.is_boolean(cells.type) or pa.types.is_decimal(cells.type):
            cells = cells.cast(pa.uint8() if pa.types.is_boolean(cells.type) else pa.float64())
        return cells.to_numpy(zero_copy_only=False)

    def _values(self, name: str, cells: Column, mark: str | None, width: int = 1) -> Array:
        values = self._converted(cells, mark)
        blocks = (values[at : at + BLOCK_VALUES] for at in range(0, len(values), BLOCK_VALUES))
        if values.dtype.kind == "f" and not all(np.isfinite(block).all() for block in blocks):
            finite = np.isfinite(values)
            if self.contents.allow_missing:
                finite |= (
                    _missing(cells).to_numpy(zero_copy_only=False)
                    if is_text(cells.type)
                    else np.isnan(values)
                )
            if not finite.all():
                at = int(finite.argmin())
                raise self._bad_cell(name, at // width, cells[at].as_py(), width > 1)
        return values

    def _bad_cell(self, name: str, row: int, cell: object, in_vector: bool) -> ValueError:
        text = "" if cell is None else str(cell).strip()
        place = f"Column {name!r}, {self.contents.locate(row)}"
        if in_vector and text == "...":
            return ValueError(
                f"{place}, has '...' in place of most of its vector, as numpy and torch print long ones. "
                "Save the table again as Parquet, or with each vector's .tolist()"
            )
        if text.startswith(("'", '"')) and is_number_like(text):
            return OptionNeeded(
                f"{place}, holds a number inside quotes, {text[:40]}",
                'Pass --quote "\'" if cells are in single quotes, remove any spaces in front of quotes, '
                "or carry the column with --id-column",
            )
        has_mark = any(_decimal_marks([text])) and re.fullmatch(r"[-+]?[\d.,]+", text)
        if has_mark or AMBIGUOUS_NUMBER.fullmatch(text):
            if not self.contents.decimal:
                return OptionNeeded(
                    f"{place}, holds {shown(text)}, and the decimal mark is ambiguous",
                    "Pass --decimal . or --decimal , (the other mark then groups thousands)",
                )
            return ValueError(f"{place}, holds {shown(text)}, which is no number with --decimal {self.mark}")
        advice = "Mend it, or keep the column out of the map with --id-column or --label-column"
        advice += ", or pass --metric nan_euclidean" if is_missing(text) else ""
        if row == 0 and self.contents.delimiter:
            advice += ". If the row is part of the header, pass --header-rows 2"
        elif row == len(self.contents) - 1 and self.contents.delimiter:
            advice += ". If the row holds totals or notes, pass --skip-footer 1"
        if not is_missing(text):
            return OptionNeeded(f"{place}, holds {shown(text)}, which is not a plain, finite number", advice)
        return OptionNeeded(
            f"{place}, {f'holds {shown(text)}' if text else 'is empty'}, so a value is missing",
            advice,
            'allow_missing=True reads missing values as NaN, for metric="nan_euclidean"',
        )


def _read_plain(cells: Column, mark: str | None) -> Column | None:
    """Read a column at Arrow's speed, unless a cell needs more care."""
    if (first := cells[0].as_py() or "") != first.strip():
        cells = pc.ascii_trim_whitespace(cells)
    # A cast goes through every cell before it fails, so a few are tried first.
    if _cast(cells[:SAMPLE], pa.int32()) is not None and (whole := _cast(cells, pa.int32())) is not None:
        return whole
    if mark == ",":
        cells = pa.chunked_array(map(_swap_marks, pa.chunked_array(cells).chunks), cells.type)
    return None if mark is None or _cast(cells[:SAMPLE], pa.float64()) is None else _cast(cells, pa.float64())


def _swap_marks(chunk: Column) -> Column:
    *others, text = chunk.buffers()
    swapped = pa.py_buffer(bytes(text or b"").translate(bytes.maketrans(b",.", b".,")))
    return pa.Array.from_buffers(chunk.type, len(chunk), [*others, swapped], offset=chunk.offset)


def _read_written(cells: Column, mark: str | None, certain: bool) -> Column:
    """Read numbers as people write them. A cell that is not one, or could be either of two, gives null."""
    cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")
    for word, digit in BOOLEANS.items():
        cells = pc.if_else(pc.equal(pc.utf8_lower(cells), word), pa.scalar(digit, cells.type), cells)
    point, groups = mark or ".", GROUP_SEPARATORS
    grouped = r"^[-+]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d*)?$"
    # A lone 1,234 could be a typo for 1.234, so the column must show elsewhere that it groups thousands.
    proof = rf"\d[{_other(point)}]\d{{3}}[.,]\d"
    if mark and (certain or pc.any(pc.match_substring_regex(cells, proof)).as_py()):
        groups += _other(point)
    is_grouped = pc.match_substring_regex(cells, grouped.format(groups, point))
    cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{groups}]", ""), cells)
    if mark is None:
        valid = pc.invert(pc.match_substring_regex(cells, f"^{AMBIGUOUS_NUMBER.pattern}$"))
    else:
        valid = pc.invert(pc.match_substring(cells, _other(mark)))
        cells = pc.replace_substring(cells, mark, ".")
    valid = pc.and_(valid, pc.match_substring_regex(cells, PLAIN))
    return pc.if_else(valid, cells, pa.scalar(None, cells.type)).cast(pa.float64())
