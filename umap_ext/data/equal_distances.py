"""Find the copies among rows that are known only by their distances.

A distance of 0 is not enough, since it need not be transitive: all other distances must be equal too.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from umap_ext.data.repeats import find_repeats
from umap_ext.runtime.arrays import Array, Ids, Rows
from umap_ext.runtime.threads import for_blocks

ROUNDING = 1e-5  # of a distance, and of the usual distance


def first_copies(X: Rows) -> Array:
    """Return for each row of a square matrix, dense or CSR, the first row that it is a copy of."""
    if sparse.issparse(X):
        entries = X.tocoo()
        return first_copies_in_lists(entries.row, entries.col, entries.data, X.shape[0])
    original = np.arange(len(X))

    def at_zero(start: int, stop: int) -> Array:
        zeros = X[start:stop, :stop] == 0
        np.fill_diagonal(zeros[:, start:], True)
        return start + np.flatnonzero(zeros.argmax(axis=1) < original[start:stop])

    if not len(candidates := np.concatenate(for_blocks(at_zero, len(X), block := 2**20 // len(X)))):
        return original
    usual, weights = usual_distance(X[:: len(X) // 16 + 1]), np.random.default_rng(0).random(len(X))
    # Weighted means pick out the few rows that are worth comparing in full.
    weights, most, means = weights / weights.sum(), 1e3 * usual, np.full(len(X), np.nan)
    for row in candidates:
        earlier = np.flatnonzero((X[row, :row] == 0) & (original[:row] == np.arange(row)))
        for other in (row, *earlier[np.isnan(means[earlier])]):
            means[other] = np.minimum(X[other], most, dtype=float) @ weights
        likely = earlier[are_close(means[earlier], means[row], usual)]
        original[row] = next((other for other in likely if are_close(X[other], X[row], usual).all()), row)
    copies = np.flatnonzero(original != np.arange(len(X)))

    def columns_agree(start: int, stop: int) -> Any:
        return are_close(X[start:stop, copies], X[start:stop, original[copies]], usual).all(axis=0)

    differing = copies[~np.all(for_blocks(columns_agree, len(X), block), axis=0)]
    original[differing] = differing
    return original


def first_copies_in_lists(rows: Ids, neighbors: Ids, distances: Array, count: int) -> Array:
    """Likewise from each row's neighbours. Copies list the same ones, unless they list only each other."""
    at_zero = (distances == 0) & (rows != neighbors)
    if not at_zero.any():
        return np.arange(count)
    left, right, usual = rows[at_zero], neighbors[at_zero], usual_distance(distances)
    # Each row lists itself, and a stored 0 differs from none.
    apart, everyone = (rows != neighbors) & np.isfinite(distances), np.arange(count)
    places = np.append(rows[apart], everyone), np.append(neighbors[apart], everyone)
    lists = sparse.csr_matrix((np.append(distances[apart], np.zeros(count)) + usual, places), (count, count))
    among_copies = ~np.bincount(rows[apart], distances[apart] > ROUNDING * usual, count).astype(bool)
    pattern = sparse.csr_matrix((np.ones(lists.nnz, np.float32), lists.indices, lists.indptr), lists.shape)
    kinds, same = find_repeats(pattern).inverse, among_copies[left] & among_copies[right]
    if len(alike := np.flatnonzero((kinds[left] == kinds[right]) & ~same)):
        ones, others = lists[left[alike]], lists[right[alike]]
        same[alike] = np.logical_and.reduceat(are_close(ones.data, others.data, 0), ones.indptr[:-1])
    links = sparse.csr_matrix((np.ones(same.sum(), bool), (left[same], right[same])), (count, count))
    parts = connected_components(links, directed=False)[1]
    return np.unique(parts, return_index=True)[1][parts]


def usual_distance(distances: Array) -> float:
    sample = distances.ravel()[:: distances.size // 2**16 + 1]
    positive = sample[(sample > 0) & np.isfinite(sample)].astype(np.float64)
    return float(np.median(positive)) if len(positive) else 1.0


def are_close(one: Array, other: Array, usual: float | Array) -> Array:
    if (equal := np.equal(one, other)).all():
        return equal
    one, other = np.asarray(one, np.float64), np.asarray(other, np.float64)
    with np.errstate(invalid="ignore"):
        return equal | (np.abs(one - other) <= ROUNDING * (np.minimum(one, other) + usual))
