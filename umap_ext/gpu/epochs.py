"""The twin of `layout.epochs`. Positions are dimensions x vertices, so that every sum is coalesced."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import pad

from umap_ext.gpu.arrays import blocks, download, seeded, upload
from umap_ext.gpu.pulls import draw_pulls
from umap_ext.gpu.replay import recorded
from umap_ext.layout.epochs import TINY, Sampling, Start
from umap_ext.layout.forces import CALM, FIRST_POWER, MOMENTUM, POWER_MEMORY, edge_pull, repulsion
from umap_ext.layout.pulls import PULLS
from umap_ext.runtime.arrays import Floats
from umap_ext.runtime.vectors import LANES

LARGEST_RECORDED = 2**24  # offsets in an epoch; beyond this, launches cost next to nothing
LARGEST_POWER = 1e18


class Epochs:
    def __init__(self, start: Start, sampling: Sampling, rng: np.random.Generator) -> None:
        self.sampling, self.count = sampling, len(start.order)
        self.sharing = LANES * sampling.blocks_per_draw
        spare = (0, -self.count % self.sharing)
        self.table, shares = draw_pulls(start.edges, start.order, start.turns, rng, self.sharing)
        self.shares = shares / PULLS
        self.points = pad(upload(start.positions).T, spare).contiguous()
        self.mobility, self.stiffness = (
            pad(upload(each), spare) for each in (start.mobility, start.stiffness)
        )
        self.pushers = upload(sampling.pushers.view(np.int32)) if len(sampling.pushers) else None
        self.mean, self.power = torch.zeros_like(self.points), torch.full_like(self.shares, FIRST_POWER)
        # What differs between epochs is copied into these, so that one recording serves them all.
        self.pulling, self.rates = self.table[0].clone(), self.points.new_zeros(2)
        self.pushing = self.pulling.new_zeros(sampling.pushes, len(self.shares) // self.sharing)
        self.generator = seeded(int(sampling.seed), shares.device)
        self.replay: Callable[[], None] | None = None

    def positions(self, epoch: int) -> Floats:
        return download(self.points[:, : self.count].T)

    def run(self, first_epoch: int, schedule: Floats) -> None:
        small = self.points.numel() * (self.sampling.pushes + PULLS) <= LARGEST_RECORDED
        for epoch, rates in enumerate(upload(schedule), first_epoch):
            self.rates.copy_(rates)
            self.pulling.copy_(self.table[epoch % len(self.table)])
            self.pushing.random_(int(self.sampling.row_count), generator=self.generator)
            (self.replay or self._move)()
            if small and epoch == 0 and self.points.is_cuda:  # running once has loaded every kernel
                self.replay = recorded(self._move, self.points.device)

    def _move(self) -> None:
        points, (step, push) = self.points, self.rates
        pushers = self.pushing if self.pushers is None else self.pushers[self.pushing]
        size = 4 * len(points) * max(self.sampling.pushes, PULLS)
        runs = blocks(points.shape[1], size, points.device, self.sharing)
        forces = [torch.addcmul(self._pull(run), self._push(run, pushers), push) for run in runs]
        force = forces[0] if len(forces) == 1 else torch.cat(forces, 1)
        self.power.lerp_(force.square().sum(0), 1 - POWER_MEMORY)
        self.mean.lerp_(force, 1 - MOMENTUM)
        points.addcmul_(self.mean, self.mobility * step / (self.power.sqrt() + CALM))
        if radius := float(self.sampling.radius):
            points.mul_(points.square().sum(0).add_(TINY).rsqrt_().mul_(radius))

    def _pull(self, run: slice) -> torch.Tensor:
        offsets, b = self._gather(self.pulling[:, run]), float(self.sampling.pull_exponent)
        offsets -= self.points[:, None, run]
        squared = offsets.square().sum(0).clamp_max_(LARGEST_POWER ** min(1 / b, 1))
        return offsets.mul_(edge_pull(squared, b).add_(self.stiffness[run])).sum(1).mul_(self.shares[run])

    def _push(self, run: slice, pushers: torch.Tensor) -> torch.Tensor:
        far = self._gather(pushers[:, run.start // self.sharing : run.stop // self.sharing])
        offsets = (self.points[:, None, run].unflatten(2, (-1, self.sharing)) - far[..., None]).flatten(2)
        return offsets.mul_(repulsion(offsets.square().sum(0), float(self.sampling.push_exponent))).sum(1)

    def _gather(self, vertices: torch.Tensor) -> torch.Tensor:
        return self.points.index_select(1, vertices.reshape(-1)).unflatten(1, vertices.shape)


prepare_epochs = Epochs
