"""Open a model file."""

import os
from typing import Any

import umap_ext
from umap_ext.estimators.base import ESTIMATORS, PREPROCESSED, model_from_file
from umap_ext.estimators.preprocessing import Preprocessing, Preprocessor
from umap_ext.runtime.devices import Device, device_name, torch_device
from umap_ext.storage.archive import check_version, read_tree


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
    The estimator that was saved. If `umap-ext embed` fitted it with --scale or --pca, a scikit-learn
    `Pipeline` of that preprocessing and the estimator, so that `transform` takes raw rows.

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
        check_version(tree, str(path))
        if (class_name := tree["estimator"].removeprefix(PREPROCESSED)) not in ESTIMATORS:
            raise ValueError(f"{path} holds a {tree['estimator']!r}, which this release does not have")
        kind = getattr(umap_ext, class_name)
        needed = [name for name in tree["left_out"] if name not in kind._only_for_fitting]
        if not set(needed) <= set(code) <= set(tree["left_out"]):
            arguments = ", ".join(f"{name}=..." for name in needed) or "no other argument"
            raise ValueError(f"A model file holds no code. Load {path} with {arguments}")
        model = model_from_file(kind, tree, device, code)
        if class_name == tree["estimator"]:
            return model
        from sklearn.pipeline import Pipeline

        recipe = tree["metadata"]["recipe"]
        columns = recipe["columns"] if recipe["named"] else None
        first = Preprocessor(Preprocessing(**recipe["preprocessing"]), columns)
        return Pipeline([("preprocessing", first), ("model", model)])
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} does not hold a whole model: {error!r}") from error
