"""Cells of rows coded in 8 bits, and the scan that meets queries with them.

Rows and queries are coded relative to the cell's own origin, each with its own scale. So the
error is a fixed small share of the distance to the cell, however clumped or skewed the data.
"""

from typing import NamedTuple

import numpy as np

from umap_ext.neighbors.backends.partition.products import GROUP, PANEL, multiply_tile
from umap_ext.neighbors.shortlists import insert, key_distance, make_key
from umap_ext.runtime.arrays import Array, Floats, Ids, aligned_empty, aligned_full, round_up
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import for_blocks, run_kernel, thread_count
from umap_ext.runtime.vectors import (
    LANES,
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

UNSIGNED = 128  # added to a query's codes, as the byte product wants one side unsigned
QUERY_BLOCK = 8192  # queries that share one reading of each cell, and stay in cache meanwhile


class Cells(NamedTuple):
    """Each cell is a run of panels; each panel holds PANEL rows side by side."""

    origins: Floats
    first_panels: Array
    members: Ids  # panels x PANEL, with -1 in unused places
    codes: Ids  # panels x words x PANEL, four bytes to a word
    corrections: Ids  # cancel UNSIGNED
    scales: Floats
    biases: Floats  # squared lengths plus penalties; infinite in unused places


def code_cells(
    rows: Floats, members: Ids, sizes: Array, origins: Floats, penalties: Floats | None = None
) -> Cells:
    """Code cells whose members are listed one cell after another. A penalty adds to a row's distances."""
    first_panels = np.concatenate([[0], np.cumsum(-(-sizes // PANEL))])
    shape = int(first_panels[-1]), PANEL
    placed = np.full(shape, -1, np.int32)
    gaps = first_panels[:-1] * PANEL - (np.cumsum(sizes) - sizes)
    placed.ravel()[np.arange(len(members)) + np.repeat(gaps, sizes)] = members
    cells = Cells(
        origins,
        first_panels,
        placed,
        aligned_empty((shape[0], -(-rows.shape[1] // 4), PANEL), np.int32),
        aligned_full(shape, 0, np.int32),
        aligned_full(shape, 0, np.float32),
        aligned_full(shape, np.inf, np.float32),
    )

    def code(start: int, stop: int) -> None:
        line = aligned_empty((round_up(rows.shape[1], LANES),), np.int8)
        _code_cells(start, stop, rows, cells, line, line.view(np.int32))

    run_kernel(code, len(sizes), (len(members) / len(sizes) + 1) * (20 + rows.shape[1] / 2))
    if penalties is not None:
        np.add(cells.biases, penalties[placed], out=cells.biases)
    return cells


def scan(
    queries: Floats, order: Ids, probes: Ids, cells: Cells, keys: Array, nearest_only: bool = False
) -> None:
    """Offer each query in `order` the members of its `probes`, which are cells or -1."""
    words = cells.codes.shape[1]

    def scan_block(start: int, stop: int) -> None:
        block = order[start:stop]
        ends, waiting = (
            np.zeros(len(cells.origins) + 1, np.int64),
            np.empty(len(block) * probes.shape[1], np.int32),
        )
        _queue_by_cell(block, probes, ends, waiting)
        codes = aligned_empty((GROUP * words + LANES,), np.int32)
        group = codes[: GROUP * words].reshape(GROUP, words)
        tile, hits = aligned_empty((GROUP, PANEL), np.int32), np.zeros((GROUP + 1, 2), np.int64)
        _scan(queries, waiting, ends, cells, keys, nearest_only, codes.view(np.uint8), group, tile, hits)

    fewest = 2**14 // (probes.shape[1] * words + 1) + 4 * GROUP
    for_blocks(scan_block, len(order), min(max(-(-len(order) // (4 * thread_count())), fewest), QUERY_BLOCK))


@inlined
def _code(row: Floats, origin: Floats, offset: int, out: Array) -> tuple[np.float32, np.float32, np.float32]:
    """Write a row's bytes, and return their unit, the squared length of the coded row and their sum."""
    reach = squares = total = splat(np.float32(0))
    for at in range(0, len(row), LANES):
        reach = maximum(reach, absolute(load_rest(row, at) - load_rest(origin, at)))
    unit = max(lane_max(reach), np.float32(1e-30)) * np.float32(1 / 127)
    per_unit = np.float32(1) / unit
    for at in range(0, len(row), LANES):
        steps = rounded((load_rest(row, at) - load_rest(origin, at)) * per_unit)
        squares += steps * steps
        total += steps
        store(out, at, to_ints(steps) + offset)
    return unit, lane_sum(squares) * unit * unit, lane_sum(total)


@kernel
def _code_cells(start: int, stop: int, rows: Floats, cells: Cells, line: Array, words: Ids) -> None:
    for cell in range(start, stop):
        for panel in range(cells.first_panels[cell], cells.first_panels[cell + 1]):
            for lane in range(PANEL):
                row = cells.members[panel, lane]
                if row >= 0:
                    unit, length, total = _code(rows[row], cells.origins[cell], 0, line)
                    cells.scales[panel, lane], cells.biases[panel, lane] = unit, length
                    cells.corrections[panel, lane] = -UNSIGNED * int(total)
                    for word in range(cells.codes.shape[1]):
                        cells.codes[panel, word, lane] = words[word]


@kernel
def _queue_by_cell(block: Ids, probes: Ids, ends: Array, waiting: Ids) -> None:
    """Sort the block's queries by the cells that they probe, leaving the end of each cell's run in `ends`."""
    for query in block:
        for cell in probes[query]:
            if cell >= 0:
                ends[cell + 1] += 1
    for cell in range(1, len(ends)):
        ends[cell] += ends[cell - 1]
    for query in block:
        for cell in probes[query]:
            if cell >= 0:
                waiting[ends[cell]] = query
                ends[cell] += 1


@kernel
def _scan(
    queries: Floats,
    waiting: Ids,
    ends: Array,
    cells: Cells,
    keys: Array,
    nearest_only: bool,
    code_bytes: Array,
    codes: Ids,
    tile: Ids,
    hits: Array,
) -> None:
    units, lengths, distances = scratch_floats(GROUP), scratch_floats(GROUP), scratch_floats(GROUP * PANEL)
    width = queries.shape[1]
    for cell in range(len(cells.origins)):
        for first in range(ends[cell - 1] if cell else 0, ends[cell], GROUP):
            group = waiting[first : min(first + GROUP, ends[cell])]
            for place in range(len(group)):
                out = code_bytes[4 * place * codes.shape[1] :]
                units[place], lengths[place], _ = _code(
                    queries[group[place]], cells.origins[cell], UNSIGNED, out
                )
            for query in waiting[first + len(group) : min(first + len(group) + GROUP, ends[-1])]:
                for at in range(0, keys.shape[1], 8):
                    prefetch(keys[query], at)
                for at in range(0, min(width, 512), LANES):
                    prefetch(queries[query], at)
            for panel in range(cells.first_panels[cell], cells.first_panels[cell + 1]):
                multiply_tile(codes, cells.codes[panel], cells.corrections[panel], tile)
                found = 0
                for place in range(len(group)):
                    at, factor = place * PANEL, units[place] * np.float32(-2)
                    low = to_floats(load(tile, at)) * factor * load(cells.scales[panel], 0)
                    high = to_floats(load(tile, at + LANES)) * factor * load(cells.scales[panel], LANES)
                    low += load(cells.biases[panel], 0) + lengths[place]
                    high += load(cells.biases[panel], LANES) + lengths[place]
                    store(distances, at, low)
                    store(distances, at + LANES, high)
                    limit = key_distance(keys[group[place], 0 if nearest_only else keys.shape[1] - 1])
                    if nearest_only:
                        limit = min(limit, -lane_max(maximum(0 - low, 0 - high)))
                    lanes = lanes_at_most(low, limit) | (lanes_at_most(high, limit) << LANES)
                    hits[found, 0], hits[found, 1] = lanes, place
                    found += lanes != 0
                # One loop over the hits of all queries, as every loop costs a mispredicted branch.
                hit = 0
                while hit < found:
                    lanes, place = hits[hit, 0], hits[hit, 1]
                    lane = lowest_bit(lanes)
                    insert(
                        keys[group[place]],
                        make_key(distances[place * PANEL + lane], cells.members[panel, lane]),
                    )
                    hits[hit, 0] = lanes & (lanes - 1)
                    hit += hits[hit, 0] == 0
