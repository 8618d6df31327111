"""The membership strength of each neighbour, from a row's rho and sigma (UMAP's smooth k-NN distance)."""

from typing import NamedTuple

import numpy as np

from umap_ext.runtime.arrays import Floats, aligned_empty, round_up
from umap_ext.runtime.devices import gpu_dispatch
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.vector_math import decay
from umap_ext.runtime.vectors import LANES, lane_sum, load, splat, store

TOLERANCE = 1e-5
MAX_ITERATIONS = 64
MIN_SIGMA = 1e-3  # as a share of a row's mean distance
IGNORED_GAP = np.float32(1e30)  # a distance less rho, for a neighbour that does not count


class Memberships(NamedTuple):
    """A weight is exp(-(distance - rho) / sigma), at most 1, and 0 at an infinite distance."""

    weights: Floats
    sigmas: Floats
    rhos: Floats


@gpu_dispatch("graph")
def memberships(distances: Floats, local_connectivity: float) -> Memberships:
    """Let `local_connectivity` neighbours weigh 1, and all but the first sum to log2(k)."""
    count, k = distances.shape
    out = Memberships(*(np.empty(shape, np.float32) for shape in ((count, k), count, count)))

    def solve(start: int, stop: int) -> None:
        gaps, weights = aligned_empty((2, round_up(k, LANES)), np.float32)
        _memberships(start, stop, distances, float(local_connectivity), gaps, weights, *out)

    run_kernel(solve, count, 100 + 4 * k)
    return out


@inlined
def _rho(distances: Floats, local_connectivity: float) -> np.float32:
    """Interpolate among the positive, finite distances, with 0 before the first."""
    rho, rank = np.float32(0), 0
    for distance in distances:
        if 0 < distance < np.inf:
            if rank + 1 >= local_connectivity:
                share = local_connectivity - rank
                return distance if share == 1 else np.float32(rho + share * (distance - rho))
            rho, rank = distance, rank + 1
    return rho


@inlined
def _inverse_sigma(gaps: Floats, target: float) -> float:
    """Solve sum(exp(-gaps * s)) = target. Its logarithm is convex, so Newton's steps never overshoot."""
    inverse = 1e-20
    for _ in range(MAX_ITERATIONS):
        total = slope = splat(np.float32(0))
        for at in range(0, len(gaps), LANES):
            weights = decay(load(gaps, at) * inverse)
            total += weights
            slope += weights * load(gaps, at)
        reached = lane_sum(total)
        if reached < target + TOLERANCE:
            break
        inverse += np.log(np.float32(reached / target)) * reached / lane_sum(slope)
    return inverse


@kernel
def _memberships(
    start: int,
    stop: int,
    distances: Floats,
    local_connectivity: float,
    gaps: Floats,
    padded: Floats,
    weights: Floats,
    sigmas: Floats,
    rhos: Floats,
) -> None:
    k = distances.shape[1]
    for row in range(start, stop):
        own, rho = distances[row], _rho(distances[row], local_connectivity)
        total, finite, target = 0.0, 0, np.log2(k)
        for place in range(k):
            total += abs(own[place]) if own[place] < np.inf else 0.0
            finite += own[place] < np.inf
            target -= place > 0 and own[place] <= rho
        # Gaps are in units of the mean distance, so that no scale of the data can overflow.
        mean = total / finite if total > 0 else 1.0
        per_mean = np.float32(1 / mean)
        for place in range(len(gaps)):
            counts = 0 < place < k and rho < own[place] < np.inf
            gaps[place] = (own[place] - rho) * per_mean if counts else IGNORED_GAP
        inverse = min(_inverse_sigma(gaps, target), 1 / MIN_SIGMA) if target > 0 else 1 / MIN_SIGMA
        for place in range(k):
            gaps[place] = max(own[place] - rho, np.float32(0)) * per_mean
        for at in range(0, len(gaps), LANES):
            store(padded, at, decay(load(gaps, at) * inverse))
        for place in range(k):
            weights[row, place] = padded[place]
        sigmas[row], rhos[row] = min(mean / inverse, 3e38), rho
