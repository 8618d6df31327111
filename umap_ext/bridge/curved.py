"""Go to and from a fitted map whose metric is not Euclidean."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from umap_ext.bridge.output_metric import output_metric
from umap_ext.graph.fuzzy import as_matrix
from umap_ext.layout.curve import Curve
from umap_ext.layout.tuning import START_CANDIDATES
from umap_ext.parameters import Parameters
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.threads import for_blocks
from umap_ext.runtime.top_k import empty_top_k, insert_block, key_ids

STEPS = 24
ROWS_BLENDED = 15


def place_upstream(
    near: Ids, weights: Floats, fitted: Floats, curve: Curve, parameters: Parameters
) -> Floats:
    """Place each row where its neighbours' attractions balance. Nothing is random or shared by rows."""
    measure, arguments = output_metric(parameters)
    place, out = _placing_kernel(measure), np.empty((len(near), fitted.shape[1]), np.float32)

    def fill(start: int, stop: int) -> None:
        # Each row has its own copy of its neighbours, as some metrics write to their arguments.
        place(fitted[near[start:stop]], weights[start:stop], curve.a, curve.b, arguments, out[start:stop])

    for_blocks(fill, len(out), 2**12 // near.shape[1])
    return out


@functools.lru_cache(16)
def _placing_kernel(measure: Any) -> Any:
    @numba.njit
    def attraction_loss(
        point: Floats, around: Floats, weights: Floats, a: float, b: float, arguments: Any, slope: Array
    ) -> float:
        """Return the attractive part of UMAP's loss, and write its gradient, up to a factor, to `slope`."""
        total = 0.0
        slope.fill(0.0)
        for slot in range(len(around)):
            distance, gradient = measure(point, around[slot], *arguments)
            if not distance <= 0:  # NaN spoils the total, so a step out of the metric's domain is refused
                power = a * distance ** (2 * b)
                total += weights[slot] * np.log1p(power)
                for axis in range(len(point)):
                    slope[axis] += weights[slot] * power / (1 + power) / distance * gradient[axis]
        return total

    def place(around: Floats, weights: Floats, a: float, b: float, arguments: Any, out: Floats) -> None:
        dims = out.shape[1]
        trial, slope, trial_slope = np.empty(dims, np.float32), np.zeros(dims), np.zeros(dims)
        for row in range(len(out)):
            point, least, step = out[row], np.inf, a ** (-0.5 / b) / 4
            starts = min(START_CANDIDATES, around.shape[1])
            for attempt in range(starts + STEPS):  # the best start, then descent
                length = 1e-150
                for axis in range(dims):
                    length += slope[axis] ** 2
                for axis in range(dims):
                    if attempt < starts:
                        trial[axis] = around[row, attempt, axis]
                    else:
                        trial[axis] = point[axis] - step * slope[axis] / np.sqrt(length)
                loss = attraction_loss(trial, around[row], weights[row], a, b, arguments, trial_slope)
                if loss < least or attempt == 0:
                    least = loss if loss < least else least
                    for axis in range(dims):
                        point[axis], slope[axis] = trial[axis], trial_slope[axis]
                elif attempt >= starts:
                    step /= 2

    return numba.njit(place, nogil=True)


def invert_upstream(
    points: Floats, positions: Floats, restore: Callable[[Ids], Array], width: int, parameters: Parameters
) -> Floats:
    """Predict the row at each point, as a blend of the rows nearest to it under the map's metric."""
    measure, arguments = output_metric(parameters)
    tabulate, out = _tabulator(measure), np.empty((len(points), width), np.float32)

    def blend(start: int, stop: int) -> None:
        distances = np.empty((stop - start, len(positions)), np.float32)
        tabulate(points[start:stop].copy(), positions.copy(), arguments, distances)
        keys = empty_top_k(stop - start, min(ROWS_BLENDED, len(positions)))
        insert_block(keys, distances, 0)
        near = key_ids(keys)
        weights = (np.take_along_axis(distances, near, axis=1).astype(np.float64) + 1e-9) ** -2
        weights /= weights.sum(axis=1, keepdims=True)
        used = np.unique(near)
        out[start:stop] = as_matrix(near, weights.astype(np.float32), len(positions))[:, used] @ restore(used)

    for_blocks(blend, len(points), min(2**19 // len(positions), 2**17 // width))
    return out


@functools.lru_cache(16)
def _tabulator(measure: Any) -> Any:
    def tabulate(points: Floats, positions: Floats, arguments: Any, out: Floats) -> None:
        for row in range(len(points)):
            for column in range(len(positions)):
                distance = measure(points[row], positions[column], *arguments)[0]
                out[row, column] = max(distance, 0.0) if distance < 1e30 else 1e30  # NaN counts as far

    return numba.njit(tabulate, nogil=True)
