"""One 64-bit hash for each row, to find repeated rows and to notice changed ones."""

import numpy as np

from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import run_kernel

NEGATIVE_ZERO = 0x80000000


def hash_rows(rows: Rows) -> Array:
    """Hash float32 or uint8 rows: the sum of each value's bits times a multiplier for its column."""
    if not isinstance(rows, np.ndarray):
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
