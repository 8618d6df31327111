"""Describe all that decides a map, in short texts that are the same in every process."""

import hashlib
import types
from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from umap_ext import __version__
from umap_ext.inputs.blocks import is_dask, row_blocks
from umap_ext.inputs.repeats import hash_rows
from umap_ext.inputs.targets import Labels, Targets
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.devices import device_name
from umap_ext.storage.checks import is_plain

WITHOUT_EFFECT = ("checkpoint", "n_jobs", "verbose", "tqdm_kwds", "transform_seed")
DIGEST = "#"  # starts a text that would mean nothing to a reader


def describe_fit(
    parameters: dict[str, Any], rows: Rows, targets: Targets | None, seed: int
) -> dict[str, str]:
    values = {name: value for name, value in parameters.items() if name not in WITHOUT_EFFECT}
    values["random_state"] = None if parameters["random_state"] in (None, np.random) else seed
    values["precomputed_knn"] = (parameters["precomputed_knn"] or (None, None))[:2]  # the third is not used
    values["device"] = device_name(parameters["device"])
    values["y"] = (targets.codes, targets.classes) if isinstance(targets, Labels) else targets
    return {
        "the version of umap_ext": __version__,
        "the shape of X": str(tuple(map(int, rows.shape))),
        "the type of X": f"{'sparse ' if sparse.issparse(rows) else ''}{rows.dtype.name}",
        "X": DIGEST + _digest_of_rows(rows),
        **{name: _text(value) for name, value in values.items()},
    }


def differences(before: dict[str, str], now: dict[str, str]) -> list[str]:
    pairs = {name: (before.get(name, DIGEST), text) for name, text in now.items() if before.get(name) != text}
    return [
        f"{name} differs" if DIGEST in (old[0], new[0]) else f"{name} was {old} and is {new}"
        for name, (old, new) in pairs.items()
    ]


def _digest_of_rows(rows: Rows) -> str:
    """Read every value, a block at a time. How the rows are stored or cut does not matter."""
    if sparse.issparse(rows):
        parts = [rows.indptr, rows.indices, rows.data]
    elif is_dask(rows):  # the workers hash their own rows
        parts = [
            rows.rechunk({1: -1}).map_blocks(_hashes, drop_axis=1, meta=np.zeros(0, np.uint64)).compute()
        ]
    else:
        parts = [_hashes(block) for block in row_blocks(rows)]
    digest = hashlib.sha256()
    for part in parts:
        digest.update(np.ascontiguousarray(part).data)
    return digest.hexdigest()


def _hashes(block: Array) -> Array:
    return hash_rows(np.require(block, block.dtype.newbyteorder("="), ["C", "W", "E"]).view(np.uint8))


def _text(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
    return DIGEST + hashlib.sha256(repr(_parts(value)).encode()).hexdigest()


def _parts(value: Any) -> Any:
    """A function counts by its code, and the data and code that it names, not by its name or address."""
    value = getattr(value, "py_func", value)
    if isinstance(value, types.FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        captured += [value.__globals__.get(name) for name in value.__code__.co_names]
        data = [item for item in captured if is_plain(item)]
        called = [getattr(getattr(item, "py_func", item), "__code__", None) for item in captured]
        return _parts([value.__code__, value.__defaults__, data, called])
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, _parts(value.co_consts)
    if isinstance(value, Mapping):
        return sorted((_text(key), _text(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_text(item) for item in value]
    return joblib.hash(np.ascontiguousarray(value) if hasattr(value, "__array__") else value)
