"""Read CSV and TSV files, every cell as it was typed."""

import bz2
import codecs
import gzip
import itertools
import json
import lzma
import zipfile
from collections import deque
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from umap_ext.files.cells import is_number_like, shown
from umap_ext.files.contents import SAVED_INDEX, Column, Contents, row_number
from umap_ext.files.dialect import Dialect, Record, sniff
from umap_ext.files.header import Header, find_header, ragged
from umap_ext.files.names import repeated, unnamed
from umap_ext.files.options import ReadOptions, listed
from umap_ext.runtime.arrays import Array

HOW_TO_DECODE = "Give its encoding, such as --encoding cp1252 for Western Windows"


def _unzip(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
        if len(names) != 1:
            raise ValueError(f"It holds {len(names)} files, not one: {listed(names)}")
        return archive.read(names[0])


DECOMPRESSORS: dict[str, Callable[[Path], bytes]] = {
    ".gz": lambda path: gzip.decompress(path.read_bytes()),
    ".bz2": lambda path: bz2.decompress(path.read_bytes()),
    ".xz": lambda path: lzma.decompress(path.read_bytes()),
    ".zst": lambda path: pa.input_stream(pa.py_buffer(path.read_bytes()), "zstd").read(),
    ".zip": _unzip,
}


def read_delimited(path: Path, options: ReadOptions, expected: Collection[str]) -> Contents:
    text = _as_utf8(DECOMPRESSORS.get(path.suffix.lower(), Path.read_bytes)(path), options.encoding)
    dialect = sniff(text, options, expected)
    if dialect.delimiter == " " and options.delimiter is None and b"  " in text and b'"' not in text:
        text = b"".join(b" ".join(line.split()) + b"\n" for line in text.splitlines())  # aligned columns
    if not (head := dialect.head(text, options.skip_rows or 0)):
        raise ValueError("It is empty" + (" below --skip-rows" if options.skip_rows else ""))
    header = find_header(head, options, expected)
    table, notes = _parse(text, dialect, header, options.skip_footer or 0), list[str]()
    if header.titles:
        notes.append(f"Skipped the title above the table: {shown(' '.join(header.titles[0].cells).strip())}")
    if header.units:
        notes.append(f"Skipped the units below the header: {shown(' | '.join(header.units.cells))}")
    if header.names is None:
        notes.append(f"There is no header, so the columns are {unnamed(0)} to {unnamed(header.width - 1)}")
    given = header.names or [""] * header.width
    names = [name or unnamed(at) for at, name in enumerate(given)]
    if twice := repeated(names):
        raise ValueError(
            f"More than one column is named {listed(twice)}. Rename them, or go by their places with "
            f"--no-header --skip-rows {header.data_line - 1}"
        )

    def locate(row: int) -> str:
        line = next(itertools.islice(dialect.records(text, header.data_line - 1), row, None)).line
        return f"{row_number(row)} (line {line:,})"

    columns = {
        name: column
        for name, own_name, column in zip(names, given, table.columns, strict=True)
        if own_name or column[0].as_py().strip() or not _holds(column, "").all()
    }
    unheaded = len(list(itertools.takewhile(lambda name: not name, header.names or ())))
    index = dict.fromkeys(names[:unheaded], SAVED_INDEX)
    contents = Contents(
        columns,
        named=bool(header.names),
        index=index,
        locate=locate,
        delimiter=dialect.delimiter,
        notes=notes,
    )
    if len(again := _repeated_headers(table, given)):  # as in files that were joined end to end
        return contents.without(
            again, f"Skipped the header where it is repeated, first in {locate(again[0])}"
        )
    return contents


def _repeated_headers(table: pa.Table, names: list[str]) -> Array:
    words = [name for name in names if name and not is_number_like(name)]
    return _rows_like(table, names) if len(words) > 1 else np.empty(0, int)


def _as_utf8(data: bytes, given: str | None) -> bytes:
    encoding = given or json.detect_encoding(data).removesuffix("-sig")  # UTF-8, 16 or 32, by the first bytes
    try:
        if not (codecs.lookup(encoding).name == "utf-8" and data.isascii()):
            # Files that were joined end to end each keep their byte-order mark.
            data = data.decode(encoding).removeprefix("\ufeff").replace("\n\ufeff", "\n").encode()
    except LookupError as error:
        raise ValueError(f"There is no --encoding {encoding!r}") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"Line {line:,} is not {encoding} text. {HOW_TO_DECODE}") from error
    if 4 * data.count(0, 0, 400) > len(data[:400]):
        raise ValueError(f"It is not {encoding} text. {HOW_TO_DECODE}")
    return data if data.endswith((b"\n", b"\r")) else data + b"\n"


def _holds(column: Column, cell: str) -> Array:
    return pc.equal(pc.utf8_trim_whitespace(column), cell).to_numpy()


def _rows_like(table: pa.Table, cells: list[str]) -> Array:
    rows = np.arange(len(table))
    for column, cell in zip(table.columns, cells, strict=True):
        if not len(rows := rows[_holds(column if len(rows) == len(table) else column.take(rows), cell)]):
            break
    return rows


def _parse(text: bytes, dialect: Dialect, header: Header, footer: int) -> pa.Table:
    """Return the rows of data, as an Arrow table."""
    uneven, names, skip = list[str](), [str(at) for at in range(header.width)], header.data_line - 1
    quoted = bool(dialect.quote) and dialect.quote.encode() in text

    def skip_or_stop(row: csv.InvalidRow) -> str:
        if row.text.replace(dialect.delimiter, "").replace(dialect.quote, "").strip():
            uneven.append(row.text)
        return "error" if len(uneven) > footer else "skip"

    parsing = csv.ParseOptions(
        delimiter=dialect.delimiter,
        quote_char=dialect.quote or False,
        escape_char=dialect.escape or False,
        newlines_in_values=quoted,
        invalid_row_handler=skip_or_stop,
    )
    reading = csv.ReadOptions(column_names=names, skip_rows=skip, block_size=2**24)  # no row may be longer
    typing = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    try:
        table = csv.read_csv(pa.py_buffer(text), reading, parsing, typing)
    except pa.ArrowInvalid:
        _check_rows(text, dialect, header, footer)
        raise
    if len(empty := _rows_like(table, [""] * header.width)):
        table = table.take(np.delete(np.arange(len(table)), empty))
    # A stray quote vanishes, or swallows the lines below it, and Arrow does not mind.
    if uneven or (quoted and _may_misquote(table, dialect)):
        _check_rows(text, dialect, header, footer)
    if len(table) <= footer - len(uneven):
        raise ValueError("It has no rows above --skip-footer")
    return table.slice(0, len(table) - footer + len(uneven))


def _may_misquote(table: pa.Table, dialect: Dialect) -> bool:
    """Look for line breaks in all but the columns of numbers, where they will be refused anyway."""
    words = [column for column in table.columns if len(table) and not is_number_like(column[0].as_py())]
    if words and dialect.is_often_unquoted:
        return True
    columns = itertools.chain(words, table.columns[:1], table.columns[-1:])
    return any(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in columns)


def _check_rows(text: bytes, dialect: Dialect, header: Header, footer: int) -> None:
    """Go through the file slowly, to name the first line that is at fault."""
    waiting: deque[Record] = deque()
    for row in dialect.records(text, header.data_line - 1, strict=True):
        waiting.append(row)
        if len(waiting) > footer and len((row := waiting.popleft()).cells) != header.width:
            raise ragged(row, header.width)
