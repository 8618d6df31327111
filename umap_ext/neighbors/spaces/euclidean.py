"""Euclidean and Manhattan distances between float32 rows, and exact Euclidean search."""

import numpy as np

from umap_ext.neighbors.spaces.base import search_in_tiles
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_kernel, serial_blas, thread_count
from umap_ext.runtime.top_k import EMPTY, insert, insert_run, key_distance, lanes_within, make_key
from umap_ext.runtime.vectors import (
    LANES,
    Lanes,
    absolute,
    lane_sum,
    load,
    load_rest,
    lowest_bit,
    prefetch,
    splat,
)


@inlined
def _term(difference: Lanes, manhattan: bool) -> Lanes:
    return absolute(difference) if manhattan else difference * difference


@inlined
def pair_score(a: Floats, b: Floats, manhattan: bool) -> np.float32:
    """Return the Manhattan or the squared Euclidean distance."""
    even = odd = splat(np.float32(0))
    whole = len(a) - len(a) % (2 * LANES)
    for at in range(0, whole, 2 * LANES):
        even += _term(load(a, at) - load(b, at), manhattan)
        odd += _term(load(a, at + LANES) - load(b, at + LANES), manhattan)
    for at in range(whole, len(a), LANES):
        even += _term(load_rest(a, at) - load_rest(b, at), manhattan)
    return lane_sum(even + odd)


@kernel
def _score_candidates(
    start: int,
    stop: int,
    order: Ids,
    queries: Floats,
    rows: Floats,
    candidates: Ids,
    manhattan: bool,
    out: Floats,
) -> None:
    for number in range(start, stop):
        query, following = order[number], order[min(number + 1, stop - 1)]
        prefetch(candidates[order[min(number + 3, stop - 1)]], 0)
        for place in range(candidates.shape[1]):
            for at in range(0, min(rows.shape[1], 128), LANES):  # the hardware takes over on longer rows
                prefetch(rows[candidates[following, place]], at)
            if candidates[query, place] >= 0:
                out[query, place] = pair_score(queries[query], rows[candidates[query, place]], manhattan)


def score_candidates(
    queries: Floats, rows: Floats, candidates: Ids, order: Ids | None, manhattan: bool
) -> Floats:
    out = np.empty(candidates.shape, np.float32)
    order = np.arange(len(queries), dtype=np.int32) if order is None else order
    cost = candidates.shape[1] * (3 + rows.shape[1] / 16)
    run_kernel(_score_candidates, len(order), cost, order, queries, rows, candidates, manhattan, out)
    return out


@kernel
def _squared_norms(rows: Floats, origin: Floats, out: Floats) -> None:
    for row in range(len(rows)):
        out[row] = pair_score(rows[row], origin, len(origin) < 0)


def squared_norms(rows: Floats) -> Floats:
    out = np.empty(len(rows), np.float32)
    _squared_norms(rows, np.zeros(rows.shape[1], np.float32), out)
    return out


@kernel
def _offer_products(
    keys: Array,
    k: int,
    products: Floats,
    queries: Floats,
    rows: Floats,
    norms: Floats,
    own_norms: Floats,
    first_id: int,
    bounds: Floats,
    highest: Array,
) -> None:
    """Measure directly each row that its product, give or take the rounding error, cannot rule out."""
    error = np.float32(6e-8 * (8 + 4 * rows.shape[1] ** 0.5))
    for query in range(len(keys)):
        own, dots, best = own_norms[query], products[query], keys[query]
        limit = key_distance(best[k - 1])
        if best[k - 1] == EMPTY:
            for row in range(len(rows)):
                bounds[row] = (own + norms[row]) * (np.float32(1) + error) - dots[row] - dots[row]
            for place in range(len(highest)):
                highest[place] = EMPTY
            insert_run(highest, bounds, first_id)
            limit = key_distance(highest[k - 1])
        for row in range(len(rows)):
            bounds[row] = (own + norms[row]) * (np.float32(1) - error) - dots[row] - dots[row]
        for at in range(0, len(rows), LANES):
            lanes = lanes_within(bounds, at, limit)
            while lanes:
                row = at + lowest_bit(lanes)
                insert(best, make_key(pair_score(queries[query], rows[row], k < 0), first_id + row))
                limit = min(limit, key_distance(best[k - 1]))
                lanes &= lanes - 1


@serial_blas
def exact_euclidean(queries: Floats, rows: Floats, k: int) -> Ids:
    """Return the `k` nearest rows of each query. The last digits of BLAS cannot change the answer."""

    def offer_rows(keys: Array, block: Floats, start: int, stop: int) -> None:
        run = rows[start:stop]
        scratch = np.empty(len(run), np.float32), np.empty(keys.shape[1], np.int64)
        _offer_products(
            keys, k, block @ run.T, block, run, squared_norms(run), squared_norms(block), start, *scratch
        )

    # Few queries share out the rows instead, which are then read once.
    few = len(queries) <= 256 and len(rows) >= 4096
    query_block = 256 if few else min(256, max(32, -(-len(queries) // thread_count())))
    return search_in_tiles(offer_rows, queries, len(rows), k, query_block)
