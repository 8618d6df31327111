"""The one neighbour contract: whatever a backend proposes, this is what callers get.

int32 indices and float32 true distances, in distance order, none missing or repeated. In a graph
of the indexed rows, each row is its own first neighbour at exactly 0.
"""

from typing import Any, NamedTuple

import numpy as np

import umap_ext
from umap_ext.data.lazy import StoredRows
from umap_ext.data.repeats import Repeats
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.top_k import EMPTY, empty_top_k, insert, key_distance, make_key
from umap_ext.runtime.vectors import lanes_at_most, load

FAR = np.float32(3e38)  # stands for a score that is infinite or not a number


class Neighbors(NamedTuple):
    indices: Ids
    distances: Floats

    def __reduce__(self) -> tuple[Any, ...]:
        return umap_ext._new, ("Neighbors", *self)


def rank(
    space: Space,
    queries: StoredRows,
    candidates: Array,
    k: int,
    own: Ids | None = None,
    order: Ids | None = None,
) -> Neighbors:
    """Return the best `k` candidates with their scores, and -1 where too few were proposed.

    `own` gives the stored row that each query is, which is then placed first.
    """
    candidates = _checked(candidates, queries.shape[0], space.rows.shape[0])
    return best_of(candidates, space.scores(queries, candidates, order), k, own)


def best_of(candidates: Ids, scores: Floats, k: int, own: Ids | None) -> Neighbors:
    out = Neighbors(np.empty((len(scores), k), np.int32), np.empty((len(scores), k), np.float32))
    own = np.full(len(scores), -1, np.int32) if own is None else own

    def select(start: int, stop: int) -> None:
        _select(start, stop, candidates, scores, own, empty_top_k(1, k)[0], *out)

    run_kernel(select, len(scores), candidates.shape[1] * (4 + k / 16))
    return out


def nearest_of(indices: Ids, distances: Floats, k: int | None = None) -> Neighbors:
    """Sort each list by distance and keep its first `k`. Ties stay in their order."""
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return Neighbors(np.take_along_axis(indices, order, 1), np.take_along_axis(distances, order, 1))


def enforce(space: Space, queries: Rows, candidates: Array, k: int, own: Ids | None = None) -> Neighbors:
    """Rank candidates, search exactly for the queries that had too few, and give true distances."""
    return finished(space, completed(space, queries, candidates, k, own), own is not None)


def completed(
    space: Space,
    queries: StoredRows,
    candidates: Array,
    k: int,
    own: Ids | None = None,
    order: Ids | None = None,
) -> Neighbors:
    """Like `rank`, but with no list left short."""
    indices, scores = rank(space, queries, candidates, k, own, order)
    if len(short := np.flatnonzero(indices[:, -1] < 0)):
        again = queries[short]
        indices[short], scores[short] = rank(
            space, again, space.exact(again, k), k, None if own is None else own[short]
        )
    return Neighbors(indices, scores)


def finished(space: Space, ranked: Neighbors, self_first: bool) -> Neighbors:
    """Turn scores into true distances."""
    indices, distances, k = ranked.indices, space.to_distances(ranked.distances), ranked.indices.shape[1]
    # A row that the metric cannot compare is stored far away, but its distance may not be the largest.
    first = int(self_first)
    if k > first + 1 and len(mixed := np.flatnonzero(distances[:, -1] < distances[:, -2])):
        part = np.s_[mixed, first:]
        indices[part], distances[part] = nearest_of(indices[part], distances[part])
    return Neighbors(indices, distances)


def _checked(candidates: Array, query_count: int, row_count: int) -> Ids:
    candidates = np.asarray(candidates)
    if candidates.ndim != 2 or len(candidates) != query_count or candidates.dtype.kind not in "iu":
        raise ValueError(
            f"A neighbour backend must return integer ids with one row for each of the {query_count} "
            f"queries, not {candidates.dtype} of shape {candidates.shape}"
        )
    if candidates.size == 0:
        return np.full((query_count, 1), -1, np.int32)
    if candidates.min() < -1 or candidates.max() >= row_count:
        raise ValueError(f"A neighbour backend returned an id outside -1 to {row_count - 1}")
    return np.require(candidates, np.int32, ["C", "W"])


@kernel
def _select(
    start: int, stop: int, candidates: Ids, scores: Floats, own: Ids, keys: Array, indices: Ids, out: Floats
) -> None:
    for query in range(start, stop):
        for place in range(len(keys)):
            keys[place] = EMPTY
        for place in range(candidates.shape[1]):
            row, score = candidates[query, place], scores[query, place]
            if row >= 0 and row != own[query]:
                key, listed = make_key(score if score < FAR else FAR, row), 0
                used = keys[: (place | 7) + 1]  # the rest is still empty
                for at in range(0, len(used), 8):
                    listed |= lanes_at_most(load(keys, at), key) & lanes_at_most(key, load(keys, at))
                if not listed:
                    insert(used, key)
        first = int(own[query] >= 0)
        indices[query, 0], out[query, 0] = own[query], 0
        for place in range(first, indices.shape[1]):
            score = key_distance(keys[place - first])
            indices[query, place], out[query, place] = keys[place - first], score if score < FAR else np.inf


def with_copies(distinct: Neighbors, repeats: Repeats, k: int, of_indexed_rows: bool) -> Neighbors:
    """Go from distinct rows to all rows: replace each neighbour by its copies, until there are `k`."""
    if not repeats.any:
        return distinct
    count = len(repeats.inverse) if of_indexed_rows else len(distinct.indices)
    lines = repeats.inverse if of_indexed_rows else np.arange(count, dtype=np.int32)
    out = Neighbors(np.empty((count, k), np.int32), np.empty((count, k), np.float32))
    copies = repeats.copies
    run_kernel(_expand, count, 4 * k, lines, of_indexed_rows, *distinct, copies.members, copies.starts, *out)
    return out


@kernel
def _expand(
    start: int,
    stop: int,
    lines: Ids,
    self_first: bool,
    neighbors: Ids,
    distances: Floats,
    members: Ids,
    starts: Array,
    out: Ids,
    out_distances: Floats,
) -> None:
    for row in range(start, stop):
        out[row, 0], out_distances[row, 0], filled = row, 0, int(self_first)
        for place in range(neighbors.shape[1]):
            neighbor = neighbors[lines[row], place]
            for copy in members[starts[neighbor] : starts[neighbor + 1]]:
                if filled == out.shape[1]:
                    break
                if not (self_first and copy == row):
                    out[row, filled], out_distances[row, filled] = copy, distances[lines[row], place]
                    filled += 1
