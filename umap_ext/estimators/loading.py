"""Open a model file."""

import os
from typing import Any

import umap_ext
from umap_ext.estimators.base import ESTIMATORS
from umap_ext.runtime.devices import Device, device_name, torch_device
from umap_ext.storage.archive import FORMAT_VERSION, State, read_tree
from umap_ext.storage.parameters import restore_parameters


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
    The estimator that was saved.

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
        return model_from_file(tree, device, code, str(path))
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} does not hold a whole model: {error!r}") from error


def model_from_file(tree: State, device: Device, code: State, path: str) -> Any:
    if tree["estimator"] not in ESTIMATORS:
        raise ValueError(f"{path} holds a {tree['estimator']!r}, which this release does not have")
    kind = getattr(umap_ext, tree["estimator"])
    needed = [name for name in tree["left_out"] if name not in kind._only_for_fitting]
    if not set(needed) <= set(code) <= set(tree["left_out"]):
        arguments = ", ".join(f"{name}=..." for name in needed) or "no other argument"
        raise ValueError(f"A model file holds no code. Load {path} with {arguments}")
    # A file does not decide where this process works or writes.
    stored = {
        name: value for name, value in restore_parameters(tree).items() if name not in kind._only_for_fitting
    }
    model = kind(**stored, **code)
    if hasattr(model, "device"):
        model.device = device
    return model._restore(tree, code)
