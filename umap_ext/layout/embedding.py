"""Lay out a graph, from nothing or from an earlier map."""

import dataclasses
from collections.abc import Callable

import numpy as np

from umap_ext.layout.multilevel import multilevel_start, order_and_stiffness
from umap_ext.layout.optimizer import MANY_EDGES, Optimizer, Phase
from umap_ext.layout.placement import with_isolated_beside
from umap_ext.layout.settings import Layout, LayoutSettings
from umap_ext.layout.start import Locator, given_start
from umap_ext.runtime.arrays import Csr, Floats
from umap_ext.runtime.progress import Stopwatch, progress_bar
from umap_ext.runtime.threads import serial_blas

UPDATE_EPOCHS = 200
MOBILITY_PER_EXCESS = 6.0
ENOUGH_MOBILITY = 0.13  # unless the new rows are linked mostly to each other
# The farthest that a fitted row goes, in the curve's unit: for each new row, or for their squared share.
MOVE_PER_ROW, MOVE_PER_SHARE = 0.02, 40.0


def lay_out(edges: Csr, locate: Locator | None, settings: LayoutSettings, watch: Stopwatch) -> Layout:
    rng = np.random.default_rng(settings.seed)
    with watch.stage("init"), serial_blas:
        if isinstance(settings.init, str):
            start, order, stiffness = multilevel_start(edges, locate, settings, rng)
        else:
            start = given_start(settings.init / settings.curve.unit, rng)
            order, stiffness = order_and_stiffness(edges, rng)
    with watch.stage("layout"):
        everyone = np.arange(len(start), dtype=np.int32)
        optimizer = Optimizer(edges, start, order, everyone, settings, rng, stiffness)
        return _finish(optimizer, edges, _last_phase(edges, settings, _usual_epochs(edges)))


def update_layout(edges: Csr, known: int, settings: LayoutSettings, watch: Stopwatch) -> Layout:
    """Go on from `settings.init`, in which the vertices after the first `known` are new."""
    rng, everyone = np.random.default_rng(settings.seed), np.arange(edges.shape[0], dtype=np.int32)
    with watch.stage("layout"):
        start = (np.asarray(settings.init) / settings.curve.unit).astype(np.float32)
        start[known:] += 0.01 * rng.standard_normal(start[known:].shape, np.float32)
        added, mobility = len(start) - known, np.ones(len(start), np.float32)
        mobility[:known] = _fitted_mobility(edges, known)
        order, stiffness = order_and_stiffness(edges, rng)
        optimizer = Optimizer(edges, start, order, everyone, settings, rng, stiffness, mobility)
        phase = _last_phase(edges, settings, UPDATE_EPOCHS)
        phase = dataclasses.replace(phase, first_repulsion=phase.last_repulsion)
        limit = max(MOVE_PER_ROW * added, MOVE_PER_SHARE * (added / len(start)) ** 2)
        return _finish(optimizer, edges, phase, lambda now: _kept_near(now, start[:known], limit))


def _fitted_mobility(edges: Csr, known: int) -> float:
    """Return the factor on the fitted vertices' steps.

    New vertices that are linked to each other more than by chance are of a new kind, and need room. The
    factor for them is linear in their share, so that many small updates make as much room as a large one.
    """
    share, new = 1 - known / edges.shape[0], edges[known:]
    among_new = float(new.data[new.indices >= known].sum() / max(new.data.sum(), 1e-30))
    excess = min(among_new - share, 4 * share)
    for_room = min(MOBILITY_PER_EXCESS * excess, max(ENOUGH_MOBILITY, among_new**2))
    return max(min(2 * share, 1) ** 2, for_room)


def _kept_near(positions: Floats, former: Floats, limit: float) -> Floats:
    """Shorten the moves of the first vertices from their `former` positions to at most `limit`."""
    moves = positions[: len(former)] - former
    moves *= limit / np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), max(limit, 1e-30))
    return np.vstack([former + moves, positions[len(former) :]])


def _usual_epochs(edges: Csr) -> float:
    count = edges.shape[0]
    fewest = np.interp(count, [200_000, 1_000_000], [200, 140])  # the coarse levels have done more
    fewest *= 1.5 if edges.nnz > MANY_EDGES * count else 1  # each epoch sees less of a long list
    return float(np.clip(200 * (50_000 / count) ** 0.5, fewest, 700))


def _last_phase(edges: Csr, settings: LayoutSettings, usual_epochs: float) -> Phase:
    count, epochs = edges.shape[0], settings.epochs
    if epochs is None:
        # In more dimensions rows can pass each other, and so settle sooner; not after densMAP's long steps.
        share = 1 if settings.density else np.clip((2 / settings.n_components) ** 0.5, 0.3, 1)
        epochs = int(usual_epochs * share)
    # The same sampled repulsion spreads over more rows in a larger map, and would let neighbours crowd.
    crowding = (np.clip(count, 4_000, 100_000) / 20_000) ** 0.2
    return Phase(epochs, step=2.0, first_repulsion=0.8 * crowding, last_repulsion=2.05 * crowding)


def _finish(
    optimizer: Optimizer, edges: Csr, phase: Phase, adjusted: Callable[[Floats], Floats] = lambda now: now
) -> Layout:
    settings, snapshots = optimizer.settings, []
    unit = np.float32(settings.curve.unit)
    with progress_bar(phase.epochs, settings.verbose, **{"desc": "Epochs", **settings.tqdm_kwds}) as advance:
        for epoch in settings.snapshots or ():
            optimizer.run(phase, epoch, advance)
            snapshots.append(with_isolated_beside(adjusted(optimizer.positions) * unit, edges))
        optimizer.run(phase, phase.epochs, advance)
    with np.errstate(over="ignore", invalid="ignore"):
        positions = with_isolated_beside(adjusted(optimizer.positions) * unit, edges)
    if not np.isfinite(positions).all():
        raise ValueError("The layout left the range of float32: check learning_rate, spread, a and b")
    return Layout(positions, snapshots)
