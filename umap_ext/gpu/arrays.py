"""Move arrays and graphs to the device and back, and size the work done there."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse

from umap_ext.runtime.arrays import Array, Csr
from umap_ext.runtime.devices import active_device
from umap_ext.runtime.threads import for_blocks

# Weights are summed in fixed point, since a GPU adds floats in an order that varies between runs.
FIXED_POINT_UNIT = 2.0**-30
STAGED_BYTES = 2**26
COPIED_BYTES = 2**21  # by one thread at once
MAX_TILE_BYTES = 2**31  # bytes, so that 32 bits number its values


def upload(array: Any, device: torch.device | None = None, run: slice = slice(None)) -> torch.Tensor:
    """Copy a run of an array, or of rows that are read in slices, to the device."""
    first, stop, _ = run.indices(len(array))
    dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
    out = torch.empty((stop - first, *array.shape[1:]), dtype=dtype, device=device or active_device())
    for at, staged in _pinned_buffers(out):
        _copy(staged.numpy(), 0, array, first + at, len(staged))
        out[at : at + len(staged)].copy_(staged, non_blocking=True)
    return out


def download(tensor: torch.Tensor) -> Array:
    out = np.empty(tensor.shape, torch.empty(0, dtype=tensor.dtype, device="cpu").numpy().dtype)
    for at, staged in _pinned_buffers(tensor):
        _copy(out, at, staged.copy_(tensor[at : at + len(staged)]).numpy(), 0, len(staged))
    return out


def _pinned_buffers(tensor: torch.Tensor) -> Iterator[tuple[int, torch.Tensor]]:
    """Yield pinned memory for each run of a tensor. It crosses several times faster, and torch reuses it."""
    step = max(STAGED_BYTES * len(tensor) // max(tensor.nbytes, 1), 1)
    for at in range(0, len(tensor), step):
        shape = tensor[at : at + step].shape
        yield at, torch.empty(shape, dtype=tensor.dtype, device="cpu", pin_memory=tensor.is_cuda)


def _copy(target: Array, target_at: int, source: Any, source_at: int, count: int) -> None:
    def copy(start: int, stop: int) -> None:
        target[target_at + start : target_at + stop] = source[source_at + start : source_at + stop]

    for_blocks(copy, count, max(COPIED_BYTES // max(target[0].nbytes, 1), 1))


@functools.cache
def tile_bytes(device: torch.device) -> int:
    """The size of the largest temporary tensor. It is fixed for a device, so that results are too."""
    if device.type == "cpu":
        return 2**24
    return min(torch.cuda.get_device_properties(device).total_memory // 40, MAX_TILE_BYTES)


def blocks(count: int, bytes_each: int, device: torch.device, multiple: int = 1) -> Iterator[slice]:
    """Cut `count` items into runs that fill a tile."""
    size = max(tile_bytes(device) // (bytes_each * multiple), 1) * multiple
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def seeded(seed: int, device: torch.device) -> torch.Generator:
    return torch.Generator(device).manual_seed(seed)


def to_fixed_point(weights: torch.Tensor) -> torch.Tensor:
    return (weights / FIXED_POINT_UNIT).ceil_().long().clamp_min_(1)


def within(ids: torch.Tensor, run: slice) -> torch.Tensor:
    """Return the places of the ids that lie in a run."""
    return ((ids >= run.start) & (ids < run.stop)).nonzero()[:, 0]


def pair_keys(heads: torch.Tensor, tails: torch.Tensor, count: int) -> torch.Tensor:
    """Number the pairs of `count` vertices in the order of a CSR matrix."""
    return torch.add(tails, heads.long(), alpha=count)


def square_matrix(
    entries: Callable[[slice], tuple[torch.Tensor, torch.Tensor]], count: int, most: int, device: torch.device
) -> Csr:
    """Bring back a CSR matrix, of which `entries` gives a run of rows as sorted `pair_keys` and weights.

    It may sort `most` pairs in all. Sorting takes several times their memory, so few are made at once.
    """
    parts = []
    for run in blocks(count, 16 * (most // count + 1), device):
        keys, weights = entries(run)
        starts = torch.searchsorted(keys, torch.arange(run.start, run.stop + 1, device=device) * count)
        parts.append((weights, (keys % count).int(), starts.diff()))
    values, columns, sizes = (download(torch.cat(part)) for part in zip(*parts, strict=True))
    return sparse.csr_matrix((values, columns, np.append(0, sizes.cumsum())), (count, count))
