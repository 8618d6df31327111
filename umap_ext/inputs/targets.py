"""Labels and values that guide a map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_array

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
    named = metric in NAMED_TARGETS if earlier is None else isinstance(earlier, Labels)
    if named:
        assert earlier is None or isinstance(earlier, Labels)
        labels = _read_labels(
            np.full(count, UNLABELLED) if y is None else y, earlier.classes if earlier else []
        )
        _check_length(labels, count)
        return labels if earlier is None else Labels(np.append(earlier.codes, labels.codes), labels.classes)
    assert not isinstance(earlier, Labels)
    values = (
        np.full((count, 1 if earlier is None else earlier.shape[1]), np.nan) if y is None else _read_values(y)
    )
    _check_length(values, count)
    if earlier is None:
        return values
    if np.isnan(earlier).all():
        earlier = np.full((len(earlier), values.shape[1]), np.nan)
    if values.shape[1] != earlier.shape[1]:
        raise ValueError(f"y has {values.shape[1]} columns, but the fitted targets have {earlier.shape[1]}")
    return np.vstack([earlier, values])


def _check_length(targets: Targets, count: int) -> None:
    if len(targets) != count:
        raise ValueError(f"X has {count} rows but y has {len(targets)}")


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label or label in (UNLABELLED, str(UNLABELLED)))
    except TypeError:  # pandas.NA has no truth value
        return True


def _plain(label: Any) -> str | float:
    """Keep a number or a string. Dates, intervals and the like go by their text, which can be saved."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, str | int | float) else str(label)


def _read_labels(y: Any, known: list[Any]) -> Labels:
    # A list goes through objects, or numpy would turn the -1 and NaN among its strings into text.
    labels = np.ma.filled(y.astype(object), UNLABELLED) if np.ma.is_masked(y) else y
    labels = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"y must hold one label for each row, not have shape {labels.shape}. "
            "For several numeric targets, set target_metric='l2'."
        )
    places = slice(None)
    if labels.dtype.kind != "O":
        labels, places = np.unique(labels, return_inverse=True)  # type: ignore[assignment]
    # Unsigned, -1 wraps round to the largest value, which is a label only if the numbering reaches it.
    if labels.dtype.kind == "u" and (top := np.iinfo(labels.dtype).max) - 1 not in labels:
        labels = np.where(labels == top, None, labels)  # type: ignore[call-overload]
    numbers = {label: number for number, label in enumerate(known)}
    codes = [
        UNLABELLED if _is_missing(label) else numbers.setdefault(_plain(label), len(numbers))
        for label in labels.tolist()
    ]
    return Labels(np.array(codes, np.int32)[places], list(numbers))


def _read_values(y: Any) -> Array:
    y = np.ma.filled(y.astype(np.float64), np.nan) if np.ma.is_masked(y) else y
    values = check_array(
        y, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan", copy=True, input_name="y"
    )
    return values.reshape(len(values), -1)


def merge_copies(targets: Targets, vertex_of: Ids, count: int) -> Targets:
    """Give each of `count` vertices the commonest known label of its rows, or their mean known value."""
    if count == len(vertex_of):
        return targets
    if not isinstance(targets, Labels):
        known = ~np.isnan(targets).any(axis=1)
        sums = np.zeros((count, targets.shape[1]))
        np.add.at(sums, vertex_of[known], targets[known])
        sizes = np.bincount(vertex_of[known], minlength=count)[:, None]
        return np.where(sizes > 0, sums / np.maximum(sizes, 1), np.nan)
    known, width = targets.codes != UNLABELLED, max(len(targets.classes), 1)
    pairs, votes = np.unique(
        vertex_of[known].astype(np.int64) * width + targets.codes[known], return_counts=True
    )
    vertices, codes = np.divmod(pairs, width)
    most, merged = np.zeros(count, np.int64), np.full(count, UNLABELLED, np.int32)
    np.maximum.at(most, vertices, votes)
    leading = votes == most[vertices]
    alone = leading & (
        np.bincount(vertices[leading], minlength=count)[vertices] == 1
    )  # a tie settles nothing
    merged[vertices[alone]] = codes[alone]
    return Labels(merged, targets.classes)
