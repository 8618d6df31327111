"""One pass over pairs of rows, which gathers what every score needs and keeps no pair."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from umap_ext.metrics.pairwise import Pairwise
from umap_ext.metrics.ranks import list_nearest, rank_excess
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.jit import kernel, summing
from umap_ext.runtime.threads import for_blocks, serial_blas, thread_count
from umap_ext.runtime.top_k import empty_top_k, key_ids

IN_MEMORY = 2**27  # scores that all threads together hold at once
IN_CACHE = 2**17  # scores that a thread works through at once
BLOCK_WORK = 5e10  # multiplications in a block, which keeps Ctrl-C prompt
LONGEST_BLOCK = 512


class Sweep(NamedTuple):
    """A line for each row that was scored. What was not asked for stays 0."""

    neighbors: Ids  # its k nearest in the data
    intrusions: Array  # how far the data rank of each map neighbour exceeds k
    extrusions: Array  # how far the map rank of each data neighbour exceeds k
    moments: Array  # sums over other rows of D, d, D^2, d^2 and D d: distances in the data and on the map


@serial_blas
def sweep(data: Pairwise, shown: Pairwise, ids: Ids, map_neighbors: Ids, wanted: Collection[str]) -> Sweep:
    """Fill the `wanted` fields of a `Sweep` for rows `ids`."""
    shape = map_neighbors.shape
    out = Sweep(np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape), np.zeros((len(ids), 5)))
    size, k = max(IN_CACHE // data.count, 1), shape[1]

    def visit(part: slice, lines: Floats) -> None:
        own = ids[part]
        selves = np.arange(len(own)), own
        if "moments" in wanted or "extrusions" in wanted:
            map_lines = shown.lines(own)
        if "moments" in wanted:
            lines[selves] = 0
            _add_moments(data.distances(lines), shown.distances(map_lines), out.moments[part])
        lines[selves] = np.inf
        if "intrusions" in wanted:
            rank_excess(lines, own, data.source, map_neighbors[part], out.intrusions[part])
        if "neighbors" in wanted or "extrusions" in wanted:
            keys = empty_top_k(len(own), k)
            list_nearest(lines, own, data.source, k, keys)
            out.neighbors[part] = key_ids(keys[:, :k])
        if "extrusions" in wanted:
            map_lines[selves] = np.inf
            rank_excess(map_lines, own, shown.source, out.neighbors[part], out.extrusions[part])

    def visit_block(start: int, stop: int) -> None:
        for at, lines in zip(range(start, stop, size), data.in_parts(ids[start:stop], size), strict=True):
            visit(slice(at, at + len(lines)), lines)

    longest = min(IN_MEMORY / thread_count(), BLOCK_WORK / (data.cost + 1)) / data.count
    # Blocks of one length, as many for each thread, so that none is left to finish alone.
    blocks = thread_count() * np.ceil(len(ids) / min(longest, LONGEST_BLOCK) / thread_count())
    for_blocks(visit_block, len(ids), np.ceil(len(ids) / blocks))
    return out


@summing
def _line_moments(in_data: Floats, on_map: Floats) -> tuple[float, float, float, float, float]:
    data_sum = map_sum = data_squares = map_squares = products = 0.0
    for row in range(len(in_data)):
        far, shown = np.float64(in_data[row]), np.float64(on_map[row])
        data_sum += far
        map_sum += shown
        data_squares += far * far
        map_squares += shown * shown
        products += far * shown
    return data_sum, map_sum, data_squares, map_squares, products


@kernel
def _add_moments(in_data: Floats, on_map: Floats, out: Array) -> None:
    for query in range(len(out)):
        for place, moment in enumerate(_line_moments(in_data[query], on_map[query])):
            out[query, place] = moment
