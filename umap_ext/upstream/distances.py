"""umap-learn's distance functions."""

from typing import Any

import numpy as np

from umap_ext.runtime.arrays import Array

KEYWORDS = {
    "ordinal": ("support_size",),
    "count": ("poisson_lambda", "normalisation"),
    "string": ("normalisation", "max_distance"),
    "myers": ("normalisation", "max_distance"),
    "hierarchical_categorical": ("cat_hierarchy",),
}


def named_distance(name: str) -> Any:
    from umap.distances import named_distances

    if name not in named_distances:
        raise ImportError(f"The installed umap-learn has no {name} metric: upgrade it")
    return named_distances[name]


def discrete_distances(
    metric: str, kwds: dict[str, Any], classes: list[Any], known_codes: Array, left: Array, right: Array
) -> Array:
    """Return the distance from each `classes[left[i]]` to `classes[right[i]]`.

    Scales that `kwds` leaves out are estimated, as umap-learn does, from the classes at `known_codes`.
    """
    _check_keywords(metric, kwds)
    if metric == "hierarchical_categorical":
        function, settings = _uncompiled(metric), {"cat_hierarchy": _checked_hierarchy(kwds, classes)}
    else:
        from umap.distances import get_discrete_params

        values = _checked_values(metric, classes)
        # Myers' method gives the same edit distance, but for ASCII alone.
        function = named_distance("string" if metric == "myers" else metric)
        if len(np.unique(known_codes)) < 2:  # one class has no scale, and nothing to be apart from
            return np.zeros(len(left))
        estimates = get_discrete_params(values[known_codes], metric).values()
        settings = {**dict(zip(KEYWORDS[metric], estimates, strict=False)), **kwds}
        settings = {name: float(value) for name, value in settings.items()}
    distances = [
        0.0 if one == other else function(classes[one], classes[other], **settings)
        for one, other in zip(left.tolist(), right.tolist(), strict=True)
    ]
    return np.abs(np.array(distances, np.float64))  # "count" is a sum of log probabilities


def _uncompiled(name: str) -> Any:
    """numba cannot take a list of dictionaries."""
    function = named_distance(name)
    return getattr(function, "py_func", function)


def _check_keywords(metric: str, kwds: dict[str, Any]) -> None:
    for name, value in kwds.items():
        if name not in KEYWORDS[metric]:
            raise ValueError(
                f"target_metric={metric!r} takes no {name} in target_metric_kwds; it takes {KEYWORDS[metric]}"
            )
        if name != "cat_hierarchy" and not (
            isinstance(value, int | float | np.number) and 0 < value < np.inf
        ):
            raise ValueError(f"{name} in target_metric_kwds must be a positive number, not {value!r}")


def _checked_values(metric: str, classes: list[Any]) -> Array:
    if metric in ("string", "myers"):
        if others := [label for label in classes if not isinstance(label, str)]:
            raise ValueError(f"target_metric={metric!r} needs strings, but y holds {others[0]!r}")
        return np.array(classes, object)
    values = np.array(classes, np.float64)
    if metric == "count" and (values.min() < 0 or (values % 1).any()):
        raise ValueError("target_metric='count' needs whole numbers from 0 up, with NaN for an unknown one")
    return values


def _checked_hierarchy(kwds: dict[str, Any], classes: list[Any]) -> Any:
    levels = kwds.get("cat_hierarchy")
    if not isinstance(levels, list | tuple) or not levels:
        raise ValueError(
            "target_metric='hierarchical_categorical' needs cat_hierarchy in target_metric_kwds: "
            "a list of dictionaries from label to group, finest first"
        )
    for number, level in enumerate(levels):
        if missing := [label for label in classes if label not in level]:
            raise ValueError(f"Level {number} of cat_hierarchy has no group for the label {missing[0]!r}")
    return levels
