"""Optimise the positions of one graph, a short run of epochs at a time."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from umap_ext.graph.operations import with_weights
from umap_ext.layout import tuning
from umap_ext.layout.density import DensityTerm
from umap_ext.layout.epochs import MAX_NEGATIVES, NEGATIVE_BATCH, TILE, EpochSettings, Problem, prepare_epochs
from umap_ext.layout.forces import repulsion_decay
from umap_ext.layout.settings import LayoutSettings
from umap_ext.layout.tuning import LARGE_GRAPH, SMALL_GRAPH, Schedule
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids
from umap_ext.runtime.devices import use_device

WORK_BETWEEN_CHECKS = 4e8  # interactions times dimensions: about a tenth of a second


class Optimizer:
    """Adam on sampled forces. Inside, vertices are numbered by their place in `order`."""

    def __init__(
        self,
        edges: Csr,
        start: Floats,
        order: Ids,
        schedule: Schedule,
        settings: LayoutSettings,
        rng: np.random.Generator,
        stiffness: Floats | float,
        rates: Floats | float = 1.0,
        ancestors: Ids | None = None,
    ) -> None:
        """In a coarse level, `ancestors` gives the vertex into which each one of the graph was merged."""
        count = len(start)
        self.schedule, self.settings, self.numbers = schedule, settings, np.empty(count, np.uint32)
        self.numbers[order] = np.arange(count)
        self.epoch = 0
        if ancestors is None:
            edges, period, negatives = _damp_hubs(edges), _sample_period(edges), self.numbers[:0]
            density = settings.density if edges.nnz else None
        else:
            period, negatives, density = 4, self.numbers[ancestors], None
        rates, stiffness = (np.full(count, each, np.float32)[order] for each in (rates, stiffness))
        problem = Problem(edges, order, start.take(order, axis=0), rates, stiffness, period)
        with use_device("cpu") if density else nullcontext():  # densMAP has no GPU kernels
            self.epochs = prepare_epochs(problem, _epoch_settings(count, negatives, settings, rng), rng)
        self.density = density and DensityTerm(density, edges, order, self.epochs)
        self.density_from = schedule.epochs - (round(density.share * schedule.epochs) if density else 0)

    def run(self, until: int, advance: Callable[[int], object] = lambda epochs: None) -> Floats:
        """Return the positions after epoch `until`. Python runs often enough for Ctrl-C and progress bars."""
        samples = self.epochs.settings.negative_samples + 3 * tuning.POSITIVE_SAMPLES
        work = len(self.numbers) * self.settings.n_components * samples
        at_once = int(np.clip(WORK_BETWEEN_CHECKS / work, 1, 10_000))
        while self.epoch < until:
            stop = min(self.epoch + at_once, until, self.density_from)
            if self.density and self.epoch >= self.density_from:
                self.density.update(self.epoch)
                stop = self.epoch + 1
            self.epochs.run(self.epoch, self._rates_and_repulsions(np.arange(self.epoch, stop)))
            advance(stop - self.epoch)
            self.epoch = stop
        return self.epochs.positions(self.epoch).take(self.numbers, axis=0)

    def _rates_and_repulsions(self, epochs: Array) -> Floats:
        (total, learning_rate, first, last), settings = self.schedule, self.settings
        done = epochs / total
        # The learning rate restarts when densMAP's term sets in, as that sends lone rows far.
        left = (1 - done) / np.where(epochs < self.density_from, 1, 1 - self.density_from / total)
        rates = settings.learning_rate * learning_rate * left**tuning.LEARNING_RATE_DECAY
        rising = first * (last / first) ** np.minimum(done / tuning.REPULSION_RAMP, 1)
        # In UMAP an edge attracts both its ends, and one of them gets `negative_sample_rate` repulsions.
        nominal = settings.repulsion_strength * settings.negative_sample_rate / 2
        repulsions = rising * nominal / self.epochs.settings.negative_samples
        return np.column_stack([rates, repulsions]).astype(np.float32)


def _damp_hubs(edges: Csr) -> Csr:
    """Raise the weak edges of a graph with hubs, if its map is small enough to have room for them.

    Hubs take the strong edges, and would draw a row away from all its other neighbours.
    """
    room, degrees = np.interp(edges.shape[0], [SMALL_GRAPH, LARGE_GRAPH], [1, 0]), np.diff(edges.indptr)
    if not (room and edges.nnz):
        return edges
    exponent = np.float32(1 - room * min(degrees.std() / degrees.mean(), 1) / 4)
    return with_weights(edges, edges.data**exponent)


def _sample_period(edges: Csr) -> int:
    count = edges.shape[0]
    if count < SMALL_GRAPH:
        return 16
    return 8 if count < LARGE_GRAPH or edges.nnz > tuning.HIGH_DEGREE * count else 4


def _epoch_settings(
    vertices: int, negatives: Array, settings: LayoutSettings, rng: np.random.Generator
) -> EpochSettings:
    rows, curve = len(negatives) or vertices, settings.curve
    samples = NEGATIVE_BATCH * round((2 if rows < SMALL_GRAPH else 1) * settings.negative_sample_rate)
    return EpochSettings(
        row_count=np.uint64(rows),
        row_vertices=negatives,
        negative_samples=min(max(samples, NEGATIVE_BATCH), MAX_NEGATIVES),
        # In a large map each negative sample is a cache miss, and many vertices can share one unnoticed.
        blocks_per_draw=1 if vertices < LARGE_GRAPH else 4 if vertices < 200_000 else TILE,
        attraction_exponent=np.float32(curve.b),
        repulsion_exponent=np.float32(curve.b * repulsion_decay(settings.n_components)),
        seed=np.uint64(rng.integers(2**63)),
        radius=np.float32(settings.radius / curve.unit),
    )
