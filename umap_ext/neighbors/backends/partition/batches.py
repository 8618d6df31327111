"""A search of very many queries, or of queries on disk, which holds only a batch of them in full."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from umap_ext.neighbors.backends.partition.cells import Cells, for_batches
from umap_ext.neighbors.backends.partition.clustering import Router
from umap_ext.neighbors.backends.partition.history import MOST_BITS, claim, new_history
from umap_ext.neighbors.backends.partition.search import Search
from umap_ext.runtime.arrays import Array, Ids, Rows, aligned_empty, round_up
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.heap import return_freed_memory
from umap_ext.runtime.top_k import KEYS_PER_VECTOR


@dataclass
class BatchedSearch(Search):
    """Gives exactly what `Search` does. Between rounds, a query keeps a list of cells in place of bits."""

    lists: list[Array] = field(default_factory=list)  # for each round, the bit of each cell probed, or -1

    @classmethod
    def start(
        cls, cells: Cells, router: Router, rows: Rows, home: Groups, probes: int, length: int
    ) -> BatchedSearch:
        keys = aligned_empty((len(rows), round_up(length, KEYS_PER_VECTOR)), np.int64)
        nothing = np.empty((len(rows), 0), np.int32)
        search = cls(cells, router, rows, home, keys, nothing, nothing, probes)

        def begin(ids: Ids) -> Ids:
            part = Search.start(cells, router, rows[ids], Groups.of(home.labels[ids]), probes, length)
            keys[ids] = part.keys
            return part.first_probes

        search._round(begin, probes + 1)
        return search

    def of(self, ids: Ids) -> Search:
        probed = np.hstack([bits.take(ids, axis=0) for bits in self.lists], dtype=np.int32)
        history = new_history(len(ids), len(self.cells.origins))
        claim(history, probed, probed.shape[1])
        keys = aligned_empty((len(ids), self.keys.shape[1]), np.int64)
        self.keys.take(ids, axis=0, out=keys, mode="clip")
        parts = keys, probed, self.suitors[ids], self.depth, history
        return Search(self.cells, self.router, self.rows[ids], Groups.of(self.home.labels[ids]), *parts)

    def probe(self, votes: Ids, count: int, quorum: int) -> Any:
        def go_on(ids: Ids) -> Ids:
            part = self.of(ids)
            chosen = part.probe(votes, count, quorum)
            self.keys[ids] = part.keys
            return chosen

        self._round(go_on, count)
        self.depth += count

    def probe_every_cell(self) -> None:
        def go_through(ids: Ids) -> None:
            part = self.of(ids)
            part.probe_every_cell()
            self.keys[ids] = part.keys

        for_batches(go_through, self.home.members, self.rows.shape[1], len(self.home))

    def _round(self, work: Callable[[Ids], Ids], most: int) -> None:
        return_freed_memory()
        bits = np.full((len(self.keys), most), -1, np.int16)

        def note(ids: Ids) -> None:
            cells = work(ids)
            bits[ids, : cells.shape[1]] = np.where(cells < 0, cells, cells & (MOST_BITS - 1))

        for_batches(note, self.home.members, self.rows.shape[1], len(self.home))
        self.lists.append(bits)
        return_freed_memory()
