"""The losses of `ParametricUMAP`, as functions of tensors."""

import torch
from torch import Tensor

from umap_ext.layout.curve import Curve
from umap_ext.layout.forces import ATTRACTION_SOFTENING, REPULSION_SOFTENING, repulsion_decay

TINY = 1e-12


def umap_loss(
    heads: Tensor, tails: Tensor, weights: Tensor, n_others: int, repulsion: float, curve: Curve
) -> Tensor:
    """Return UMAP's cross-entropy. Each head is drawn to its tail, and pushed from `n_others` other heads.

    `repulsion` is the weight of all a head's pushes together. It fades with distance as in the layout.
    """
    heads, tails = heads / curve.unit, tails / curve.unit
    pulls = torch.log1p(((heads - tails).square().sum(1) + ATTRACTION_SOFTENING) ** curve.b)
    # The heads are in random order, so any group of them is a fair sample of the map.
    size = min(n_others + 1, len(heads))
    groups = heads[: len(heads) // size * size].unflatten(0, (-1, size))
    groups = groups - groups.detach().mean(1, keepdim=True)
    lengths = groups.square().sum(2, keepdim=True)
    squared = torch.baddbmm(lengths + lengths.mT, groups, groups.mT, alpha=-2).clamp_min(0)
    fade = repulsion_decay(heads.shape[1])
    pushes = torch.log1p(torch.exp(-curve.b * fade * torch.log(squared + REPULSION_SOFTENING))) / fade
    own = pushes.diagonal(dim1=1, dim2=2).sum()
    return (pulls * weights).mean() + (pushes.sum() - own) * (repulsion / (len(groups) * size * (size - 1)))


def mean_distance(wanted: Tensor, found: Tensor) -> Tensor:
    return ((wanted - found).square().sum(1) + 1e-4).sqrt().mean()


def correlation_loss(features: Tensor, positions: Tensor) -> Tensor:
    """Return 1 less the correlation of distances in the data and on the map, between consecutive rows."""
    first, second = ((points.diff(dim=0).square().sum(1) + TINY).sqrt() for points in (features, positions))
    first, second = first - first.mean(), second - second.mean()
    return 1 - (first * second).sum() / (first.square().sum() * second.square().sum() + TINY).sqrt()
