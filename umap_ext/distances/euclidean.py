"""Kernels for Euclidean and Manhattan distances between dense rows."""

import numpy as np

from umap_ext.data.blocks import BLOCK_VALUES, CACHE_VALUES
from umap_ext.data.gather import can_gather, for_kernel, prefetch_row, read_row
from umap_ext.data.lazy import DenseRows, LazyRows
from umap_ext.runtime.arrays import Array, Floats, Ids, aligned_empty
from umap_ext.runtime.jit import formula, inlined, kernel
from umap_ext.runtime.threads import for_blocks, run_kernel, thread_count
from umap_ext.runtime.vectors import LANES, Lanes, absolute, lane_sum, load, load_rest, prefetch, splat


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


@formula
def product_error(width: int) -> float:
    """Bound the error of a squared distance from a float32 product, over the sum of the squared norms."""
    return 6e-8 * (8 + 4 * width**0.5)


@kernel
def _squared_norms(rows: Floats, origin: Floats, out: Floats) -> None:
    for row in range(len(rows)):
        out[row] = pair_score(rows[row], origin, len(origin) < 0)


def squared_norms(rows: Floats) -> Floats:
    out = np.empty(len(rows), np.float32)
    _squared_norms(rows, np.zeros(rows.shape[1], np.float32), out)
    return out


def score_lazily(
    queries: DenseRows, rows: LazyRows, candidates: Ids, order: Ids | None, manhattan: bool
) -> Floats:
    """Like `score_candidates`, for rows that are encoded as they are read."""
    out, width = np.empty(candidates.shape, np.float32), rows.shape[1]
    affine = rows.encoding.affine if rows.hashes is None and can_gather(rows.source) else None

    def score(start: int, stop: int) -> None:
        ids = slice(start, stop) if order is None else order[start:stop]
        wanted = candidates[ids]
        if affine is not None:
            scores, buffer = np.empty(wanted.shape, np.float32), aligned_empty((width,), np.float32)
            source, wanted = for_kernel(rows.array()), rows.in_source(wanted)
            _score_gathered(queries[ids], source, wanted, *affine, manhattan, buffer, scores)
            out[ids] = scores
        else:  # nearby queries share candidates, and each is read once, in the order of the file
            used, places = _distinct(np.maximum(wanted, 0))
            out[ids] = score_candidates(queries[ids], rows[used], places, None, manhattan)

    values = 2 * BLOCK_VALUES // candidates.shape[1] if affine is None else CACHE_VALUES
    for_blocks(score, len(out), min(values // width, 4096, -(-len(out) // thread_count())))
    return out


@kernel
def _score_gathered(
    queries: Floats,
    source: Array,
    candidates: Ids,
    centre: Floats,
    scale: np.float32,
    manhattan: bool,
    buffer: Floats,
    out: Floats,
) -> None:
    for query in range(len(queries)):
        following = candidates[min(query + 1, len(queries) - 1)]
        for place in range(candidates.shape[1]):
            prefetch_row(source[following[place]])
            if candidates[query, place] >= 0:
                read_row(source[candidates[query, place]], centre, scale, buffer)
                out[query, place] = pair_score(queries[query], buffer, manhattan)


def _distinct(ids: Ids) -> tuple[Ids, Ids]:
    """Like `np.unique` with its inverse, at a fifth of the cost."""
    pairs = (ids.ravel().astype(np.int64) << 32) | np.arange(ids.size)
    pairs.sort()
    used, places = np.empty(ids.size, np.int32), np.empty(ids.size, np.int32)
    return used[: _number_runs(pairs, used, places)], places.reshape(ids.shape)


@kernel
def _number_runs(pairs: Array, used: Ids, places: Ids) -> int:
    count, last = 0, -1
    for pair in pairs:
        count += pair >> 32 != last
        used[count - 1] = last = pair >> 32
        places[pair & 0xFFFFFFFF] = count - 1
    return count
