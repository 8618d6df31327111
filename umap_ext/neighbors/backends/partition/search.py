"""A batch of queries on its way through rounds of probing."""

from dataclasses import dataclass

import numpy as np

from umap_ext.neighbors.backends.partition.cells import Cells, scan
from umap_ext.neighbors.backends.partition.clustering import Router
from umap_ext.neighbors.backends.partition.history import claim, new_history
from umap_ext.neighbors.backends.partition.voting import elect
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.top_k import empty_top_k

ROUTER_REACH = 128
BY_DISTANCE = 0  # as a quorum: take the next nearest centres, whatever the votes


def candidates_in(keys: Array, suitors: Ids) -> Ids:
    return np.concatenate([keys, suitors], axis=1, dtype=np.int32, casting="unsafe")  # a key ends in its id


@dataclass
class Search:
    cells: Cells
    router: Router
    rows: Floats
    home: Groups
    keys: Array
    first_probes: Ids  # the home cell, then the nearest others
    suitors: Ids
    depth: int  # cells probed so far, at most
    history: Array | None = None  # made only if a further round needs it

    @classmethod
    def start(
        cls, cells: Cells, router: Router, rows: Floats, home: Groups, probes: int, length: int
    ) -> Search:
        near = router.route(rows, home, min(probes, ROUTER_REACH))
        return Search.probing(cells, router, rows, home, near, length)

    @staticmethod
    def probing(cells: Cells, router: Router, rows: Floats, home: Groups, near: Ids, length: int) -> Search:
        """Probe each query's home cell and its `near` ones."""
        own = home.labels[:, None]
        near = np.where(near == own, np.int32(-1), near)
        keys = empty_top_k(len(rows), length)
        for chosen in (own, near):  # the home cell first, which sets a tight limit for the others
            scan(rows, home.members, chosen, cells, keys)
        no_suitors = np.empty((len(rows), 0), np.int32)
        return Search(cells, router, rows, home, keys, np.hstack([own, near]), no_suitors, near.shape[1])

    @property
    def probed(self) -> Array:
        if self.history is None:
            self.history = new_history(len(self.rows), len(self.cells.origins))
            claim(self.history, self.first_probes, self.first_probes.shape[1])
        return self.history

    def of(self, ids: Ids) -> Search:
        """Return a copy for some of the queries."""
        parts = self.keys[ids], self.first_probes[ids], self.suitors[ids], self.depth, self.probed[ids]
        return Search(self.cells, self.router, self.rows[ids], Groups.of(self.home.labels[ids]), *parts)

    def candidates(self, ids: Ids | slice = slice(None)) -> Ids:
        return candidates_in(self.keys[ids], self.suitors[ids])

    def claim_cells(self, votes: Ids, count: int, quorum: int) -> Ids:
        """Choose up to `count` more cells for each query, the most promising first."""
        self.depth += count
        if quorum == BY_DISTANCE:
            chosen = self.router.route(self.rows, self.home, min(self.depth, ROUTER_REACH))
        else:
            cell_count = len(self.cells.origins)
            chosen = elect(
                self.keys, self.suitors, self.home.members, votes, self.probed, cell_count, count, quorum
            )
        return claim(self.probed, chosen, count)

    def probe(self, votes: Ids, count: int, quorum: int) -> Ids:
        chosen = self.claim_cells(votes, count, quorum)
        scan(self.rows, self.home.members, chosen, self.cells, self.keys)
        return chosen

    def probe_every_cell(self) -> None:
        self.keys, cell_count = empty_top_k(*self.keys.shape), len(self.cells.origins)
        for cells in np.array_split(np.arange(cell_count, dtype=np.int32), cell_count // 16 + 1):
            scan(self.rows, self.home.members, np.tile(cells, (len(self.rows), 1)), self.cells, self.keys)
