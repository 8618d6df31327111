"""Sixteen points side by side in a scratch array: a vector for each axis, and a lane for each point."""

import numpy as np

from umap_ext.runtime.arrays import Array, Floats
from umap_ext.runtime.jit import inlined
from umap_ext.runtime.vectors import LANES, Lanes, load, load_rest, splat, store, transpose

MAX_UNROLLED = 8  # dimensions up to this get compiled code of their own
SQUARE = LANES * LANES  # floats in `square`, and the spare room that `gather` needs after its points
IN_ORDER = np.arange(LANES, dtype=np.uint32)


@inlined
def gather(dims: int, positions: Floats, ids: Array, out: Floats, at: int, square: Floats) -> None:
    """Write `positions[ids]` to `out`, from `at` on. Long rows are transposed sixteen axes at a time."""
    if dims <= MAX_UNROLLED:
        for lane in range(LANES):
            for axis in range(dims):
                out[at + axis * LANES + lane] = positions[ids[lane], axis]
        return
    for first in range(0, dims, LANES):
        for lane in range(LANES):
            store(square, lane * LANES, load_rest(positions[ids[lane]], first))
        transpose(square, 0, out, at + first * LANES)


@inlined
def scatter(dims: int, points: Floats, positions: Floats, square: Floats) -> None:
    """Write the points to the first rows of `positions`."""
    whole = 0 if dims <= MAX_UNROLLED else dims - dims % LANES
    for first in range(0, whole, LANES):
        transpose(points, first * LANES, square, 0)
        for lane in range(LANES):
            store(positions, lane * dims + first, load(square, lane * LANES))
    for lane in range(LANES):
        for axis in range(whole, dims):
            positions[lane, axis] = points[axis * LANES + lane]


@inlined
def _square(offsets: Floats, axis: int) -> Lanes:
    return load(offsets, axis * LANES) * load(offsets, axis * LANES)


@inlined
def squared_length(dims: int, offsets: Floats) -> Lanes:
    squared, whole = splat(np.float32(0)), 0 if dims <= MAX_UNROLLED else dims - dims % 4
    for axis in range(0, whole, 4):  # one running sum alone would wait for each addition
        near, far = _square(offsets, axis) + _square(offsets, axis + 1), _square(offsets, axis + 2)
        squared += near + (far + _square(offsets, axis + 3))
    for axis in range(whole, dims):
        squared += _square(offsets, axis)
    return squared


@inlined
def add_scaled(dims: int, force: Floats, offsets: Floats, factor: Lanes) -> None:
    for axis in range(dims):
        store(force, axis * LANES, load(force, axis * LANES) + factor * load(offsets, axis * LANES))
