"""Multilevel initialisation: lay out the coarsest level of the graph, then each finer one from it."""

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from umap_ext.layout import tuning
from umap_ext.layout.coarsening import Level, ancestors, coarsen, effective_degrees
from umap_ext.layout.initialization import (
    MAX_DENSE,
    Locator,
    effective_components,
    expanded,
    graph_init,
    group_means,
    mds_init,
    normalize_init,
    packed_components,
    pca_init,
)
from umap_ext.layout.optimizer import Optimizer
from umap_ext.layout.settings import LayoutSettings
from umap_ext.layout.tuning import KEEP_INIT, REARRANGE, REFINE, Schedule
from umap_ext.runtime.arrays import Csr, Floats, Ids
from umap_ext.runtime.groups import Groups

# The vertices of a block share their negative samples, so they must not all be neighbours.
# Shuffling within runs of this many keeps the gathers in cache all the same.
SHUFFLED_RUN = 32_768


def multilevel_init(
    edges: Csr, locate: Locator | None, settings: LayoutSettings, rng: np.random.Generator
) -> tuple[Floats, Ids, Floats]:
    """Return the vertices' positions, an order in which nearby ones come together, and their stiffness."""
    levels, dims = coarsen(edges, rng), settings.n_components
    # With no epochs to follow, a named initialisation is wanted for its own sake, and so for every vertex.
    depth = 0 if settings.epochs == 0 and not settings.automatic_init else len(levels) - 1
    components = effective_components(levels[-1].edges, np.bincount(ancestors(levels)))
    positions, schedule = _initial_positions(levels, depth, components > 1.5, locate, settings, rng)
    # Components that start too close would repel each other out of place.
    scale = np.float32(np.clip(components / 3, 1, 16) ** (1 / max(dims, 2)))
    positions *= scale
    orders, final_stiffness = _orders(levels, rng), _final_stiffness(levels)
    for number in range(depth, 0, -1):
        merged, stiffness = ancestors(levels[: number + 1]), tuning.STIFFNESS
        # Each level is freed when done: those of a large graph hold more edges than the graph itself.
        positions = Optimizer(
            levels.pop().edges, positions, orders.pop(), schedule, settings, rng, stiffness, ancestors=merged
        ).run(schedule.epochs)
        if number == 1 and scale < tuning.EXPANSION:
            positions = expanded(positions, tuning.EXPANSION / float(scale))
        positions, schedule = positions.take(levels[-1].parents, axis=0), REFINE
        positions += np.float32(0.1) * rng.standard_normal(positions.shape, np.float32)  # to part them
    return positions, orders[0], final_stiffness


def order_and_stiffness(edges: Csr, rng: np.random.Generator) -> tuple[Ids, Floats]:
    """Return what `multilevel_init` does beside the positions."""
    levels = coarsen(edges, rng)
    return _orders(levels, rng)[0], _final_stiffness(levels)


def _initial_positions(
    levels: list[Level],
    depth: int,
    disconnected: bool,
    locate: Locator | None,
    settings: LayoutSettings,
    rng: np.random.Generator,
) -> tuple[Floats, Schedule]:
    """Return positions for level `depth`, and the schedule that suits them.

    If the graph is `disconnected`, no edge will tell its components where to lie, so the positions must.
    """
    init, dims, top = settings.init, settings.n_components, levels[-1].edges
    if init == "random":
        return normalize_init(rng.uniform(-1, 1, (levels[depth].edges.shape[0], dims))), REARRANGE
    if init == "pca" and locate is not None:
        groups = Groups.of(ancestors(levels[: depth + 1]))
        return normalize_init(pca_init(group_means(groups, locate, rng), dims, rng)), KEEP_INIT
    groups, spectral = Groups.of(ancestors(levels)), init in ("spectral", "tswspectral")
    by_graph = spectral or locate is None
    # A chain or a sheet can lie flat, but a projection would fold it.
    flat = not by_graph and effective_degrees(top).mean() < tuning.FLAT_DEGREE
    if locate is None:
        start = packed_components(top, groups.sizes, dims, rng)
    elif (flat or disconnected) and len(groups) <= MAX_DENSE:
        start = mds_init(group_means(groups, locate, rng), top if flat else None, dims, rng)
    else:
        start = pca_init(group_means(groups, locate, rng), dims, rng)
    if by_graph:
        start = graph_init(levels, start, depth, not spectral, rng)
    return normalize_init(start), REARRANGE if (by_graph or flat) and not disconnected else KEEP_INIT


def _orders(levels: list[Level], rng: np.random.Generator) -> list[Ids]:
    """Order the coarsest level so that linked vertices are close, and each other by its parents' places."""
    orders: list[Ids] = []
    places = np.zeros(0, np.int32)
    for level in reversed(levels):
        if orders:
            order = Groups.of(places[level.parents]).members
        else:
            order = reverse_cuthill_mckee(level.edges, symmetric_mode=True).astype(np.int32)
        places = np.empty(len(order), np.int32)
        places[order] = np.arange(len(order))
        for run in np.array_split(order, max(1, len(order) // SHUFFLED_RUN)):
            rng.shuffle(run)
        orders.append(order)
    return orders[::-1]


def _final_stiffness(levels: list[Level]) -> Floats:
    """Keep springs only where the graph is thin, as in a band between clusters. They blur neighbourhoods."""
    degrees = effective_degrees(levels[-1].edges)[ancestors(levels)]
    thin = (degrees > 0) & (degrees < tuning.THIN_DEGREE * np.median(degrees))
    return thin * np.float32(tuning.STIFFNESS)
