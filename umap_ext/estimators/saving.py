"""Save and load fitted models."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

import umap_ext
from umap_ext.estimators.umap import UMAP
from umap_ext.pipeline.state import map_state, restore_map
from umap_ext.runtime.devices import Device, device_name, torch_device
from umap_ext.storage.archive import FORMAT_VERSION, State, read_tree, write_tree
from umap_ext.storage.checks import is_plain

if TYPE_CHECKING:
    from umap_ext.neural.base import NetworkEstimator

ESTIMATORS = ("UMAP", "ParametricUMAP", "NeuralProjection")
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def save(model: UMAP | NetworkEstimator, path: str | os.PathLike[str]) -> None:
    check_is_fitted(model, "graph_" if isinstance(model, UMAP) else "network_")
    kind = next(parent.__name__ for parent in type(model).__mro__ if parent.__name__ in ESTIMATORS)
    if type(model) is not getattr(umap_ext, kind):
        raise TypeError(f"A {type(model).__name__} would load as a plain {kind}: use pickle or joblib for it")
    parameters: State = {}
    generators, left_out = {}, []
    for name, value in model.get_params(deep=False).items():
        if name == "device":
            parameters[name] = str(value)
        elif name == "precomputed_knn" and value is not None:
            parameters[name] = (*value[:2], *[None] * (len(value) - 2))  # its search index is never used
        elif isinstance(value, np.random.Generator):
            generators[name] = ["Generator", value.bit_generator.state]
        elif isinstance(value, np.random.RandomState):
            generators[name] = ["RandomState", value.get_state(legacy=False)]
        elif value is None or (is_plain(value) and name not in getattr(model, "_only_for_fitting", ())):
            parameters[name] = value
        else:
            left_out.append(name)
    tree = {
        "version": FORMAT_VERSION,
        "written_by": umap_ext.__version__,
        "estimator": kind,
        "parameters": parameters,
        "generators": generators,
        "left_out": left_out,
        "metadata": getattr(model, "metadata_", None),
        **_fitted_state(model),
    }
    write_tree(tree, path)


def _fitted_state(model: UMAP | NetworkEstimator) -> State:
    if isinstance(model, UMAP):
        return map_state(model)
    from umap_ext.neural.state import network_state

    return network_state(model)


def load(path: str | os.PathLike[str], *, device: Device = "cpu", **code: Any) -> Any:
    """Open a file written by `model.save`. Nothing in the file is run.

    Parameters
    ----------
    path : str or path
    device : str or torch.device, default="cpu"
        Where the model will work, whatever it was fitted on.
    **code
        The parameters that were code rather than data, such as `metric=my_function`. A file never
        holds code, so they must be given again. A `torch.nn.Module` is copied, and the copy gets its
        weights from the file.

    Returns
    -------
    UMAP, ParametricUMAP or NeuralProjection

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
    if device_name(device) != "cpu":
        torch_device(device)
    try:
        tree = read_tree(path)
        if tree["version"] > FORMAT_VERSION:
            raise ValueError(
                f"{path} is in format {tree['version']}, from umap_ext {tree.get('written_by')}. This "
                f"release reads formats up to {FORMAT_VERSION}: upgrade umap_ext."
            )
        if tree["estimator"] not in ESTIMATORS:
            raise ValueError(f"{path} holds a {tree['estimator']!r}, which this release does not have")
        kind = getattr(umap_ext, tree["estimator"])
        needed = [name for name in tree["left_out"] if name not in getattr(kind, "_only_for_fitting", ())]
        if not set(needed) <= set(code) <= set(tree["left_out"]):
            arguments = ", ".join(f"{name}=..." for name in needed) or "no other argument"
            raise ValueError(f"A model file holds no code. Load {path} with {arguments}")
        return _model(kind, tree, device, code)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} does not hold a whole model: {error!r}") from error


def _model(kind: type, tree: State, device: Device, code: dict[str, Any]) -> Any:
    generators = {name: _generator(*stored) for name, stored in tree["generators"].items()}
    model = kind(**{**tree["parameters"], "device": device}, **generators, **code)
    if tree.get("metadata") is not None:
        model.metadata_ = tree["metadata"]
    if isinstance(model, UMAP):
        return restore_map(model, tree, code)
    from umap_ext.neural.state import restore_network

    return restore_network(model, tree)


def _generator(kind: str, state: State) -> Any:
    bits = getattr(np.random, BIT_GENERATORS[BIT_GENERATORS.index(state["bit_generator"])])()
    if kind == "Generator":
        bits.state = state
        return np.random.Generator(bits)
    generator = np.random.RandomState(bits)
    generator.set_state(state)
    return generator
