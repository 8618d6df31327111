"""Choose the next cells to probe: those that hold the neighbours of a query's neighbours.

This is NN-descent with a cell in place of a row. Fetching a query costs about as much as meeting it
with a whole cell, and the votes find the cells that no centre points to.
"""

import numpy as np

from umap_ext.neighbors.shortlists import EMPTY, empty_shortlists, insert, make_key
from umap_ext.runtime.arrays import Array, Ids
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.vectors import prefetch

BALLOT = 16  # cells that each neighbour votes for: one cache line


def ballots(keys: Array, cell_of: Ids) -> Ids:
    """Return the cells of each row's nearest rows. An unfilled place votes for the row's own."""
    out = np.empty((len(keys), BALLOT), np.int32)
    run_kernel(_fill_ballots, len(keys), 2 * BALLOT, keys, cell_of, out)
    return out


def elect(keys: Array, order: Ids, votes: Ids, probed: Ids, cell_count: int, count: int, quorum: int) -> Ids:
    """Return for each query up to `count` cells not yet probed, each with at least `quorum` votes."""
    out = np.full((len(keys), count), -1, np.int32)

    def elect_block(start: int, stop: int) -> None:
        tally, named = np.zeros(cell_count + 1, np.int32), np.empty(keys.shape[1] * BALLOT + 1, np.int32)
        _elect(
            order[start:stop], keys, votes, probed, quorum, tally, named, empty_shortlists(1, count)[0], out
        )

    run_kernel(elect_block, len(order), keys.shape[1] * BALLOT)
    return out


@kernel
def _fill_ballots(start: int, stop: int, keys: Array, cell_of: Ids, out: Ids) -> None:
    for row in range(start, stop):
        for place in range(BALLOT):
            neighbor = np.int32(keys[row, min(place, keys.shape[1] - 1)])
            out[row, place] = cell_of[neighbor if neighbor >= 0 else row]


@kernel
def _elect(
    block: Ids,
    keys: Array,
    votes: Ids,
    probed: Ids,
    quorum: int,
    tally: Ids,
    named: Ids,
    best: Array,
    out: Ids,
) -> None:
    for number in range(len(block)):
        query, count = block[number], 0
        for key in keys[block[min(number + 1, len(block) - 1)]]:
            prefetch(votes, (key & 0x7FFFFFFF) * BALLOT)
        for at in range(0, keys.shape[1], 8):
            prefetch(keys[block[min(number + 3, len(block) - 1)]], at)
        prefetch(probed[block[min(number + 1, len(block) - 1)]], 0)
        for key in keys[query]:
            if key != EMPTY:
                for cell in votes[np.int32(key)]:
                    named[count] = cell
                    count += tally[np.uint32(cell)] == 0
                    tally[np.uint32(cell)] += 1
        for cell in probed[query]:
            tally[cell] = 0  # -1 clears the spare last entry
        for place in range(len(best)):
            best[place] = EMPTY
        for cell in named[:count]:
            if tally[cell] >= quorum:
                insert(best, make_key(-tally[cell], cell))
            tally[cell] = 0
        for place in range(out.shape[1]):
            out[query, place] = best[place]
