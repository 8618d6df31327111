"""Describe all that decides a map, in short texts that are the same in every process."""

import dis
import functools
import hashlib
import math
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import joblib
import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from scipy import sparse

import umap_ext
from umap_ext.data.blocks import Chunked, is_dask, row_blocks
from umap_ext.data.hashing import hash_rows
from umap_ext.data.targets import Labels, Targets
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.devices import device_name
from umap_ext.storage.checks import is_plain

WITHOUT_EFFECT = ("checkpoint", "n_jobs", "verbose", "tqdm_kwds", "transform_seed")
DIGEST = "#"  # starts a text that would mean nothing to a reader
LIBRARIES = (math, np, numba)  # all that a function may use from outside itself


class NotComparableError(TypeError):
    """A parameter holds code whose behaviour cannot be shown to be the same in another run."""


def describe_fit(
    parameters: dict[str, Any], rows: Rows | Chunked, targets: Targets | None, seed: int
) -> dict[str, str]:
    values = {name: value for name, value in parameters.items() if name not in WITHOUT_EFFECT}
    values["random_state"] = None if parameters["random_state"] is None else seed
    values["precomputed_knn"] = (parameters["precomputed_knn"] or (None, None))[:2]  # the third is not used
    values["device"] = device_name(parameters["device"])
    texts = {name: _text(value, name) for name, value in values.items()}
    y = (targets.codes, joblib.hash(targets.classes)) if isinstance(targets, Labels) else targets
    return {
        "the version of umap_ext": umap_ext.__version__,
        "the code of umap_ext": DIGEST + _digest_of_package(),
        "the shape of X": str(tuple(map(int, rows.shape))),
        "the type of X": f"{'sparse ' if sparse.issparse(rows) else ''}{rows.dtype.name}",
        "X": DIGEST + digest_of_rows(rows),
        "y": _text(y, "y"),
        **texts,
    }


def differences(before: dict[str, str], now: dict[str, str]) -> list[str]:
    pairs = {name: (before.get(name, DIGEST), text) for name, text in now.items() if before.get(name) != text}
    return [
        f"{name} differs" if DIGEST in (old[0], new[0]) else f"{name} was {old} and is {new}"
        for name, (old, new) in pairs.items()
    ]


def digest_of_rows(rows: Rows | Chunked) -> str:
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


@functools.cache
def _digest_of_package() -> str:
    """Installs from two commits can bear one version number."""
    sources = sorted(Path(umap_ext.__path__[0]).rglob("*.py"))
    return hashlib.sha256("".join(path.read_text("utf-8") for path in sources).encode()).hexdigest()


def _text(value: Any, name: str) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
    return DIGEST + hashlib.sha256(repr(_parts(value, name)).encode()).hexdigest()


def _parts(value: Any, name: str) -> Any:
    if isinstance(value, Mapping):  # in order, since a metric may take them by position
        return [_text(pair, name) for pair in value.items()]
    if isinstance(value, list | tuple):
        return [_text(item, name) for item in value]
    if isinstance(value, CPUDispatcher):
        declared = [] if value._can_compile else value.nopython_signatures
        options = {key: sorted(it) if isinstance(it, set) else it for key, it in value.targetoptions.items()}
        return _parts(value.py_func, name), options, value.locals, declared
    if isinstance(value, types.FunctionType):
        if outside := [*value.__code__.co_freevars, *_outside_names(value.__code__, value.__globals__)]:
            raise NotComparableError(
                f"{name} reads {outside[0]!r} from outside itself, which may differ in another run. "
                "Give it its data as arguments, and define its helpers inside it."
            )
        return _instructions(value.__code__), _text([value.__defaults__, value.__kwdefaults__], name)
    if callable(value) or not is_plain(value):
        raise NotComparableError(f"{name} holds a {type(value).__name__}, which may differ in another run.")
    return joblib.hash(np.ascontiguousarray(value) if hasattr(value, "__array__") else value)


def _outside_names(code: types.CodeType, scope: dict[str, Any]) -> Iterator[str]:
    """Yield what a function imports, and the globals that it reads, other than those of LIBRARIES.

    Their present values would prove nothing: numba keeps those that it saw when it compiled.
    """
    for step in dis.get_instructions(code):
        if isinstance(name := step.argval, types.CodeType):
            yield from _outside_names(name, scope)
        elif step.opname == "IMPORT_NAME":
            yield name
        elif step.opname == "LOAD_GLOBAL" and name in scope:
            known = [*LIBRARIES, *(vars(library).get(name, library) for library in LIBRARIES)]
            if not any(scope[name] is each for each in known):
                yield name


def _instructions(constant: Any) -> Any:
    """Describe code without its name, file or address."""
    if isinstance(code := constant, types.CodeType):
        names = code.co_names, code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_flags
        return code.co_code, code.co_exceptiontable, names, [_instructions(each) for each in code.co_consts]
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
