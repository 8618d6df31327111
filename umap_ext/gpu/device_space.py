"""Dense rows that are measured on a device."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch

from umap_ext.data.lazy import DenseRows, StoredRows
from umap_ext.distances.dense import DenseEncoding
from umap_ext.gpu.arrays import blocks, download, upload
from umap_ext.gpu.nearest import exactly_nearest
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Floats, Ids
from umap_ext.runtime.devices import active_device


def on_device(space: Space) -> Space:
    """Return the space to use on the active device. Only Euclidean search among dense rows moves there."""
    device = active_device()
    if device is None or not (isinstance(space.encoding, DenseEncoding) and space.geometry == "euclidean"):
        return space
    return DeviceSpace(**vars(space), device=device)


def free_bytes(device: torch.device) -> float:
    if device.type == "cpu":
        return np.inf
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


@dataclass(frozen=True, eq=False, repr=False)
class DeviceSpace(Space):
    """The rows go to the device once if they fit there, and otherwise a block at a time."""

    rows: DenseRows
    device: torch.device = field(kw_only=True)

    @cached_property
    def resident(self) -> torch.Tensor | None:
        fits = 4 * self.rows.size <= 0.4 * free_bytes(self.device)  # the graph and the layout need the rest
        return upload(self.rows, self.device) if fits else None

    def all_ids(self) -> torch.Tensor:
        return torch.arange(self.rows.shape[0], dtype=torch.int32, device=self.device)

    def take(self, ids: torch.Tensor) -> torch.Tensor:
        if self.resident is None:
            wanted, places = ids.unique(return_inverse=True)  # each crosses once, in the order of a file
            return upload(self.rows[download(wanted)], self.device)[places]
        return self.resident.index_select(0, ids)

    def block_of(self, queries: StoredRows, run: slice) -> torch.Tensor:
        if queries is self.rows and self.resident is not None:
            return self.resident[run]
        return upload(queries, self.device, run)

    def scores(self, queries: StoredRows, candidates: Ids, order: Ids | None = None) -> Floats:
        out = torch.empty(candidates.shape, dtype=torch.float32, device=self.device)
        for run in blocks(len(out), 8 * candidates.shape[1] * self.rows.shape[1], self.device):
            ids = upload(candidates, self.device, run).clamp_min_(0)
            offsets = (
                self.take(ids.ravel()).unflatten(0, ids.shape).sub_(self.block_of(queries, run)[:, None])
            )
            # CUDA's order of adding depends on a pair's place in the batch, and its score must not.
            out[run] = offsets.square_().sum(2, dtype=torch.float64)
        return download(out)

    def exact(self, queries: StoredRows, k: int) -> Ids:
        runs = blocks(queries.shape[0], 8 * (self.rows.shape[1] + 2 * k), self.device)
        found = (exactly_nearest(self.block_of(queries, run), self.take, self.all_ids(), k) for run in runs)
        return np.concatenate([download(ids) for ids in found])
