"""`layout.epochs` in torch. Positions are dimensions x vertices, so that every sum is coalesced."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn.functional import pad

from umap_ext.gpu.arrays import blocks, download, seeded, upload
from umap_ext.gpu.replay import capture_graph
from umap_ext.gpu.sampling import draw_samples
from umap_ext.layout.epochs import TINY, EpochSettings, Problem
from umap_ext.layout.forces import edge_attraction, repulsion
from umap_ext.layout.tuning import BETA1, BETA2, EPSILON, POSITIVE_SAMPLES
from umap_ext.runtime.arrays import Floats
from umap_ext.runtime.vectors import LANES

MAX_GRAPHED = 2**24  # offsets in an epoch; beyond this, launches cost next to nothing
MAX_POWER = 1e18


class Epochs:
    def __init__(self, problem: Problem, settings: EpochSettings, rng: np.random.Generator) -> None:
        edges, order, positions, rates, stiffness, period = problem
        self.settings, self.count = settings, len(order)
        self.sharing = LANES * settings.blocks_per_draw
        spare = (0, -self.count % self.sharing)
        self.samples, shares = draw_samples(edges, order, period, rng, self.sharing)
        self.shares = shares / POSITIVE_SAMPLES
        self.points = pad(upload(positions).T, spare).contiguous()
        self.rates, self.stiffness = (pad(upload(each), spare) for each in (rates, stiffness))
        merged = settings.row_vertices.view(np.int32)
        self.row_vertices = upload(merged) if len(merged) else None
        self.first_moment, self.second_moment = torch.zeros_like(self.points), torch.zeros_like(self.shares)
        # What differs between epochs is copied into these, so that one CUDA graph serves them all.
        self.positives, self.scheduled = self.samples[0].clone(), self.points.new_zeros(2)
        self.negatives = self.positives.new_zeros(settings.negative_samples, len(self.shares) // self.sharing)
        self.generator = seeded(int(settings.seed), shares.device)
        self.replay: Callable[[], None] | None = None

    def positions(self, epoch: int) -> Floats:
        return download(self.points[:, : self.count].T)

    def run(self, first_epoch: int, schedule: Floats) -> None:
        small = self.points.numel() * (self.settings.negative_samples + POSITIVE_SAMPLES) <= MAX_GRAPHED
        for epoch, scheduled in enumerate(upload(schedule), first_epoch):
            self.scheduled.copy_(scheduled)
            self.positives.copy_(self.samples[epoch % len(self.samples)])
            self.negatives.random_(int(self.settings.row_count), generator=self.generator)
            (self.replay or self._move)()
            if small and epoch == 0 and self.points.is_cuda:  # running once has loaded every kernel
                self.replay = capture_graph(self._move, self.points.device)

    def _move(self) -> None:
        points, (rate, strength) = self.points, self.scheduled
        negatives = self.negatives if self.row_vertices is None else self.row_vertices[self.negatives]
        size = 4 * len(points) * max(self.settings.negative_samples, POSITIVE_SAMPLES)
        runs = blocks(points.shape[1], size, points.device, self.sharing)
        forces = [self._attraction(run).addcmul(self._repulsion(run, negatives), strength) for run in runs]
        force = forces[0] if len(forces) == 1 else torch.cat(forces, 1)
        self.second_moment.lerp_(force.square().sum(0), 1 - BETA2)
        self.first_moment.lerp_(force, 1 - BETA1)
        points.addcmul_(self.first_moment, self.rates * rate / (self.second_moment.sqrt() + EPSILON))
        if radius := float(self.settings.radius):
            points.mul_(points.square().sum(0).add_(TINY).rsqrt_().mul_(radius))

    def _attraction(self, run: slice) -> torch.Tensor:
        offsets, b = self._gather(self.positives[:, run]), float(self.settings.attraction_exponent)
        offsets -= self.points[:, None, run]
        squared = offsets.square().sum(0).clamp_max_(MAX_POWER ** min(1 / b, 1))
        factors = edge_attraction(squared, b).add_(self.stiffness[run])
        return offsets.mul_(factors).sum(1).mul_(self.shares[run])

    def _repulsion(self, run: slice, negatives: torch.Tensor) -> torch.Tensor:
        far = self._gather(negatives[:, run.start // self.sharing : run.stop // self.sharing])
        offsets = (self.points[:, None, run].unflatten(2, (-1, self.sharing)) - far[..., None]).flatten(2)
        factors = repulsion(offsets.square().sum(0), float(self.settings.repulsion_exponent))
        return offsets.mul_(factors).sum(1)

    def _gather(self, vertices: torch.Tensor) -> torch.Tensor:
        return self.points.index_select(1, vertices.reshape(-1)).unflatten(1, vertices.shape)


prepare_epochs = Epochs
