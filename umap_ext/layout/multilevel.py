"""The start for a map: lay out the coarsest level of the graph, then each finer one from it."""

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from umap_ext.layout import start as starts
from umap_ext.layout.coarsening import Level, coarsen
from umap_ext.layout.optimizer import Optimizer, Phase
from umap_ext.layout.settings import LayoutSettings
from umap_ext.runtime.arrays import Csr, Floats, Ids
from umap_ext.runtime.groups import Groups

# Under weak repulsion clusters gather. Short steps keep the arrangement that the data gave the start;
# long ones let the graph find its own.
LED_BY_DATA = Phase(epochs=300, step=0.15, first_repulsion=0.3, last_repulsion=0.3)
LED_BY_GRAPH = Phase(epochs=500, step=1.2, first_repulsion=0.3, last_repulsion=0.3)
COARSE = Phase(epochs=100, step=0.9, first_repulsion=0.3, last_repulsion=0.3)
# UMAP's attraction fades with distance, so a stretched band would part at its thinnest place. Springs share
# the stretch out. Stiffer ones draw in the ends that the data put too far apart, as finer levels could not.
STIFFNESS, FIRST_STIFFNESS = 0.2, 1.0
THIN, THICK = 0.35, 0.65  # degrees of a coarse vertex, over the usual one
# A coarse graph of lower degree is a chain or a sheet. It can lie flat, but a projection would fold it.
FLAT_DEGREE = 7.5
PARTS_THAT_FIT = 3
ROOM_TO_UNFOLD = 2.1  # clusters swell under full repulsion, and would crowd and fold each other
JITTER = 0.2
# Vertices that move together are pushed by the same others, so they must not all be neighbours.
# Shuffling within runs of this many keeps the gathers in cache all the same.
SHUFFLED_RUN = 32_768


def multilevel_start(
    edges: Csr, locate: starts.Locator | None, settings: LayoutSettings, rng: np.random.Generator
) -> tuple[Floats, Ids, Floats]:
    """Return the vertices' positions, an order in which nearby ones come together, and their stiffness."""
    levels = coarsen(edges, rng)
    # With no epochs to follow, a named start is wanted for its own sake, and so for every vertex.
    depth = 0 if settings.epochs == 0 and settings.init not in ("auto", "recursive") else len(levels) - 1
    parts = starts.separate_parts(levels[-1].edges, np.bincount(_ancestors(levels, len(levels) - 1)))
    positions, phase = _first_positions(levels, depth, parts > 1.5, locate, settings, rng)
    # Parts that start too close would jostle each other out of place.
    room = np.float32(np.clip(parts / PARTS_THAT_FIT, 1, 16) ** (1 / max(settings.n_components, 2)))
    positions *= room
    orders, jitter = _orders(levels, rng), np.float32(JITTER * (2 / settings.n_components) ** 0.5)
    last_stiffness = _last_stiffness(levels)
    for number in range(depth, 0, -1):
        ancestors = _ancestors(levels, number)
        stiffness = FIRST_STIFFNESS if phase is LED_BY_DATA else STIFFNESS
        optimizer = Optimizer(
            levels.pop().edges, positions, orders.pop(), ancestors, settings, rng, stiffness
        )
        optimizer.run(phase, phase.epochs)
        positions, phase = optimizer.positions, COARSE
        del optimizer  # the coarse levels of a large graph hold more edges than the graph itself
        if number == 1 and room < ROOM_TO_UNFOLD:
            positions = starts.widened(positions, ROOM_TO_UNFOLD / float(room))
        positions = positions.take(levels[number - 1].parents, axis=0)
        positions += jitter * rng.standard_normal(positions.shape, np.float32)
    return positions, orders[0], last_stiffness


def _ancestors(levels: list[Level], number: int) -> Ids:
    """Return, for each vertex of the graph, the one that stands for it in a level."""
    ancestors = np.arange(levels[number].edges.shape[0], dtype=np.int32)
    for level in reversed(levels[:number]):
        ancestors = ancestors.take(level.parents)
    return ancestors


def _first_positions(
    levels: list[Level],
    depth: int,
    apart: bool,
    locate: starts.Locator | None,
    settings: LayoutSettings,
    rng: np.random.Generator,
) -> tuple[Floats, Phase]:
    """Return positions for level `depth`, and the phase that suits them.

    If the graph is `apart`, no edge will tell its parts where to lie, so the start must.
    """
    init, dims, top = settings.init, settings.n_components, levels[-1].edges
    if init == "random":
        return starts.fitted_to_map(rng.uniform(-1, 1, (levels[depth].edges.shape[0], dims))), LED_BY_GRAPH
    groups = Groups.of(_ancestors(levels, depth if init == "pca" else len(levels) - 1))
    by_graph = init in ("spectral", "tswspectral") or (locate is None and init != "pca")
    flat = init != "pca" and not by_graph and starts.effective_degrees(top).mean() < FLAT_DEGREE
    if locate is None:
        start = rng.standard_normal((len(groups), dims))
    elif (flat or apart) and init != "pca" and len(groups) <= starts.LARGEST_DENSE:
        start = starts.distance_start(
            starts.group_means(groups, locate, rng), top if flat else None, dims, rng
        )
    else:
        start = starts.principal_start(starts.group_means(groups, locate, rng), dims, rng)
    if by_graph:
        start = starts.spectral_start(levels, start, depth)
    return starts.fitted_to_map(start), LED_BY_GRAPH if (by_graph or flat) and not apart else LED_BY_DATA


def _orders(levels: list[Level], rng: np.random.Generator) -> list[Ids]:
    """Order the top level so that linked vertices are close, and each other by its parents' places."""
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


def order_and_stiffness(edges: Csr, rng: np.random.Generator) -> tuple[Ids, Floats]:
    """Return what `multilevel_start` does beside the positions."""
    levels = coarsen(edges, rng)
    return _orders(levels, rng)[0], _last_stiffness(levels)


def _last_stiffness(levels: list[Level]) -> Floats:
    """Keep springs only where the graph is thin, as in a band between clusters. They blur neighbourhoods."""
    degrees = starts.effective_degrees(levels[-1].edges)[_ancestors(levels, len(levels) - 1)]
    usual = max(np.median(degrees), 1)
    return np.interp(degrees / usual, [THIN, THICK], [STIFFNESS, 0]).astype(np.float32) * (degrees > 0)
