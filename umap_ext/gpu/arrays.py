"""Move arrays and graphs to the device and back, and size the work done there."""

import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse

from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.devices import active_device

# Weights are summed as whole multiples of this: a GPU adds floats in an order that varies between runs.
GRAIN = 2.0**-30


def upload(array: Array, device: torch.device | None = None) -> torch.Tensor:
    """Return a tensor that must not be written to, as on the CPU it shares the array's memory."""
    array = np.ascontiguousarray(array)
    with warnings.catch_warnings(action="ignore"):  # of a read-only array
        return torch.from_numpy(array).to(device or active_device())


def download(tensor: torch.Tensor, dtype: Any = None) -> Array:
    return tensor.to(dtype or tensor.dtype).contiguous().cpu().numpy()


@functools.cache
def tile_bytes(device: torch.device) -> int:
    """The size of the largest temporary tensor. It is fixed for a device, so that results are too."""
    return 2**24 if device.type == "cpu" else torch.cuda.get_device_properties(device).total_memory // 40


def blocks(count: int, bytes_each: int, device: torch.device, multiple: int = 1) -> Iterator[slice]:
    """Cut `count` items into runs that fill a tile."""
    size = max(tile_bytes(device) // (bytes_each * multiple), 1) * multiple
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def seeded(seed: int, device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(int(seed))


@dataclass(frozen=True)
class Edges:
    """The entries of a CSR matrix, in order."""

    starts: torch.Tensor
    heads: torch.Tensor
    tails: torch.Tensor
    grains: torch.Tensor  # each weight in units of GRAIN, and at least 1

    @classmethod
    def of(cls, matrix: Rows) -> "Edges":
        starts = upload(matrix.indptr).long()
        heads = torch.repeat_interleave(starts.diff(), output_size=matrix.nnz)
        grains = (upload(matrix.data) / GRAIN).ceil_().long().clamp_min_(1)
        return cls(starts, heads, upload(matrix.indices), grains)


def pair_keys(heads: torch.Tensor, tails: torch.Tensor, count: int) -> torch.Tensor:
    """Number the pairs of `count` vertices in the order of a CSR matrix."""
    return torch.add(tails, heads.long(), alpha=count)


def as_csr(keys: torch.Tensor, weights: torch.Tensor, count: int) -> Rows:
    """Bring back a square matrix, from its sorted `pair_keys`."""
    starts = torch.searchsorted(keys, torch.arange(count + 1, device=keys.device) * count)
    parts = download(weights, torch.float32), download(keys % count, torch.int32), download(starts)
    return sparse.csr_matrix(parts, (count, count))
