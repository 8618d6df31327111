"""Top-k selection: sorted lists of the nearest rows seen so far, kept without a branch.

An entry is one int64 key: the distance above, the row id below. Keys order by distance and then by
id, so a list does not depend on the order in which rows were inserted.
"""

import numpy as np

from umap_ext.runtime.arrays import Array, Floats, Ids, aligned_full, round_up
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.vectors import (
    LANES,
    lanes_at_most,
    load,
    load_rest,
    lowest_bit,
    maximum,
    minimum,
    shift_in,
    splat,
    store,
)

KEYS_PER_VECTOR = 8
EMPTY = 0x7F7FFFFF_FFFFFFFF  # the largest finite distance, and id -1
LOWEST = -(2**63)


def empty_top_k(count: int, length: int) -> Array:
    return aligned_full((count, round_up(length, KEYS_PER_VECTOR)), EMPTY, np.int64)


def key_ids(keys: Array) -> Ids:
    """Return the ids in keys, with -1 in unfilled places."""
    return keys.astype(np.int32)


@inlined
def _ordered(bits: int) -> int:
    # Negative floats order backwards as integers. Flipping them is its own inverse.
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@inlined
def make_key(distance: float, row: int) -> int:
    return (_ordered(int(np.float32(distance).view(np.int32))) << 32) | (row & 0xFFFFFFFF)


@inlined
def key_distance(key: int) -> np.float32:
    return np.int32(_ordered(key >> 32)).view(np.float32)


@inlined
def insert(keys: Array, key: int) -> None:
    """Put a key in its place and drop the last. A key beyond the last changes nothing."""
    before = splat(LOWEST)
    for at in range(0, len(keys), KEYS_PER_VECTOR):
        current = load(keys, at)
        store(keys, at, minimum(current, maximum(shift_in(before, current), key)))
        before = current


@inlined
def lanes_within(values: Floats, at: int, limit: float) -> int:
    """Return a bit for each of the values from `at` on, a vector at most, that is within the limit."""
    return lanes_at_most(load_rest(values, at), limit) & ((1 << min(len(values) - at, LANES)) - 1)


@inlined
def insert_run(keys: Array, distances: Floats, first_id: int) -> None:
    """Insert rows with consecutive ids into one list."""
    for at in range(0, len(distances), LANES):
        lanes = lanes_within(distances, at, key_distance(keys[-1]))
        while lanes:
            row = at + lowest_bit(lanes)
            insert(keys, make_key(distances[row], first_id + row))
            lanes &= lanes - 1


@kernel
def insert_block(keys: Array, distances: Floats, first_id: int) -> None:
    for query in range(len(keys)):
        insert_run(keys[query], distances[query], first_id)
