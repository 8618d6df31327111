"""Lay out a sequence of graphs, called slices, with springs between their related vertices.

Each slice has an optimiser, and so forces, of its own. They take turns of a few epochs, in which the springs
of a vertex act as one, to the weighted mean of its related vertices.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from umap_ext.layout import tuning
from umap_ext.layout.embedding import default_epochs, final_schedule, finished_map, without_isolated
from umap_ext.layout.initialization import superposed
from umap_ext.layout.multilevel import order_and_stiffness
from umap_ext.layout.optimizer import Optimizer
from umap_ext.layout.settings import LayoutSettings
from umap_ext.runtime.arrays import Array, Csr, Floats
from umap_ext.runtime.devices import use_device
from umap_ext.runtime.progress import progress_bar
from umap_ext.runtime.threads import serial_blas

SPREADING_STEPS = 30  # edges over which the related vertices take others with them at the start


@dataclass(frozen=True)
class Slice:
    edges: Csr
    positions: Floats
    relation: dict[int, int]  # from the vertices of the slice before to these
    settings: LayoutSettings


def align(settled: list[Slice], new: list[Slice], strength: float, window: int) -> list[Floats]:
    """Return positions for the `new` slices, which come with maps of their own. `settled` ones stay."""
    slices, rng = settled + new, np.random.default_rng(new[0].settings.seed)
    stiffness = tuning.ALIGNMENT_STIFFNESS * min(strength, tuning.MAX_ALIGNMENT)
    springs = spring_weights(slices, window) * np.float32(stiffness)
    bounds = np.cumsum([0, *(len(part.positions) for part in slices)])[len(settled) :]
    with serial_blas, use_device("cpu"), np.errstate(over="ignore", invalid="ignore"):
        positions = np.vstack(starts(settled, new, rng), dtype=np.float32)
        moving = [
            _SliceOptimizer(part, first, positions, springs, rng)
            for part, first in zip(new, bounds, strict=False)
        ]
        epochs = [each.optimizer.schedule.epochs for each in moving]
        turns = math.ceil(max(epochs) / tuning.ALIGNMENT_PERIOD)
        with progress_bar(turns, any(part.settings.verbose for part in new), desc="Aligning") as advance:
            for turn in range(1, turns + 1):
                for each, total in zip(moving, epochs, strict=True):
                    each.run(total * turn // turns, positions)
                advance(1)
        return [each.finished() for each in moving]


class _SliceOptimizer:
    """The slice's vertices are those from `first` on, in `positions` and `springs`."""

    def __init__(
        self, part: Slice, first: int, positions: Floats, springs: Csr, rng: np.random.Generator
    ) -> None:
        self.linked, edges, settings = without_isolated(part.edges, part.settings)
        self.unit, vertices = np.float32(settings.curve.unit), first + np.flatnonzero(self.linked)
        order, stiffness = order_and_stiffness(edges, rng)
        schedule = final_schedule(edges, settings, default_epochs(edges))
        self.optimizer = Optimizer(
            edges, positions[vertices] / self.unit, order, schedule, settings, rng, stiffness
        )
        self.vertices = vertices[order]
        self.springs = springs[self.vertices]
        self.stiffness = np.asarray(self.springs.sum(axis=1)).ravel()

    def run(self, until: int, positions: Floats) -> None:
        epochs = self.optimizer.epochs
        epochs.set_anchors(self.stiffness, self.springs @ positions / self.unit)
        self.optimizer.run(until)
        positions[self.vertices] = epochs.positions(until) * self.unit

    def finished(self) -> Floats:
        optimizer = self.optimizer
        return finished_map(optimizer.run(optimizer.schedule.epochs), self.linked, optimizer.settings)


def spring_weights(slices: list[Slice], window: int) -> Csr:
    """Return a symmetric graph over the vertices of all slices in turn, which joins the related ones.

    A weight is the Jaccard index of two neighbourhoods, and falls by a factor of e for each slice between.
    """
    bounds = np.cumsum([0, *(len(part.positions) for part in slices)])
    heads, tails, weights = [bounds[:0]], [bounds[:0]], [np.zeros(0)]
    successors = [np.full(len(part.positions), -1) for part in slices]
    for table, part in zip(successors, slices[1:], strict=False):
        table[list(part.relation)] = list(part.relation.values())
    for number, part in enumerate(slices):
        sources = targets = np.arange(len(part.positions))
        for between, later in enumerate(range(len(slices))[number + 1 :][:window]):
            targets = successors[later - 1][targets]
            sources, targets = sources[targets >= 0], targets[targets >= 0]
            if not len(sources):
                break
            heads.append(bounds[number] + sources)
            tails.append(bounds[later] + targets)
            weights.append(_jaccard(part.edges, slices[later].edges, sources, targets) * math.exp(-between))
    ends = np.concatenate(heads), np.concatenate(tails)
    forward = sparse.csr_matrix((np.concatenate(weights), ends), (bounds[-1], bounds[-1]), np.float32)
    return forward + forward.T


def _jaccard(before: Csr, after: Csr, sources: Array, targets: Array) -> Array:
    """Compare the neighbourhoods of related vertices, counting only neighbours that are related too."""
    relation = sparse.csr_matrix(
        (np.ones(len(sources), bool), (sources, targets)), (before.shape[0], after.shape[0])
    )
    former, latter = before[sources].astype(bool) @ relation, after[targets].astype(bool)
    shared = former.multiply(latter).getnnz(axis=1)
    either = former.getnnz(axis=1) + latter @ np.minimum(relation.getnnz(axis=0), 1) - shared
    # An isolated vertex lies off the map, where it must draw nothing.
    linked = (np.diff(before.indptr)[sources] > 0) & (np.diff(after.indptr)[targets] > 0)
    return np.where(either > 0, shared / np.maximum(either, 1), linked)


def starts(settled: list[Slice], new: list[Slice], rng: np.random.Generator) -> list[Floats]:
    """Return positions for all the slices, in which each new one follows the one before it."""
    maps = [part.positions for part in settled]
    for part in new:
        maps.append(_start_after(maps[-1], part, rng) if maps and part.relation else part.positions)
    return maps


def _start_after(previous: Floats, part: Slice, rng: np.random.Generator) -> Floats:
    """Bend a slice's own map: related vertices go to where they were, and their neighbours go with them."""
    sources, targets = np.array(list(part.relation.items())).T
    start = superposed(part.positions, part.positions[targets], previous[sources])
    moves, moved = np.zeros_like(start), np.zeros(len(start), bool)
    moves[targets], moved[targets] = previous[sources] - start[targets], True
    for _ in range(SPREADING_STEPS):
        support = part.edges @ moved
        reached = (support > 0) & ~moved
        if not reached.any():
            break
        moves[reached] = part.edges[reached] @ moves / support[reached, None]
        moved |= reached
    return start + moves + np.float32(1e-3) * rng.standard_normal(start.shape, np.float32)
