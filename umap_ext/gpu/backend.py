"""The search on a device: brute force, or an IVF index in which each cell probes the cells near it."""

import numpy as np
import torch

from umap_ext.data.lazy import DenseRows
from umap_ext.gpu.arrays import blocks, download, upload
from umap_ext.gpu.cells import Centroids, by_cell, cluster, frame_of
from umap_ext.gpu.device_space import DeviceSpace
from umap_ext.gpu.nearest import Frame, nearest
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.tuning import GPU_CELL_SIZE, GPU_MAX_EXHAUSTIVE, GPU_MIN_NPROBE, GPU_MIN_RECALL
from umap_ext.runtime.arrays import Ids

FRAME_SAMPLE = 1024  # rows from which an origin and a radius are estimated


class DeviceBackend(Backend):
    name = "gpu"
    saved = needs_one_array = False
    efforts = ()  # a search for more candidates probes the same cells
    space: DeviceSpace
    frame: Frame
    centres: Centroids
    members: tuple[torch.Tensor, ...]
    probes: Ids | None = None  # the cells that each cell probes, or None for brute force

    def build(self, task: Task) -> None:
        assert isinstance(task.space, DeviceSpace)
        self.space, count, rng = task.space, task.space.rows.shape[0], np.random.default_rng(task.seed)
        sample = self.space.take(upload(rng.integers(count, size=FRAME_SAMPLE), self.space.device))
        self.frame, self.probes = frame_of(sample), None
        self.refinable, self.cost = False, self.space.exact_cost
        if count > GPU_MAX_EXHAUSTIVE:
            self.centres, assigned = cluster(self.space, count // GPU_CELL_SIZE, rng)
            self.members = by_cell(assigned, len(self.centres.points))
            self._probe(max(self._probes_needed(task, assigned), GPU_MIN_NPROBE))

    def _probes_needed(self, task: Task, assigned: torch.Tensor) -> int:
        """Count the cells, nearest first, that hold enough of the sample's true neighbours."""
        centres, cells = self.centres.points.double(), assigned[upload(task.sample.truth, self.space.device)]
        ranks = torch.cdist(centres[cells[:, 0]], centres).argsort(1).argsort(1).gather(1, cells)
        return int(np.quantile(download(ranks), max(task.goal, GPU_MIN_RECALL))) + 1

    def _probe(self, count: int) -> None:
        share = count / len(self.members)
        self.probes = download(self.centres.nearest(self.centres.points, count)) if share < 0.5 else None
        self.refinable = self.probes is not None
        self.cost = self.space.exact_cost * (share if self.refinable else 1)

    def work_harder(self, task: Task) -> bool:
        if self.probes is None:
            return False
        self._probe(2 * self.probes.shape[1])
        return True

    def neighbors(self, task: Task, ids: Ids | None = None) -> Ids:
        if ids is not None or self.probes is None:
            return self.search(self.space.rows if ids is None else self.space.rows[ids], task.k)
        found = self.space.all_ids().new_empty(self.space.rows.shape[0], _shortlist(task.k))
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
            return nearest(queries, self.space.take, self.space.all_ids(), _shortlist(k), self.frame)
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
