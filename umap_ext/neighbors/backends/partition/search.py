"""Queries on their way through rounds of probing. Only a batch of them is read at a time."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from umap_ext.data.lazy import DenseRows
from umap_ext.neighbors.backends.partition import inverted_lists
from umap_ext.neighbors.backends.partition.descent import VISITED_SLOTS, most_frequent_cells, unvisited
from umap_ext.neighbors.backends.partition.inverted_lists import Batch, InvertedLists, scan
from umap_ext.neighbors.backends.partition.quantizer import nearest_centroids
from umap_ext.neighbors.tuning import QUANTIZER_REACH
from umap_ext.runtime.arrays import Array, Ids, aligned_empty
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.heap import return_freed_memory
from umap_ext.runtime.top_k import EMPTY

BY_DISTANCE = 0  # as a `min_count`: take the next nearest centroids, wherever the neighbours lie
MANY_ROWS = 2**19  # from here on, memory is worth some time


@dataclass
class Search:
    lists: InvertedLists
    quantizer: InvertedLists
    rows: DenseRows
    home: Groups  # the queries, by their nearest centroid
    keys: Array  # the best candidates of each so far
    reverse_neighbors: Ids = field(init=False)
    visited: list[Array] = field(default_factory=list)  # for each round, the slots of the cells probed

    def __post_init__(self) -> None:
        self.reverse_neighbors = np.empty((len(self.rows), 0), np.int32)

    def candidates(self, ids: Ids | slice = slice(None)) -> Ids:
        parts = self.keys[ids], self.reverse_neighbors[ids]
        return np.concatenate(parts, axis=1, dtype=np.int32, casting="unsafe")  # a key ends in its id

    def visited_by(self, ids: Ids) -> Ids:
        return np.hstack([slots.take(ids, axis=0) for slots in self.visited], dtype=np.int32)

    def nearest_cells(self, ids: Ids, queries: Batch, count: int) -> Ids:
        return nearest_centroids(queries, self.home.labels[ids], self.quantizer, min(count, QUANTIZER_REACH))

    def next_cells(self, ids: Ids, queries: Batch, neighbor_cells: Ids, nprobe: int, min_count: int) -> Ids:
        """Choose up to `nprobe` more cells for each of the queries `ids`, the most promising first."""
        visited = self.visited_by(ids)
        if min_count == BY_DISTANCE:
            cells = self.nearest_cells(ids, queries, visited.shape[1] - 1 + nprobe)
        else:
            known = self.keys.take(ids, axis=0), self.reverse_neighbors.take(ids, axis=0), visited
            cells = most_frequent_cells(*known, neighbor_cells, len(self.lists.centroids), nprobe, min_count)
        return unvisited(visited, cells, nprobe)

    def probe_nearest(self, nprobe: int, nearest: Ids | None = None) -> None:
        """Probe each query's home cell and the `nearest` ones, which are by default the quantizer's."""

        def probe(ids: Ids, queries: Batch, keys: Array) -> Ids:
            own = self.home.labels[ids][:, None]
            near = self.nearest_cells(ids, queries, nprobe) if nearest is None else nearest[ids]
            near[near == own] = -1
            for cells in (own, near):  # the home cell first, which sets a tight limit for the others
                scan(queries, cells, self.lists, keys)
            return np.hstack([own, near])

        self._round(probe, 1 + nprobe)

    def probe_next(self, neighbor_cells: Ids, nprobe: int, min_count: int) -> None:
        def probe(ids: Ids, queries: Batch, keys: Array) -> Ids:
            cells = self.next_cells(ids, queries, neighbor_cells, nprobe, min_count)
            scan(queries, cells, self.lists, keys)
            return cells

        self._round(probe, nprobe)

    def probe_all(self) -> None:
        every = np.arange(len(self.lists.centroids), dtype=np.int32)

        def probe(ids: Ids, queries: Batch, keys: Array) -> Ids:
            keys.fill(EMPTY)
            for cells in np.array_split(every, len(every) // 16 + 1):
                scan(queries, np.tile(cells, (len(ids), 1)), self.lists, keys)
            return np.empty((len(ids), 0), np.int32)

        self._round(probe, 0)

    def _round(self, probe: Callable[[Ids, Batch, Array], Ids], nprobe: int) -> None:
        """`probe` improves the keys of a batch of queries, and returns the cells that it has scanned."""
        if large := len(self.rows) > MANY_ROWS or not isinstance(self.rows, np.ndarray):
            return_freed_memory()
        slots = np.empty((len(self.rows), nprobe), np.int16)

        def run(ids: Ids) -> None:
            keys = aligned_empty((len(ids), self.keys.shape[1]), np.int64)
            self.keys.take(ids, axis=0, out=keys, mode="clip")
            cells = probe(ids, inverted_lists.batch_of(self.rows, ids), keys)
            self.keys[ids], slots[ids] = keys, np.minimum(cells, cells & (VISITED_SLOTS - 1))

        inverted_lists.for_batches(run, self.home.members, self.rows.shape[1], len(self.lists.centroids))
        self.visited.append(slots)
        if large:
            return_freed_memory()
