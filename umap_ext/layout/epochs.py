"""The compiled epochs of the layout.

A vertex reads the positions of the last epoch and writes only its own, and its random numbers
depend on its block and epoch alone. So any number of threads gives the same map.
"""

from typing import NamedTuple

import numpy as np

from umap_ext.layout.forces import edge_attraction, repulsion
from umap_ext.layout.lanes import IN_ORDER, MAX_UNROLLED, SQUARE, add_scaled, gather, scatter, squared_length
from umap_ext.layout.sampling import EdgeSamples, sample_edges
from umap_ext.layout.tuning import BETA1, BETA2, EPSILON, POSITIVE_SAMPLES
from umap_ext.runtime.arrays import CACHE_LINE, Array, Csr, Floats, Ids, aligned_full
from umap_ext.runtime.atomics import fetch_add, yield_core
from umap_ext.runtime.devices import gpu_dispatch
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_together, thread_count
from umap_ext.runtime.vectors import LANES, Lanes, load, scratch_floats, splat, square_root, store

TILE = 16  # blocks of LANES vertices that a thread takes at once
MAX_NEGATIVES = 64  # samples for a vertex in an epoch; a higher negative_sample_rate makes each stronger
NEGATIVE_BATCH = 4  # the number of negative samples is a multiple of this
TINY = 1e-15  # keeps decaying averages out of the slow subnormal range


class State(NamedTuple):
    positions: Floats  # 2 x vertices x dimensions; an epoch reads one half and writes the other
    moments: Floats  # blocks x (dimensions + 1) x LANES: Adam's first moments, then one second moment
    rates: Floats  # a factor on each vertex's learning rate
    stiffness: Floats  # of the springs on each vertex's edges, which add to UMAP's attraction
    other_forces: Floats  # blocks x dimensions x LANES, or empty
    anchor_stiffness: Floats  # or empty; `other_forces` then holds it times each anchor's position


class EpochSettings(NamedTuple):
    row_count: np.uint64  # negative samples are drawn among rows, so a coarse vertex repels by its size
    row_vertices: Array  # the vertex that holds each row; empty where the rows are the vertices
    negative_samples: int
    blocks_per_draw: int  # that share their negative samples: a power of two up to TILE
    attraction_exponent: np.float32
    repulsion_exponent: np.float32
    seed: np.uint64
    radius: np.float32  # of the sphere that holds the positions, or 0


class Problem(NamedTuple):
    """A graph whose vertex `order[i]` is numbered i, with its arrays by that number."""

    edges: Csr
    order: Ids
    positions: Floats
    rates: Floats
    stiffness: Floats
    period: int  # epochs before a vertex's positive samples repeat


class Epochs:
    def __init__(self, problem: Problem, settings: EpochSettings, rng: np.random.Generator) -> None:
        self.settings = settings
        self.samples = sample_edges(problem.edges, problem.order, problem.period, rng)
        (self.count, dims), padded = problem.positions.shape, len(self.samples.shares)
        self.state = State(
            aligned_full((2, padded, dims), 0, np.float32),
            aligned_full((padded // LANES, dims + 1, LANES), 0, np.float32),
            np.zeros(padded, np.float32),
            np.zeros(padded, np.float32),
            np.zeros((0, dims, LANES), np.float32),
            np.zeros(0, np.float32),
        )
        self.state.positions[0, : self.count] = problem.positions
        self.state.rates[: self.count] = problem.rates
        self.state.stiffness[: self.count] = problem.stiffness

    def positions(self, epoch: int) -> Floats:
        return self.state.positions[epoch % 2, : self.count]

    def set_anchors(self, stiffness: Floats, weighted_anchors: Floats) -> None:
        """Tie each vertex by a spring to a point, which is given multiplied by the spring's `stiffness`."""
        blocks, dims = len(self.state.moments), weighted_anchors.shape[1]
        padded, forces = np.zeros(blocks * LANES, np.float32), np.zeros((blocks * LANES, dims), np.float32)
        padded[: self.count], forces[: self.count] = stiffness, weighted_anchors
        by_block = np.ascontiguousarray(forces.reshape(blocks, LANES, dims).transpose(0, 2, 1))
        self.state = self.state._replace(other_forces=by_block, anchor_stiffness=padded)

    def run(self, first_epoch: int, schedule: Floats) -> None:
        """Run an epoch for each (learning rate, repulsion strength) of `schedule`."""
        blocks, dims = len(self.state.moments), self.state.positions.shape[2]
        threads = max(1, min(thread_count(), blocks // (2 * TILE)))
        claims = aligned_full((len(schedule), threads, CACHE_LINE // 8), 0, np.int64)
        axes, counters = (0,) * dims if dims <= MAX_UNROLLED else (), np.zeros((2, 1), np.int64)
        arguments = axes, first_epoch, schedule, self.state, self.samples, self.settings, *counters, claims
        run_together(lambda: _run_epochs(*arguments), threads)


@gpu_dispatch("epochs")
def prepare_epochs(problem: Problem, settings: EpochSettings, rng: np.random.Generator) -> Epochs:
    return Epochs(problem, settings, rng)


@inlined
def _next_random(state: np.uint64) -> np.uint64:
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@inlined
def _draw_negatives(
    dims: int, settings: EpochSettings, draw: np.uint64, positions: Floats, out: Floats
) -> None:
    """Each negative sample repels whole blocks, which spares a gather for every lane."""
    random = _next_random(settings.seed + draw * np.uint64(0x9E3779B97F4A7C15))
    random ^= random >> np.uint64(29)
    for number in range(settings.negative_samples):
        random = _next_random(random)
        other = ((random >> np.uint64(32)) * settings.row_count) >> np.uint64(32)
        other = np.uint64(settings.row_vertices[other]) if len(settings.row_vertices) else other
        for axis in range(dims):
            out[number * dims + axis] = positions[other, axis]


@inlined
def _offsets(dims: int, own: Floats, far: Floats, axis: int) -> tuple[Lanes, ...]:
    here = load(own, axis * LANES)
    return here - far[axis], here - far[dims + axis], here - far[2 * dims + axis], here - far[3 * dims + axis]


@inlined
def _add_repulsions(
    dims: int, own: Floats, far: Floats, exponent: np.float32, strength: np.float32, force: Floats
) -> None:
    """Add four repulsions. In a wide map, subtracting twice is cheaper than storing the offsets."""
    p = q = r = s = splat(np.float32(0))
    for axis in range(dims):
        a, b, c, d = _offsets(dims, own, far, axis)
        p, q, r, s = p + a * a, q + b * b, r + c * c, s + d * d
    p, q = repulsion(p, exponent) * strength, repulsion(q, exponent) * strength
    r, s = repulsion(r, exponent) * strength, repulsion(s, exponent) * strength
    for axis in range(dims):
        a, b, c, d = _offsets(dims, own, far, axis)
        store(force, axis * LANES, load(force, axis * LANES) + p * a + q * b + r * c + s * d)


@inlined
def _move_tile(
    dims: int,
    tile: int,
    epoch: int,
    rate: np.float32,
    strength: np.float32,
    state: State,
    samples: EdgeSamples,
    settings: EpochSettings,
    scratch: tuple[Floats, ...],
) -> None:
    own, force, offsets, near, far, square = scratch
    before, after = state.positions[epoch % 2], state.positions[1 - epoch % 2]
    blocks, positives = len(state.moments), samples.neighbors[epoch % len(samples.neighbors)]
    for block in range(tile * TILE, min((tile + 1) * TILE, blocks)):
        first = np.uint64(block * LANES)
        if block & (settings.blocks_per_draw - 1) == 0:
            _draw_negatives(dims, settings, np.uint64(epoch * blocks + block), before, far)
        gather(dims, before[first:], IN_ORDER, own, 0, square)
        for sample in range(POSITIVE_SAMPLES):  # gathered early, so that repulsion hides the wait for memory
            gather(dims, before, positives[block, sample], near, sample * dims * LANES, square)
        for axis in range(dims):
            store(force, axis * LANES, splat(np.float32(TINY)))
        if len(state.other_forces):
            add_scaled(dims, force, state.other_forces[block], splat(np.float32(1)))
        if len(state.anchor_stiffness):
            add_scaled(dims, force, own, load(state.anchor_stiffness, block * LANES) * -1.0)

        for number in range(0, settings.negative_samples, NEGATIVE_BATCH):
            _add_repulsions(dims, own, far[number * dims :], settings.repulsion_exponent, strength, force)

        share = load(samples.shares, block * LANES) * (1 / POSITIVE_SAMPLES)
        stiffness = load(state.stiffness, block * LANES)
        for sample in range(POSITIVE_SAMPLES):
            for axis in range(dims):
                other = load(near, (sample * dims + axis) * LANES)
                store(offsets, axis * LANES, other - load(own, axis * LANES))
            factor = edge_attraction(squared_length(dims, offsets), settings.attraction_exponent) + stiffness
            add_scaled(dims, force, offsets, factor * share)

        moments = state.moments[block]
        second = load(moments, dims * LANES) * BETA2 + squared_length(dims, force) * (1 - BETA2)
        store(moments, dims * LANES, second)
        gain = load(state.rates, block * LANES) * rate / (square_root(second) + EPSILON)
        for axis in range(dims):
            moment = load(moments, axis * LANES) * BETA1 + load(force, axis * LANES) * (1 - BETA1)
            store(moments, axis * LANES, moment)
            store(near, axis * LANES, load(own, axis * LANES) + moment * gain)
        if settings.radius:
            shrink = settings.radius / square_root(squared_length(dims, near) + TINY)
            for axis in range(dims):
                store(near, axis * LANES, load(near, axis * LANES) * shrink)
        scatter(dims, near, after[first:], square)


@kernel
def _run_epochs(
    axes: tuple[int, ...],
    first_epoch: int,
    schedule: Floats,
    state: State,
    samples: EdgeSamples,
    settings: EpochSettings,
    arrived: Array,
    completed: Array,
    claims: Array,
) -> None:
    """Run the epochs on whichever threads call this together.

    `axes` has an entry for each dimension, which makes their number a constant; or none, for any number.
    `claims` counts the tiles taken in each epoch from each thread's share. A thread takes its own
    share first, which is still in its cache, and then helps with the others.
    """
    dims = len(axes) if len(axes) else state.positions.shape[2]
    spare = 0 if len(axes) else SQUARE
    own, force = scratch_floats(dims * LANES + spare), scratch_floats(dims * LANES)
    offsets, near = scratch_floats(dims * LANES), scratch_floats(POSITIVE_SAMPLES * dims * LANES + spare)
    scratch = own, force, offsets, near, scratch_floats(MAX_NEGATIVES * dims), scratch_floats(spare)
    tiles, shares = (len(state.moments) + TILE - 1) // TILE, claims.shape[1]
    thread = fetch_add(arrived, 0, 1)
    for number in range(len(schedule)):
        epoch, rate, strength, done = first_epoch + number, schedule[number, 0], schedule[number, 1], 0
        for other in range(shares):
            share = (thread + other) % shares
            while True:
                tile = tiles * share // shares + fetch_add(claims[number, share], 0, 1)
                if tile >= tiles * (share + 1) // shares:
                    break
                _move_tile(dims, tile, epoch, rate, strength, state, samples, settings, scratch)
                done += 1
        finished = fetch_add(completed, 0, done) + done
        while finished < (number + 1) * tiles:
            yield_core()
            finished = fetch_add(completed, 0, 0)
