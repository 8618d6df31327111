"""NN-descent with cells in place of rows: a query probes the cells that hold its neighbours' neighbours.

Fetching a query costs about as much as comparing it with a whole cell, and the neighbours lead to
cells that no centroid points to.
"""

import functools

import numpy as np

from umap_ext.neighbors.tuning import REVERSE_NEIGHBORS, SAMPLED_NEIGHBORS
from umap_ext.runtime.arrays import Array, Ids, aligned_empty
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import for_blocks, run_kernel
from umap_ext.runtime.top_k import EMPTY, empty_top_k, insert, key_ids, make_key
from umap_ext.runtime.vectors import lanes_at_most, load, prefetch

NEIGHBOR_CELLS = 16  # stored for each row: one cache line
VISITED_SLOTS = 2048  # more cells share slots, and now and then one is skipped that was never probed
REVERSED_AT_ONCE = 2**18  # rows


def cells_of_neighbors(keys: Array, cell_of: Ids) -> Ids:
    """Return the cells of each row's nearest rows. An unfilled place gets the row's own."""
    out = aligned_empty((len(keys), NEIGHBOR_CELLS), np.int32)
    run_kernel(_cells_of_neighbors, len(keys), 2 * NEIGHBOR_CELLS, keys, cell_of, out)
    return out


def find_reverse_neighbors(keys: Array, order: Ids) -> Ids:
    """Return for each row the nearest rows that list it and belong on its list, but are not there."""
    reverse, limits = empty_top_k(len(keys), REVERSE_NEIGHBORS), keys[:, -1].copy()

    def reversed_edges(ids: Ids, start: int, stop: int) -> Array:
        edges = np.empty(((stop - start) * keys.shape[1], 2), np.int64)
        return edges[: _reverse_edges(ids[start:stop], keys, limits, edges)].copy()

    for ids in np.array_split(order, len(order) // REVERSED_AT_ONCE + 1):
        for edges in for_blocks(functools.partial(reversed_edges, ids), len(ids), 2**16 // keys.shape[1]):
            _insert_edges(edges, reverse)
    return key_ids(reverse)


def most_frequent_cells(
    keys: Array, reverse: Ids, visited: Ids, neighbor_cells: Ids, cell_count: int, nprobe: int, min_count: int
) -> Ids:
    """Return for each query the unvisited cells with most of its neighbours' neighbours, or -1."""
    best, counts = empty_top_k(len(keys), nprobe), np.zeros(cell_count, np.int32)
    seen = np.empty((SAMPLED_NEIGHBORS + REVERSE_NEIGHBORS) * NEIGHBOR_CELLS + 1, np.uint32)
    _count_cells(keys, reverse, visited, neighbor_cells, min_count, counts, seen, _unmarked(), best)
    return key_ids(best[:, :nprobe])


def unvisited(visited: Ids, cells: Ids, count: int) -> Ids:
    """Return the first `count` different ones of each query's `cells` that it has not visited, or -1."""
    out = np.full((len(cells), count), -1, np.int32)
    _unvisited(visited, cells, _unmarked(), out)
    return out


def _unmarked() -> Ids:
    """For each slot, the last query that visited it. One more takes the marks of -1."""
    return np.full(VISITED_SLOTS + 1, -1, np.int32)


@kernel
def _unvisited(visited: Ids, cells: Ids, marks: Ids, out: Ids) -> None:
    for query in range(len(cells)):
        for slot in visited[query]:
            marks[slot] = query
        chosen = 0
        for cell in cells[query]:
            if cell >= 0 and chosen < out.shape[1] and marks[cell % VISITED_SLOTS] != query:
                marks[cell % VISITED_SLOTS], out[query, chosen] = query, cell
                chosen += 1


@kernel
def _cells_of_neighbors(start: int, stop: int, keys: Array, cell_of: Ids, out: Ids) -> None:
    for row in range(start, stop):
        for place in range(NEIGHBOR_CELLS):
            neighbor = np.int32(keys[row, min(place, keys.shape[1] - 1)])
            out[row, place] = cell_of[neighbor if neighbor >= 0 else row]


@kernel
def _reverse_edges(block: Ids, keys: Array, limits: Array, edges: Array) -> int:
    """Write each edge that its target lacks as that target and a key, and return their number."""
    count = 0
    for number in range(len(block)):
        for at in range(0, keys.shape[1], 8):
            prefetch(keys[block[min(number + 4, len(block) - 1)]], at)
        for key in keys[block[min(number + 2, len(block) - 1)]]:
            prefetch(limits, key & 0x7FFFFFFF)
        for key in keys[block[number]]:  # no branch, so that the loads overlap
            target = min(key & 0xFFFFFFFF, len(keys) - 1)
            edges[count, 0], edges[count, 1] = target, (key & ~0xFFFFFFFF) | block[number]
            count += key < limits[target]
    kept = 0
    for edge in range(count):
        prefetch(keys[edges[min(edge + 8, count - 1), 0]], 0)
        listed, missing = keys[edges[edge, 0]], -1
        for at in range(0, len(listed), 8):
            differences = (load(listed, at) - edges[edge, 1]) << 32  # zero where the ids agree
            missing &= ~(lanes_at_most(differences, 0) & lanes_at_most(0, differences))
        edges[kept, 0], edges[kept, 1] = edges[edge, 0], edges[edge, 1]
        kept += missing == -1
    return kept


@kernel
def _insert_edges(edges: Array, keys: Array) -> None:
    for edge in range(len(edges)):
        insert(keys[edges[edge, 0]], edges[edge, 1])


@inlined
def _count(cells: Ids, counts: Ids, seen: Array, distinct: int) -> int:
    for place in range(NEIGHBOR_CELLS):
        seen[np.uint64(distinct)] = cell = np.uint32(cells[place])
        distinct += counts[cell] == 0
        counts[cell] += 1
    return distinct


@kernel
def _count_cells(
    keys: Array,
    reverse: Ids,
    visited: Ids,
    neighbor_cells: Ids,
    min_count: int,
    counts: Ids,
    seen: Array,
    marks: Ids,
    best: Array,
) -> None:
    for query in range(len(keys)):
        for key in keys[min(query + 1, len(keys) - 1), :SAMPLED_NEIGHBORS]:
            prefetch(neighbor_cells, (key & 0x7FFFFFFF) * NEIGHBOR_CELLS)
        for slot in visited[query]:
            marks[slot] = query
        distinct = 0
        for key in keys[query, :SAMPLED_NEIGHBORS]:
            if key != EMPTY:
                distinct = _count(neighbor_cells[key & 0x7FFFFFFF], counts, seen, distinct)
        for row in reverse[query]:
            if row >= 0:
                distinct = _count(neighbor_cells[row], counts, seen, distinct)
        for cell in seen[:distinct]:
            if (counts[cell] >= min_count) & (marks[cell & (VISITED_SLOTS - 1)] != query):
                insert(best[query], make_key(-counts[cell], cell))
            counts[cell] = 0
