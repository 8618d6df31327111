"""Place new rows among fixed ones. A row's position depends on its own neighbours alone."""

import numpy as np

from umap_ext.layout.curve import Curve
from umap_ext.layout.forces import attraction
from umap_ext.layout.tuning import PLACEMENT_STEPS, START_CANDIDATES
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, aligned_full, round_up
from umap_ext.runtime.devices import gpu_dispatch
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.vectors import LANES, Lanes, lane_sum, load, splat, store

MIN_WEIGHT = 1e-12  # added to each weight, so that a row without any still has a position


@gpu_dispatch("placement")
def place(neighbors: Ids, weights: Floats, positions: Floats, curve: Curve) -> Floats:
    """Return the positions at which the neighbours' attractions balance.

    A row starts on its best supported neighbour, so it settles in one cluster and never between two.
    """
    count, k = neighbors.shape
    out = np.empty((count, positions.shape[1]), np.float32)

    def place_rows(start: int, stop: int) -> None:
        scratch = aligned_full((positions.shape[1] + 2, round_up(k, LANES)), 0, np.float32)
        arguments = np.float32(curve.b), np.float32(curve.unit), scratch[0], scratch[1], scratch[2:]
        _place_rows(start, stop, neighbors, weights, positions, *arguments, out)

    run_kernel(place_rows, count, (4 + k) * 10 * positions.shape[1])
    return out


def outside_point(positions: Floats) -> Array:
    """Return a point just off the map, where a row without neighbours claims no cluster."""
    return positions.min(axis=0) - np.ptp(positions, axis=0) / 20


def move_isolated_aside(positions: Floats, edges: Csr) -> Floats:
    """Return a copy in which the vertices without edges are off the map."""
    positions, isolated = np.array(positions, np.float32, order="C"), np.diff(edges.indptr) == 0
    if isolated.any() and not isolated.all():
        positions[isolated] = outside_point(positions[~isolated])
    return positions


@inlined
def _squared_distances(around: Floats, at: int, point: Floats) -> Lanes:
    squared = splat(np.float32(0))
    for axis in range(len(around)):
        offset = load(around[axis], at) - point[axis]
        squared += offset * offset
    return squared


@kernel
def _place_rows(
    start: int,
    stop: int,
    neighbors: Ids,
    weights: Floats,
    positions: Floats,
    b: np.float32,
    unit: np.float32,
    own_weights: Floats,
    forces: Floats,
    around: Floats,
    out: Floats,
) -> None:
    dims, zero = len(around), splat(np.float32(0))
    for row in range(start, stop):
        point, nearest = out[row], positions[neighbors[row, 0]]
        for place in range(neighbors.shape[1]):
            own_weights[place] = weights[row, place] + np.float32(MIN_WEIGHT)
            for axis in range(dims):
                around[axis, place] = (positions[neighbors[row, place], axis] - nearest[axis]) / unit
        best, most = 0, np.float32(0)
        for candidate in range(min(START_CANDIDATES, neighbors.shape[1])):
            support = zero
            for at in range(0, len(forces), LANES):
                support += load(own_weights, at) / (1 + _squared_distances(around, at, around[:, candidate]))
            if lane_sum(support) > most:
                best, most = candidate, lane_sum(support)
        for axis in range(dims):
            point[axis] = around[axis, best]
        for _ in range(PLACEMENT_STEPS):
            total = zero
            for at in range(0, len(forces), LANES):
                force = load(own_weights, at) * attraction(_squared_distances(around, at, point), b)
                store(forces, at, force)
                total += force
            for axis in range(dims):
                moment = zero
                for at in range(0, len(forces), LANES):
                    moment += load(forces, at) * load(around[axis], at)
                point[axis] = lane_sum(moment) / lane_sum(total)
        for axis in range(dims):
            point[axis] = nearest[axis] + point[axis] * unit
