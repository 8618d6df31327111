"""How a text file separates and quotes its cells."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from umap_ext.files.cells import is_number_like
from umap_ext.files.names import normalized
from umap_ext.files.options import ReadOptions

HEAD_ROWS, FEWEST_HEAD_ROWS, HEAD_CELLS = 400, 24, 10_000
SNIFFED_LINES, SNIFFED_LENGTH = 40, 1000
SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}
WHOLE_LINES = "\x1f"  # a delimiter that texts do not hold


class Record(NamedTuple):
    line: int  # on which it starts, from 1
    cells: list[str]


class QuoteError(ValueError):
    """A quoted cell does not end where it should."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str | None = None

    @property
    def is_often_unquoted(self) -> bool:
        return self.delimiter in ("\t", WHOLE_LINES)

    def records(self, text: bytes, skip: int = 0, strict: bool = False) -> Iterator[Record]:
        """Yield the rows that are not empty, below the first `skip` lines."""
        csv.field_size_limit(2**31 - 1)
        reader = csv.reader(
            itertools.islice(_lines(text), skip, None),
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            strict=strict,
        )
        line = skip + 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    yield Record(line, cells)
                line = skip + reader.line_num + 1
        except csv.Error as error:
            raise QuoteError(
                f"A quote that opens on line {line:,} does not close at the end of a cell. "
                "If quotes are plain text in this file, pass --quote none"
            ) from error

    def head(self, text: bytes, skip: int = 0, strict: bool = False) -> list[Record]:
        """Return the first rows: fewer of them if they are wide."""
        rows, cells = list[Record](), 0
        for row in itertools.islice(self.records(text, skip, strict), HEAD_ROWS):
            rows.append(row)
            if (cells := cells + len(row.cells)) > HEAD_CELLS and len(rows) >= FEWEST_HEAD_ROWS:
                break
        return rows


def _lines(text: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", "replace", newline="")


def usual_width(rows: list[Record]) -> int:
    """Return the commonest number of cells, in the half of the rows that is clear of any title."""
    lower = rows[len(rows) // 2 :] if len(rows) > 8 else rows
    return Counter(len(row.cells) for row in reversed(lower)).most_common(1)[0][0] if rows else 0


def sniff(text: bytes, options: ReadOptions, expected: Collection[str]) -> Dialect:
    skip = options.skip_rows or 0
    if options.delimiter is None:
        dialect = Dialect(_delimiter(text, skip, expected))
    else:
        dialect = Dialect(_character("--delimiter", options.delimiter) or WHOLE_LINES)
    if options.quote is not None:
        return replace(dialect, quote=_character("--quote", options.quote))
    # Spark escapes quotes with a backslash, and tab-separated files often do not quote at all.
    choices = [dialect, replace(dialect, escape="\\")]
    choices += [replace(dialect, quote="")] if dialect.is_often_unquoted else []
    return next((choice for choice in choices if _quotes_close(choice, text, skip)), dialect)


def _character(flag: str, given: str) -> str:
    character = SPELLED.get(given.lower(), given)
    if len(character) > 1 or not character.isascii():
        raise ValueError(f"{flag} must be one ASCII character, not {given!r}")
    return character


def _quotes_close(dialect: Dialect, text: bytes, skip: int) -> bool:
    try:
        dialect.head(text, skip, strict=True)
    except QuoteError:
        return False
    return True


def _delimiter(text: bytes, skip: int, expected: Collection[str]) -> str:
    first_lines = itertools.islice(_lines(text), skip, skip + SNIFFED_LINES)
    lines = [line[:SNIFFED_LENGTH].rstrip("\r\n") for line in first_lines]
    first, second, *_ = [normalized(line).strip('"') for line in lines if line.strip()] + ["", ""]
    if first in map(normalized, expected) and first not in re.split(r"\W*[,;|\t]\W*", second):
        return WHOLE_LINES  # the header names one column, so its cells may hold any mark
    heads = {mark: Dialect(mark).head(text, skip) for mark in "\t;,|"}
    widths = {mark: usual_width(rows) for mark, rows in heads.items()}
    even = {mark: sum(len(row.cells) == widths[mark] > 1 for row in rows) for mark, rows in heads.items()}
    if any(even.values()):
        # Commas may be decimal, so a tab or semicolon that splits as evenly wins, even with fewer columns.
        return max(even, key=lambda mark: (even[mark], mark == "\t", mark == ";", widths[mark]))
    return " " if 2 * sum(map(_is_spaced, lines)) >= sum(bool(line.strip()) for line in lines) else ","


def _is_spaced(line: str) -> bool:
    """Say whether a line is mostly numbers and quoted texts, as numpy.savetxt and R's write.table write."""
    words = re.findall(r'"[^"]*"|\S+', line)
    numbers = sum(is_number_like(word) for word in words if word[0] != '"')
    return len(words) > 1 and numbers > 0 and 2 * (numbers + line.count('"') // 2) > len(words)
