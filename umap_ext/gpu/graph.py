"""`graph.memberships` and `graph.fuzzy` in torch."""

import math

import torch

from umap_ext.gpu.arrays import blocks, download, pair_keys, square_matrix, upload, within
from umap_ext.graph.fuzzy import FuzzyGraph, blend
from umap_ext.graph.memberships import IGNORED_GAP, MAX_ITERATIONS, MIN_SIGMA, TOLERANCE, Memberships
from umap_ext.neighbors.contract import Neighbors
from umap_ext.runtime.arrays import Floats

STEPS_BETWEEN_CHECKS = 4  # a check waits for the device


def memberships(distances: Floats, local_connectivity: float) -> Memberships:
    return Memberships(*map(download, _memberships(upload(distances), local_connectivity)))


def build_fuzzy_graph(
    neighbors: Neighbors, local_connectivity: float = 1.0, union_share: float = 1.0
) -> FuzzyGraph:
    weights, sigmas, rhos = _memberships(upload(neighbors.distances), local_connectivity)
    tails, (count, k) = upload(neighbors.indices), weights.shape
    heads = torch.arange(count, device=tails.device)[:, None]
    weights.masked_fill_(tails == heads, 0)

    def entries(run: slice) -> tuple[torch.Tensor, torch.Tensor]:
        arriving = within(tails.ravel(), run)
        out = pair_keys(heads[run], tails[run], count).ravel()
        back = pair_keys(tails.ravel()[arriving], arriving // k, count)
        keys, places = torch.cat([out, back]).unique(return_inverse=True)
        out_places, back_places = places.split([len(out), len(back)])
        out = weights.new_zeros(len(keys)).scatter_(0, out_places, weights[run].ravel())
        back = weights.new_zeros(len(keys)).scatter_(0, back_places, weights.ravel()[arriving])
        blended = blend(out, back, union_share, 1 - union_share)
        kept = blended.nonzero()[:, 0]
        return keys[kept], blended[kept]

    edges = square_matrix(entries, count, 2 * count * k, tails.device)
    return FuzzyGraph(edges, download(sigmas), download(rhos))


def _memberships(distances: torch.Tensor, local_connectivity: float) -> list[torch.Tensor]:
    runs = blocks(len(distances), 16 * distances.shape[1], distances.device)
    parts = [_solve(distances[run], local_connectivity) for run in runs]
    return [torch.cat(column) for column in zip(*parts, strict=True)]


def _solve(distances: torch.Tensor, local_connectivity: float) -> tuple[torch.Tensor, ...]:
    finite, rho = distances.isfinite(), _rho(distances, local_connectivity)
    total = torch.where(finite, distances.abs(), 0).sum(1, keepdim=True, dtype=torch.float64)
    mean = torch.where(total > 0, total / finite.sum(1, keepdim=True), 1)
    gaps = ((distances - rho).clamp_min_(0) / mean).float().clamp_max_(float(IGNORED_GAP))
    touching = distances[:, 1:] <= rho
    wanted = math.log2(distances.shape[1]) - touching.sum(1, keepdim=True).float()
    steepness = _steepness(gaps[:, 1:].masked_fill(touching, float(IGNORED_GAP)), wanted)
    steepness = torch.where(wanted > 0, steepness, math.inf).clamp_max_(1 / MIN_SIGMA)
    return (gaps * -steepness).exp_(), (mean / steepness).clamp_max_(3e38).float()[:, 0], rho[:, 0]


def _rho(distances: torch.Tensor, local_connectivity: float) -> torch.Tensor:
    counted = (distances > 0) & distances.isfinite()
    ranks, upper = counted.cumsum(1), max(math.ceil(local_connectivity), 1)
    below, above = (
        torch.where(counted & (ranks <= rank), distances, 0).amax(1, keepdim=True)
        for rank in (upper - 1, upper)
    )
    return torch.lerp(below, above, local_connectivity - (upper - 1))


def _steepness(gaps: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    steepness = torch.full_like(wanted, 1e-20)
    for step in range(1, MAX_ITERATIONS + 1):
        weights = (gaps * -steepness).exp_()
        reached, slope = weights.sum(1, keepdim=True), (weights * gaps).sum(1, keepdim=True)
        going = (reached >= wanted + TOLERANCE) & (wanted > 0) & (steepness < 1 / MIN_SIGMA)
        steepness += torch.where(going, (reached / wanted).log() * reached / slope, 0)
        if step % STEPS_BETWEEN_CHECKS == 0 and not going.any():
            break
    return steepness
