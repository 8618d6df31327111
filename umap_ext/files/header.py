"""Where a table starts in a text file or a sheet, and whether its first row holds names."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from umap_ext.files.errors import shown
from umap_ext.files.names import normalized, unnamed
from umap_ext.files.numbers import is_missing, is_number_like
from umap_ext.files.options import ReadOptions
from umap_ext.files.vectors import is_printed_vector


class Record(NamedTuple):
    line: int  # on which it starts, from 1
    cells: list[str]


class Header(NamedTuple):
    names: list[str] | None  # blank where a column has none
    width: int
    data_line: int  # the first line of data
    titles: list[Record]


def ragged(row: Record, width: int) -> ValueError:
    count = f"{len(row.cells)} cells" if len(row.cells) > 1 else "1 cell"
    return ValueError(
        f"Line {row.line:,} has {count} where the table has {width}: "
        f"{shown(' | '.join(row.cells))}. Correct it, or pass --delimiter, --skip-rows or --skip-footer"
    )


def usual_width(rows: list[Record]) -> int:
    """Return the commonest number of cells, in the half of the rows that is clear of any title."""
    lower = rows[len(rows) // 2 :] if len(rows) > 8 else rows
    return Counter(len(row.cells) for row in reversed(lower)).most_common(1)[0][0] if rows else 0


def _is_value(cell: str) -> bool:
    return is_number_like(cell) or is_printed_vector(cell)


def find_header(rows: list[Record], options: ReadOptions, expected: Collection[str]) -> Header:
    """Tell titles, names and data apart in the first rows. `expected` are names that the user gave."""
    body, header = _Body(rows, expected), True if options.header_rows else options.header
    at = body.first_row() if options.skip_rows is None and options.header is None else 0
    first, width = rows[at], body.width
    if header is None:
        header = body.holds_names(first)
    for title in rows[:at]:
        cells = [cell for cell in title.cells if cell.strip()]
        is_wide = (2 * len(cells) > max(width, 2) or len(title.cells) == width) and cells[0][0] != "#"
        is_data = 2 * sum(map(is_number_like, cells)) > len(cells)
        if is_data or (is_wide and not header):
            raise ragged(title, width) if len(title.cells) != width else _ambiguous(title)
    if not header:
        return Header(None, width, first.line, rows[:at])
    if not (below := rows[at + (options.header_rows or 1) :]):
        raise ValueError("It has a header but no rows")
    if (names := body.names(first)) is None:
        raise ragged(first, width)
    values, words = body.count(below[0])
    if words and not values and not options.header_rows:
        raise ValueError(
            f"Line {below[0].line:,} has words above the numbers: {shown(' | '.join(below[0].cells))}. Pass "
            f"--header-rows 2 (or more) if they are units, --skip-rows {below[0].line - 1} if they are the "
            "names, or --header-rows 1 if they are data"
        )
    return Header(names, width, below[0].line, rows[:at])


def _ambiguous(row: Record) -> ValueError:
    return ValueError(
        f"Line {row.line:,} could be a title, column names or data: {shown(' | '.join(row.cells))}. "
        "Pass --header or --no-header, with --skip-rows for any lines above the table"
    )


class _Body:
    """What rows of data look like, going by the last of the first rows."""

    def __init__(self, rows: list[Record], expected: Collection[str]) -> None:
        self.rows, self.width, self.expected = rows, usual_width(rows), set(map(normalized, expected))
        full = [row.cells for row in rows if len(row.cells) == self.width]
        self.lower = full[len(full) // 2 :][-max(4000 // self.width, 3) :]
        self.columns = [
            [cell for cell in cells if not is_missing(cell)] for cells in zip(*self.lower, strict=True)
        ]
        self.numeric = [
            at for at, cells in enumerate(self.columns) if 2 * sum(map(_is_value, cells)) > len(cells)
        ]

    def count(self, row: Record) -> tuple[int, int]:
        """Count a row's values and its words, in the columns of numbers."""
        cells = [row.cells[at] for at in self.numeric] if len(row.cells) == self.width else []
        others = [cell for cell in cells if not _is_value(cell)]
        return len(cells) - len(others), len(others) - sum(map(is_missing, others))

    def _mentions(self, row: Record) -> bool:
        found = self.expected.intersection(map(normalized, row.cells))
        return not all(map(is_number_like, found)) or (len(found) > 1 and found == self.expected)

    def first_row(self) -> int:
        """Return the place of the first row below any titles."""
        counts = enumerate(map(self.count, self.rows))
        data = next((at for at, (values, words) in counts if values > words), len(self.rows))
        ranks = [self._rank(row) for row in self.rows[:data]]
        return ranks.index(max(ranks)) if any(ranks) else data % len(self.rows)

    def _rank(self, row: Record) -> int:
        """Say how much a row is like a header, from 0 for a title."""
        if (names := self.names(row)) is None:
            return 0
        used = [bool(name) for name, cells in zip(names, self.columns, strict=True) if cells]
        if not all(used[1:]) and 2 * sum(used) <= len(used):
            return 0
        return 4 if self._mentions(row) else 1 if len(row.cells) != self.width else 2 + all(used[1:])

    def names(self, row: Record) -> list[str] | None:
        """Return a name for each column, or None if the row has too few or too many."""
        names = [cell.strip() for cell in row.cells]
        if len(names) == self.width + 1 and (names[0] == "#" or not names[-1]):
            return names[1:] if names[-1] else names[:-1]
        names[0] = names[0].removeprefix("# ") if names[0].count(" ") == 1 else names[0]  # numpy.savetxt's
        if len(names) == self.width - 1 and not self.columns[-1]:
            return [*names, ""]
        first = [cells[0].strip() for cells in self.lower]
        has_row_names = len(set(first)) == len(first) and (
            0 not in self.numeric or "".join(first).isdecimal()
        )
        if len(names) == self.width - 1 > 1 and names[0] and names[0] != "#" and has_row_names:
            return ["", *names]  # as R writes
        return names if len(names) == self.width else None

    def holds_names(self, row: Record) -> bool:
        if self._mentions(row) or len(row.cells) != self.width:
            return self._mentions(row) or not all(_is_value(cell) for cell in row.cells if cell.strip())
        if not self.numeric:
            return self.expected.isdisjoint(map(unnamed, range(self.width)))
        values, words = self.count(row)
        if words > values or row.cells is self.lower[-1]:
            return words > values
        numbers, below = self._numbers(row.cells), self._numbers(self.lower[-1])
        no_corner = not row.cells[0].strip() and len(self.columns[0]) == len(self.lower)
        counts = len(numbers) > 1 and np.array_equal(numbers, np.arange(len(numbers)))
        if counts and (words or no_corner or np.any(below % 1) or len(numbers) > 7):
            return True  # as pandas numbers its columns
        is_axis = is_scale(numbers) and not is_scale(below)
        if words or no_corner or counts or is_axis or self._has_name(row) or self._stands_out(numbers):
            raise _ambiguous(row)
        return False

    def _has_name(self, row: Record) -> bool:
        """Say whether a column of text starts with a word that it never holds again."""
        others = [other.cells for other in self.rows if other is not row and len(other.cells) == self.width]
        return self.expected.isdisjoint(map(unnamed, range(self.width))) and any(
            re.fullmatch(r"\s*[^\W\d]\D*", row.cells[at])
            and all(cells[at] != row.cells[at] for cells in others)
            for at in set(range(self.width)) - set(self.numeric)
        )

    def _stands_out(self, numbers: np.ndarray) -> bool:
        """Say whether they are unlike the data, as doses, masses and the numbers of genes are."""
        data = np.concatenate([self._numbers(cells) for cells in self.lower])
        if not (len(data) and len(numbers)):
            return len(data) > 0  # they have units, as in "6 h"
        is_whole = len(set(numbers)) == len(numbers) > 1 and np.mean(numbers % 1 == 0) > 0.5
        is_far = len(data) >= 40 and np.ptp(np.r_[data, numbers]) > 3 * np.ptp(data)
        return is_far or bool(is_whole and np.mean(data % 1 > 0) > 0.8)

    def _numbers(self, cells: list[str]) -> np.ndarray:
        try:
            return np.array(
                [cells[at].replace(",", ".") for at in self.numeric if _is_value(cells[at])], float
            )
        except ValueError:
            return np.empty(0)


def is_scale(numbers: np.ndarray) -> bool:
    """Say whether numbers run as years, times or wavelengths do."""
    if len(steps := np.diff(numbers)) == 0 or not (np.all(steps > 0) or np.all(steps < 0)):
        return False
    is_even = len(steps) > 1 and np.allclose(steps, steps[0])
    return is_even or len(steps) > 6 or all(number in range(1900, 2101) for number in numbers.tolist())
