"""Find rows that are equal, so that later stages see each of them once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from umap_ext.data.blocks import CACHE_VALUES
from umap_ext.data.hashing import hash_rows
from umap_ext.data.lazy import StoredRows
from umap_ext.runtime.arrays import Array, Ids, Rows
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.threads import for_blocks


@dataclass(frozen=True)
class Repeats:
    """Which rows are copies of each other. Distinct rows are numbered in order of first appearance."""

    inverse: Ids  # for each row, the distinct row that it equals
    hashes: Array  # for each distinct row

    @classmethod
    def of(cls, original: Array, hashes: Array) -> Repeats:
        """`original` gives for each row the first that it equals."""
        is_first = original == np.arange(len(original))
        return cls((np.cumsum(is_first, dtype=np.int32) - 1)[original], hashes[is_first])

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

    def find(self, distinct: StoredRows, queries: Rows) -> Ids:
        """Return the distinct row that each query equals, or -1."""
        hashes = hash_rows(queries)
        at = np.searchsorted(self.hashes, hashes, sorter=self._by_hash)
        found = self._by_hash[np.minimum(at, len(self.hashes) - 1)].astype(np.int32)
        likely = np.flatnonzero(self.hashes[found] == hashes)
        same = np.zeros(len(found), bool)
        same[likely] = _rows_equal(queries, likely, distinct, found[likely])
        return np.where(same, found, np.int32(-1))


def find_repeats(rows: StoredRows, hashes: Array | None = None) -> Repeats:
    hashes = hash_rows(rows if sparse.issparse(rows) else np.asarray(rows)) if hashes is None else hashes
    order = np.argsort(hashes)
    starts = np.flatnonzero(np.concatenate([[True], np.diff(hashes[order]) != 0]))
    original = np.empty(len(hashes), np.intp)
    original[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))
    copies = np.flatnonzero(original != np.arange(len(hashes)))
    collisions = copies[~_rows_equal(rows, copies, rows, original[copies])]
    original[collisions] = collisions
    return Repeats.of(original, hashes)


def keep_rows(rows: Rows, kept: Ids) -> Rows:
    """Keep some rows, given in rising order. A dense array is overwritten rather than copied."""
    if not isinstance(rows, np.ndarray) or 2 * len(kept) < len(rows):
        return rows[kept]
    step = max(1, 2**16 // rows.shape[1])
    unmoved = int(np.count_nonzero(kept == np.arange(len(kept))))
    for start in range(unmoved, len(kept), step):
        block = kept[start : start + step]
        rows[start : start + len(block)] = rows[block]
    return rows[: len(kept)]


def _rows_equal(left: StoredRows, left_ids: Array, right: StoredRows, right_ids: Array) -> Array:
    def compare(start: int, stop: int) -> Array:
        a, b = left[left_ids[start:stop]], right[right_ids[start:stop]]
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            return ((a == b) | ((a != a) & (b != b))).all(axis=1)
        return np.diff(sparse.csr_matrix(a != b).indptr) == 0

    block = 4096 if sparse.issparse(left) else CACHE_VALUES // left.shape[1]
    return np.concatenate([np.zeros(0, bool), *for_blocks(compare, len(left_ids), block)])
