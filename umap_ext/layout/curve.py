"""The similarity of two points on the map, 1 / (1 + a * distance ** (2 * b))."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import curve_fit

from umap_ext.runtime.arrays import Array


@dataclass(frozen=True)
class Curve:
    a: float
    b: float

    @property
    def unit(self) -> float:
        """The distance at which similarity is a half. Layouts are computed in this unit, where a is 1."""
        return float(self.a ** (-0.5 / self.b))


@functools.lru_cache(64)
def fit_curve(min_dist: float, spread: float) -> Curve:
    """Fit the curve to 1 up to `min_dist`, and to a decay of length `spread` beyond it."""

    def similarity(distances: Array, a: float, b: float) -> Array:
        return 1 / (1 + a * distances ** (2 * b))

    distances = np.linspace(0, 3, 300)  # in units of spread, where the fit always converges
    a, b = curve_fit(similarity, distances, np.exp(-np.maximum(distances - min_dist / spread, 0)))[0]
    return Curve(float(a / spread ** (2 * b)), float(b))
