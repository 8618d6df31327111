"""The twin of `layout.pulls`."""

import numpy as np
import torch
from torch.nn.functional import pad

from umap_ext.gpu.arrays import Edges, blocks, download, seeded, upload
from umap_ext.layout.pulls import PULLS, PullTable
from umap_ext.runtime.arrays import Ids, Rows
from umap_ext.runtime.vectors import LANES


def pull_table(edges: Rows, order: Ids, turns: int, rng: np.random.Generator) -> PullTable:
    neighbors, shares = (pad(part, (0, -len(order) % LANES)) for part in draw_pulls(edges, order, turns, rng))
    neighbors = neighbors.view(turns, PULLS, -1, LANES).transpose(1, 2)
    return PullTable(download(neighbors).view(np.uint32), download(shares))


def draw_pulls(
    matrix: Rows, order: Ids, turns: int, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the neighbours as turns x PULLS x vertices, and the shares."""
    edges, vertices = Edges.of(matrix), upload(order).long()
    count, device = len(order), vertices.device
    own = torch.arange(count, dtype=torch.int32, device=device)
    numbers = torch.empty_like(own).scatter_(0, vertices, own)
    first, last = edges.starts[vertices], edges.starts[vertices + 1]
    everywhere = pad(edges.grains.cumsum(0), (1, 0))
    reached = pad(edges.grains.masked_fill(edges.heads == edges.tails, 0).cumsum(0), (1, 0))
    before, leaving = reached[first], reached[last] - reached[first]
    shares = leaving / (everywhere[last] - everywhere[first]).clamp_min_(1)

    offsets = torch.rand(count, generator=seeded(int(rng.integers(2**63)), device), device=device)
    slots = torch.arange(turns * PULLS, dtype=torch.float64, device=device).view(PULLS, turns, 1)
    tails, table = pad(edges.tails, (1, 1)), own.new_empty(turns, PULLS, count)
    for run in blocks(count, 8 * turns * PULLS, device):
        marks = ((slots + offsets[run]) * (leaving[run].double() / (turns * PULLS))).long() + before[run]
        drawn = numbers[tails[torch.searchsorted(reached, marks, right=True)]]
        table[:, :, run] = torch.where(leaving[run] > 0, drawn, own[run]).transpose(0, 1)
    return table, shares
