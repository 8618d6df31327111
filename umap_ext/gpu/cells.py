"""k-means cells of the rows on a device."""

from dataclasses import dataclass

import numpy as np
import torch

from umap_ext.gpu.arrays import blocks, upload
from umap_ext.gpu.nearest import Frame, nearest
from umap_ext.gpu.space import DeviceSpace

SAMPLE_PER_CELL = 64
ROUNDS = 6


@dataclass(frozen=True)
class Centroids:
    points: torch.Tensor
    frame: Frame

    def nearest(self, queries: torch.Tensor, count: int) -> torch.Tensor:
        everyone = torch.arange(len(self.points), dtype=torch.int32, device=queries.device)
        return nearest(queries, lambda ids: self.points[ids], everyone, count, self.frame)

    def assign(self, queries: torch.Tensor) -> torch.Tensor:
        return self.nearest(queries, 1)[:, 0]


def frame_of(points: torch.Tensor, origin: torch.Tensor | None = None) -> Frame:
    if origin is None:  # `median(0)` is refused under torch's deterministic mode
        origin = points.sort(0).values[len(points) // 2].clone()
    return Frame(origin, float(torch.linalg.vector_norm(points - origin, dim=1).median()))


def by_cell(homes: torch.Tensor, count: int) -> tuple[torch.Tensor, ...]:
    """Return, for each cell, the places in `homes` that name it."""
    return homes.argsort(stable=True).int().split(homes.bincount(minlength=count).tolist())


def cluster(space: DeviceSpace, count: int, rng: np.random.Generator) -> tuple[Centroids, torch.Tensor]:
    """Return about `count` centres, each with members, and the nearest to each row."""
    total, width = space.rows.shape
    sample = space.take(upload(rng.choice(total, min(SAMPLE_PER_CELL * count, total), False), space.device))
    centres = Centroids(sample[:count], frame_of(sample))
    for _ in range(ROUNDS):
        homes, order = centres.assign(sample).sort(stable=True)
        sizes = homes.unique_consecutive(return_counts=True)[1]
        centres = Centroids(torch.segment_reduce(sample[order], "mean", lengths=sizes), centres.frame)
    runs = blocks(total, 8 * width, space.device)
    used, homes = torch.cat([centres.assign(space.block_of(space.rows, run)) for run in runs]).unique(
        return_inverse=True
    )
    return Centroids(centres.points[used], centres.frame), homes
