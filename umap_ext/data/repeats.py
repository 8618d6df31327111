"""Find rows that are equal, so that later stages see each of them once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from umap_ext.runtime.arrays import Array, Ids, Rows
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import for_blocks, run_kernel

NEGATIVE_ZERO = 0x80000000


@dataclass(frozen=True)
class Repeats:
    """Which rows are copies of each other. Distinct rows are numbered in order of first appearance."""

    inverse: Ids  # for each row, the distinct row that it equals
    hashes: Array  # for each distinct row

    @property
    def any(self) -> bool:
        return len(self.hashes) < len(self.inverse)

    @cached_property
    def first(self) -> Ids:
        """For each distinct row, the row where it first appears."""
        return np.flatnonzero(np.diff(np.maximum.accumulate(self.inverse), prepend=-1)).astype(np.int32)

    @cached_property
    def copies(self) -> Groups:
        return Groups.of(self.inverse)

    def after(self, earlier: Repeats) -> Repeats:
        """Account for the copies in `earlier`, whose distinct rows are the first rows here."""
        return Repeats(np.concatenate([earlier.inverse, self.inverse[len(earlier.hashes) :]]), self.hashes)

    @cached_property
    def _by_hash(self) -> Array:
        return np.argsort(self.hashes)

    def find(self, distinct: Rows, queries: Rows) -> Ids:
        """Return the distinct row that each query equals, or -1."""
        hashes = hash_rows(queries)
        at = np.searchsorted(self.hashes, hashes, sorter=self._by_hash)
        found = self._by_hash[np.minimum(at, len(self.hashes) - 1)].astype(np.int32)
        likely = np.flatnonzero(self.hashes[found] == hashes)
        same = np.zeros(len(found), bool)
        same[likely] = _rows_equal(queries, likely, distinct, found[likely])
        return np.where(same, found, np.int32(-1))


def find_repeats(rows: Rows, hashes: Array | None = None) -> Repeats:
    hashes = hash_rows(rows) if hashes is None else hashes
    order = np.argsort(hashes)
    starts = np.flatnonzero(np.concatenate([[True], np.diff(hashes[order]) != 0]))
    original = np.empty(len(hashes), np.intp)
    original[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))
    numbers = np.arange(len(hashes))
    copies = np.flatnonzero(original != numbers)
    collisions = copies[~_rows_equal(rows, copies, rows, original[copies])]
    original[collisions] = collisions
    is_first = original == numbers
    return Repeats((np.cumsum(is_first, dtype=np.int32) - 1)[original], hashes[is_first])


def keep_rows(rows: Rows, kept: Ids) -> Rows:
    """Keep some rows, given in rising order. A dense array is overwritten rather than copied."""
    if sparse.issparse(rows) or 2 * len(kept) < len(rows):
        return rows[kept]
    step = max(1, 2**16 // rows.shape[1])
    unmoved = int(np.count_nonzero(kept == np.arange(len(kept))))
    for start in range(unmoved, len(kept), step):
        block = kept[start : start + step]
        rows[start : start + len(block)] = rows[block]
    return rows[: len(kept)]


def hash_rows(rows: Rows) -> Array:
    """Hash float32 or uint8 rows: the sum of each value's bits times a multiplier for its column."""
    if sparse.issparse(rows):
        terms = rows.data.view(np.uint32) * _multipliers(rows.indices)
        return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms)])[rows.indptr])
    words = rows.view(np.uint32) if rows.dtype == np.float32 else rows
    hashes = np.empty(len(rows), np.uint64)
    run_kernel(
        _hash_dense, len(rows), rows.shape[1] / 4, words, _multipliers(np.arange(rows.shape[1])), hashes
    )
    return hashes


def _multipliers(columns: Array) -> Array:
    mixed = (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed | np.uint64(1)


@kernel
def _hash_dense(start: int, stop: int, words: Array, multipliers: Array, hashes: Array) -> None:
    for number in range(start, stop):
        row, total = words[number], np.uint64(0)
        for column in range(len(row)):
            total += multipliers[column] * np.uint64(row[column] if row[column] != NEGATIVE_ZERO else 0)
        hashes[number] = total


def _rows_equal(left: Rows, left_ids: Array, right: Rows, right_ids: Array) -> Array:
    def compare(start: int, stop: int) -> Array:
        a, b = left[left_ids[start:stop]], right[right_ids[start:stop]]
        if sparse.issparse(a):
            return (a != b).getnnz(axis=1) == 0
        return ((a == b) | ((a != a) & (b != b))).all(axis=1)

    block = 4096 if sparse.issparse(left) else 2**18 // left.shape[1]
    return np.concatenate([np.zeros(0, bool), *for_blocks(compare, len(left_ids), block)])
