"""Lay out a graph: the coarsest level first, then each finer one from it."""

import numpy as np

from umap_ext.layout.coarsening import Level, coarsen
from umap_ext.layout.optimizer import Optimizer, Phase
from umap_ext.layout.settings import Layout, LayoutSettings
from umap_ext.layout.start import RADIUS, Locator, fitted_to_map, principal_start, spectral_start
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.progress import Stopwatch, progress_bar
from umap_ext.runtime.threads import serial_blas

# Under weak repulsion clusters pass through each other and gather; the last phase unfolds them.
TOP = Phase(epochs=500, step=1.2, first_repulsion=0.3, last_repulsion=0.3)
COARSE = Phase(epochs=100, step=1.2, first_repulsion=0.3, last_repulsion=0.3)
JITTER = 0.2
# Vertices that move together are pushed by the same others, so they must not all be neighbours.
# Shuffling within runs of this many keeps the gathers in cache all the same.
SHUFFLED_RUN = 32_768
UPDATE_EPOCHS = 200


def lay_out(edges: Rows, locate: Locator | None, settings: LayoutSettings, watch: Stopwatch) -> Layout:
    rng = np.random.default_rng(settings.seed)
    with watch.stage("init"), serial_blas:
        if isinstance(settings.init, str):
            start, order = _multilevel_start(edges, locate, settings, rng)
        else:
            start, order = (
                _given_start(settings.init / settings.curve.unit, rng),
                _nearby_together(edges, rng),
            )
    with watch.stage("layout"):
        optimizer = Optimizer(edges, start, order, np.arange(len(start), dtype=np.int32), settings, rng)
        return _finish(optimizer, _last_phase(len(start), settings.epochs))


def take_in(edges: Rows, known: int, settings: LayoutSettings, watch: Stopwatch) -> Layout:
    """Go on from `settings.init`, in which the vertices after the first `known` are new."""
    rng, count = np.random.default_rng(settings.seed), edges.shape[0]
    with watch.stage("layout"):
        start = (np.asarray(settings.init) / settings.curve.unit).astype(np.float32)
        start[known:] += 0.01 * rng.standard_normal(start[known:].shape, np.float32)
        mobility = np.where(np.arange(count) < known, (1 - known / count) ** 2, 1).astype(np.float32)
        everyone = np.arange(count, dtype=np.int32)
        optimizer = Optimizer(edges, start, _nearby_together(edges, rng), everyone, settings, rng, mobility)
        last = _last_phase(count, UPDATE_EPOCHS if settings.epochs is None else settings.epochs)
        return _finish(optimizer, Phase(last.epochs, last.step, last.last_repulsion, last.last_repulsion))


def _last_phase(count: int, epochs: int | None) -> Phase:
    if epochs is None:
        epochs = int(np.clip(200 * (50_000 / count) ** 0.5, 200, 700))
    # The same sampled repulsion spreads over more rows in a larger map, and would let neighbours crowd.
    crowding = (np.clip(count, 4_000, 100_000) / 20_000) ** 0.2
    return Phase(epochs, step=1.4, first_repulsion=0.65 * crowding, last_repulsion=2.05 * crowding)


def _finish(optimizer: Optimizer, phase: Phase) -> Layout:
    settings, snapshots = optimizer.settings, []
    unit = np.float32(settings.curve.unit)
    with progress_bar(phase.epochs, settings.verbose, **{"desc": "Epochs", **settings.tqdm_kwds}) as advance:
        for epoch in settings.snapshots or ():
            optimizer.run(phase, epoch, advance)
            snapshots.append(optimizer.positions * unit)
        optimizer.run(phase, phase.epochs, advance)
    with np.errstate(over="ignore", invalid="ignore"):
        positions = optimizer.positions * unit
    if not np.isfinite(positions).all():
        raise ValueError(
            "The layout left the range of float32: check learning_rate, repulsion_strength, spread, a and b"
        )
    return Layout(positions, snapshots)


def _multilevel_start(
    edges: Rows, locate: Locator | None, settings: LayoutSettings, rng: np.random.Generator
) -> tuple[Floats, Ids]:
    """Return positions for the vertices, and an order in which nearby ones come together."""
    levels, dims = coarsen(edges, rng), settings.n_components
    ancestors = [np.arange(edges.shape[0], dtype=np.int32)]
    for level in levels[:-1]:
        ancestors.append(np.take(level.parents, ancestors[-1]))
    # With no epochs to follow, a named start is wanted for its own sake, and so for every vertex.
    depth = 0 if settings.epochs == 0 and settings.init not in ("auto", "recursive") else len(levels) - 1
    if settings.init == "random":
        start = rng.uniform(-1, 1, (levels[depth].edges.shape[0], dims))
    elif settings.init in ("spectral", "tswspectral"):
        start = spectral_start(levels, principal_start(Groups.of(ancestors[-1]), locate, dims, rng), depth)
    else:
        start = principal_start(Groups.of(ancestors[depth]), locate, dims, rng)
    positions, orders = fitted_to_map(start), _orders(levels, rng)
    for number in range(depth, 0, -1):
        optimizer = Optimizer(
            levels[number].edges, positions, orders[number], ancestors[number], settings, rng
        )
        phase = TOP if number == depth and len(positions) < 2_000 else COARSE
        optimizer.run(phase, phase.epochs)
        positions = optimizer.positions.take(levels[number - 1].parents, axis=0)
        positions += np.float32(JITTER * (2 / dims) ** 0.5) * rng.standard_normal(positions.shape, np.float32)
    return positions, orders[0]


def _orders(levels: list[Level], rng: np.random.Generator) -> list[Ids]:
    """Order each level by the places of its parents."""
    orders, places = [], np.zeros(1, np.int32)
    for level in reversed(levels):
        count = level.edges.shape[0]
        order = Groups.of(places[level.parents]).members
        places = np.empty(count, np.int32)
        places[order] = np.arange(count)
        for run in np.array_split(order, max(1, count // SHUFFLED_RUN)):
            rng.shuffle(run)
        orders.append(order)
    return orders[::-1]


def _nearby_together(edges: Rows, rng: np.random.Generator) -> Ids:
    fits_in_cache = edges.shape[0] < 4 * SHUFFLED_RUN
    return _orders([Level.top(edges)] if fits_in_cache else coarsen(edges, rng), rng)[0]


def _given_start(start: Array, rng: np.random.Generator) -> Floats:
    """Keep a start that has a map's scale, such as an earlier map, and rescale any other."""
    radius = np.median(np.linalg.norm(start - np.median(start, axis=0), axis=1))
    if not (RADIUS / 4 < radius < RADIUS * 16 and np.abs(start).max() < 1e3):
        start = fitted_to_map(start)
    # Points that coincide, or lie on one line, would never leave it.
    return (start + 1e-4 * rng.standard_normal(start.shape)).astype(np.float32)
