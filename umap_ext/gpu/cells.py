"""k-means cells of the rows on a device."""

from dataclasses import dataclass

import numpy as np
import torch

from umap_ext.gpu.arrays import blocks, download, upload
from umap_ext.gpu.device_space import DeviceSpace
from umap_ext.gpu.nearest import Frame, nearest
from umap_ext.neighbors.kmeans import kmeans
from umap_ext.neighbors.tuning import GPU_ITERATIONS, GPU_TRAINING_ROWS_PER_CELL
from umap_ext.runtime.arrays import Floats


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
    """Return about `count` centroids, each with members, and the nearest to each row."""
    total, width = space.rows.shape
    ids = rng.choice(total, min(GPU_TRAINING_ROWS_PER_CELL * count, total), replace=False)
    sample = space.take(upload(ids, space.device))
    frame, rows = frame_of(sample), download(sample)

    def on_device(points: Floats) -> Centroids:
        return Centroids(upload(points, space.device), frame)

    trained = kmeans(rows, rows[:count], lambda to: download(on_device(to).assign(sample)), GPU_ITERATIONS)
    centroids = on_device(trained)
    runs = blocks(total, 8 * width, space.device)
    homes = torch.cat([centroids.assign(space.block_of(space.rows, run)) for run in runs])
    used, homes = homes.unique(return_inverse=True)
    return Centroids(centroids.points[used], frame), homes
