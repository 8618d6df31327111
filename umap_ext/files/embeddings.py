"""Read files of embedding vectors: JSON Lines, and the text of word2vec, fastText and GloVe."""

import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from umap_ext.files.contents import Contents
from umap_ext.files.errors import shown
from umap_ext.files.header import is_scale
from umap_ext.files.options import ReadOptions
from umap_ext.files.text import BLOCK_BYTES, read_text

NUMBER = re.compile(rb"[-+]?[\d.]+([eE][-+]?\d+)?")
COUNTS = re.compile(rb"(\d+) (\d+) *\r?\n")  # word2vec's first line: the words, and their dimensions


def read_json_lines(path: Path, options: ReadOptions) -> Contents:
    """The fields of an inner object become columns such as metadata.title."""
    text = read_text(path, options.encoding)

    def read(schema: pa.Schema | None) -> pa.Table:
        parsing = pa.json.ParseOptions(explicit_schema=schema)
        return pa.json.read_json(pa.BufferReader(text), pa.json.ReadOptions(block_size=BLOCK_BYTES), parsing)

    try:
        table = read(None)
    except pa.ArrowInvalid as error:
        _check_lines(text)
        raise ValueError(f"{error}. Each field must hold one kind of value, or null") from error
    if (
        exact := pa.schema(zip(table.column_names, map(_as_written, table.columns), strict=True))
    ) != table.schema:
        table = read(exact)
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return Contents(dict(zip(table.column_names, table.columns, strict=True)))


def _check_lines(text: bytes) -> None:
    for number, line in enumerate(io.BytesIO(text), 1):
        try:  # JSON has no NaN, and `int` refuses it
            if line.strip() and not isinstance(json.loads(line, parse_constant=int), dict):
                raise ValueError
        except ValueError:
            advice = ". Write null for NaN and Infinity" if re.search(rb"NaN|Infinity", line) else ""
            raise ValueError(
                f"Line {number:,} is no JSON object: {shown(line.decode().strip())}{advice}"
            ) from None


def _as_written(column: pa.ChunkedArray) -> pa.DataType:
    """Arrow turns text that looks like a date into one, and rounds ids of 2^63 or more to floats."""
    if pa.types.is_struct(column.type):
        return pa.struct(zip(column.type.names, map(_as_written, column.flatten()), strict=True))
    if pa.types.is_floating(column.type) and 2**63 <= pc.max(column).as_py() <= 2**64:
        is_whole = pc.all(pc.equal(pc.floor(pc.abs(column)), column)).as_py()
        return pa.decimal128(20) if is_whole else column.type
    return pa.string() if pa.types.is_timestamp(column.type) else column.type


def holds_word_vectors(text: bytes) -> bool:
    """Say whether the first lines are each a word and then floats, with nothing that could be a header."""
    lines = [line.rstrip(b" \r\n").split(b" ") for line in io.BytesIO(text).readlines(100_000)]
    if counts := COUNTS.match(text):
        return len(lines) > 1 and len(lines[1]) == int(counts[2]) + 1 > 2
    word, *cells = lines[0]
    if len(cells) < 2 or not all(map(NUMBER.fullmatch, cells)) or re.fullmatch(rb'".+"', word):
        return False
    has_words = 2 * sum(not NUMBER.fullmatch(line[0]) for line in lines) > len(lines) > 1
    has_floats = 2 * sum(b"." in cell for cell in cells) > len(cells)
    return has_words and has_floats and not is_scale(np.array(cells, float))


def parse_word_vectors(text: bytes) -> Contents:
    stream, counts = io.BytesIO(text), COUNTS.match(text)
    stream.seek(counts.end() if counts else 0)
    width = int(counts[2]) if counts else text[: text.find(b"\n")].rstrip().count(b" ")
    if not 0 < width < len(text):
        raise ValueError("Its first line is neither a word and its vector, nor two counts")
    words = list[bytes]()

    def vectors() -> Iterator[bytes]:
        for line in filter(None, (line.rstrip(b" \r\n") for line in stream)):
            spaces = line.count(b" ") - width + 1  # some of GloVe's words hold spaces
            *parts, vector = line.split(b" ", max(spaces, 0))
            if spaces < 1 or (spaces > 1 and parts[-1].strip(b".") and NUMBER.fullmatch(parts[-1])):
                raise ValueError(f"Word {len(words) + 1:,} lacks a vector of {width}: {shown(line.decode())}")
            words.append(b" ".join(parts))
            yield vector

    X = np.loadtxt(vectors(), np.float32, comments=None, ndmin=2)
    if counts and int(counts[1]) != len(words):
        raise ValueError(f"Its first line announces {int(counts[1]):,} words, but it has {len(words):,}")
    return Contents({"word": pa.array(words, pa.string())}, X, named=False)


def read_word_vectors(path: Path, options: ReadOptions) -> Contents:
    return parse_word_vectors(read_text(path, options.encoding))
