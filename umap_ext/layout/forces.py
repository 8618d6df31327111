"""UMAP's force law, in the curve's unit. Each function gives the factor on the offset between two points."""

import numpy as np

from umap_ext.runtime.jit import inlined
from umap_ext.runtime.vector_math import rough_power
from umap_ext.runtime.vectors import Lanes

# Added to squared distances. They bound the forces as clipping would, but alike in every direction.
SOFT_PULL, SOFT_PUSH = 0.012, 0.02


@inlined
def attraction(squared: Lanes, b: np.float32) -> Lanes:
    """The slope of log(1 + d ** 2b), over 2b d."""
    power = rough_power(squared + SOFT_PULL, b)
    return power / ((squared + SOFT_PULL) * (power + 1))


@inlined
def tension(squared: Lanes) -> Lanes:
    """A pull of constant strength on long edges, where `attraction` has faded. It mends torn clusters."""
    return rough_power(squared + 1, np.float32(-0.5))


@inlined
def repulsion(squared: Lanes, b: np.float32) -> Lanes:
    """The slope of log(1 + d ** -2b), over -2b d."""
    return 1 / ((squared + SOFT_PUSH) * (rough_power(squared, b) + 1))
