"""UMAP's force law in the curve's unit, and the step that follows it, for numba's vectors and for tensors.

Each force is the factor on the offset between two points.
"""

import math

import umap_ext.runtime.vector_math  # noqa: F401  (it defines ** on vectors)
from umap_ext.runtime.jit import formula
from umap_ext.runtime.vectors import Lanes

# Added to squared distances. They bound the forces as clipping would, but alike in every direction.
ATTRACTION_SOFTENING, REPULSION_SOFTENING = 0.012, 0.02
TENSION = 0.04
MOMENTUM, POWER_MEMORY = 0.5, 0.88  # Adam's two decay rates
FIRST_POWER = 0.1  # so that the first steps are not blown up
CALM = 0.06  # forces below this are not scaled up, so a separate cluster stops drifting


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
def edge_pull(squared: Lanes, b: float) -> Lanes:
    """Attraction, and a pull of constant strength where that has faded. The latter mends torn clusters."""
    return attraction(squared, b) + TENSION * (squared + 1) ** -0.5


@formula
def repulsion(squared: Lanes, b: float) -> Lanes:
    """The slope of log(1 + d ** -2b), over -2b d."""
    return 1 / ((squared + REPULSION_SOFTENING) * (squared**b + 1))
