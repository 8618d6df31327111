"""The losses of `ParametricUMAP`, as functions of tensors."""

from collections.abc import Callable

import torch
from torch import Tensor

from umap_ext.layout.curve import Curve
from umap_ext.layout.forces import ATTRACTION_SOFTENING, REPULSION_SOFTENING, repulsion_decay

type Loss = Callable[[Tensor, Tensor], Tensor]  # of the target and the prediction


def umap_loss(
    heads: Tensor, tails: Tensor, weights: Tensor, n_negatives: int, repulsion: float, curve: Curve
) -> Tensor:
    """Return UMAP's cross-entropy. The negative samples of an edge are `n_negatives` other heads.

    `repulsion` is the weight of all of them together. It decays with distance as in the layout.
    """
    heads, tails = heads / curve.unit, tails / curve.unit
    attractive = torch.log1p(((heads - tails).square().sum(1) + ATTRACTION_SOFTENING) ** curve.b)
    # The heads are in random order, so any group of them is a fair sample of the map.
    size = min(n_negatives + 1, len(heads))
    groups = heads[: len(heads) // size * size].unflatten(0, (-1, size))
    groups = groups - groups.detach().mean(1, keepdim=True)
    lengths = groups.square().sum(2, keepdim=True)
    squared = torch.baddbmm(lengths + lengths.mT, groups, groups.mT, alpha=-2).clamp_min(0)
    decay = repulsion_decay(heads.shape[1])
    repulsive = torch.log1p(torch.exp(-curve.b * decay * torch.log(squared + REPULSION_SOFTENING))) / decay
    own = repulsive.diagonal(dim1=1, dim2=2).sum()
    n_pairs = len(groups) * size * (size - 1)
    return (attractive * weights).mean() + (repulsive.sum() - own) * (repulsion / n_pairs)


def mean_distance(target: Tensor, predicted: Tensor) -> Tensor:
    return ((target - predicted).square().sum(1) + 1e-4).sqrt().mean()


def correlation_loss(features: Tensor, positions: Tensor) -> Tensor:
    """Return 1 less the correlation of distances in the data and on the map, between consecutive rows."""
    first, second = ((points.diff(dim=0).square().sum(1) + 1e-12).sqrt() for points in (features, positions))
    first, second = first - first.mean(), second - second.mean()
    return 1 - (first * second).sum() / (first.square().sum() * second.square().sum() + 1e-12).sqrt()
