"""Save and load fitted models."""

import os
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from umap_ext import __version__
from umap_ext.estimator import UMAP
from umap_ext.storage.archive import read_tree, write_tree
from umap_ext.storage.checks import is_plain
from umap_ext.storage.indexes import FORMAT_VERSION, State
from umap_ext.storage.maps import map_state, restore_map

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def save(model: UMAP, path: str | os.PathLike[str]) -> None:
    check_is_fitted(model, "graph_")
    if type(model) is not UMAP:
        raise TypeError(f"A {type(model).__name__} would load as a plain UMAP: use pickle or joblib for it")
    parameters, generators, left_out = {}, {}, []
    for name, value in model.get_params(deep=False).items():
        if name == "precomputed_knn" and value is not None:
            parameters[name] = (*value[:2], *[None] * (len(value) - 2))  # its search index is never used
        elif isinstance(value, np.random.Generator):
            generators[name] = ["Generator", value.bit_generator.state]
        elif isinstance(value, np.random.RandomState):
            generators[name] = ["RandomState", value.get_state(legacy=False)]
        elif is_plain(value):
            parameters[name] = value
        else:
            left_out.append(name)
    tree = {
        "version": FORMAT_VERSION,
        "written_by": __version__,
        "estimator": "UMAP",
        "parameters": parameters,
        "generators": generators,
        "left_out": left_out,
        **map_state(model),
    }
    write_tree(tree, path)


def load(path: str | os.PathLike[str], **code: Any) -> UMAP:
    """Open a file written by `model.save`. Nothing in the file is run.

    Parameters
    ----------
    path : str or path
    **code
        The parameters that were code rather than data, such as `metric=my_function`. A file never
        holds code, so they must be given again.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import UMAP, load
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     UMAP().fit(load_iris().data).save(f"{folder}/iris.umap")
    ...     load(f"{folder}/iris.umap").embedding_.shape
    (150, 2)
    """
    try:
        tree = read_tree(path)
        if tree["version"] > FORMAT_VERSION:
            raise ValueError(
                f"{path} is in format {tree['version']}, from umap_ext {tree.get('written_by')}. This "
                f"release reads formats up to {FORMAT_VERSION}: upgrade umap_ext."
            )
        if set(code) != set(tree["left_out"]):
            needed = ", ".join(f"{name}=..." for name in tree["left_out"]) or "no other argument"
            raise ValueError(f"A model file holds no code. Load {path} with {needed}")
        return _model(tree, code)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} does not hold a whole model: {error!r}") from error


def _model(tree: State, code: dict[str, Any]) -> UMAP:
    generators = {name: _generator(*stored) for name, stored in tree["generators"].items()}
    model = UMAP(**tree["parameters"], **generators, **code)
    return restore_map(model, tree, code)


def _generator(kind: str, state: State) -> Any:
    bits = getattr(np.random, BIT_GENERATORS[BIT_GENERATORS.index(state["bit_generator"])])()
    if kind == "Generator":
        bits.state = state
        return np.random.Generator(bits)
    generator = np.random.RandomState(bits)
    generator.set_state(state)
    return generator
