"""From a text file, which may be compressed, to UTF-8."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import zipfile
from collections.abc import Callable
from compression import zstd
from pathlib import Path

from umap_ext.files.options import listed

BLOCK_BYTES = 2**24  # that Arrow parses at once. No row may be longer
HOW_TO_DECODE = "Give its encoding, such as --encoding cp1252 for Western Windows"


def _unzip(data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
        if len(names) != 1:
            raise ValueError(f"It holds {len(names)} files, not one: {listed(names)}")
        return archive.read(names[0])


DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": zstd.decompress,
    ".zip": _unzip,
}


def read_text(path: Path, given: str | None) -> bytes:
    data = DECOMPRESSORS.get(path.suffix.lower(), bytes)(path.read_bytes())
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
