"""UMAP's force law in the curve's unit, for numba's vectors and for tensors.

Each force is the factor on the offset between two points. Softening bounds it as gradient clipping would,
but alike in every direction.
"""

import math

import umap_ext.runtime.vector_math  # noqa: F401  (it defines ** on vectors)
from umap_ext.layout.tuning import ATTRACTION_SOFTENING, LONG_RANGE_ATTRACTION, REPULSION_SOFTENING
from umap_ext.runtime.jit import formula
from umap_ext.runtime.vectors import Lanes


def repulsion_decay(dims: int) -> float:
    """The factor on repulsion's exponent. In more dimensions far rows outnumber near ones."""
    return 1 + min(0.25 * math.log2(max(dims / 2, 1)), 0.5)


@formula
def similarity(squared: Lanes, b: float) -> Lanes:
    return 1 / (squared**b + 1)


@formula
def attraction(squared: Lanes, b: float) -> Lanes:
    """The slope of log(1 + d ** 2b), over 2b d."""
    softened = squared + ATTRACTION_SOFTENING
    power = softened**b
    return power / (softened * (power + 1))


@formula
def edge_attraction(squared: Lanes, b: float) -> Lanes:
    """Attraction, and a force of constant strength where that has decayed, which mends torn clusters."""
    return attraction(squared, b) + LONG_RANGE_ATTRACTION * (squared + 1) ** -0.5


@formula
def repulsion(squared: Lanes, b: float) -> Lanes:
    """The slope of log(1 + d ** -2b), over -2b d."""
    return 1 / ((squared + REPULSION_SOFTENING) * (squared**b + 1))
