"""From columns of cells to numbers, with any cell that is not one named."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from umap_ext.data.blocks import BLOCK_VALUES
from umap_ext.files.contents import Column, Contents, is_numeric, is_text
from umap_ext.files.errors import OptionNeeded, shown
from umap_ext.files.vectors import PRINTED_SYNTAX, contains_vectors, flatten, is_printed_vector, is_vector
from umap_ext.runtime.arrays import Array

SAMPLE = 32  # cells from each of a column's start, middle and end
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?", ".", "\\n")
PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
FRACTION_OR_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
SPACERS = " '\u2019\u00a0\u2009\u202f"  # these group thousands wherever they are used
_DIGITS = rf"(\d+|\d{{1,3}}([.,{SPACERS}]\d{{2,3}})*[.,{SPACERS}]\d{{3}})([.,]\d*)?|[.,]\d+"
_SIGNS = "-+\u2212$\u20ac\u00a3\u00a5 \u00a0'\""
# Wider than what can be read, so that a column of "$5", "(12)" or "8 kg" is refused instead of left out.
_NUMBER_LIKE = re.compile(
    rf"[{_SIGNS}(<>]*(({_DIGITS})(e[-+]?\d+)?( [^\W\d]{{1,3}})?|inf)[{_SIGNS})%]*|true|false", re.I
)
_FRACTION_WITH_UNIT = re.compile(r"\s*[-+<>~]?\d+[.,]\d+ ?[^\d\s.,/:_-].{0,11}")  # "5.2mg/dL", "5.2 ± 0.1"


def is_missing(cell: str | None) -> bool:
    return cell is None or cell.strip().lower() in MISSING


def is_number_like(cell: str) -> bool:
    return cell.replace(".", "", 1).isdecimal() or _NUMBER_LIKE.fullmatch(cell.strip()) is not None


def sample(column: Column) -> Column:
    if len(column) <= 3 * SAMPLE:
        return column
    parts = [column.slice(start, SAMPLE) for start in (0, len(column) // 2, len(column) - SAMPLE)]
    return pa.chunked_array([chunk for part in parts for chunk in getattr(part, "chunks", [part])])


def _cast(column: Column, kind: pa.DataType) -> Column | None:
    try:
        column[:SAMPLE].cast(kind)  # a cast goes through every cell before it fails
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def _missing(column: Column) -> Column:
    return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column.fill_null(""))), pa.array(MISSING))


def kind_of(column: Column) -> str:
    """Return "numbers" or "vectors" if at least half of the different cells are such, or what it holds."""
    if contains_vectors(column.type):
        return "vectors" if is_vector(column.type) else "nested vectors"
    if column.null_count == len(column):
        return "empty"
    if not is_text(column.type):
        return "numbers" if is_numeric(column.type) else "text"
    if _cast(column[: 3 * SAMPLE], pa.float64()) is not None and not is_missing(column[0].as_py()):
        return "numbers"
    cells = {cell for cell in sample(column).to_pylist() if not is_missing(cell)}
    if len(cells) < 3:  # the numbers may be rare among blanks, or among marks such as "n.d."
        cells = set(sample(pc.unique(column.filter(pc.invert(_missing(column))))).to_pylist())
    if not cells:
        return "empty"
    if 2 * sum(map(is_printed_vector, cells)) >= len(cells):
        return "vectors"
    measured = [cell for cell in cells if is_number_like(cell) or _FRACTION_WITH_UNIT.fullmatch(cell)]
    return "numbers" if 2 * len(measured) >= len(cells) else "text"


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
        columns = [self.contents.columns[name] for name in self.names[:: len(self.names) // 256 + 1]]
        texts = [column for column in columns if is_text(column.type)]
        cells = {cell.strip() for column in texts for cell in sample(column).drop_null().to_pylist()}
        if self.contents.delimiter != ";" and not any("," in cell for cell in cells):
            return "."
        clear = [cell for cell in cells if not re.match(FRACTION_OR_THOUSANDS, cell) and is_number_like(cell)]
        marks = [
            found[-1] if found.count(found[-1]) == 1 else _other(found[-1])
            for cell in clear
            if (found := re.findall("[.,]", cell))
        ]
        return max(".,", key=marks.count) if marks else None

    def read(self, name: str) -> Array:
        """Return a number for each row, or a row of them if the column holds vectors."""
        column = self.contents.columns[name]
        if (
            is_text(column.type)
            and not is_number_like(column[0].as_py() or "")
            and kind_of(column) == "vectors"
        ):
            bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(column, PRINTED_SYNTAX, ""))
            column = pc.split_pattern_regex(bare, r"\s*,\s*|\s+")
        elif not is_vector(column.type):
            if pa.types.is_nested(column.type):
                raise ValueError(f"Column {name!r} holds {column.type}. Save it as one flat list of numbers")
            is_plain = is_text(column.type) or is_numeric(column.type)
            return self._values(name, column if is_plain else column.cast(pa.string()), self.mark)
        cells, lengths = flatten(column)
        width = int(np.bincount(lengths).argmax())
        if len(wrong := np.flatnonzero((lengths != width) | (lengths == 0))):
            cause = f"has {lengths[wrong[0]]} values" + (f" where most rows have {width}" if width else "")
            raise ValueError(f"Column {name!r}, {self.contents.locate(wrong[0])}, {cause}")
        return self._values(name, cells, ".", width).reshape(-1, width)

    def _values(self, name: str, cells: Column, mark: str | None, width: int = 1) -> Array:
        numbers = cells
        if is_text(cells.type) and (numbers := _read_plain(cells, mark)) is None:
            numbers = _read_written(cells, mark, bool(self.contents.decimal))
        elif pa.types.is_boolean(cells.type) or pa.types.is_decimal(cells.type):
            numbers = cells.cast(pa.uint8() if pa.types.is_boolean(cells.type) else pa.float64())
        values = numbers.to_numpy(zero_copy_only=False)
        blocks = (values[at : at + BLOCK_VALUES] for at in range(0, len(values), BLOCK_VALUES))
        if values.dtype.kind == "f" and not all(np.isfinite(block).all() for block in blocks):
            good = np.isfinite(values)
            if self.contents.allow_missing:
                good |= np.asarray(_missing(cells)) if is_text(cells.type) else np.isnan(values)
            if not good[at := int(good.argmin())]:
                raise self._bad_cell(name, at // width, cells[at].as_py())
        return values

    def _bad_cell(self, name: str, row: int, cell: object) -> OptionNeeded:
        text = "" if cell is None else str(cell).strip()
        cause = f"Column {name!r}, {self.contents.locate(row)}, "
        cause += f"holds {shown(text)}" if text else "is empty"
        advice = "Correct it, or keep the column out of the map with --id-column or --label-column"
        if row == 0 and self.contents.delimiter:
            advice += ", or pass --header-rows 2 if the row holds units"
        elif row == len(self.contents) - 1 and self.contents.delimiter:
            advice += ", or pass --skip-footer 1 if the row holds notes"
        if is_missing(text):
            keyword = 'allow_missing=True reads missing values as NaN, for metric="nan_euclidean"'
            advice += ", or pass --metric nan_euclidean"
            return OptionNeeded(f"{cause}, so a value is missing", advice, keyword)
        if text == "...":
            advice = "numpy and torch print that in place of most of a vector. Save each vector's .tolist()"
        elif text[0] in "'\"":
            advice = 'Pass --quote "\'" if cells are in single quotes, or remove any spaces before quotes'
        elif re.fullmatch(r"[-+]?\d*([.,]\d+)+", text) and not self.contents.decimal:
            advice = "Pass --decimal . or --decimal , (the other mark then groups thousands), or --id-column"
            return OptionNeeded(f"{cause}, and the decimal mark is ambiguous", advice)
        return OptionNeeded(f"{cause}, which is not a plain, finite number", advice)


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _read_plain(cells: Column, mark: str | None) -> Column | None:
    """Read a column at Arrow's speed, unless a cell needs more care."""
    if (whole := _cast(cells, pa.int32())) is not None or mark is None:
        return whole
    if mark == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    return _cast(cells, pa.float64())


def _read_written(cells: Column, mark: str | None, certain: bool) -> Column:
    """Read numbers as people write them. A cell that is not one, or could be either of two, gives null."""
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    for written, plain in (("\u2212", "-"), ("^true$", "1"), ("^false$", "0")):
        cells = pc.replace_substring_regex(cells, written, plain)
    point, groups = mark or ".", SPACERS
    # A lone 1,234 could be a typo for 1.234, so the column must show elsewhere that it groups thousands.
    proof = rf"\d[{_other(point)}]\d{{3}}[.,]\d"
    if mark and (certain or pc.any(pc.match_substring_regex(cells, proof)).as_py()):
        groups += _other(point)
    is_grouped = pc.match_substring_regex(cells, rf"^[-+]?[1-9]\d{{0,2}}([{groups}]\d{{3}})+([{point}]\d*)?$")
    cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{groups}]", ""), cells)
    unclear = pc.match_substring_regex(cells, f"[{_other(mark)}]" if mark else FRACTION_OR_THOUSANDS)
    cells = pc.replace_substring(cells, point, ".")
    valid = pc.and_not(pc.match_substring_regex(cells, PLAIN), unclear)
    return pc.if_else(valid, cells, pa.scalar(None, cells.type)).cast(pa.float64())
