"""What every space offers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from umap_ext.data.repeats import Repeats, find_repeats, keep_rows
from umap_ext.data.rows import as_dense, check_dense_size, stack_rows
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.threads import for_blocks, thread_count
from umap_ext.runtime.top_k import empty_top_k, insert_block, key_ids

QUERY_VALUES = 2**25  # queries are prepared and searched in batches of about this many values
SPARSE_WIDTH = 4096  # the most values that a sparse row is reckoned to store
ROW_OVERHEAD = 128  # what selecting among distances costs, beside computing them
MERGING = 32  # what a stored value costs a function that merges two sparse rows


@dataclass(frozen=True)
class Metric:
    """A metric under its one canonical name, or a function of two rows."""

    name: str | Callable[..., Any]
    kwds: dict[str, Any]
    allow_nan: bool = False


class Space(ABC):
    """The distinct rows of an index, in the form in which its metric is cheapest.

    A *score* orders rows as their distance does; `finish` turns it into that distance.
    """

    metric: Metric
    rows: Rows
    repeats: Repeats
    undefined_rows: Array
    residue: Any = None  # what `restore` needs that `rows` has lost
    geometry: str | None = None  # "euclidean" or "manhattan" if that distance between `rows` orders them
    by_tables = False  # the rows are sparse, and `tables` searches them
    query_block = 16

    @abstractmethod
    def prepare(self, X: Rows) -> Rows:
        """Check the values of `X` and return a copy in the form of `rows`. No row affects another."""

    @abstractmethod
    def scores(self, queries: Rows, candidates: Ids, order: Ids | None = None) -> Floats:
        """Score each query against its candidates, visiting queries in `order`. Id -1 scores anything."""

    def with_rows(self, X: Rows) -> Self:
        """Return this space with the rows of `X` added. Rows that it held keep their numbers."""
        earlier = getattr(self, "repeats", None)
        if earlier is not None and sparse.issparse(X) and not sparse.issparse(self.rows):
            check_dense_size(self.rows.shape[0] + X.shape[0], X.shape[1])
        rows, residue = self.prepare(X), self.residue_of(X)
        if earlier is not None:
            rows = stack_rows(self.rows, rows)
            residue = None if residue is None else stack_rows(self.residue, residue)
        space, repeats = copy.copy(self), find_repeats(rows)
        space.rows = keep_rows(rows, repeats.first) if repeats.any else rows
        space.residue = residue[repeats.first] if repeats.any and residue is not None else residue
        space.undefined_rows = space.undefined(space.rows)
        space.repeats = repeats if earlier is None else repeats.after(earlier)
        return space

    def batch_size(self, k: int) -> int:
        """Return how many queries to prepare and search at once, for `k` candidates each."""
        width = self.rows.shape[1]
        if sparse.issparse(self.rows):
            width = min(width, SPARSE_WIDTH)
        return max(QUERY_VALUES // (width + 8 * k), min(256, QUERY_VALUES // width), 1)

    @property
    def exact_cost(self) -> float:
        """The multiplications in an exact search for one query."""
        if sparse.issparse(self.rows):
            return self.rows.nnz * (1 if self.by_tables else MERGING) + 1
        return self.rows.shape[0] * (self.rows.shape[1] + ROW_OVERHEAD)

    def release(self) -> None:  # noqa: B027
        """Stop reading the caller's array, which may change from now on."""

    def as_one_array(self) -> Self:
        """Return this space with all its rows in memory, in their stored form."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "reduction"}  # it holds lambdas

    def find(self, queries: Rows) -> Ids:
        """Return the stored row that each query equals, or -1."""
        return self.repeats.find(self.rows, queries)

    def own_backend(self) -> Any:
        """Return the `Backend` that must search these rows, if they are held where only one can."""
        return None

    def residue_of(self, X: Rows) -> Any:
        return None

    def restore(self, ids: Ids) -> Array:
        """Return stored rows as the user gave them, but dense."""
        return as_dense((self.rows if self.residue is None else self.residue)[ids])

    def locate(self, groups: Groups) -> Floats:
        """Return coordinates for each group of stored rows: here, its mean distances to a few landmarks."""
        count = len(groups.members)
        numbered = Groups(groups.labels, np.arange(count, dtype=np.int32), groups.starts)
        distances = self.to_landmarks(groups.members)
        usable = distances < 1e30
        return numbered.means(np.where(usable, distances, 2 * distances.max(where=usable, initial=0)))

    def to_landmarks(self, ids: Ids) -> Floats:
        return self.between(ids, np.tile(landmarks(self.rows.shape[0]), (len(ids), 1)))

    def between(self, ids: Ids, others: Ids) -> Floats:
        """Return the distance from each of the stored rows `ids` to its own line of `others`."""
        return self.finish(self.scores(self.rows[ids], others))

    def finish(self, scores: Floats) -> Floats:
        return scores

    def undefined(self, rows: Rows) -> Array:
        """Mark the prepared rows that the metric cannot compare, such as a zero row under cosine."""
        return np.zeros(rows.shape[0], bool)

    def exact(self, queries: Rows, k: int) -> Ids:
        """Return at least the `k` nearest rows of each query, by brute force."""
        return search_in_tiles(self.offer_rows, queries, self.rows.shape[0], k, self.query_block)

    def offer_rows(self, keys: Array, queries: Rows, start: int, stop: int) -> None:
        """Offer a run of rows to the shortlists of some queries."""
        candidates = np.tile(np.arange(start, stop, dtype=np.int32), (len(keys), 1))
        insert_block(keys, self.scores(queries, candidates), start)


def landmarks(count: int) -> Ids:
    return np.random.default_rng(0).choice(count, min(count, 48), replace=False).astype(np.int32)


def search_in_tiles(
    offer_rows: Callable[[Array, Rows, int, int], None],
    queries: Rows,
    row_count: int,
    k: int,
    query_block: int,
    row_block: int = 2048,
) -> Ids:
    """Meet every query with every row, a tile at a time. With few queries the rows are shared out too."""
    query_count = queries.shape[0]
    query_blocks = -(-query_count // query_block)
    shares = max(1, min(thread_count() // query_blocks, row_count // row_block))
    keys = [empty_top_k(query_count, k) for _ in range(shares)]

    def meet(first: int, last: int) -> None:
        def task(number: int, _: int) -> None:
            block, share = divmod(number, shares)
            run = slice(block * query_block, (block + 1) * query_block)
            lists, some = keys[share][run], queries[run]
            stop = first + (last - first) * (share + 1) // shares
            for start in range(first + (last - first) * share // shares, stop, row_block):
                offer_rows(lists, some, start, min(start + row_block, stop))

        for_blocks(task, query_blocks * shares, 1)

    for first in range(0, row_count, 64 * row_block):  # short tasks, so that Ctrl-C is seen
        meet(first, min(first + 64 * row_block, row_count))
    return key_ids((keys[0] if shares == 1 else np.sort(np.hstack(keys), axis=1))[:, :k])
