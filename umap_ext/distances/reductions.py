"""Metrics that become Euclidean or Manhattan distance once each row has been transformed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from umap_ext.runtime.arrays import Array

# A row with no direction is encoded as (ZERO_ROW, 0, 0, ...), further from unit rows than any unit row.
ZERO_ROW = 5.0


@dataclass(frozen=True)
class Reduction:
    """The steps that encode a row, in their order, and the way back to the metric's own distance."""

    to_distances: Callable[[Array], Array] = np.asarray  # from squared Euclidean, or Manhattan, distances
    transform: Callable[[Array], Array] | None = None  # of float64 rows
    subtract_mean: bool = False
    unit_length: bool = False
    manhattan: bool = False


def chords_to_cosine(scores: Array) -> Array:
    return np.where(scores > 8, 1, scores / 2)  # unit rows score at most 4, and a zero row at least 16


def chords_to_hellinger(scores: Array) -> Array:
    return np.sqrt(chords_to_cosine(scores))


def chords_to_arcs(scores: Array) -> Array:
    return 2 * np.arcsin(np.minimum(np.sqrt(scores) / 2, 1))


def square_roots(rows: Array) -> Array:
    if (rows < 0).any():
        raise ValueError("The hellinger metric needs values that are not negative")
    return np.sqrt(rows)


def ranks(rows: Array) -> Array:
    from scipy.stats import rankdata

    return np.where(np.isfinite(rows), rankdata(rows, axis=1), np.nan)


def reject_degrees(places: Array) -> None:
    """Require latitudes and longitudes in radians. NaN and infinity are left to `reject_non_finite`."""
    largest = np.array([np.pi / 2, 2 * np.pi]) + 0.01  # with room for rounding
    outside = np.isfinite(places) & ((places > largest) | (places < -largest))
    if outside.any():
        row, column = divmod(int(outside.argmax()), 2)
        raise ValueError(
            f"The haversine metric needs latitude and then longitude, in radians, but X has a "
            f"{('latitude', 'longitude')[column]} of {places[row, column]:g}. Convert degrees with "
            "np.radians(X), and check the order of the columns."
        )


def on_sphere(rows: Array) -> Array:
    if rows.shape[1] != 2:
        raise ValueError(f"The haversine metric needs 2 columns, latitude and longitude, not {rows.shape[1]}")
    reject_degrees(rows)
    latitude, longitude = rows.T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def weighted(name: str, kwds: dict[str, Any], width: int) -> Reduction | None:
    """Reduce a Minkowski distance, with or without weights, or a Mahalanobis distance."""
    if "vinv" in kwds:
        root = _matrix_root(_argument(kwds, "vinv", (width, width)))
        # Unlike BLAS, einsum gives a row the same digits in any batch.
        return Reduction(np.sqrt, lambda rows: np.einsum("ij,kj->ik", rows, root))
    power, weights = kwds.get("p", 2), None
    if not power > 0:
        raise ValueError(f"metric_kwds['p'] must be positive, not {power}")
    if "w" in kwds or "sigma" in kwds:
        given = _argument(kwds, "w" if "w" in kwds else "sigma", (width,))
        if (given < 0).any() or ("sigma" in kwds and not given.all()):
            raise ValueError(f"The {name} metric needs positive weights in metric_kwds")
        weights = given ** (1 / power) if "w" in kwds else given**-0.5
    if power not in (1, 2):
        return None
    transform = None if weights is None else lambda rows: rows * weights
    return Reduction(np.sqrt if power == 2 else np.asarray, transform, manhattan=power == 1)


def _argument(kwds: dict[str, Any], key: str, shape: tuple[int, ...]) -> Array:
    value = np.asarray(kwds[key], np.float64)
    if value.shape != shape or not np.isfinite(value).all():
        raise ValueError(
            f"metric_kwds[{key!r}] must be finite and of shape {shape}; its shape is {value.shape}"
        )
    return value


def _matrix_root(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    if values[0] < -1e-6 * abs(values[-1]):
        raise ValueError("metric_kwds['vinv'] must be positive semi-definite")
    return np.ascontiguousarray((vectors * np.sqrt(np.maximum(values, 0))).T)
