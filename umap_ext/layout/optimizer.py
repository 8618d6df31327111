"""Optimise the positions of one graph, a short run of epochs at a time."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from umap_ext.graph.operations import with_weights
from umap_ext.layout.density import DensityTerm
from umap_ext.layout.epochs import MOST_PUSHES, TILE, TOGETHER, Sampling, Start, prepare_epochs
from umap_ext.layout.forces import repulsion_decay
from umap_ext.layout.pulls import PULLS
from umap_ext.layout.settings import LayoutSettings
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, Rows
from umap_ext.runtime.devices import use_device

WORK_BETWEEN_CHECKS = 4e8  # interactions times dimensions: about a tenth of a second
MANY_EDGES = 48  # for a vertex
SMALL = 10_000  # rows, below which twice the samples cost next to nothing
FEWEST_TURNS = 4
STEP_DECAY = 1.7
RAMP = 0.3  # the share of the epochs over which repulsion rises to its final strength


@dataclass(frozen=True)
class Phase:
    """Repulsion is in multiples of UMAP's nominal balance, and the step in the curve's unit."""

    epochs: int
    step: float
    first_repulsion: float
    last_repulsion: float


def _evened(edges: Csr) -> Rows:
    """Raise the weak edges of a graph with hubs, if its map is small enough to have room for them.

    Hubs take the strong edges, and would draw a row away from all its other neighbours.
    """
    room, degrees = np.interp(edges.shape[0], [10_000, 30_000], [1, 0]), np.diff(edges.indptr)
    if not (room and edges.nnz):
        return edges
    return with_weights(
        edges, edges.data ** np.float32(1 - room * min(degrees.std() / degrees.mean(), 1) / 4)
    )


def _turns(edges: Csr) -> int:
    count = edges.shape[0]
    return 16 if count < SMALL else 8 if count < 30_000 or edges.nnz > MANY_EDGES * count else FEWEST_TURNS


def _sampling(
    rows: int, vertices: int, pushers: Array, settings: LayoutSettings, rng: np.random.Generator
) -> Sampling:
    pushes = TOGETHER * round((2 if rows < SMALL else 1) * settings.negative_sample_rate)
    pushes = min(max(pushes, TOGETHER), MOST_PUSHES)
    # In a large map each pusher is a cache miss, and many vertices can share one unnoticed.
    sharing = 1 if vertices < 30_000 else 4 if vertices < 200_000 else TILE
    pull, push = (
        np.float32(settings.curve.b),
        np.float32(settings.curve.b * repulsion_decay(settings.n_components)),
    )
    seed, radius = np.uint64(rng.integers(2**63)), np.float32(settings.radius / settings.curve.unit)
    return Sampling(np.uint64(rows), pushers, pushes, sharing, pull, push, seed, radius)


class Optimizer:
    """Adam on sampled forces. Inside, vertices are numbered by their place in `order`."""

    def __init__(
        self,
        edges: Csr,
        start: Floats,
        order: Ids,
        stands_for: Ids,
        settings: LayoutSettings,
        rng: np.random.Generator,
        stiffness: Floats | float = 0.0,
        mobility: Floats | float = 1.0,
    ) -> None:
        """`stands_for` gives, for each row of the whole map, the vertex that stands for it here."""
        count = len(start)
        self.settings, self.numbers = settings, np.empty(count, np.uint32)
        self.numbers[order] = np.arange(count)
        self.epoch, self.isolated = 0, np.diff(edges.indptr) == 0
        if count == len(stands_for):
            edges, turns, pushers = _evened(edges), _turns(edges), self.numbers[:0]
            density = settings.density if edges.nnz else None
        else:
            turns, pushers, density = FEWEST_TURNS, self.numbers[stands_for], None
        self.sampling = _sampling(len(stands_for), count, pushers, settings, rng)
        mobilities, springs = (np.full(count, each, np.float32)[order] for each in (mobility, stiffness))
        first = Start(edges, order, start.take(order, axis=0), mobilities, springs, turns)
        with use_device("cpu") if density else nullcontext():  # the density's kernels have no twins
            self.epochs = prepare_epochs(first, self.sampling, rng)
        self.density = density and DensityTerm(density, edges, order, self.epochs)

    @property
    def positions(self) -> Floats:
        positions = self.epochs.positions(self.epoch).take(self.numbers, axis=0)
        if self.isolated.any() and not self.isolated.all():  # nothing holds them: keep them by the map's edge
            linked = positions[~self.isolated]
            margin = np.ptp(linked, axis=0) / 10
            positions = np.clip(positions, linked.min(axis=0) - margin, linked.max(axis=0) + margin)
        return positions

    def run(self, phase: Phase, until: int, advance: Callable[[int], Any] = lambda epochs: None) -> None:
        """Go on to epoch `until`, returning to Python often enough for Ctrl-C and the progress bar."""
        work = len(self.numbers) * self.settings.n_components * (self.sampling.pushes + 3 * PULLS)
        at_once = int(np.clip(WORK_BETWEEN_CHECKS / work, 1, 10_000))
        plain = self._plain_epochs(phase)
        while self.epoch < until:
            stop = min(self.epoch + at_once, until, plain)
            if self.density and self.epoch >= plain:
                self.density.update(self.epoch)
                stop = self.epoch + 1
            schedule = self._schedule(phase, np.arange(self.epoch, stop))
            self.epochs.run(self.epoch, schedule)
            self.epoch += len(schedule)
            advance(len(schedule))

    def _plain_epochs(self, phase: Phase) -> int:
        return phase.epochs - (round(self.density.share * phase.epochs) if self.density else 0)

    def _schedule(self, phase: Phase, epochs: Any) -> Floats:
        settings, done, plain = self.settings, epochs / phase.epochs, self._plain_epochs(phase)
        # Steps grow long again when densMAP's term sets in, as it sends lone rows far.
        left = (1 - done) / np.where(epochs < plain, 1, 1 - plain / phase.epochs)
        steps = settings.learning_rate * phase.step * left**STEP_DECAY
        rising = phase.first_repulsion * (phase.last_repulsion / phase.first_repulsion) ** np.minimum(
            done / RAMP, 1
        )
        # In UMAP an edge pulls both its ends, and pushes one of them `negative_sample_rate` times.
        nominal = settings.repulsion_strength * settings.negative_sample_rate / 2
        return np.column_stack([steps, rising * nominal / self.sampling.pushes]).astype(np.float32)
