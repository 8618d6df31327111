"""Read .npy and .npz files."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from umap_ext.files.contents import Column, Contents
from umap_ext.files.options import ReadOptions, listed
from umap_ext.runtime.arrays import Array

USUAL_NAMES = ("X", "x", "data", "embeddings", "vectors", "features")


def read_npy(path: Path, options: ReadOptions) -> Contents:
    return from_array(_mapped(path), {})


def read_npy_column(path: Path) -> Column:
    if (values := np.squeeze(_mapped(path))).ndim != 1:
        raise ValueError(f"Its shape is {values.shape}, but --metadata needs one value for each row")
    return _column(values)


def _mapped(path: Path) -> Array:
    try:
        return np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        if "Python objects" not in str(error):
            raise
        raise ValueError(
            "It holds pickled objects, which could run code. Save an array of numbers"
        ) from error


def read_npz(path: Path, options: ReadOptions) -> Contents:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if {"format", "shape", "data"} <= set(names):
            return from_array(sparse.load_npz(path), {})
        headers = {name: _header(archive, name) for name in names}
    shapes = {name: shape for name, (shape, dtype) in headers.items() if not dtype.hasobject}
    if (chosen := options.array) is None:
        tables = [name for name, shape in shapes.items() if len(shape) > 1 or len(shapes) == 1]
        chosen = tables[0] if len(tables) == 1 else next(filter(tables.__contains__, USUAL_NAMES), None)
    if chosen not in shapes:
        described = [f"{name} {shapes.get(name, '(pickled, so never read)')}" for name in names]
        raise ValueError(
            f"Name the array of features with --array. It holds {listed(described, 20) or 'none'}"
        )
    columns = [name for name, shape in shapes.items() if name != chosen and shape == shapes[chosen][:1]]
    with np.load(path, allow_pickle=False) as arrays:
        contents = from_array(arrays[chosen], {name: _column(arrays[name]) for name in columns})
    if len(names) > 1 + len(columns):
        contents.notes.append(f"Read the array {chosen}; --array chooses another")
    return contents


def _header(archive: zipfile.ZipFile, name: str) -> tuple[tuple[int, ...], np.dtype]:
    with archive.open(f"{name}.npy") as member:
        first = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    return shape, dtype


def _column(values: Array) -> Column:
    if values.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(_column(values.ravel()), values[0].size)
    return pa.array(values.astype(str if values.dtype.kind == "S" else values.dtype.newbyteorder("=")))


def from_array(array: Any, columns: dict[str, Column]) -> Contents:
    if array.dtype.names and array.ndim == 1:
        return Contents({name: _column(array[name]) for name in array.dtype.names} | columns)
    if array.dtype.kind not in "buif":
        raise ValueError(f"It holds {array.dtype.name} values, not real numbers")
    if array.ndim < 2 or 0 in array.shape:
        raise ValueError(f"Its shape is {array.shape}, but a map needs rows and columns")
    notes = []
    if sparse.issparse(array):
        array = sparse.csr_matrix(array)
        array.check_format(full_check=True)
    elif array.ndim > 2:
        notes.append(f"Each item of shape {array.shape[1:]} is flattened to a row")
        array = array.reshape(len(array), -1)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return Contents(columns, array, named=False, notes=notes)
