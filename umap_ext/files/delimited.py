"""Read CSV and TSV files, every cell as it was typed."""

import csv
import io
import itertools
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from umap_ext.files.contents import SAVED_INDEX, Contents, row_number
from umap_ext.files.errors import shown
from umap_ext.files.header import Header, Record, find_header, ragged, usual_width
from umap_ext.files.names import check_unique, normalized, unnamed
from umap_ext.files.numbers import is_number_like
from umap_ext.files.options import ReadOptions
from umap_ext.files.text import BLOCK_BYTES
from umap_ext.runtime.arrays import Array

WHOLE_LINES = "\x1f"  # a delimiter that texts do not hold


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str | None = None

    def records(self, text: bytes, skip: int = 0, strict: bool = False) -> Iterator[Record]:
        """Yield the rows that are not empty, below the first `skip` lines."""
        csv.field_size_limit(2**31 - 1)
        lines = itertools.islice(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""), skip, None)
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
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
            raise ValueError(
                f"A quote that opens on line {line:,} does not close at the end of a cell. "
                "If quotes are plain text in this file, pass --quote none"
            ) from error

    def head(self, text: bytes, skip: int, strict: bool = False) -> list[Record]:
        """Return the first rows: fewer of them if they are wide."""
        count = max(24, min(400, text.count(b"\n", 0, 100_000)))
        return list(itertools.islice(self.records(text, skip, strict), count))


def parse_delimited(text: bytes, options: ReadOptions, expected: Collection[str]) -> Contents:
    dialect, skip = _dialect(text, options, expected), options.skip_rows or 0
    if dialect.delimiter == " " and options.delimiter is None and b"  " in text and b'"' not in text:
        text = b"".join(b" ".join(line.split()) + b"\n" for line in text.splitlines())  # aligned columns
    if not (head := dialect.head(text, skip)):
        raise ValueError("It is empty" + (" below --skip-rows" if skip else ""))
    header = find_header(head, options, expected)

    def locate(row: int) -> str:
        line = next(itertools.islice(dialect.records(text, header.data_line - 1), row, None)).line
        return f"{row_number(row)} (line {line:,})"

    return as_contents(
        _parse(text, dialect, header, options.skip_footer or 0), header, locate, dialect.delimiter
    )


def as_contents(table: pa.Table, header: Header, locate: Callable[[int], str], delimiter: str) -> Contents:
    """Give the rows of text below a header their names."""
    notes, given = list[str](), header.names or [""] * header.width
    if header.titles:
        notes.append(f"Skipped the title above the table: {shown(' '.join(header.titles[0].cells).strip())}")
    if header.names is None:
        notes.append(f"There is no header, so the columns are {unnamed(0)} to {unnamed(header.width - 1)}")
    names = [name or unnamed(at) for at, name in enumerate(given)]
    check_unique(names, f", or go by their places with --no-header --skip-rows {header.data_line - 1}")
    columns = {
        name: column
        for name, own_name, column in zip(names, given, table.columns, strict=True)
        if own_name or column[0].as_py().strip() or pc.max(pc.utf8_trim_whitespace(column)).as_py()
    }
    unheaded = len(list(itertools.takewhile(lambda name: not name, header.names or ())))
    index = dict.fromkeys(names[:unheaded], SAVED_INDEX)
    contents = Contents(
        columns, named=bool(header.names), index=index, locate=locate, delimiter=delimiter, notes=notes
    )
    if sum(bool(name) and not is_number_like(name) for name in given) > 1 and len(
        again := _rows_like(table, given)
    ):
        return contents.without(
            again, f"Skipped the header where it is repeated, first in {locate(again[0])}"
        )
    return contents


def _rows_like(table: pa.Table, cells: list[str]) -> Array:
    rows = np.arange(len(table))
    for column, cell in zip(table.columns, cells, strict=True):
        found = pc.utf8_trim_whitespace(column if len(rows) == len(table) else column.take(rows))
        if not len(rows := rows[pc.equal(found, cell).to_numpy()]):
            break
    return rows


def _dialect(text: bytes, options: ReadOptions, expected: Collection[str]) -> Dialect:
    skip, given = options.skip_rows or 0, options.delimiter
    dialect = Dialect(_delimiter(text, skip, expected) if given is None else _character(given) or WHOLE_LINES)
    if options.quote is not None:
        return replace(dialect, quote=_character(options.quote))
    # Spark escapes quotes with a backslash, and tab-separated files often do not quote at all.
    unquoted = [replace(dialect, quote="")] if dialect.delimiter in ("\t", WHOLE_LINES) else []
    for choice in (dialect, replace(dialect, escape="\\"), *unquoted):
        try:
            choice.head(text, skip, strict=True)
        except ValueError:
            continue
        return choice
    return dialect


def _character(given: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}.get(given.lower(), given)
    if len(character) > 1 or not character.isascii():
        raise ValueError(f"--delimiter and --quote take one ASCII character, not {given!r}")
    return character


def _delimiter(text: bytes, skip: int, expected: Collection[str]) -> str:
    lines = [row.cells[0][:1000] for row in Dialect(WHOLE_LINES, "").head(text, skip)]
    first, second, *_ = [normalized(line).strip('"') for line in lines[:2]] + ["", ""]
    if first in map(normalized, expected) and first not in re.split(r"\W*[,;|\t]\W*", second):
        return WHOLE_LINES  # the header names one column, so its cells may hold any mark
    heads = {mark: Dialect(mark).head(text, skip) for mark in "\t;,|" if any(mark in line for line in lines)}
    widths = {mark: usual_width(rows) for mark, rows in heads.items()}
    even = {mark: sum(len(row.cells) == widths[mark] > 1 for row in rows) for mark, rows in heads.items()}
    if any(even.values()):
        # Commas may be decimal, so a tab or semicolon that splits as evenly wins, even with fewer columns.
        return max(even, key=lambda mark: (even[mark], mark == "\t", mark == ";", widths[mark]))
    return " " if 2 * sum(map(_is_spaced, lines)) >= len(lines) else ","


def _is_spaced(line: str) -> bool:
    """Say whether a line is mostly numbers and quoted texts, as numpy.savetxt and R's write.table write."""
    words = re.findall(r'"[^"]*"|\S+', line)
    numbers = sum(is_number_like(word) for word in words if word[0] != '"')
    return len(words) > 1 and numbers > 0 and 2 * (numbers + line.count('"') // 2) > len(words)


def _parse(text: bytes, dialect: Dialect, header: Header, footer: int) -> pa.Table:
    uneven, names, skip = list[str](), [str(at) for at in range(header.width)], header.data_line - 1
    quoted = bool(dialect.quote) and dialect.quote.encode() in text

    def skip_or_stop(row: pa.csv.InvalidRow) -> str:
        if row.text.replace(dialect.delimiter, "").replace(dialect.quote, "").strip():
            uneven.append(row.text)
        return "error" if len(uneven) > footer else "skip"

    def check_rows() -> None:
        """Go through the file slowly, to name the first line that is at fault."""
        waiting: deque[Record] = deque()
        for row in dialect.records(text, skip, strict=True):
            waiting.append(row)
            if len(waiting) > footer and len((row := waiting.popleft()).cells) != header.width:
                raise ragged(row, header.width)

    reading = pa.csv.ReadOptions(column_names=names, skip_rows=skip, block_size=BLOCK_BYTES)
    parsing = pa.csv.ParseOptions(
        delimiter=dialect.delimiter,
        quote_char=dialect.quote or False,
        escape_char=dialect.escape or False,
        newlines_in_values=quoted,
        invalid_row_handler=skip_or_stop,
    )
    typing = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    try:
        table = pa.csv.read_csv(pa.py_buffer(text), reading, parsing, typing)
    except pa.ArrowInvalid:
        check_rows()
        raise
    # A stray quote vanishes, or swallows the lines below it, and Arrow does not mind.
    has_every_line = len(table) + skip == text.count(b"\n") if quoted else True
    if uneven or not has_every_line or (quoted and dialect.delimiter in ("\t", WHOLE_LINES)):
        check_rows()
    if len(empty := _rows_like(table, [""] * header.width)):
        table = table.take(np.delete(np.arange(len(table)), empty))
    if len(table) <= footer - len(uneven):
        raise ValueError("It has no rows above --skip-footer")
    return table.slice(0, len(table) - footer + len(uneven))
