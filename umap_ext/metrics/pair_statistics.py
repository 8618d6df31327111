"""One pass over pairs of rows, which gathers what every score needs and keeps no pair."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from umap_ext.data.blocks import CACHE_VALUES
from umap_ext.metrics.pairwise import Pairwise
from umap_ext.metrics.ranks import list_nearest, rank_excess
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.jit import kernel, summing
from umap_ext.runtime.threads import for_blocks, serial_blas, thread_count
from umap_ext.runtime.top_k import empty_top_k, key_ids

MAX_SCORES_HELD = 2**27  # by all threads together


class PairStatistics(NamedTuple):
    """An entry for each row that was scored. What was not asked for stays 0."""

    neighbors: Ids  # its k nearest in the data
    intrusions: Array  # how far the data rank of each map neighbour exceeds k
    extrusions: Array  # how far the map rank of each data neighbour exceeds k
    moments: Array  # sums over other rows of D, d, D^2, d^2 and D d: distances in the data and on the map


@serial_blas
def pair_statistics(
    data: Pairwise, embedded: Pairwise, ids: Ids, map_neighbors: Ids, wanted: Collection[str]
) -> PairStatistics:
    """Fill the `wanted` fields of `PairStatistics` for rows `ids`."""
    shape = map_neighbors.shape
    out = PairStatistics(np.zeros(shape, np.int32), np.zeros(shape), np.zeros(shape), np.zeros((len(ids), 5)))
    size, k = max(CACHE_VALUES // 2 // data.count, 1), shape[1]  # the data's scores, and the map's

    def visit(part: slice, scores: Floats) -> None:
        own = ids[part]
        selves = np.arange(len(own)), own
        if "moments" in wanted or "extrusions" in wanted:
            map_scores = embedded.to_all(own)
        if "moments" in wanted:
            scores[selves] = 0
            _add_moments(data.distances(scores), embedded.distances(map_scores), out.moments[part])
        scores[selves] = np.inf
        if "intrusions" in wanted:
            rank_excess(scores, own, data.exact, map_neighbors[part], out.intrusions[part])
        if "neighbors" in wanted or "extrusions" in wanted:
            keys = empty_top_k(len(own), k)
            list_nearest(scores, own, data.exact, k, keys)
            out.neighbors[part] = key_ids(keys[:, :k])
        if "extrusions" in wanted:
            map_scores[selves] = np.inf
            rank_excess(map_scores, own, embedded.exact, out.neighbors[part], out.extrusions[part])

    def visit_block(start: int, stop: int) -> None:
        for at, scores in zip(range(start, stop, size), data.in_parts(ids[start:stop], size), strict=True):
            visit(slice(at, at + len(scores)), scores)

    # A bound on the multiplications in a block keeps Ctrl-C prompt.
    longest = min(MAX_SCORES_HELD / thread_count(), 5e10 / (data.cost + 1)) / data.count
    # Blocks of one length, as many for each thread, so that none is left to finish alone.
    blocks = thread_count() * np.ceil(len(ids) / min(longest, 512) / thread_count())
    for_blocks(visit_block, len(ids), np.ceil(len(ids) / blocks))
    return out


@summing
def _row_moments(in_data: Floats, on_map: Floats) -> tuple[float, float, float, float, float]:
    data_sum = map_sum = data_squares = map_squares = products = 0.0
    for row in range(len(in_data)):
        original, embedded = np.float64(in_data[row]), np.float64(on_map[row])
        data_sum += original
        map_sum += embedded
        data_squares += original * original
        map_squares += embedded * embedded
        products += original * embedded
    return data_sum, map_sum, data_squares, map_squares, products


@kernel
def _add_moments(in_data: Floats, on_map: Floats, out: Array) -> None:
    for query in range(len(out)):
        for place, moment in enumerate(_row_moments(in_data[query], on_map[query])):
            out[query, place] = moment
