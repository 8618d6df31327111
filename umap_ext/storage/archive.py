"""Write a tree of plain values to one file, and read it back without running anything in it.

The file is an uncompressed zip of `tree.json` and numbered `.npy` arrays. Its last 64 bytes, the
zip comment, are the SHA-256 of all the bytes before them.
"""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from scipy import sparse

from umap_ext.data.blocks import BLOCK_VALUES, in_one_array, in_scratch_file
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.replacing import replacing
from umap_ext.runtime.threads import in_background

type State = dict[str, Any]  # a branch of the tree

FORMAT_VERSION = 2
DIGEST_LENGTH = 64
TREE = "tree.json"


class NotPlainError(TypeError):
    """A value is neither JSON nor an array."""


@dataclass(frozen=True)
class StreamedRows:
    """An array that is written a block at a time. Unless it is `in_memory`, it is read to a scratch file."""

    blocks: Callable[[], Iterator[Array]]
    shape: tuple[int, ...]
    dtype: Any
    in_memory: bool

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return in_one_array(self.blocks(), self.shape, dtype or self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def write(self, member: IO[bytes]) -> None:
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": tuple(map(int, self.shape))}
        np.lib.format.write_array_header_1_0(member, header)
        for block in self.blocks():
            member.write(np.ascontiguousarray(block, self.dtype).reshape(-1).view(np.uint8).data)


def check_version(tree: State, what: str) -> None:
    if tree["version"] > FORMAT_VERSION:
        raise ValueError(
            f"{what} is in format {tree['version']}, from umap_ext {tree.get('written_by')}. This release "
            f"reads formats up to {FORMAT_VERSION}: upgrade umap_ext."
        )


def write_tree(tree: Any, path: str | os.PathLike[str]) -> None:
    """Replace the file only once the new one is whole and on disk."""
    arrays: list[Any] = []
    text = json.dumps(encode(tree, arrays))
    with replacing(path, "the model") as partial, open(partial, "r+b") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = bytes(DIGEST_LENGTH)
            archive.writestr(zipfile.ZipInfo(TREE), text)
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    if isinstance(array, StreamedRows):
                        array.write(member)
                    else:
                        np.lib.format.write_array(member, array, allow_pickle=False)
        file.write(_digest(file))


def read_tree(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        if file.read(30 + len(TREE))[30:] != TREE.encode():  # the first name in a zip
            raise ValueError(f"{path} is not a umap_ext model file, or its start is damaged")
        matches = in_background(lambda: _matches_digest(path))  # which takes as long as the reading
        try:
            with zipfile.ZipFile(file) as archive:
                if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                    raise ValueError(f"{path} is not a umap_ext model file: it is compressed")
                return _decode(json.loads(archive.read(TREE)), archive)
        finally:  # damage is the cause of whatever else went wrong
            if not matches():
                raise ValueError(f"{path} is truncated or has been altered: its checksum does not match")


def _matches_digest(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return _digest(file) == file.read()


def _digest(file: IO[bytes]) -> bytes:
    """Hash all but the comment, and stop in front of it."""
    left, digest = file.seek(0, os.SEEK_END) - DIGEST_LENGTH, hashlib.sha256()
    file.seek(0)
    while left > 0 and (block := file.read(min(left, 2**22))):
        digest.update(block)
        left -= len(block)
    return digest.hexdigest().encode()


def encode(value: Any, arrays: list[Any]) -> Any:
    """Return JSON in which every object has one key, naming its kind. Arrays are set aside."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple | range):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, Mapping):
        return {"dict": [encode(list(pair), arrays) for pair in value.items()]}
    if sparse.issparse(value):
        value = value.tocsr()
        return {"csr": encode([value.data, value.indices, value.indptr, list(value.shape)], arrays)}
    if isinstance(value, StreamedRows):
        arrays.append(value)
        return {"array" if value.in_memory else "rows": len(arrays) - 1}
    try:
        value = np.asarray(value.__array__())
    except (AttributeError, TypeError, RuntimeError) as error:  # also an array's class, or a GPU's tensor
        raise NotPlainError(f"A {type(value).__name__} cannot be stored as plain data") from error
    if value.dtype.hasobject:
        return {"objects": encode(value.tolist(), arrays)}
    arrays.append(value)
    return {"array": len(arrays) - 1}


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        with archive.open(f"{content}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    if kind == "rows":
        with archive.open(f"{content}.npy") as member:
            return _read_to_scratch(member)
    if kind == "objects":
        return np.array(_decode(content, archive), object)
    makers: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "dict": dict, "csr": _csr}
    return makers[kind](_decode(content, archive))


def _read_to_scratch(member: IO[bytes]) -> Array:
    np.lib.format.read_magic(member)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(member)
    if by_columns or dtype.kind not in "buif" or 0 in shape:
        raise ValueError(f"an array is {dtype} {shape} where rows of numbers belong")
    blocks = iter(lambda: member.read(BLOCK_VALUES * dtype.itemsize), b"")
    return in_scratch_file((np.frombuffer(block, dtype) for block in blocks), shape, dtype)


def _csr(parts: list[Any]) -> Any:
    matrix = sparse.csr_matrix(tuple(parts[:3]), tuple(parts[3]))
    matrix.check_format(full_check=True)
    return matrix
