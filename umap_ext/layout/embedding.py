"""Lay out a graph, from nothing or from an earlier map."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from umap_ext.layout import tuning
from umap_ext.layout.initialization import Locator, given_init
from umap_ext.layout.multilevel import multilevel_init, order_and_stiffness
from umap_ext.layout.optimizer import Optimizer
from umap_ext.layout.placement import outside_point
from umap_ext.layout.settings import Layout, LayoutSettings
from umap_ext.layout.tuning import UPDATE_EPOCHS, Schedule
from umap_ext.runtime.arrays import Array, Csr, Floats
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.progress import Stopwatch, progress_bar
from umap_ext.runtime.threads import serial_blas


def lay_out(edges: Csr, locate: Locator | None, settings: LayoutSettings, watch: Stopwatch) -> Layout:
    """Embed a symmetric graph. With `locate`, the vertices' rows inform the initialisation."""
    rng = np.random.default_rng(settings.seed)
    with watch.stage("init"), serial_blas:
        linked, edges, settings = without_isolated(edges, settings)
        if locate and not linked.all():
            locate = partial(_locate_linked, locate, linked)
        if isinstance(settings.init, str):
            start, order, stiffness = multilevel_init(edges, locate, settings, rng)
        else:
            start = given_init(settings.init / settings.curve.unit, rng)
            order, stiffness = order_and_stiffness(edges, rng)
    with watch.stage("layout"):
        schedule = final_schedule(edges, settings, default_epochs(edges))
        return _optimize(Optimizer(edges, start, order, schedule, settings, rng, stiffness), linked)


def update_layout(edges: Csr, known: int, settings: LayoutSettings, watch: Stopwatch) -> Layout:
    """Go on from `settings.init`, in which the vertices after the first `known` are new."""
    rng = np.random.default_rng(settings.seed)
    with watch.stage("layout"):
        linked, edges, settings = without_isolated(edges, settings)
        known = int(linked[:known].sum())
        start = (np.asarray(settings.init) / settings.curve.unit).astype(np.float32)
        start[known:] += 0.01 * rng.standard_normal(start[known:].shape, np.float32)
        added, rates = len(start) - known, np.ones(len(start), np.float32)
        rates[:known] = _fitted_rate(edges, known)
        order, stiffness = order_and_stiffness(edges, rng)
        schedule = final_schedule(edges, settings, UPDATE_EPOCHS)
        schedule = schedule._replace(first_repulsion=schedule.last_repulsion)
        optimizer = Optimizer(edges, start, order, schedule, settings, rng, stiffness, rates)
        limit = max(tuning.MOVE_PER_ROW * added, tuning.MOVE_PER_SHARE * (added / len(start)) ** 2)
        return _optimize(optimizer, linked, lambda now: _clip_moves(now, start[:known], limit))


def without_isolated(edges: Csr, settings: LayoutSettings) -> tuple[Array, Csr, LayoutSettings]:
    """Return which vertices are laid out, with their graph and settings. Those without edges only repel."""
    linked = (np.diff(edges.indptr) > 0) | (edges.nnz == 0)
    if linked.all():
        return linked, edges, settings
    numbers, count = np.cumsum(linked, dtype=np.int32) - 1, int(linked.sum())
    parts = edges.data, numbers[edges.indices], edges.indptr[np.append(linked, True)]
    init = settings.init if isinstance(settings.init, str) else settings.init[linked]
    density = settings.density and replace(settings.density, radii=settings.density.radii[linked])
    return linked, sparse.csr_matrix(parts, (count, count)), replace(settings, init=init, density=density)


def _locate_linked(locate: Locator, linked: Array, groups: Groups) -> Floats:
    labels = np.full(len(linked), -1)
    labels[linked] = groups.labels
    return locate(Groups.of(labels, len(groups)))


def finished_map(positions: Floats, linked: Array, settings: LayoutSettings) -> Floats:
    """Convert an optimiser's positions from the curve's unit, and add the isolated vertices."""
    everyone = positions = positions * np.float32(settings.curve.unit if len(linked) > 1 else 0)
    if not linked.all():
        everyone = np.tile(outside_point(positions), (len(linked), 1))
        everyone[linked] = positions
    if not np.isfinite(everyone).all():
        raise ValueError("The layout left the range of float32: check learning_rate, spread, a and b")
    return everyone


def _fitted_rate(edges: Csr, known: int) -> float:
    """Return the factor on the fitted vertices' learning rate.

    New vertices that are linked to each other more than by chance are of a new kind, and need room. The
    factor for them is linear in their share, so that many small updates make as much room as a large one.
    """
    share, new = 1 - known / edges.shape[0], edges[known:]
    among_new = float(new.data[new.indices >= known].sum() / max(new.data.sum(), 1e-30))
    excess = min(among_new - share, 4 * share)
    for_room = min(tuning.RATE_PER_EXCESS * excess, max(tuning.USUAL_MAX_RATE, among_new**2))
    return max(min(2 * share, 1) ** 2, for_room)


def _clip_moves(positions: Floats, former: Floats, limit: float) -> Floats:
    """Shorten the moves of the first vertices from their `former` positions to at most `limit`."""
    moves = positions[: len(former)] - former
    moves *= limit / np.maximum(np.linalg.norm(moves, axis=1, keepdims=True), max(limit, 1e-30))
    return np.vstack([former + moves, positions[len(former) :]])


def default_epochs(edges: Csr) -> float:
    count, usual = edges.shape[0], tuning.FINAL.epochs
    fewest = np.interp(count, [200_000, 1_000_000], [usual, 140])  # the coarse levels have done more
    fewest *= 1.5 if edges.nnz > tuning.HIGH_DEGREE * count else 1
    return float(np.clip(usual * (50_000 / count) ** 0.5, fewest, 700))


def final_schedule(edges: Csr, settings: LayoutSettings, usual_epochs: float) -> Schedule:
    epochs, (_, learning_rate, first, last) = settings.epochs, tuning.FINAL
    if epochs is None:
        # In more dimensions rows can pass each other, and so settle sooner; not after densMAP's long steps.
        share = 1 if settings.density else np.clip((2 / settings.n_components) ** 0.5, 0.3, 1)
        epochs = int(usual_epochs * share)
    # The same sampled repulsion spreads over more rows in a larger map, and would let neighbours crowd.
    crowding = (np.clip(edges.shape[0], 4_000, 100_000) / 20_000) ** 0.2
    return Schedule(epochs, learning_rate, first * crowding, last * crowding)


def _optimize(
    optimizer: Optimizer, linked: Array, adjust: Callable[[Floats], Floats] = lambda now: now
) -> Layout:
    settings, epochs, maps = optimizer.settings, optimizer.schedule.epochs, []
    with progress_bar(epochs, settings.verbose, **{"desc": "Epochs", **settings.tqdm_kwds}) as advance:
        for epoch in (*(settings.snapshots or ()), epochs):
            with np.errstate(over="ignore", invalid="ignore"):
                maps.append(finished_map(adjust(optimizer.run(epoch, advance)), linked, settings))
    return Layout(maps[-1], maps[:-1])
