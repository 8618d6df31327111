"""Cells of rows coded in 8 bits, and the scan that meets queries with them.

Rows and queries are coded relative to the cell's own origin, each with its own scale. So the
error is a fixed small share of the distance to the cell, however clumped or skewed the data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from umap_ext.neighbors.backends.partition.products import (
    GROUP,
    NARROW,
    PANEL,
    WIDE_CODE,
    WIDE_PRODUCT,
    multiply_tile,
)
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows, aligned_empty, aligned_full, round_up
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

CELLS_READ = 8  # at a time, from rows that are not an array


class Cells(NamedTuple):
    """Each cell is a run of panels; each panel holds PANEL rows side by side."""

    origins: Floats
    spreads: Floats  # the mean squared distance of a cell's members from its origin
    first_panels: Array
    members: Ids  # panels x PANEL, with -1 in unused places
    codes: Ids  # panels x words x PANEL, four bytes to a word
    corrections: Ids  # cancel the shift of a query's codes
    scales: Floats
    biases: Floats  # squared lengths plus penalties; infinite in unused places


def code_cells(
    rows: Rows, members: Ids, sizes: Array, origins: Floats, penalties: Floats | None = None
) -> Cells:
    """Code cells whose members are listed one cell after another. A penalty adds to a row's distances."""
    first_panels = np.concatenate([[0], np.cumsum(-(-sizes // PANEL))])
    shape = int(first_panels[-1]), PANEL
    placed = np.full(shape, -1, np.int32)
    gaps = first_panels[:-1] * PANEL - (np.cumsum(sizes) - sizes)
    placed.ravel()[np.arange(len(members)) + np.repeat(gaps, sizes)] = members
    cells = Cells(
        origins,
        np.zeros(len(sizes), np.float32),
        first_panels,
        placed,
        aligned_empty((shape[0], -(-rows.shape[1] // 4), PANEL), np.int32),
        aligned_full(shape, 0, np.int32),
        aligned_full(shape, 0, np.float32),
        aligned_full(shape, np.inf, np.float32),
    )

    def code(start: int, stop: int) -> None:
        line = aligned_empty((round_up(rows.shape[1], LANES),), np.int8)
        if isinstance(rows, np.ndarray):
            _code_cells(start, stop, rows, cells, line, line.view(np.int32))
            return
        for first in range(start, stop, CELLS_READ):
            part, ids = _renumbered(cells, first, min(first + CELLS_READ, stop))
            _code_cells(0, len(part.origins), rows[ids], part, line, line.view(np.int32))

    run_kernel(code, len(sizes), (len(members) / len(sizes) + 1) * (20 + rows.shape[1] / 2))
    np.divide(cells.spreads, np.maximum(sizes, 1), out=cells.spreads)
    if penalties is not None:
        np.add(cells.biases, penalties[placed], out=cells.biases)
    return cells


def _renumbered(cells: Cells, start: int, stop: int) -> tuple[Cells, Ids]:
    """Return a view of some cells in which members count from 0, and the rows that those are."""
    panels = cells.first_panels[start : stop + 1]
    members = cells.members[run := slice(panels[0], panels[-1])]
    coded: list[Array] = [array[run] for array in cells[4:]]
    used = members >= 0
    numbers = np.where(used, np.cumsum(used, dtype=np.int32).reshape(used.shape) - 1, members)
    part = Cells(cells.origins[start:stop], cells.spreads[start:stop], panels - panels[0], numbers, *coded)
    return part, members[used]


def for_batches(work: Callable[[Ids], None], order: Ids, width: int, cell_count: int) -> None:
    """Share out runs of `order`. With more cells, it takes longer runs for queries to share them."""
    most = min(np.clip(4 * cell_count, 2**13, 2**16), 2**23 // width + 1)
    batches = round_up(-(-len(order) // most), thread_count())
    for_blocks(lambda start, stop: work(order[start:stop]), len(order), -(-len(order) // batches))


def scan(
    queries: Floats, order: Ids, probes: Ids, cells: Cells, keys: Array, nearest_only: bool = False
) -> None:
    """Offer each query in `order` the members of its `probes`, which are cells or -1."""
    words = cells.codes.shape[1]

    def scan_block(start: int, stop: int) -> None:
        block = order[start:stop]
        ends = np.zeros(len(cells.origins) + 1, np.int64)
        waiting = np.empty(len(block) * probes.shape[1], np.uint32)
        _queue_by_cell(block, probes, ends, waiting)
        codes = aligned_empty((GROUP * words + LANES,), np.int32)
        group = codes[: GROUP * words].reshape(GROUP, words)
        tile, code_bytes = aligned_empty((GROUP, PANEL), np.int32), codes.view(np.uint8)
        _scan(queries, waiting, ends, cells, keys, nearest_only, code_bytes, group, tile)

    # A block reads each cell once. Small blocks stay in cache; with many cells, sharing them matters more.
    fewest = 2**14 // (probes.shape[1] * words + 1) + 4 * GROUP
    most = np.clip(8 * len(cells.origins), 2**13, 2**17)
    blocks = round_up(max(-(-len(order) // most), 2), thread_count())
    for_blocks(scan_block, len(order), max(-(-len(order) // blocks), fewest))


@inlined
def _shift(width: int) -> int:
    """It is added to a query's codes, as the byte product wants one side unsigned."""
    return 128 if width <= NARROW else WIDE_CODE + 1


@inlined
def _code(
    row: Floats, origin: Floats, offset: int, far: np.float32, offsets: Floats, out: Array
) -> tuple[np.float32, np.float32, np.float32]:
    """Write a row's bytes, and return their unit, the row's squared length and their sum.

    The length is the coded row's, whose error cancels that of a product with a row nearby. Beyond
    `far` no member is nearby, and the true length is better. No product exceeds the greater squared length.
    """
    reach = true = splat(np.float32(0))
    for at in range(0, len(row), LANES):
        if at + LANES <= len(row):
            part = load(row, at) - load(origin, at)
        else:
            part = load_rest(row, at) - load_rest(origin, at)
        store(offsets, at, part)
        reach, true = maximum(reach, absolute(part)), true + part * part
    length, wide = lane_sum(true), len(row) > NARROW
    unit = max(lane_max(reach), np.float32(1e-30)) * np.float32(1 / WIDE_CODE if wide else 1 / 127)
    if wide:
        room = np.float32(0.98 * WIDE_PRODUCT - len(row) / 12)  # rounding adds to the length
        unit = max(unit, np.sqrt(length / room))
    while True:
        per_unit, coded, total = np.float32(1) / unit, splat(np.float32(0)), splat(np.float32(0))
        for at in range(0, len(row), LANES):
            steps = rounded(load(offsets, at) * per_unit)
            coded += steps * steps
            total += steps
            store(out, at, to_ints(steps) + offset)
        if not (wide and lane_sum(coded) > WIDE_PRODUCT):
            return unit, length if length > far else lane_sum(coded) * unit * unit, lane_sum(total)
        unit *= np.float32(1.03)


@kernel
def _code_cells(start: int, stop: int, rows: Floats, cells: Cells, line: Array, words: Ids) -> None:
    offsets = scratch_floats(len(line))
    for cell in range(start, stop):
        for panel in range(cells.first_panels[cell], cells.first_panels[cell + 1]):
            for lane in range(PANEL):
                row, soon = cells.members[panel, lane], cells.members[panel, min(lane + 4, PANEL - 1)]
                for at in range(0, min(rows.shape[1], 512), LANES):
                    prefetch(rows[soon], at)
                if row >= 0:
                    unit, length, total = _code(
                        rows[row], cells.origins[cell], 0, np.float32(np.inf), offsets, line
                    )
                    cells.spreads[cell] += length
                    cells.scales[panel, lane], cells.biases[panel, lane] = unit, length
                    cells.corrections[panel, lane] = -_shift(rows.shape[1]) * int(total)
                    for word in range(cells.codes.shape[1]):
                        cells.codes[panel, word, lane] = words[word]


@kernel
def _queue_by_cell(block: Ids, probes: Ids, ends: Array, waiting: Array) -> None:
    """Sort the block's queries by the cells that they probe, leaving the end of each cell's run in `ends`."""
    for number in range(len(block)):
        prefetch(probes[block[min(number + 12, len(block) - 1)]], 0)
        for cell in probes[block[number]]:
            if cell >= 0:
                ends[cell + 1] += 1
    for cell in range(1, len(ends)):
        ends[cell] += ends[cell - 1]
    for query in block:
        for cell in probes[query]:
            if cell >= 0:
                waiting[ends[cell]] = query
                ends[cell] += 1


@inlined
def _distances(
    tile: Ids, at: int, factor: np.float32, scales: Lanes, biases: Lanes, length: np.float32
) -> Lanes:
    return to_floats(load(tile, at)) * scales * factor + (biases + length)


@kernel
def _scan(
    queries: Floats,
    waiting: Array,
    ends: Array,
    cells: Cells,
    keys: Array,
    nearest_only: bool,
    code_bytes: Array,
    codes: Ids,
    tile: Ids,
) -> None:
    factors, lengths, limits = scratch_floats(GROUP), scratch_floats(GROUP), scratch_floats(GROUP)
    offsets, shift = scratch_floats(queries.shape[1] + LANES), _shift(queries.shape[1])
    distances, last = scratch_floats(PANEL), 0 if nearest_only else keys.shape[1] - 1
    for cell in range(len(cells.origins)):
        origin, far = cells.origins[cell], cells.spreads[cell] * np.float32(4)
        for first in range(ends[cell - 1] if cell else 0, ends[cell], GROUP):
            group = waiting[first : min(first + GROUP, ends[cell])]
            for place in range(len(group)):
                out = code_bytes[4 * place * codes.shape[1] :]
                unit, lengths[place], _ = _code(queries[group[place]], origin, shift, far, offsets, out)
                factors[place], limits[place] = unit * np.float32(-2), key_distance(keys[group[place], last])
            for query in waiting[first + len(group) : min(first + len(group) + GROUP, ends[-1])]:
                for at in range(0, keys.shape[1], 8):
                    prefetch(keys[query], at)
                for at in range(0, min(queries.shape[1], 512), LANES):
                    prefetch(queries[query], at)
            for panel in range(np.uint64(cells.first_panels[cell]), np.uint64(cells.first_panels[cell + 1])):
                multiply_tile(codes, cells.codes[panel], cells.corrections[panel], tile)
                low_scales, high_scales = load(cells.scales[panel], 0), load(cells.scales[panel], LANES)
                low_biases, high_biases = load(cells.biases[panel], 0), load(cells.biases[panel], LANES)
                members = cells.members[panel]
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
                        shortlist = keys[group[place]]
                        while lanes:
                            lane = np.uint64(lowest_bit(lanes))
                            insert(shortlist, make_key(distances[lane], members[lane]))
                            lanes &= lanes - 1
                        limits[place] = key_distance(shortlist[last])
