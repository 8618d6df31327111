"""The anchored projection: a row attends to its nearest training rows, whose positions are the values.

The network never sees a row itself, only how it lies among its anchors. So its size does not depend
on the width, and it serves any metric. It works in float64, since in float32 the rounding of a matrix
product depends on the batch, and could change the choice of the lead anchor.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from umap_ext.neighbors.contract import FAR, Neighbors
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.space import QUERY_VALUES
from umap_ext.neural.layers.scaling import stretch
from umap_ext.neural.neural_projection.projectors import Attention, Projector
from umap_ext.neural.training import History, Training, train
from umap_ext.runtime.arrays import Array, Rows

TRAITS, HIDDEN, SURVEY_HEADS = 8, 32, 2
AGREEMENT_SCALES = (1.0, 4.0, 16.0)  # in spacings of the map
SPACING_NEIGHBOR = 4  # a row's spacing is the distance on the map to this neighbour
WIDEST_REACH = 2.5  # in median spacings, so that a stray row does not reach across a gap
LOSS_SCALE = 0.25  # in spacings; a miss costs the logarithm of its square beyond this
ROWS_IN_EPOCH, MOST_TRAINING_ROWS = 2048, 32_768
PAIRS_AT_ONCE, MOST_QUERIES = 2**17, 32_768


class Anchors(NamedTuple):
    """Each has the shape (rows, anchors, ...). Lengths on the map are in median spacings."""

    traits: Tensor
    offsets: Tensor  # from the nearest anchor
    reach: Tensor


class Anchored(Projector):
    """Three layers of attention, each a fixed rule plus a learned correction that starts at 0.

    1. *Survey*: weigh the anchors, and measure how much of that weight lies near each on the map.
    2. *Lead*: choose the one anchor whose place is best supported.
    3. *Place*: average the anchors, heeding little those far from the lead, and stay within reach of one.
    """

    heads = (SURVEY_HEADS, 1, 1)
    index: GeneralizedIndex
    column_factors: Array | None
    positions: Tensor  # of the distinct training rows
    reach: Tensor
    spacing: Tensor

    def __init__(self, count: int, n_outputs: int, n_anchors: int) -> None:
        super().__init__()
        self.plan = {"count": count, "n_outputs": n_outputs, "n_anchors": n_anchors}
        self.n_anchors = n_anchors
        known = TRAITS + SURVEY_HEADS * len(AGREEMENT_SCALES)
        self.survey, self.lead, self.place = _scorer(TRAITS, SURVEY_HEADS), _scorer(known), _scorer(known + 2)
        self.register_buffer("positions", torch.zeros(count, n_outputs))
        self.register_buffer("reach", torch.zeros(count))
        self.register_buffer("spacing", torch.ones(()))
        self.double()

    def anchor_at(self, target: Array) -> None:
        """Take the position of each distinct row from its first appearance."""
        positions = target[self.index.space.repeats.first].astype(float)
        around = GeneralizedIndex(positions, SPACING_NEIGHBOR + 1, random_state=0, n_jobs=None)
        spacings = around.neighbor_graph.distances[:, -1].astype(float)
        spacing = np.median(spacings) or 1e-3 * np.ptp(positions, axis=0).max() or 1.0
        self.positions[:] = torch.tensor(positions)
        self.reach[:] = torch.tensor(np.minimum(spacings / spacing, WIDEST_REACH))
        self.spacing.fill_(spacing)

    def learn(self, batch_size: int, settings: Training) -> History:
        """Learn to place each training row from the others."""
        graph, count, device = self.index.distinct_graph, len(self.positions), self.device
        if count < 3 or not settings.epochs:
            return {"loss": []}
        drawn = torch.randperm(count)[:MOST_TRAINING_ROWS].numpy()
        blocks = [
            self._describe(Neighbors(graph.indices[ids, 1:], graph.distances[ids, 1:]))
            for ids in np.split(drawn, range(self._block, len(drawn), self._block))
        ]
        anchors = Anchors(*map(torch.cat, zip(*blocks, strict=True)))
        own, nearest = torch.tensor(graph.indices[drawn, :2].T, device=device)
        wanted = (self.positions[own] - self.positions[nearest]) / self.spacing

        def loss(ids: Tensor) -> Tensor:
            batch = Anchors(*(part[ids] for part in anchors))
            _, lead, weights = self(batch)
            misses = batch.offsets - wanted[ids, None]
            return (_cost((weights[..., None] * misses).sum(1)) + (lead * _cost(misses)).sum(1)).mean()

        def batches() -> tuple[Tensor, ...]:
            return torch.randperm(len(drawn), device=device)[:ROWS_IN_EPOCH].split(batch_size)

        return train(self, batches, loss, settings)

    def forward(self, anchors: Anchors) -> tuple[Tensor, Tensor, Tensor]:
        """Return the weights of the three layers."""
        traits, offsets, _ = anchors
        nearness = -3 * traits[..., 0]
        lengths = offsets.square().sum(2)
        apart = torch.baddbmm(lengths[:, None] + lengths[..., None], offsets, offsets.mT, alpha=-2).clamp_(0)
        survey = (nearness[..., None] + self.survey(traits)).softmax(1)
        by_scale = [(apart + scale**2).reciprocal_() @ survey * scale**2 for scale in AGREEMENT_SCALES]
        support = (torch.cat(by_scale, 2) + 1e-3).log()
        known = torch.cat([traits, support / 2], 2)
        lead = (0.3 * nearness + 2 * support[..., SURVEY_HEADS] + self.lead(known)[..., 0]).log_softmax(1)
        from_lead = (apart.take_along_dim(lead.argmax(1)[:, None, None], 2) / 2).log1p()
        known = torch.cat([known, from_lead / 2, lead.detach()[..., None] / 3], 2)
        return survey, lead.exp(), (nearness + (self.place(known) - from_lead)[..., 0]).softmax(1)

    def rows_at_once(self, rows: Rows) -> int:
        return MOST_QUERIES if sparse.issparse(rows) else min(QUERY_VALUES // rows.shape[1] + 1, MOST_QUERIES)

    def project(self, rows: Rows) -> Tensor:
        return torch.cat(
            [
                (layers[-1][..., None] * self.positions[torch.tensor(ids, device=self.device)]).sum(1)
                for ids, layers in self._attend(rows)
            ]
        )

    def attention(self, rows: Rows, group: Array, asked: Array) -> Iterator[Attention]:
        waiting = group[asked]
        for ids, layers in self._attend(rows[waiting]):
            numbers, waiting = np.split(waiting, [len(ids)])
            for layer, weights in enumerate(layers):
                by_head = weights.reshape(*ids.shape, -1).permute(2, 0, 1).cpu().numpy()
                yield Attention(layer, numbers, self.index.space.repeats.first[ids], by_head)

    @property
    def _block(self) -> int:
        return max(PAIRS_AT_ONCE // self.n_anchors**2, 1)

    def _attend(self, rows: Rows) -> Iterator[tuple[Array, list[Tensor]]]:
        """Yield the anchors and each layer's weights, for few enough rows at a time to stay in cache."""
        (ids, distances), equal, _ = self.index.query_distinct(
            stretch(rows, self.column_factors), self.n_anchors
        )
        device = self.device
        size = self._block if device.type == "cpu" else 64 * self._block
        for block in (slice(start, start + size) for start in range(0, len(ids), size)):
            anchors = self._describe(Neighbors(ids[block], distances[block]))
            survey, lead, weights = self(anchors)
            # A training row is its own first anchor, and keeps its position.
            fitted = torch.tensor(equal[block] >= 0, device=device)[:, None]
            first = torch.arange(ids.shape[1], device=device) == 0
            yield ids[block], [survey, lead, torch.where(fitted, first, _within_reach(weights, anchors))]

    def _describe(self, found: Neighbors) -> Anchors:
        """No trait has a unit, and next to none reveals that a row is itself among the training rows."""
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
        traits = [
            (distances - distances[:, :1]) / spread,
            (distances / usual).clamp(min=0.05).log(),
            torch.arange(1.0, ids.shape[1] + 1, device=device).log() / 2,
            (spread / usual).log() / 2,
            ((distances - closest).clamp(min=0) / spread).log1p(),
            (beyond.abs() / spread).log1p().copysign(beyond),
            rank_there.double().log1p() / 2,
            self.reach[ids],
        ]
        offsets = (self.positions[ids] - self.positions[ids[:, :1]]) / self.spacing
        return Anchors(torch.stack(torch.broadcast_tensors(*traits), 2).clamp(-5, 5), offsets, traits[-1])


def _scorer(inputs: int, heads: int = 1) -> nn.Module:
    last = nn.Linear(HIDDEN, heads, bias=False)
    nn.init.zeros_(last.weight)
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(inplace=True), last)


def _cost(misses: Tensor) -> Tensor:
    """It grows so slowly that betting on one cluster costs less than hedging between two."""
    return (misses.square().sum(-1) / LOSS_SCALE**2).log1p()


def _within_reach(weights: Tensor, anchors: Anchors) -> Tensor:
    """Move weight to the nearest anchor on the map, until the mean is within that anchor's reach."""
    mean = (weights[..., None] * anchors.offsets).sum(1, keepdim=True)
    gaps = (anchors.offsets - mean).norm(dim=2)
    beyond, nearest = (gaps - anchors.reach).min(1, keepdim=True)
    moved = (beyond / gaps.gather(1, nearest).clamp(min=1e-12)).clamp(0, 1)
    return (weights * (1 - moved)).scatter_add(1, nearest, moved)
