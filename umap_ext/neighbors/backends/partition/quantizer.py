"""The coarse quantizer: hierarchical k-means, which only ever compares a row with nearby centroids."""

import numpy as np

from umap_ext.data.lazy import DenseRows, means_of
from umap_ext.neighbors.backends.partition import inverted_lists
from umap_ext.neighbors.backends.partition.inverted_lists import Batch, InvertedLists, encode
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.neighbors.kmeans import kmeans
from umap_ext.neighbors.tuning import KMEANS_BRANCHES, KMEANS_ITERATIONS
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.top_k import empty_top_k, key_ids

MAX_DEPTH = 12  # of the splits


def coarse_quantizer(centroids: Floats, reach: int) -> InvertedLists:
    """Return, as one list for each cell, the `reach` centroids nearest to its own."""
    count = min(reach, len(centroids))
    nearest = exact_euclidean(centroids, centroids, count)
    return encode(centroids, nearest.ravel(), np.full(len(nearest), count), centroids)


def nearest_centroids(queries: Batch, home: Ids, quantizer: InvertedLists, count: int) -> Ids:
    """Rank, for each query, the centroids that are listed for its `home` cell."""
    keys = empty_top_k(len(home), count)
    inverted_lists.scan(queries, home[:, None], quantizer, keys, nearest_only=count == 1)
    return key_ids(keys[:, :count])


def hierarchical_kmeans(rows: DenseRows, size: int, rng: np.random.Generator) -> Groups:
    """Return cells of about `size` rows, and never more than three times that."""
    cells = _split_large(rows, Groups.of(np.zeros(len(rows), np.int32)), size, 3 * size // 2, rng)

    def reassign(centroids: Floats) -> Ids:
        nonlocal cells
        quantizer = coarse_quantizer(centroids, KMEANS_BRANCHES)
        cells = Groups.of(_assign(rows, cells.members, cells.labels, quantizer), len(centroids))
        return cells.labels

    reassign(kmeans(rows, means_of(cells, rows), reassign, KMEANS_ITERATIONS - 1))
    return _split_large(rows, cells.without_empty(), size, 3 * size, rng)


def _assign(rows: DenseRows, order: Ids, home: Ids, quantizer: InvertedLists) -> Ids:
    """Return the nearest centroid to each row in `order`, and -1 for the others."""
    out = np.full(len(rows), -1, np.int32)

    def fill(ids: Ids) -> None:
        out[ids] = nearest_centroids(inverted_lists.batch_of(rows, ids), home[ids], quantizer, 1)[:, 0]

    inverted_lists.for_batches(fill, order, rows.shape[1], 0)
    return out


def _split_large(rows: DenseRows, cells: Groups, size: int, largest: int, rng: np.random.Generator) -> Groups:
    for _ in range(MAX_DEPTH):
        if cells.sizes.max() <= largest:
            return cells
        # Branch evenly over as few levels as reach the wanted size.
        wanted = np.maximum(cells.sizes / size, 2)
        parts = np.rint(wanted ** (1 / np.ceil(np.log(wanted) / np.log(KMEANS_BRANCHES)))).astype(np.int64)
        cells = _split(rows, cells, np.where(cells.sizes > largest, parts, 0), rng)
    # Rows that no centroid separates, such as the corners of a simplex, are cut as they come.
    places = np.empty(len(rows), np.int64)
    places[cells.members] = np.arange(len(rows)) - np.repeat(cells.starts[:-1], cells.sizes)
    return Groups.of(cells.starts[cells.labels] + places // largest).without_empty()


def _split(rows: DenseRows, cells: Groups, parts: Array, rng: np.random.Generator) -> Groups:
    """Split each cell into its number of `parts`, by one step of k-means from random members."""
    parent = np.repeat(np.arange(len(parts)), parts)
    rank = np.arange(len(parent)) - (np.cumsum(parts) - parts)[parent]
    places = (rank + rng.random(len(parent))) * cells.sizes[parent] / parts[parent]
    initial = rows[cells.members[cells.starts[parent] + places.astype(np.int64)]]
    # Residuals are taken from a member: one far row would drag the mean away from all the others.
    origins = rows[cells.members[cells.starts[:-1]]]
    moving = cells.members[np.repeat(parts > 0, cells.sizes)]

    def assign(centroids: Floats) -> Ids:
        quantizer = encode(centroids, np.arange(len(centroids), dtype=np.int32), parts, origins)
        return _assign(rows, moving, cells.labels, quantizer)

    chosen, counts = assign(kmeans(rows, initial, assign, 1)), np.maximum(parts, 1)
    # Numbering the parts in their parent's place keeps nearby cells together.
    labels = (np.cumsum(counts) - counts)[cells.labels]
    labels[moving] += np.where(chosen[moving] >= 0, rank[chosen[moving]], 0)
    return Groups.of(labels).without_empty()
