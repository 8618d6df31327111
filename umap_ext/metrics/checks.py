"""Read the maps, labels and counts that scores and plots take."""

from numbers import Integral
from typing import Any

import numpy as np

from umap_ext.data.containers import reject_nested
from umap_ext.data.rows import as_array
from umap_ext.data.targets import UNLABELLED, Labels, check_targets
from umap_ext.runtime.arrays import Array


def check_map(Y: Any, name: str = "Y") -> Array:
    return as_array(Y, name, dtype=np.float64, order="C")


def check_labels(labels: Any, count: int, name: str = "labels") -> Labels:
    """Read one label for each of `count` rows. They are read, and -1 is understood, as in `fit`."""
    reject_nested(labels, name)
    if isinstance(labels, str) or not hasattr(labels, "__len__") or np.shape(labels)[1:] not in ((), (1,)):
        raise ValueError(f"{name} must be a sequence with one value for each row")
    if len(labels) != count:
        raise ValueError(f"There are {count} rows but {len(labels)} {name}")
    read = check_targets(labels, count, "categorical")
    assert isinstance(read, Labels)
    return read


def labelled_rows(labels: Labels) -> Array:
    rows = np.flatnonzero(labels.codes != UNLABELLED)
    if not len(rows):
        raise ValueError("No row has a label: every one is -1 or missing")
    return rows


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_counts(name: str, values: Any, least: int = 1) -> list[int]:
    """Read one count or several, and keep each once."""
    listed = values if np.ndim(values) and len(values) else [values]
    return list(dict.fromkeys(check_count(name, value, least) for value in listed))
