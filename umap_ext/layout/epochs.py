"""The compiled epochs of the layout.

A vertex reads the positions of the last epoch and writes only its own, and its random numbers
depend on its block and epoch alone. So any number of threads gives the same map.
"""

from typing import NamedTuple

import numpy as np

from umap_ext.layout.forces import CALM, FIRST_POWER, MOMENTUM, POWER_MEMORY, edge_pull, repulsion
from umap_ext.layout.lanes import IN_ORDER, MOST_UNROLLED, SQUARE, add_scaled, gather, scatter, squared_length
from umap_ext.layout.pulls import PULLS, PullTable, pull_table
from umap_ext.runtime.arrays import CACHE_LINE, Array, Csr, Floats, Ids, aligned_full
from umap_ext.runtime.atomics import fetch_add, yield_core
from umap_ext.runtime.devices import gpu_dispatch
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_together, thread_count
from umap_ext.runtime.vectors import LANES, Lanes, load, scratch_floats, splat, square_root, store

TILE = 16  # blocks of LANES vertices that a thread takes at once
ARRIVED, FINISHED = 0, 1  # places of two counters
MOST_PUSHES = 64  # a higher negative_sample_rate makes each stronger
TOGETHER = 4  # the number of pushes is a multiple of this
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
TINY = 1e-15  # keeps decaying averages out of the slow subnormal range


class State(NamedTuple):
    positions: Floats  # 2 x vertices x dimensions; an epoch reads one half and writes the other
    moments: Floats  # blocks x (dimensions + 1) x LANES: the mean force, then its mean square
    mobility: Floats  # a factor on each vertex's steps
    stiffness: Floats  # of the springs on each vertex's edges, which add to UMAP's attraction
    other_forces: Floats  # blocks x dimensions x LANES, or empty


class Sampling(NamedTuple):
    row_count: np.uint64
    pushers: Array  # the vertex that stands for each row; empty where the rows are the vertices
    pushes: int
    blocks_per_draw: int  # that share their pushers: a power of two up to TILE
    pull_exponent: np.float32
    push_exponent: np.float32
    seed: np.uint64
    radius: np.float32  # of the sphere that holds the positions, or 0


class Start(NamedTuple):
    """A graph whose vertex `order[i]` is numbered i, with its arrays by that number."""

    edges: Csr
    order: Ids
    positions: Floats
    mobility: Floats
    stiffness: Floats
    turns: int  # epochs before a vertex's pulls repeat


class Epochs:
    def __init__(self, start: Start, sampling: Sampling, rng: np.random.Generator) -> None:
        self.table, self.sampling = pull_table(start.edges, start.order, start.turns, rng), sampling
        (self.count, dims), padded = start.positions.shape, len(self.table.shares)
        self.state = State(
            aligned_full((2, padded, dims), 0, np.float32),
            aligned_full((padded // LANES, dims + 1, LANES), 0, np.float32),
            np.zeros(padded, np.float32),
            np.zeros(padded, np.float32),
            np.zeros((0, dims, LANES), np.float32),
        )
        self.state.positions[0, : self.count] = start.positions
        self.state.moments[:, dims] = FIRST_POWER
        self.state.mobility[: self.count] = start.mobility
        self.state.stiffness[: self.count] = start.stiffness

    def positions(self, epoch: int) -> Floats:
        return self.state.positions[epoch % 2, : self.count]

    def run(self, first_epoch: int, schedule: Floats) -> None:
        """Run an epoch for each (step, push) of `schedule`."""
        blocks, dims = len(self.state.moments), self.state.positions.shape[2]
        threads = max(1, min(thread_count(), blocks // (2 * TILE)))
        claims = aligned_full((len(schedule), threads, CACHE_LINE // 8), 0, np.int64)
        axes, counters = (0,) * dims if dims <= MOST_UNROLLED else (), np.zeros(2, np.int64)
        arguments = axes, first_epoch, schedule, self.state, self.table, self.sampling, counters, claims
        run_together(lambda: _run_epochs(*arguments), threads)


@gpu_dispatch("epochs")
def prepare_epochs(start: Start, sampling: Sampling, rng: np.random.Generator) -> Epochs:
    return Epochs(start, sampling, rng)


@inlined
def _next_random(state: np.uint64) -> np.uint64:
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@inlined
def _draw_pushers(dims: int, sampling: Sampling, draw: np.uint64, positions: Floats, out: Floats) -> None:
    """Each pushes whole blocks, which spares a gather for every lane."""
    random = _next_random(sampling.seed + draw * GOLDEN)
    random ^= random >> np.uint64(29)
    for number in range(sampling.pushes):
        random = _next_random(random)
        other = ((random >> np.uint64(32)) * sampling.row_count) >> np.uint64(32)
        other = np.uint64(sampling.pushers[other]) if len(sampling.pushers) else other
        for axis in range(dims):
            out[number * dims + axis] = positions[other, axis]


@inlined
def _offsets(dims: int, own: Floats, far: Floats, axis: int) -> tuple[Lanes, ...]:
    here = load(own, axis * LANES)
    return here - far[axis], here - far[dims + axis], here - far[2 * dims + axis], here - far[3 * dims + axis]


@inlined
def _add_pushes(
    dims: int, own: Floats, far: Floats, exponent: np.float32, push: np.float32, force: Floats
) -> None:
    """Add four pushes. In a wide map it is cheaper to subtract twice than to keep the offsets in memory."""
    p = q = r = s = splat(np.float32(0))
    for axis in range(dims):
        a, b, c, d = _offsets(dims, own, far, axis)
        p, q, r, s = p + a * a, q + b * b, r + c * c, s + d * d
    p, q = repulsion(p, exponent) * push, repulsion(q, exponent) * push
    r, s = repulsion(r, exponent) * push, repulsion(s, exponent) * push
    for axis in range(dims):
        a, b, c, d = _offsets(dims, own, far, axis)
        store(force, axis * LANES, load(force, axis * LANES) + p * a + q * b + r * c + s * d)


@inlined
def _move_tile(
    dims: int,
    tile: int,
    epoch: int,
    step: np.float32,
    push: np.float32,
    state: State,
    table: PullTable,
    sampling: Sampling,
    scratch: tuple[Floats, ...],
) -> None:
    own, force, offsets, near, far, square = scratch
    before, after = state.positions[epoch % 2], state.positions[1 - epoch % 2]
    blocks, pulling = len(state.moments), table.neighbors[epoch % len(table.neighbors)]
    for block in range(tile * TILE, min((tile + 1) * TILE, blocks)):
        first = np.uint64(block * LANES)
        if block & (sampling.blocks_per_draw - 1) == 0:
            _draw_pushers(dims, sampling, np.uint64(epoch * blocks + block), before, far)
        gather(dims, before[first:], IN_ORDER, own, 0, square)
        for pull in range(PULLS):  # gathered early, so that the pushes hide the wait for memory
            gather(dims, before, pulling[block, pull], near, pull * dims * LANES, square)
        for axis in range(dims):
            store(force, axis * LANES, splat(np.float32(TINY)))
        if len(state.other_forces):
            add_scaled(dims, force, state.other_forces[block], splat(np.float32(1)))

        for number in range(0, sampling.pushes, TOGETHER):
            _add_pushes(dims, own, far[number * dims :], sampling.push_exponent, push, force)

        share = load(table.shares, block * LANES) * (1 / PULLS)
        stiffness = load(state.stiffness, block * LANES)
        for pull in range(PULLS):
            for axis in range(dims):
                store(
                    offsets,
                    axis * LANES,
                    load(near, (pull * dims + axis) * LANES) - load(own, axis * LANES),
                )
            factor = edge_pull(squared_length(dims, offsets), sampling.pull_exponent) + stiffness
            add_scaled(dims, force, offsets, factor * share)

        moments = state.moments[block]
        power = load(moments, dims * LANES) * POWER_MEMORY + squared_length(dims, force) * (1 - POWER_MEMORY)
        store(moments, dims * LANES, power)
        gain = load(state.mobility, block * LANES) * step / (square_root(power) + CALM)
        for axis in range(dims):
            mean = load(moments, axis * LANES) * MOMENTUM + load(force, axis * LANES) * (1 - MOMENTUM)
            store(moments, axis * LANES, mean)
            store(near, axis * LANES, load(own, axis * LANES) + mean * gain)
        if sampling.radius:
            shrink = sampling.radius / square_root(squared_length(dims, near) + TINY)
            for axis in range(dims):
                store(near, axis * LANES, load(near, axis * LANES) * shrink)
        scatter(dims, near, after[first:], square)


@kernel
def _run_epochs(
    axes: tuple[int, ...],
    first_epoch: int,
    schedule: Floats,
    state: State,
    table: PullTable,
    sampling: Sampling,
    counters: Array,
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
    offsets, near = scratch_floats(dims * LANES), scratch_floats(PULLS * dims * LANES + spare)
    scratch = own, force, offsets, near, scratch_floats(MOST_PUSHES * dims), scratch_floats(spare)
    tiles, shares = (len(state.moments) + TILE - 1) // TILE, claims.shape[1]
    thread = fetch_add(counters, ARRIVED, 1)
    for number in range(len(schedule)):
        epoch, step, push, done = first_epoch + number, schedule[number, 0], schedule[number, 1], 0
        for turn in range(shares):
            share = (thread + turn) % shares
            while True:
                tile = tiles * share // shares + fetch_add(claims[number, share], 0, 1)
                if tile >= tiles * (share + 1) // shares:
                    break
                _move_tile(dims, tile, epoch, step, push, state, table, sampling, scratch)
                done += 1
        finished = fetch_add(counters, FINISHED, done) + done
        while finished < (number + 1) * tiles:
            yield_core()
            finished = fetch_add(counters, FINISHED, 0)
