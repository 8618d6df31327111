"""`layout.sampling` in torch."""

import numpy as np
import torch
from torch.nn.functional import pad

from umap_ext.gpu.arrays import blocks, download, seeded, to_fixed_point, upload
from umap_ext.layout.sampling import EdgeSamples
from umap_ext.layout.tuning import POSITIVE_SAMPLES
from umap_ext.runtime.arrays import Csr, Ids, round_up
from umap_ext.runtime.vectors import LANES


def sample_edges(edges: Csr, order: Ids, period: int, rng: np.random.Generator) -> EdgeSamples:
    neighbors, shares = draw_samples(edges, order, period, rng, LANES)
    neighbors = neighbors.view(period, POSITIVE_SAMPLES, -1, LANES).transpose(1, 2)
    return EdgeSamples(download(neighbors).view(np.uint32), download(shares))


def draw_samples(
    matrix: Csr, order: Ids, period: int, rng: np.random.Generator, multiple: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return neighbours as period x samples x vertices, and the shares. Zeros pad both to a `multiple`."""
    vertices, starts, count = upload(order).long(), upload(matrix.indptr).long(), len(order)
    device, draws = vertices.device, period * POSITIVE_SAMPLES
    numbers = torch.arange(count, dtype=torch.int32, device=device)
    numbers = torch.empty_like(numbers).scatter_(0, vertices, numbers)
    table = numbers.new_zeros(period, POSITIVE_SAMPLES, round_up(count, multiple))
    shares = table.new_zeros(table.shape[2], dtype=torch.float32)
    offsets = shares.new_empty(count).uniform_(generator=seeded(int(rng.integers(2**63)), device))
    slots = torch.arange(draws, dtype=torch.float64, device=device).view(POSITIVE_SAMPLES, period, 1)
    for run in blocks(count, 8 * max(draws, matrix.nnz // count), device):
        edges, own = slice(int(matrix.indptr[run.start]), int(matrix.indptr[run.stop])), numbers[run]
        bounds = starts[run.start : run.stop + 1] - edges.start
        tails = numbers[upload(matrix.indices, run=edges)]
        weights = to_fixed_point(upload(matrix.data, run=edges))
        loops = tails == own.repeat_interleave(bounds.diff(), output_size=len(tails))
        everywhere = pad(weights.cumsum(0), (1, 0))
        reached = pad(weights.masked_fill(loops, 0).cumsum(0), (1, 0))
        leaving = reached[bounds].diff().double()
        shares[own] = (leaving / everywhere[bounds].diff().clamp_min_(1)).float()
        marks = ((slots + offsets[run]) * (leaving / draws)).long() + reached[bounds[:-1]]
        drawn = pad(tails, (1, 1))[torch.searchsorted(reached, marks, right=True)]
        table[:, :, own] = torch.where(leaving > 0, drawn, own).transpose(0, 1)
    return table, shares
