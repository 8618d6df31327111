"""Where a table starts in a text file, and whether its first row holds names."""

import itertools
import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from umap_ext.files.cells import is_missing, is_number_like, is_unit, is_vector_like, shown
from umap_ext.files.dialect import Record, usual_width
from umap_ext.files.names import normalized, unnamed
from umap_ext.files.options import ReadOptions

LONG_RUN = 8  # so many numbers are not in order by chance
SAMPLED_CELLS = 4000
FIRST_HEADER_CELLS = ("id", "name", "index", "label", "sample", "gene", "date", "time")
YEARS = range(1900, 2101)


class Header(NamedTuple):
    names: list[str] | None  # blank where a column has none
    width: int
    data_line: int  # the first line of data
    titles: list[Record]
    units: Record | None = None


def ragged(row: Record, width: int) -> ValueError:
    count = f"{len(row.cells)} cells" if len(row.cells) > 1 else "1 cell"
    return ValueError(
        f"Line {row.line:,} has {count} where the table has {width}: "
        f"{shown(' | '.join(row.cells))}. Mend it, or pass --delimiter, --skip-rows or --skip-footer"
    )


def find_header(rows: list[Record], options: ReadOptions, expected: Collection[str]) -> Header:
    """Tell titles, names and data apart in the first rows. `expected` are names that the user gave."""
    body = _Body(rows)
    at = 0 if options.skip_rows is not None else body.first_row(expected, options.header is not False)
    first, titles = rows[at], rows[:at]
    header = True if options.header_rows else options.header
    if header is None:
        header = _mentions(first, expected) or body.holds_names(first, expected)
    for title in titles:
        cells = _filled(title)
        is_data = 2 * sum(map(is_number_like, cells)) > len(cells)
        is_wide = 2 * len(cells) > max(body.width, 2) and not cells[0].startswith("#")
        if is_data or (is_wide and not header and options.header is None):
            raise ragged(title, body.width) if len(title.cells) != body.width else _ambiguous(title)
    if not header:
        return Header(None, body.width, first.line, titles)
    if (below := at + (options.header_rows or 1)) >= len(rows):
        raise ValueError("It has a header but no rows")
    if (names := body.names(first)) is None:
        raise ragged(first, body.width)
    if not options.header_rows and body.surely_units(below):
        return Header(names, body.width, rows[below + 1].line, titles, rows[below])
    if not options.header_rows and (units := list(itertools.takewhile(body.holds_units, rows[below:]))):
        raise ValueError(
            f"Line {units[0].line:,} has words above the numbers, as a row of units does: "
            f"{shown(' | '.join(units[0].cells))}. Pass --header-rows {1 + len(units)} to leave such rows "
            f"out, --skip-rows {units[0].line - 1} if it has the names, or --header-rows 1 if it is data"
        )
    return Header(names, body.width, rows[below].line, titles)


def _filled(row: Record) -> list[str]:
    return [cell for cell in row.cells if cell.strip()]


def _is_value(cell: str) -> bool:
    return is_number_like(cell) or is_vector_like(cell)


def _mentions(row: Record, expected: Collection[str]) -> bool:
    wanted = set(map(normalized, expected))
    found = wanted.intersection(map(normalized, _filled(row)))
    return not all(map(is_number_like, found)) or (len(found) > 1 and found == wanted)


def _ambiguous(row: Record, reason: str = "") -> ValueError:
    return ValueError(
        f"Line {row.line:,} could be a title, column names or data{reason}. "
        "Pass --header or --no-header, with --skip-rows for any lines above the table"
    )


def _numbers(cells: list[str]) -> np.ndarray:
    try:
        return np.array([float(cell.replace(",", ".")) for cell in cells if is_number_like(cell)])
    except ValueError:
        return np.empty(0)


class _Body:
    """What rows of data look like, going by the lower half of the first rows."""

    def __init__(self, rows: list[Record]) -> None:
        self.rows, self.width = rows, usual_width(rows)
        full = [row.cells for row in rows if len(row.cells) == self.width]
        self.lower = full[len(full) // 2 :][-max(SAMPLED_CELLS // self.width, 3) :]
        self.columns = [
            [cell for cell in cells if not is_missing(cell)] for cells in zip(*self.lower, strict=True)
        ]
        self.numeric = [
            at
            for at, cells in enumerate(self.columns)
            if cells and 2 * sum(map(_is_value, cells)) >= len(cells)
        ]

    def _in_numeric(self, cells: list[str]) -> list[str]:
        return [cells[at] for at in self.numeric]

    def _is_data(self, row: Record) -> bool:
        values = sum(map(_is_value, self._in_numeric(row.cells))) if len(row.cells) == self.width else 0
        return 2 * values > len(self.numeric)

    def first_row(self, expected: Collection[str], may_be_header: bool) -> int:
        """Return the place of the first row below any titles."""
        data = next((at for at, row in enumerate(self.rows) if self._is_data(row)), len(self.rows))
        ranks = [self._rank(row, expected if may_be_header else ()) for row in self.rows[:data]]
        if may_be_header and any(ranks):
            return ranks.index(max(ranks))
        return next((at for at, rank in enumerate(ranks) if rank > 1), data % len(self.rows))

    def _rank(self, row: Record, expected: Collection[str]) -> int:
        """Say how much a row is like a header, from 0 for a title."""
        if (names := self.names(row)) is None:
            return 0
        used = [bool(name) for name, cells in zip(names, self.columns, strict=True) if cells]
        if not all(used[1:]) and 2 * sum(used) <= len(used):
            return 0
        if _mentions(row, expected):
            return 4
        return 1 if len(row.cells) != self.width else 2 + all(used[1:])

    def names(self, row: Record) -> list[str] | None:
        """Return a name for each column, or None if the row has too few or too many."""
        names = [cell.strip() for cell in row.cells]
        if len(names) == self.width + 1 and (names[0] == "#" or not names[-1]):
            return names[1:] if names[-1] else names[:-1]
        if re.fullmatch(r"# \S+", names[0]):
            names[0] = names[0][2:]  # numpy.savetxt makes its header a comment
        if len(names) == self.width - 1 and not self.columns[-1]:
            return [*names, ""]
        if len(names) == self.width - 1 > 1 and names[0] and self._starts_with_row_names():
            return ["", *names]  # as R writes
        return names if len(names) == self.width else None

    def _starts_with_row_names(self) -> bool:
        first = [cells[0].strip() for cells in self.lower]
        counts = all(map(str.isdecimal, first)) and bool(np.all(np.diff(_numbers(first)) > 0))
        return len(set(first)) == len(first) and (counts or 0 not in self.numeric)

    def surely_units(self, at: int) -> bool:
        """Say whether a row has only units and dashes, none of which recurs below it as data would."""
        cells = [cell.strip() for cell in self.rows[at].cells]
        if (
            not len(cells) == self.width > 1
            or at + 1 == len(self.rows)
            or self.holds_units(self.rows[at + 1])
        ):
            return False
        later = [row.cells for row in self.rows[at + 1 :] if len(row.cells) == self.width]
        words = {place: cell for place, cell in enumerate(cells) if cell.strip("-\u2013\u2014()[]")}
        for place, cell in words.items():
            bracketed = cell[0] + cell[-1] in ("()", "[]") and not _is_value(cell)
            known = is_unit(cell) or (bracketed and place in self.numeric)
            if not known or any(row[place].strip() == cell for row in later):
                return False
        # Among texts, a bare letter or one bare word could be data.
        telling = sum(
            2 if place in self.numeric or cell[0] in "([" else len(cell) > 1 for place, cell in words.items()
        )
        return telling > 1 or (not words and self.rows[at].cells not in later)

    def holds_units(self, row: Record) -> bool:
        """Say whether a row has no numbers, and words in most of the columns that hold only numbers."""
        if len(row.cells) != self.width or any(map(_is_value, self._in_numeric(row.cells))):
            return False
        cells = [row.cells[at] for at in self.numeric if all(map(_is_value, self.columns[at]))]
        return 2 * sum(not is_missing(cell) for cell in cells) >= len(cells) > 0

    def holds_names(self, row: Record, expected: Collection[str]) -> bool:
        if len(row.cells) != self.width:
            return not all(map(_is_value, _filled(row)))
        if not self.numeric:
            return not {unnamed(at) for at in range(self.width)}.intersection(map(normalized, expected))
        cells = self._in_numeric(row.cells)
        words = [cell for cell in cells if not (_is_value(cell) or is_missing(cell))]
        if len(words) > sum(map(_is_value, cells)):
            return True
        if row.cells is self.lower[-1]:
            return False
        numbers, below = _numbers(cells), _numbers(self._in_numeric(self.lower[-1]))
        no_corner = not row.cells[0].strip() and len(self.columns[0]) == len(self.lower)
        counts = len(numbers) > 1 and numbers[0] in (0, 1) and bool(np.all(np.diff(numbers) == 1))
        if counts and (
            words or no_corner or len(numbers) >= LONG_RUN or (numbers[0] == 0 and np.any(below % 1))
        ):
            return True  # as pandas numbers its columns
        if words:
            raise _ambiguous(row, f": it has {shown(words[0])} in {unnamed(row.cells.index(words[0]))}")
        scale = _is_scale(numbers) and not _is_scale(below)
        if no_corner or scale or (counts and (numbers[0] == 0 or len(numbers) > 2)) or self._stands_out(row):
            raise _ambiguous(row, ": it is unlike the rows below")
        return False

    def _stands_out(self, row: Record) -> bool:
        """Say whether a row starts as headers do, or has distinct whole numbers above fractions."""
        if normalized(row.cells[0]) in FIRST_HEADER_CELLS and row.cells[0] not in self.columns[0]:
            return True
        cells = [cell.strip() for cell in self._in_numeric(row.cells)]
        if len(self.lower) < 3 or len(set(cells)) < max(len(cells), 2) or not all(map(str.isdecimal, cells)):
            return False
        return not any(cell.strip().isdecimal() for at in self.numeric for cell in self.columns[at])


def _is_scale(numbers: np.ndarray) -> bool:
    """Say whether numbers run as years, times or wavelengths do."""
    steps = np.diff(numbers)
    if len(numbers) < 2 or not (np.all(steps > 0) or np.all(steps < 0)):
        return False
    even = len(numbers) > 2 and np.allclose(steps, steps[0])
    return even or len(numbers) >= LONG_RUN or all(number in YEARS for number in numbers.tolist())
