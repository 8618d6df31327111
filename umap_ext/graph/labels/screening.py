"""The rows whose targets shaped a map."""

from typing import Any

import numpy as np

from umap_ext.data.targets import is_known
from umap_ext.runtime.arrays import Array


def supervised_rows(model: Any) -> Array:
    """Say which rows of a fitted `UMAP` had a target that shaped its map."""
    targets = getattr(model, "_targets", None)
    if targets is not None and hasattr(model, "index_"):  # a combined model keeps only those that did
        followed = model._guide is not None if model.target_metric == "categorical" else model.target_weight
        targets = targets if followed else None
    return np.zeros(len(model._original), bool) if targets is None else is_known(targets)
