"""Exact neighbours and ranks, from lines of scores that a matrix product has rounded.

A line holds one row's scores against all rows. Only those that lie too near to a decision for their
rounding error are measured again, so the last digits of BLAS cannot change a rank.
"""

from typing import NamedTuple

import numpy as np

from umap_ext.distances.euclidean import pair_score
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.top_k import EMPTY, insert, insert_run, key_distance, lanes_within, make_key
from umap_ext.runtime.vectors import LANES, lowest_bit


class Source(NamedTuple):
    """The distinct rows that lines came from. An `error` of 0 says that the lines are exact."""

    rows: Floats
    norms: Floats
    inverse: Ids
    error: float  # of a score, over the sum of its two rows' squared norms


@inlined
def _measure(source: Source, first: int, second: int) -> np.float32:
    first, second = source.inverse[first], source.inverse[second]
    if first == second:
        return np.float32(0)
    return pair_score(source.rows[first], source.rows[second], first < 0)


@inlined
def _slack(source: Source, own: int, score: float) -> float:
    # By the triangle inequality, the other row's squared norm is at most 2 * (ours + score).
    return source.error * (3 * source.norms[source.inverse[own]] + 3 * score) + 1e-35


@inlined
def _count_within(line: Floats, limit: np.float32) -> int:
    count = np.int32(0)
    for row in range(len(line)):
        count = np.int32(count + np.int32(line[row] <= limit))
    return int(count)


@kernel
def products_to_scores(lines: Floats, norms: Floats, own: Ids) -> None:
    for query in range(len(lines)):
        line, norm = lines[query], norms[own[query]]
        for row in range(len(line)):
            score = norm + norms[row] - line[row] - line[row]
            line[row] = score if score > 0 else np.float32(0)
        line[own[query]] = 0


@kernel
def list_nearest(lines: Floats, ids: Ids, source: Source, k: int, keys: Array) -> None:
    for query in range(len(lines)):
        line, own, best = lines[query], ids[query], keys[query]
        insert_run(best, line, 0)
        if not source.error:
            continue
        last = key_distance(best[k - 1])
        limit = np.float32(last + 2 * _slack(source, own, last))
        for place in range(len(best)):
            best[place] = EMPTY
        for at in range(0, len(line), LANES):
            lanes = lanes_within(line, at, limit)
            while lanes:
                row = at + lowest_bit(lanes)
                insert(best, make_key(_measure(source, own, row), row))
                lanes &= lanes - 1


@inlined
def _nearer_and_tied(line: Floats, own: int, other: int, source: Source) -> tuple[int, int]:
    if not source.error:
        nearer = _count_within(line, np.nextafter(line[other], np.float32(-np.inf)))
        return nearer, _count_within(line, line[other]) - nearer
    score = _measure(source, own, other)
    if score == 0:
        return 0, 1
    slack = _slack(source, own, score)
    low, high = np.float32(score - slack), np.float32(score + slack)
    nearer, tied = _count_within(line, low), 0
    for at in range(0, len(line), LANES):
        lanes = lanes_within(line, at, high) & ~lanes_within(line, at, low)
        while lanes:
            row = at + lowest_bit(lanes)
            measured = score if source.inverse[row] == source.inverse[other] else _measure(source, own, row)
            nearer += measured < score
            tied += measured == score
            lanes &= lanes - 1
    return nearer, tied


@kernel
def rank_excess(lines: Floats, ids: Ids, source: Source, others: Ids, out: Array) -> None:
    """Write how far the rank of each of a row's k `others` exceeds k.

    A tie with the k-th neighbour is a neighbour. Rows that tie further out share their mean rank.
    """
    k = others.shape[1]
    for query in range(len(lines)):
        for place in range(k):
            nearer, tied = _nearer_and_tied(lines[query], ids[query], others[query, place], source)
            out[query, place] = 0 if nearer < k else nearer + (tied + 1) / 2 - k
