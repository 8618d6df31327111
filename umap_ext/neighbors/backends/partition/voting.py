"""Choose the next cells to probe: those that hold the neighbours of a query's neighbours.

This is NN-descent with a cell in place of a row. Fetching a query costs about as much as meeting it
with a whole cell, and the votes find the cells that no centre points to.
"""

import functools

import numpy as np

from umap_ext.neighbors.backends.partition.history import was_probed
from umap_ext.runtime.arrays import Array, Ids, aligned_empty
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import for_blocks, run_kernel
from umap_ext.runtime.top_k import EMPTY, empty_top_k, insert, key_ids, make_key
from umap_ext.runtime.vectors import lanes_at_most, load, prefetch

BALLOT = 16  # cells that each neighbour votes for: one cache line
VOTERS = 32  # nearest neighbours that vote
SUITORS = 8
WAVE = 2**18  # rows whose offers are held at once
SUITOR_VOTES = 3  # for its own cell, which is sure to hold a neighbour


def ballots(keys: Array, cell_of: Ids) -> Array:
    """Return the cells of each row's nearest rows. An unfilled place votes for the row's own."""
    out = aligned_empty((len(keys), BALLOT), np.int32)
    run_kernel(_fill_ballots, len(keys), 2 * BALLOT, keys, cell_of, out)
    return out


def find_suitors(keys: Array, order: Ids) -> Ids:
    """Return for each row the nearest rows that list it and belong on its list, but are not there."""
    suitors, limits = empty_top_k(len(keys), SUITORS), keys[:, -1].copy()

    def propose(wave: Ids, start: int, stop: int) -> Array:
        offers = np.empty(((stop - start) * keys.shape[1], 2), np.int64)
        return offers[: _propose(wave[start:stop], keys, limits, offers)].copy()

    for wave in np.array_split(order, len(order) // WAVE + 1):
        for offers in for_blocks(functools.partial(propose, wave), len(wave), 2**16 // keys.shape[1]):
            _accept(offers, suitors)
    return key_ids(suitors)


def elect(
    keys: Array, suitors: Ids, order: Ids, votes: Ids, probed: Array, cell_count: int, count: int, quorum: int
) -> Ids:
    """Return for each query up to `count` cells not yet probed, each with at least `quorum` votes."""
    out = np.empty((len(keys), count), np.int32)

    def elect_block(start: int, stop: int) -> None:
        tally, named = np.zeros(cell_count, np.int32), np.empty((VOTERS + SUITORS) * (BALLOT + 1), np.uint32)
        best = empty_top_k(1, count)[0]
        _elect(order[start:stop], keys, suitors, votes, probed, quorum, tally, named, best, out)

    run_kernel(elect_block, len(order), 2 * min(keys.shape[1], VOTERS) * BALLOT)
    return out


@kernel
def _fill_ballots(start: int, stop: int, keys: Array, cell_of: Ids, out: Ids) -> None:
    for row in range(start, stop):
        for place in range(BALLOT):
            neighbor = np.int32(keys[row, min(place, keys.shape[1] - 1)])
            out[row, place] = cell_of[neighbor if neighbor >= 0 else row]


@kernel
def _propose(block: Ids, keys: Array, limits: Array, offers: Array) -> int:
    count = 0
    for number in range(len(block)):
        for at in range(0, keys.shape[1], 8):
            prefetch(keys[block[min(number + 4, len(block) - 1)]], at)
        for key in keys[block[min(number + 2, len(block) - 1)]]:
            prefetch(limits, key & 0x7FFFFFFF)
        for key in keys[block[number]]:  # no branch, so that the loads overlap
            wooed = min(key & 0xFFFFFFFF, len(keys) - 1)
            offers[count, 0], offers[count, 1] = wooed, (key & ~0xFFFFFFFF) | block[number]
            count += key < limits[wooed]
    kept = 0
    for offer in range(count):
        prefetch(keys[offers[min(offer + 8, count - 1), 0]], 0)
        listed, missing = keys[offers[offer, 0]], -1
        for at in range(0, len(listed), 8):
            differences = (load(listed, at) - offers[offer, 1]) << 32  # zero where the ids agree
            missing &= ~(lanes_at_most(differences, 0) & lanes_at_most(0, differences))
        offers[kept, 0], offers[kept, 1] = offers[offer, 0], offers[offer, 1]
        kept += missing == -1
    return kept


@kernel
def _accept(offers: Array, suitors: Array) -> None:
    for offer in range(len(offers)):
        insert(suitors[offers[offer, 0]], offers[offer, 1])


@inlined
def _vote(cell: np.uint32, weight: int, tally: Ids, named: Array, count: int) -> int:
    named[np.uint64(count)] = cell
    count += tally[cell] == 0
    tally[cell] += weight
    return count


@kernel
def _elect(
    block: Ids,
    keys: Array,
    suitors: Ids,
    votes: Ids,
    probed: Array,
    quorum: int,
    tally: Ids,
    named: Array,
    best: Array,
    out: Ids,
) -> None:
    for number in range(len(block)):
        query, count = block[number], 0
        following, later = block[min(number + 1, len(block) - 1)], block[min(number + 3, len(block) - 1)]
        for key in keys[following, :VOTERS]:
            prefetch(votes, (key & 0x7FFFFFFF) * BALLOT)
        for at in range(0, max(min(keys.shape[1], VOTERS), probed.shape[1]), 8):
            prefetch(keys[later], at)
            prefetch(probed[later], at)
        prefetch(suitors[later], 0)
        for key in keys[query, :VOTERS]:
            if key != EMPTY:
                for place in range(BALLOT):
                    count = _vote(np.uint32(votes[key & 0x7FFFFFFF, place]), 1, tally, named, count)
        for suitor in suitors[query]:
            if suitor >= 0:
                for place in range(BALLOT):
                    count = _vote(
                        np.uint32(votes[suitor, place]), 1 if place else SUITOR_VOTES, tally, named, count
                    )
        for place in range(len(best)):
            best[place] = EMPTY
        for cell in named[:count]:
            if (tally[cell] >= quorum) & ~was_probed(probed[query], cell):
                insert(best, make_key(-tally[cell], cell))
            tally[cell] = 0
        for place in range(out.shape[1]):
            out[query, place] = best[place]
