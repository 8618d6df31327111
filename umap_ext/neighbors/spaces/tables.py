"""Exact search among sparse rows: a block of queries becomes a dense table, and each row looks itself up."""

import numpy as np

from umap_ext.neighbors.spaces.base import search_in_tiles
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows, aligned_full
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.top_k import insert_block
from umap_ext.runtime.vectors import LANES, Lanes, absolute, load, splat, store

SQUARES, DIFFERENCES, SETS = range(3)  # the orders of Euclidean, Manhattan and Jaccard distance
BLOCK = 2 * LANES  # queries that meet a row together, one to a lane
SPARE = 8  # sums round in float32, so a few more rows go on to be scored exactly


def csr_arrays(rows: Rows) -> tuple[Array, Array, Floats]:
    return rows.indptr, rows.indices, rows.data


def search_by_tables(queries: Rows, rows: Rows, k: int, order: int) -> Ids:
    """Return at least the `k` nearest rows of each query."""

    def offer_rows(keys: Array, block: Rows, start: int, stop: int) -> None:
        # The table has a line for each column that the queries use; all others share line 0.
        line_of, used = np.zeros(block.shape[1], np.int32), np.unique(block.indices)
        line_of[used] = np.arange(1, len(used) + 1)
        table, sizes = aligned_full((len(used) + 1, BLOCK), 0, np.float32), np.zeros(BLOCK, np.float32)
        sizes[: len(keys)] = counts = np.diff(block.indptr)
        table[line_of[block.indices], np.repeat(np.arange(len(keys)), counts)] = (
            1 if order == SETS else block.data
        )
        scores = np.empty((stop - start, BLOCK), np.float32)
        _score_table(order, start, csr_arrays(rows), line_of, table, sizes, scores)
        insert_block(keys, np.ascontiguousarray(scores.T), start)

    return search_in_tiles(offer_rows, queries, rows.shape[0], k + SPARE, BLOCK, 2**15)


@inlined
def _term(order: int, value: np.float32, queries: Lanes) -> Lanes:
    """What a row's value adds to the distance that each query has from an empty row."""
    if order == SQUARES:
        return (value - queries * 2) * value
    return absolute(queries - value) - absolute(queries) if order == DIFFERENCES else queries


@kernel
def _score_table(
    order: int, first: int, rows: tuple[Array, ...], line_of: Ids, table: Floats, sizes: Floats, out: Floats
) -> None:
    """Write scores that order the rows as their distance from each query does."""
    starts, columns, values = rows
    for row in range(len(out)):
        low = high = splat(np.float32(0))
        start, stop = np.uint64(starts[first + row]), np.uint64(starts[first + row + 1])
        for entry in range(start, stop):
            line = line_of[np.uint64(columns[entry])] * BLOCK
            low += _term(order, values[entry], load(table, line))
            high += _term(order, values[entry], load(table, line + LANES))
        if order == SETS:  # the shared columns, over those of both; two empty rows have none
            size = np.float32(stop - start) + np.float32(1e-9)
            low, high = 1 - low / (load(sizes, 0) + size), 1 - high / (load(sizes, LANES) + size)
        store(out, row * BLOCK, low)
        store(out, row * BLOCK + LANES, high)
