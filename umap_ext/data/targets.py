"""The targets `y` of a supervised map: class labels or values."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.data.containers import reject_nested
from umap_ext.data.rows import as_array
from umap_ext.runtime.arrays import Array, Ids

UNLABELLED = -1
# Metrics under which a target is a name rather than a quantity.
NAMED_TARGETS = ("categorical", "hierarchical_categorical", "string", "myers")


@dataclass(frozen=True)
class Labels:
    codes: Ids  # a place in `classes`, or UNLABELLED
    classes: list[Any]

    def __len__(self) -> int:
        return len(self.codes)


Targets = Labels | Array  # values are float64 rows, with NaN where unknown


def check_targets(y: Any, count: int, metric: Any, earlier: Targets | None = None) -> Targets:
    """Read the targets of `count` rows, or take them as unknown if `y` is None. They follow `earlier`."""
    reject_nested(y, "y")
    if isinstance(earlier, Labels) or (earlier is None and metric in NAMED_TARGETS):
        labels = _read_labels(np.full(count, np.nan) if y is None else y, earlier)
        _check_length(len(labels) - len(earlier or ()), count)
        return labels
    width = 1 if earlier is None else earlier.shape[1]
    values = np.full((count, width), np.nan) if y is None else _read_values(y)
    _check_length(len(values), count)
    if earlier is None:
        return values
    if np.isnan(earlier).all():
        earlier = np.full((len(earlier), values.shape[1]), np.nan)
    if values.shape[1] != earlier.shape[1]:
        raise ValueError(f"y has {values.shape[1]} columns, but the fitted targets have {earlier.shape[1]}")
    return np.vstack([earlier, values])


def is_known(targets: Targets) -> Array:
    """Say which rows have a target."""
    return targets.codes != UNLABELLED if isinstance(targets, Labels) else ~np.isnan(targets.sum(axis=1))


def _check_length(length: int, count: int) -> None:
    if length != count:
        raise ValueError(f"X has {count} rows but y has {length}")


def is_minus_one(label: Any) -> bool:
    return label in (UNLABELLED, str(UNLABELLED))


def are_signs(labels: Collection[Any]) -> bool:
    """Say whether distinct labels are just -1 and 1. Those are two classes, as one alone has no effect."""
    others = [label for label in labels if not is_minus_one(label)]
    return len(others) == 1 < len(labels) and others[0] in (1, "1", "+1")


def is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value
        return True


def _plain(label: Any) -> str | float:
    """Keep a number or a string. Dates, intervals and the like go by their text, which can be saved."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


def _read_labels(y: Any, earlier: Labels | None) -> Labels:
    """Return the `earlier` labels and then those in `y`. What -1 means is decided on all of them."""
    # A list goes through objects, or numpy would turn the -1 and NaN among its strings into text.
    labels = np.where(y.mask, None, y.data) if np.ma.is_masked(y) else y
    labels = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"y must hold one label for each row, not have shape {labels.shape}. "
            "For several numeric targets, set target_metric='l2'."
        )
    places: Array | slice = slice(None)
    if labels.dtype.kind != "O":
        labels, places = np.unique(labels, return_inverse=True)
    known = [] if earlier is None else earlier.classes
    names = known + [None if is_missing(label) else _plain(label) for label in labels.tolist()]
    classes = _classes(list(dict.fromkeys(name for name in names if name is not None)), known, labels.dtype)
    numbers = {name: number for number, name in enumerate(classes)}
    codes = np.array([numbers.get(name, UNLABELLED) for name in names], np.int32)
    before = [] if earlier is None else [np.append(codes[: len(known)], np.int32(UNLABELLED))[earlier.codes]]
    return Labels(np.concatenate([*before, codes[len(known) :][places]]), classes)


def _classes(names: list[Any], known: list[Any], dtype: np.dtype[Any]) -> list[Any]:
    """Leave out of the distinct `names` the one that means unlabelled."""
    # Unsigned, -1 wraps round to the largest value. It is a label if the numbering reaches it, or one of two.
    if dtype.kind == "u" and (top := np.iinfo(dtype).max) not in known and top - 1 not in names:
        names = names if set(names) in ({0, top}, {1, top}) else [name for name in names if name != top]
    return names if are_signs(names) else [name for name in names if not is_minus_one(name)]


def _read_values(y: Any) -> Array:
    y = np.ma.filled(y.astype(np.float64), np.nan) if np.ma.is_masked(y) else y
    values = as_array(y, "y", dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan", copy=True)
    return values.reshape(len(values), -1)


def merge_copies(targets: Targets, vertex_of: Ids, count: int, pairwise: bool = False) -> Targets:
    """Give each of `count` vertices the commonest known label of its rows, or their mean known value.

    `pairwise` values are distances between rows, so their columns are merged too.
    """
    if count == len(vertex_of):
        return targets
    known = is_known(targets)
    if isinstance(targets, Labels):
        return Labels(_modes(targets.codes[known], vertex_of[known], count), targets.classes)
    means, of_column = _means(targets[known], vertex_of[known], count), vertex_of[: targets.shape[1]]
    # Rows that an update added have no column.
    if pairwise and of_column.max() + 1 < len(of_column) == targets.shape[1]:
        means = _means(means.T, of_column, int(of_column.max()) + 1).T
        np.fill_diagonal(means, 0)
    return means


def _means(values: Array, groups: Ids, count: int) -> Array:
    sums, sizes = np.zeros((count, values.shape[1])), np.bincount(groups, minlength=count)[:, None]
    np.add.at(sums, groups, values)
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), np.nan)


def _modes(codes: Ids, groups: Ids, count: int) -> Ids:
    """A tie counts as unlabelled."""
    table = sparse.csr_array((np.ones(len(codes)), (groups, codes)), (count, codes.max(initial=0) + 1))
    cells = table.tocoo()
    top = cells.data == table.max(axis=1).toarray()[cells.row]
    modes = np.full(count, UNLABELLED, np.int32)
    modes[cells.row[top]] = cells.col[top]
    modes[np.bincount(cells.row[top], minlength=count) > 1] = UNLABELLED
    return modes
