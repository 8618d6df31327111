"""Inverted lists of 8-bit residual codes, and the scan that compares queries with them.

Rows and queries are coded relative to the centroid of the list's cell, each with its own scale. So the
error is a fixed small share of the distance to the cell, however clumped or skewed the data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from umap_ext.data.lazy import DenseRows
from umap_ext.neighbors.backends.partition.products import (
    MAX_CODE,
    MAX_PRODUCT,
    NARROW_WIDTH,
    PANEL,
    TILE_ROWS,
    multiply_tile,
)
from umap_ext.runtime.arrays import Array, Floats, Ids, aligned_empty, aligned_full, round_up
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import for_blocks, run_kernel, thread_count
from umap_ext.runtime.top_k import insert, key_distance, make_key
from umap_ext.runtime.vectors import (
    LANES,
    Lanes,
    absolute,
    lane_max,
    lane_sum,
    lanes_at_most,
    load,
    load_rest,
    lowest_bit,
    maximum,
    prefetch,
    rounded,
    scratch_floats,
    splat,
    store,
    to_floats,
    to_ints,
)


class InvertedLists(NamedTuple):
    """Each list is a run of panels; each panel holds PANEL rows side by side."""

    centroids: Floats
    variances: Floats  # the mean squared length of a list's residuals
    first_panels: Array
    ids: Ids  # panels x PANEL, with -1 in unused places
    codes: Ids  # panels x words x PANEL, four bytes to a word
    corrections: Ids  # cancel the shift of a query's codes
    scales: Floats
    biases: Floats  # squared lengths plus penalties; infinite in unused places


class Batch(NamedTuple):
    """Stands for `rows[places]`."""

    rows: Floats
    places: Ids


def batch_of(rows: DenseRows, ids: Ids) -> Batch:
    """Read the rows `ids`, unless they are in an array already."""
    if isinstance(rows, np.ndarray):
        return Batch(rows, ids)
    return Batch(rows[ids], np.arange(len(ids), dtype=np.int32))


def encode(
    rows: DenseRows, ids: Ids, sizes: Array, centroids: Floats, penalties: Floats | None = None
) -> InvertedLists:
    """Code the rows `ids`, which come one list after another. A penalty adds to a row's distances."""
    first_panels, starts = (np.append(0, np.cumsum(counts)) for counts in (-(-sizes // PANEL), sizes))
    shape, width = (int(first_panels[-1]), PANEL), rows.shape[1]
    padded = np.full(shape, -1, np.int32)
    padded.ravel()[np.arange(len(ids)) + np.repeat((first_panels * PANEL - starts)[:-1], sizes)] = ids
    lists = InvertedLists(
        centroids,
        np.zeros(len(sizes), np.float32),
        first_panels,
        padded,
        aligned_empty((shape[0], -(-width // 4), PANEL), np.int32),
        aligned_full(shape, 0, np.int32),
        aligned_full(shape, 0, np.float32),
        aligned_full(shape, np.inf, np.float32),
    )

    def encode_block(start: int, stop: int) -> None:
        line = aligned_empty((round_up(width, LANES),), np.int8)
        for first in range(start, stop, step := 2**10 * len(sizes) // len(ids) + 1):  # few rows at a time
            last = min(first + step, stop)
            batch = batch_of(rows, ids[starts[first] : starts[last]])
            _encode_lists(first, last, *batch, lists, line, line.view(np.int32))

    run_kernel(encode_block, len(sizes), (len(ids) / len(sizes) + 1) * (20 + width / 2))
    np.divide(lists.variances, np.maximum(sizes, 1), out=lists.variances)
    if penalties is not None:
        np.add(lists.biases, penalties[padded], out=lists.biases)
    return lists


def for_batches(work: Callable[[Ids], None], order: Ids, width: int, list_count: int) -> None:
    """Share runs of `order` among the threads.

    A batch reads each list once. Small batches stay in cache; with many lists, sharing those matters more.
    """
    most = min(max(8 * list_count, 2**13), 2**16, 2**23 // width + 1)
    batches = round_up(-(-len(order) // most), thread_count())
    size = max(-(-len(order) // batches), 2**13 // width + 4 * TILE_ROWS)
    for_blocks(lambda start, stop: work(order[start:stop]), len(order), size)


def scan(queries: Batch, probes: Ids, lists: InvertedLists, keys: Array, nearest_only: bool = False) -> None:
    """Insert into each query's `keys` the rows of its `probes`, which are lists or -1."""
    ends, queue = np.zeros(len(lists.centroids) + 1, np.int64), np.empty(probes.size, np.uint32)
    _queue_by_list(np.ascontiguousarray(probes), ends, queue)
    words = lists.codes.shape[1]
    codes = aligned_empty((TILE_ROWS * words + LANES,), np.int32)
    group, tile = codes[:-LANES].reshape(TILE_ROWS, words), aligned_empty((TILE_ROWS, PANEL), np.int32)
    _scan(*queries, queue, ends, lists, keys, nearest_only, codes.view(np.uint8), group, tile)


@inlined
def _shift(width: int) -> int:
    """It is added to a query's codes, as the byte product wants one side unsigned."""
    return 128 if width <= NARROW_WIDTH else MAX_CODE + 1


@inlined
def _encode(
    row: Floats, centroid: Floats, shift: int, far: np.float32, residual: Floats, out: Array
) -> tuple[np.float32, np.float32, np.float32]:
    """Write the bytes of a row's residual, and return their unit, its squared length and their sum.

    The length is the coded row's, whose error cancels that of a product with a row nearby. Beyond
    `far` no row is nearby, and the true length is better. No product exceeds the greater squared length.
    """
    largest = true = splat(np.float32(0))
    for at in range(0, len(row), LANES):
        if at + LANES <= len(row):
            part = load(row, at) - load(centroid, at)
        else:
            part = load_rest(row, at) - load_rest(centroid, at)
        store(residual, at, part)
        largest, true = maximum(largest, absolute(part)), true + part * part
    length, wide = lane_sum(true), len(row) > NARROW_WIDTH
    unit = max(lane_max(largest), np.float32(1e-30)) * np.float32(1 / MAX_CODE if wide else 1 / 127)
    if wide:
        room = np.float32(0.98 * MAX_PRODUCT - len(row) / 12)  # rounding adds to the length
        unit = max(unit, np.sqrt(length / room))
    while True:
        per_unit, coded, total = np.float32(1) / unit, splat(np.float32(0)), splat(np.float32(0))
        for at in range(0, len(row), LANES):
            steps = rounded(load(residual, at) * per_unit)
            coded += steps * steps
            total += steps
            store(out, at, to_ints(steps) + shift)
        if not (wide and lane_sum(coded) > MAX_PRODUCT):
            return unit, length if length > far else lane_sum(coded) * unit * unit, lane_sum(total)
        unit *= np.float32(1.03)


@kernel
def _encode_lists(
    start: int, stop: int, rows: Floats, places: Ids, lists: InvertedLists, line: Array, words: Ids
) -> None:
    residual, done = scratch_floats(len(line)), 0
    for cell in range(start, stop):
        centroid = lists.centroids[cell]
        for panel in range(lists.first_panels[cell], lists.first_panels[cell + 1]):
            for lane in range(PANEL):
                if lists.ids[panel, lane] >= 0:
                    for at in range(0, min(rows.shape[1], 512), LANES):
                        prefetch(rows[places[min(done + 4, len(places) - 1)]], at)
                    row, done = rows[places[done]], done + 1
                    unit, length, total = _encode(row, centroid, 0, np.float32(np.inf), residual, line)
                    lists.variances[cell] += length
                    lists.scales[panel, lane], lists.biases[panel, lane] = unit, length
                    lists.corrections[panel, lane] = -_shift(rows.shape[1]) * int(total)
                    for word in range(lists.codes.shape[1]):
                        lists.codes[panel, word, lane] = words[word]


@kernel
def _queue_by_list(probes: Ids, ends: Array, queue: Array) -> None:
    """Sort the queries by the lists that they probe, leaving the end of each list's run in `ends`."""
    for cell in probes.flat:
        if cell >= 0:
            ends[cell + 1] += 1
    for at in range(1, len(ends)):
        ends[at] += ends[at - 1]
    for query in range(len(probes)):
        for cell in probes[query]:
            if cell >= 0:
                queue[ends[cell]] = query
                ends[cell] += 1


@inlined
def _distances(
    tile: Ids, at: int, factor: np.float32, scales: Lanes, biases: Lanes, length: np.float32
) -> Lanes:
    return to_floats(load(tile, at)) * scales * factor + (biases + length)


@kernel
def _scan(
    queries: Floats,
    places: Ids,
    queue: Array,
    ends: Array,
    lists: InvertedLists,
    keys: Array,
    nearest_only: bool,
    code_bytes: Array,
    codes: Ids,
    tile: Ids,
) -> None:
    factors, lengths, limits = scratch_floats(TILE_ROWS), scratch_floats(TILE_ROWS), scratch_floats(TILE_ROWS)
    residual, shift = scratch_floats(queries.shape[1] + LANES), _shift(queries.shape[1])
    distances, last = scratch_floats(PANEL), 0 if nearest_only else keys.shape[1] - 1
    for cell in range(len(lists.centroids)):
        centroid, far = lists.centroids[cell], lists.variances[cell] * np.float32(4)
        for first in range(ends[cell - 1] if cell else 0, ends[cell], TILE_ROWS):
            group = queue[first : min(first + TILE_ROWS, ends[cell])]
            for place in range(len(group)):
                row, out = queries[places[group[place]]], code_bytes[4 * place * codes.shape[1] :]
                unit, lengths[place], _ = _encode(row, centroid, shift, far, residual, out)
                factors[place], limits[place] = unit * np.float32(-2), key_distance(keys[group[place], last])
            for query in queue[first + len(group) : min(first + len(group) + TILE_ROWS, ends[-1])]:
                for at in range(0, keys.shape[1], 8):
                    prefetch(keys[query], at)
                for at in range(0, min(queries.shape[1], 512), LANES):
                    prefetch(queries[places[query]], at)
            for panel in range(np.uint64(lists.first_panels[cell]), np.uint64(lists.first_panels[cell + 1])):
                multiply_tile(codes, lists.codes[panel], lists.corrections[panel], tile)
                low_scales, high_scales = load(lists.scales[panel], 0), load(lists.scales[panel], LANES)
                low_biases, high_biases = load(lists.biases[panel], 0), load(lists.biases[panel], LANES)
                ids = lists.ids[panel]
                for place in range(len(group)):
                    factor, length, limit = factors[place], lengths[place], limits[place]
                    low = _distances(tile, place * PANEL, factor, low_scales, low_biases, length)
                    high = _distances(tile, place * PANEL + LANES, factor, high_scales, high_biases, length)
                    if nearest_only:
                        limit = min(limit, -lane_max(maximum(0 - low, 0 - high)))
                    lanes = lanes_at_most(low, limit) | (lanes_at_most(high, limit) << LANES)
                    if lanes:
                        store(distances, 0, low)
                        store(distances, LANES, high)
                        best = keys[group[place]]
                        while lanes:
                            lane = np.uint64(lowest_bit(lanes))
                            insert(best, make_key(distances[lane], ids[lane]))
                            lanes &= lanes - 1
                        limits[place] = key_distance(best[last])
