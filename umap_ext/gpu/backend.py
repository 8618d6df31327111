"""The search on a device: every row meets every other, or each cell of rows meets the cells near it."""

import numpy as np
import torch

from umap_ext.data.lazy import DenseRows
from umap_ext.gpu.arrays import blocks, download, upload
from umap_ext.gpu.cells import Centroids, by_cell, cluster, frame_of
from umap_ext.gpu.nearest import Frame, nearest
from umap_ext.gpu.space import DeviceSpace
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.runtime.arrays import Ids

LARGEST_EXHAUSTIVE = 200_000  # rows
CELL_SIZE = 4096
LEAST_RECALL = 0.98  # more cells cost little here
FEWEST_PROBES = 8
FRAME_SAMPLE = 1024


class DeviceBackend(Backend):
    name = "gpu"
    saved = needs_one_array = False
    efforts = ()  # a search for more candidates meets the same cells
    space: DeviceSpace
    frame: Frame
    centres: Centroids
    members: tuple[torch.Tensor, ...]
    probes: Ids | None = None  # the cells that each cell meets; None where all meet

    @property
    def refinable(self) -> bool:  # type: ignore[override]
        return self.probes is not None

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self.space.exact_cost * (
            1 if self.probes is None else self.probes.shape[1] / len(self.members)
        )

    def build(self, task: Task) -> None:
        assert isinstance(task.space, DeviceSpace)
        self.space, count, rng = task.space, task.space.rows.shape[0], np.random.default_rng(task.seed)
        sample = self.space.take(upload(rng.integers(count, size=FRAME_SAMPLE), self.space.device))
        self.frame, self.probes = frame_of(sample), None
        if count > LARGEST_EXHAUSTIVE:
            self.centres, homes = cluster(self.space, count // CELL_SIZE, rng)
            self.members = by_cell(homes, len(self.centres.points))
            self._probe(max(self._probes_needed(task, homes), FEWEST_PROBES))

    def _probes_needed(self, task: Task, homes: torch.Tensor) -> int:
        """Count the cells, nearest first, that hold enough of the sample's true neighbours."""
        centres, cells = self.centres.points.double(), homes[upload(task.sample.truth, self.space.device)]
        ranks = torch.cdist(centres[cells[:, 0]], centres).argsort(1).argsort(1).gather(1, cells)
        return int(np.quantile(download(ranks), max(task.goal, LEAST_RECALL))) + 1

    def _probe(self, count: int) -> None:
        centres = self.centres
        self.probes = (
            download(centres.nearest(centres.points, count)) if 2 * count < len(self.members) else None
        )

    def work_harder(self, task: Task) -> bool:
        if self.probes is None:
            return False
        self._probe(2 * self.probes.shape[1])
        return True

    def neighbors(self, task: Task, ids: Ids | None = None) -> Ids:
        if ids is not None or self.probes is None:
            return self.search(self.space.rows if ids is None else self.space.rows[ids], task.k)
        found = self.space.everyone().new_empty(self.space.rows.shape[0], _shortlist(task.k))
        for cell, members in enumerate(self.members):
            for run in blocks(len(members), 8 * self.space.rows.shape[1], self.space.device):
                found[members[run]] = self._search_cell(self.space.take(members[run]), cell, task.k)
        return download(found)

    def search(self, queries: DenseRows, k: int) -> Ids:
        space = self.space
        runs = blocks(queries.shape[0], 8 * (space.rows.shape[1] + 2 * k), space.device)
        return np.concatenate([download(self._search(space.block_of(queries, run), k)) for run in runs])

    def _search(self, queries: torch.Tensor, k: int) -> torch.Tensor:
        if self.probes is None:
            return nearest(queries, self.space.take, self.space.everyone(), _shortlist(k), self.frame)
        found = queries.new_empty(len(queries), _shortlist(k), dtype=torch.int32)
        for cell, places in enumerate(by_cell(self.centres.assign(queries), len(self.members))):
            if len(places):
                found[places] = self._search_cell(queries[places], cell, k)
        return found

    def _search_cell(self, queries: torch.Tensor, cell: int, k: int) -> torch.Tensor:
        assert self.probes is not None
        among = torch.cat([self.members[other] for other in self.probes[cell].tolist()])
        frame = frame_of(self.space.take(self.members[cell][:FRAME_SAMPLE]), self.centres.points[cell])
        return nearest(queries, self.space.take, among, _shortlist(k), frame)


def _shortlist(k: int) -> int:
    """Some candidates to spare, for those that rounding puts out of order."""
    return k + k // 8 + 4
