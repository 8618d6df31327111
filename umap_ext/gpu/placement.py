"""`layout.placement.place` in torch."""

import torch

from umap_ext.gpu.arrays import blocks, download, upload
from umap_ext.layout.curve import Curve
from umap_ext.layout.forces import attraction
from umap_ext.layout.placement import MIN_WEIGHT
from umap_ext.layout.tuning import PLACEMENT_STEPS, START_CANDIDATES
from umap_ext.runtime.arrays import Floats, Ids


def place(neighbors: Ids, weights: Floats, positions: Floats, curve: Curve) -> Floats:
    # For a few rows, their neighbours' positions are less to send than the whole map.
    few = neighbors.size < len(positions)
    near = upload(positions[neighbors]) if few else upload(positions)[upload(neighbors)]
    held = upload(weights) + MIN_WEIGHT
    runs = blocks(len(near), 4 * START_CANDIDATES * near[0].numel(), near.device)
    return download(torch.cat([_place_rows(near[run], held[run], curve) for run in runs]))


def _place_rows(near: torch.Tensor, weights: torch.Tensor, curve: Curve) -> torch.Tensor:
    around = (near - near[:, :1]) / curve.unit
    between = (around[:, :START_CANDIDATES, None] - around[:, None]).square().sum(3)
    best = (weights[:, None] / (1 + between)).sum(2).argmax(1)
    point = around[torch.arange(len(near), device=near.device), best]
    for _ in range(PLACEMENT_STEPS):
        squared = (around - point[:, None]).square().sum(2)
        # A steep curve overflows float32.
        forces = (weights * attraction(squared.double(), curve.b))[..., None]
        point = ((forces * around).sum(1) / forces.sum(1)).float()
    return near[:, 0] + point * curve.unit
