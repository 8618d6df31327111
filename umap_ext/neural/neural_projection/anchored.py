"""The anchored projection: a row attends to its nearest training rows, whose positions are the values.

The network never sees a row itself, only how it lies among its anchors. So its size does not depend
on the width, and it serves any metric. It works in float64, since in float32 the rounding of a matrix
product depends on the batch, and could change the choice of the mode.
"""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from umap_ext.neighbors.contract import FAR, Neighbors
from umap_ext.neighbors.index import GeneralizedIndex, match_rows
from umap_ext.neighbors.space import QUERY_VALUES
from umap_ext.neural.neural_projection import tuning
from umap_ext.neural.neural_projection.columns import scale_columns
from umap_ext.neural.neural_projection.projectors import Attention, Projector
from umap_ext.neural.training import History, TrainingSettings, seeded, shuffled_batches, train
from umap_ext.runtime.arrays import Array, Rows

# Stored weights depend on these.
FEATURES, DENSITY_HEADS = 8, 2
BANDWIDTHS = (1.0, 4.0, 16.0)  # of the kernel density estimates, in spacings of the map


class Anchors(NamedTuple):
    """Each has the shape (rows, anchors, ...). Lengths on the map are in median spacings."""

    features: Tensor
    offsets: Tensor  # from the nearest anchor
    radii: Tensor


class Anchored(Projector):
    """Three layers of attention, each a fixed rule plus a learned correction that starts at 0.

    1. *Density*: weigh the anchors, and estimate the density of that weight around each on the map.
    2. *Mode*: choose the anchor at which it is highest.
    3. *Mean*: average the anchors, with less weight far from the mode, and stay within the radius of one.
    """

    kind, heads = "anchored", (DENSITY_HEADS, 1, 1)
    stored_names: ClassVar = {
        "density_scorer": "survey",
        "mode_scorer": "lead",
        "mean_scorer": "place",
        "radii": "reach",
    }
    positions: Tensor  # of the distinct training rows
    radii: Tensor
    spacing: Tensor

    def __init__(
        self, index: GeneralizedIndex, factors: Array | None, count: int, n_outputs: int, n_anchors: int
    ) -> None:
        super().__init__(n_outputs)
        self.config = {"count": count, "n_outputs": n_outputs, "n_anchors": n_anchors}
        self.index, self.column_factors, self.n_anchors = index, factors, n_anchors
        width = FEATURES + DENSITY_HEADS * len(BANDWIDTHS)
        self.density_scorer = _scorer(FEATURES, DENSITY_HEADS)
        self.mode_scorer, self.mean_scorer = _scorer(width), _scorer(width + 2)
        self.register_buffer("positions", torch.zeros(count, n_outputs))
        self.register_buffer("radii", torch.zeros(count))
        self.register_buffer("spacing", torch.ones(()))
        self.double()

    def blank(self) -> Anchored:
        # It is small, and the first layer on the meta device would cost 0.3 s of imports.
        with torch.device("cpu") as cpu, seeded(0, cpu):
            return Anchored(self.index, self.column_factors, **self.config)

    def set_positions(self, target: Array) -> None:
        """Take the position of each distinct row from its first appearance."""
        positions = target[self.index.space.repeats.first].astype(float)
        around = GeneralizedIndex(positions, tuning.SPACING_NEIGHBOR + 1, random_state=0, n_jobs=None)
        spacings = around.neighbor_graph.distances[:, -1].astype(float)
        spacing = np.median(spacings) or 1e-3 * np.ptp(positions, axis=0).max() or 1.0
        self.positions[:] = torch.tensor(positions)
        self.radii[:] = torch.tensor(np.minimum(spacings / spacing, tuning.MAX_RADIUS))
        self.spacing.fill_(spacing)

    def fit(self, batch_size: int, settings: TrainingSettings) -> History:
        """Learn to place each training row from the others."""
        graph, count, device = self.index.distinct_graph, len(self.positions), self.device
        if count < 3 or not settings.epochs:
            return {"loss": []}
        drawn = torch.randperm(count)[: tuning.TRAINING_ROWS].numpy()
        blocks = [
            self._features(Neighbors(graph.indices[ids, 1:], graph.distances[ids, 1:]))
            for ids in np.split(drawn, range(self._block, len(drawn), self._block))
        ]
        anchors = Anchors(*map(torch.cat, zip(*blocks, strict=True)))
        own, nearest = torch.tensor(graph.indices[drawn, :2].T, device=device)
        target = (self.positions[own] - self.positions[nearest]) / self.spacing

        def loss(ids: Tensor) -> Tensor:
            batch = Anchors(*(part[ids] for part in anchors))
            _, mode, weights = self(batch)
            errors = batch.offsets - target[ids, None]
            of_mean = _cauchy_loss((weights[..., None] * errors).sum(1))
            return (of_mean + (mode * _cauchy_loss(errors)).sum(1)).mean()

        batches = shuffled_batches(len(drawn), batch_size, device, tuning.ROWS_IN_EPOCH)
        return train(self, batches, loss, settings)

    def forward(self, anchors: Anchors) -> tuple[Tensor, Tensor, Tensor]:
        """Return the weights of the three layers."""
        features, offsets, _ = anchors
        nearness = -3 * features[..., 0]
        norms = offsets.square().sum(2)
        squared = torch.baddbmm(norms[:, None] + norms[..., None], offsets, offsets.mT, alpha=-2).clamp_(0)
        masses = (nearness[..., None] + self.density_scorer(features)).softmax(1)
        by_scale = [(squared + scale**2).reciprocal_() @ masses * scale**2 for scale in BANDWIDTHS]
        log_density = (torch.cat(by_scale, 2) + 1e-3).log()
        inputs = torch.cat([features, log_density / 2], 2)
        prior = 0.3 * nearness + 2 * log_density[..., DENSITY_HEADS]
        mode = (prior + self.mode_scorer(inputs)[..., 0]).log_softmax(1)
        from_mode = (squared.take_along_dim(mode.argmax(1)[:, None, None], 2) / 2).log1p()
        inputs = torch.cat([inputs, from_mode / 2, mode.detach()[..., None] / 3], 2)
        return masses, mode.exp(), (nearness + (self.mean_scorer(inputs) - from_mode)[..., 0]).softmax(1)

    def rows_at_once(self, rows: Rows) -> int:
        return 2**15 if sparse.issparse(rows) else min(QUERY_VALUES // rows.shape[1] + 1, 2**15)

    def project(self, rows: Rows) -> Tensor:
        parts = [
            (layers[-1][..., None] * self.positions[torch.tensor(ids, device=self.device)]).sum(1)
            for ids, layers in self._attend(rows)
        ]
        return torch.cat(parts)

    def attention(self, rows: Rows, group: Array, asked: Array) -> Iterator[Attention]:
        waiting = group[asked]
        for ids, layers in self._attend(rows[waiting]):
            numbers, waiting = np.split(waiting, [len(ids)])
            for layer, weights in enumerate(layers):
                by_head = weights.reshape(*ids.shape, -1).permute(2, 0, 1).cpu().numpy()
                yield Attention(layer, numbers, self.index.space.repeats.first[ids], by_head)

    @property
    def _block(self) -> int:
        """Few enough rows for their pairs of anchors to stay in cache."""
        return max(2**17 // self.n_anchors**2, 1)

    def _attend(self, rows: Rows) -> Iterator[tuple[Array, list[Tensor]]]:
        """Yield the anchors and each layer's weights, a block of rows at a time."""
        scaled, device = scale_columns(rows, self.column_factors), self.device
        (ids, distances), equal, _ = match_rows(self.index, scaled, self.n_anchors)
        size = self._block if device.type == "cpu" else 64 * self._block
        for block in (slice(start, start + size) for start in range(0, len(ids), size)):
            anchors = self._features(Neighbors(ids[block], distances[block]))
            masses, mode, weights = self(anchors)
            # A training row is its own first anchor, and keeps its position.
            fitted = torch.tensor(equal[block] >= 0, device=device)[:, None]
            first = torch.arange(ids.shape[1], device=device) == 0
            yield ids[block], [masses, mode, torch.where(fitted, first, _within_radius(weights, anchors))]

    def _features(self, found: Neighbors) -> Anchors:
        """No feature has a unit, and next to none reveals that a row is itself among the training rows."""
        device = self.device
        ids = torch.tensor(found.indices, device=device)
        distances = torch.tensor(found.distances, device=device)
        theirs = torch.from_numpy(self.index.distinct_graph.distances.take(found.indices, 0)).to(device)
        # A little less than the distance, so that a training row does not count itself.
        rank_there = torch.searchsorted(theirs, distances[..., None] * 0.9999)[..., 0]
        distances, closest, farthest = (
            part.double().clamp(-float(FAR), float(FAR))
            for part in (distances, theirs[..., :2][..., -1], theirs[..., -1])
        )
        beyond = distances - farthest
        usual = distances.abs().mean(1, keepdim=True) + 1e-60
        spread = distances[:, -1:] - distances[:, :1] + 1e-3 * usual
        features = [
            (distances - distances[:, :1]) / spread,
            (distances / usual).clamp(min=0.05).log(),
            torch.arange(1.0, ids.shape[1] + 1, device=device).log() / 2,
            (spread / usual).log() / 2,
            ((distances - closest).clamp(min=0) / spread).log1p(),
            (beyond.abs() / spread).log1p().copysign(beyond),
            rank_there.double().log1p() / 2,
            self.radii[ids],
        ]
        offsets = (self.positions[ids] - self.positions[ids[:, :1]]) / self.spacing
        return Anchors(torch.stack(torch.broadcast_tensors(*features), 2).clamp(-5, 5), offsets, features[-1])


def _scorer(inputs: int, heads: int = 1) -> nn.Module:
    last = nn.Linear(32, heads, bias=False)
    nn.init.zeros_(last.weight)
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(inplace=True), last)


def _cauchy_loss(errors: Tensor) -> Tensor:
    """It grows so slowly that choosing one cluster costs less than the mean of two."""
    return (errors.square().sum(-1) / tuning.LOSS_SCALE**2).log1p()


def _within_radius(weights: Tensor, anchors: Anchors) -> Tensor:
    """Move weight to the nearest anchor on the map, until the mean is within that anchor's radius."""
    mean = (weights[..., None] * anchors.offsets).sum(1, keepdim=True)
    gaps = (anchors.offsets - mean).norm(dim=2)
    beyond, nearest = (gaps - anchors.radii).min(1, keepdim=True)
    moved = (beyond / gaps.gather(1, nearest).clamp(min=1e-12)).clamp(0, 1)
    return (weights * (1 - moved)).scatter_add(1, nearest, moved)
