"""Exact neighbours and ranks, from rows of a distance matrix that a matrix product has rounded.

Only the scores that lie within their rounding error of a decision are measured again, so the last digits
of BLAS cannot change a rank.
"""

from typing import NamedTuple

import numpy as np

from umap_ext.distances.euclidean import pair_score
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.top_k import EMPTY, insert, insert_run, key_distance, lanes_within, make_key
from umap_ext.runtime.vectors import LANES, lowest_bit


class ExactRows(NamedTuple):
    """The distinct rows from which scores are measured again. An `error` of 0 says that there is no need."""

    rows: Floats
    norms: Floats
    inverse: Ids
    error: float  # of a score, over the sum of its two rows' squared norms


@inlined
def _exact_score(exact: ExactRows, first: int, second: int) -> np.float32:
    first, second = exact.inverse[first], exact.inverse[second]
    if first == second:
        return np.float32(0)
    return pair_score(exact.rows[first], exact.rows[second], first < 0)


@inlined
def _error_bound(exact: ExactRows, own: int, score: float) -> float:
    # By the triangle inequality, the other row's squared norm is at most 2 * (ours + score).
    return exact.error * (3 * exact.norms[exact.inverse[own]] + 3 * score) + 1e-35


@inlined
def _count_within(to_all: Floats, limit: np.float32) -> int:
    count = np.int32(0)
    for row in range(len(to_all)):
        count = np.int32(count + np.int32(to_all[row] <= limit))
    return int(count)


@kernel
def products_to_scores(scores: Floats, norms: Floats, own: Ids) -> None:
    for query in range(len(scores)):
        to_all, norm = scores[query], norms[own[query]]
        for row in range(len(to_all)):
            score = norm + norms[row] - to_all[row] - to_all[row]
            to_all[row] = score if score > 0 else np.float32(0)
        to_all[own[query]] = 0


@kernel
def list_nearest(scores: Floats, ids: Ids, exact: ExactRows, k: int, keys: Array) -> None:
    for query in range(len(scores)):
        to_all, own, best = scores[query], ids[query], keys[query]
        insert_run(best, to_all, 0)
        if not exact.error:
            continue
        last = key_distance(best[k - 1])
        limit = np.float32(last + 2 * _error_bound(exact, own, last))
        for place in range(len(best)):
            best[place] = EMPTY
        for at in range(0, len(to_all), LANES):
            lanes = lanes_within(to_all, at, limit)
            while lanes:
                row = at + lowest_bit(lanes)
                insert(best, make_key(_exact_score(exact, own, row), row))
                lanes &= lanes - 1


@inlined
def _nearer_and_tied(to_all: Floats, own: int, other: int, exact: ExactRows) -> tuple[int, int]:
    if not exact.error:
        nearer = _count_within(to_all, np.nextafter(to_all[other], np.float32(-np.inf)))
        return nearer, _count_within(to_all, to_all[other]) - nearer
    score = _exact_score(exact, own, other)
    if score == 0:
        return 0, 1
    error = _error_bound(exact, own, score)
    low, high = np.float32(score - error), np.float32(score + error)
    nearer, tied = _count_within(to_all, low), 0
    for at in range(0, len(to_all), LANES):
        lanes = lanes_within(to_all, at, high) & ~lanes_within(to_all, at, low)
        while lanes:
            row = at + lowest_bit(lanes)
            measured = score if exact.inverse[row] == exact.inverse[other] else _exact_score(exact, own, row)
            nearer += measured < score
            tied += measured == score
            lanes &= lanes - 1
    return nearer, tied


@kernel
def rank_excess(scores: Floats, ids: Ids, exact: ExactRows, others: Ids, out: Array) -> None:
    """Write how far the rank of each of a row's k `others` exceeds k.

    A tie with the k-th neighbour is a neighbour. Rows that tie further out share their mean rank.
    """
    k = others.shape[1]
    for query in range(len(scores)):
        for place in range(k):
            nearer, tied = _nearer_and_tied(scores[query], ids[query], others[query, place], exact)
            out[query, place] = 0 if nearer < k else nearer + (tied + 1) / 2 - k
