"""densMAP's term, which raises the correlation between each vertex's log radius in the data and on the map.

A radius on the map is the mean squared length of a vertex's edges, weighted by their strength in the
graph and by their similarity on the map (Narayan, Berger and Cho, 2021).
"""

import numpy as np

from umap_ext.layout.epochs import Epochs
from umap_ext.layout.forces import attraction, similarity
from umap_ext.layout.lanes import IN_ORDER, SQUARE, add_scaled, gather, squared_length
from umap_ext.layout.pulls import PULLS
from umap_ext.layout.settings import Density
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, aligned_full
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.vectors import LANES, load, scratch_floats, splat, store

MEASURED_TURNS = 4  # of the pull table, which stand for all of a vertex's edges
SMALLEST_SQUARE = 1e-8
EVEN_STRENGTH = 0.5  # umap-learn clips this force; at half the weight, dens_lambda acts as it does there


class DensityTerm:
    def __init__(self, density: Density, edges: Csr, order: Ids, epochs: Epochs) -> None:
        self.share, self.variance_shift, self.epochs = density.share, density.variance_shift, epochs
        degrees, radii = np.asarray(edges.sum(axis=1)).ravel()[order], density.radii[order]
        self.linked = np.flatnonzero(np.isfinite(radii) & (degrees > 0))
        degrees, radii = degrees[self.linked], radii[self.linked]
        self.wanted = (radii - radii.mean()) / max(radii.std(), 1e-6)
        # The other forces are in units of 2b times a vertex's degree.
        self.strengths = (
            EVEN_STRENGTH * density.strength / epochs.sampling.pull_exponent * degrees.mean() / degrees
        )
        self.sums, self.slopes = np.zeros((2, len(epochs.table.shares), 2), np.float32)
        self.forces = aligned_full(epochs.state.moments[:, 1:].shape, 0, np.float32)
        epochs.state = epochs.state._replace(other_forces=self.forces)

    def update(self, epoch: int) -> None:
        """Set the term's forces for this epoch."""
        table, b = self.epochs.table.neighbors, self.epochs.sampling.pull_exponent
        positions = self.epochs.state.positions[epoch % 2]
        blocks, cost = len(self.forces), LANES * PULLS * (1 + positions.shape[1])
        run_kernel(_measure, blocks, MEASURED_TURNS * cost, table, positions, b, self.sums)
        sums = self.sums[self.linked]
        radii = np.log(sums[:, 0] / sums[:, 1])
        radii -= radii.mean()
        variance = radii.var() + self.variance_shift + SMALLEST_SQUARE
        gains = (self.wanted - np.mean(self.wanted * radii) / variance * radii) / np.sqrt(variance)
        self.slopes[self.linked] = (self.strengths * gains)[:, None] / sums
        run_kernel(
            _spread, blocks, 2 * cost, table[epoch % len(table)], positions, b, self.slopes, self.forces
        )


@inlined
def _offsets_from(others: Array, positions: Floats, own: Floats, out: Floats, square: Floats) -> None:
    gather(positions.shape[1], positions, others, out, 0, square)
    for at in range(0, positions.shape[1] * LANES, LANES):
        store(out, at, load(own, at) - load(out, at))


@kernel
def _measure(start: int, stop: int, table: Array, positions: Floats, b: np.float32, sums: Floats) -> None:
    """Write the mean similarity times squared length, and the mean similarity, of each vertex's edges."""
    dims = positions.shape[1]
    offsets, means = scratch_floats(dims * LANES + SQUARE), scratch_floats(2 * LANES)
    own, square = scratch_floats(dims * LANES + SQUARE), scratch_floats(SQUARE)
    for block in range(start, stop):
        gather(dims, positions[block * LANES :], IN_ORDER, own, 0, square)
        squares = weights = splat(np.float32(0))
        for turn in range(0, len(table), len(table) // MEASURED_TURNS):
            for pull in range(PULLS):
                _offsets_from(table[turn, block, pull], positions, own, offsets, square)
                squared = squared_length(dims, offsets) + SMALLEST_SQUARE
                weight = similarity(squared, b) * (1 / (MEASURED_TURNS * PULLS))
                squares, weights = squares + weight * squared, weights + weight
        store(means, 0, squares)
        store(means, LANES, weights)
        for lane in range(LANES):
            sums[block * LANES + lane, 0], sums[block * LANES + lane, 1] = means[lane], means[LANES + lane]


@kernel
def _spread(
    start: int, stop: int, pulling: Array, positions: Floats, b: np.float32, slopes: Floats, forces: Floats
) -> None:
    """An edge's length enters both sums at both its ends. `slopes` says what a rise in each is worth."""
    dims = positions.shape[1]
    offsets, worth = scratch_floats(dims * LANES + SQUARE), scratch_floats(2 * LANES)
    own, square = scratch_floats(dims * LANES + SQUARE), scratch_floats(SQUARE)
    for block in range(start, stop):
        gather(dims, positions[block * LANES :], IN_ORDER, own, 0, square)
        for axis in range(dims):
            store(forces[block], axis * LANES, splat(np.float32(0)))
        for pull in range(PULLS):
            others = pulling[block, pull]
            _offsets_from(others, positions, own, offsets, square)
            for lane in range(LANES):
                for part in range(2):
                    worth[part * LANES + lane] = (
                        slopes[block * LANES + lane, part] + slopes[others[lane], part]
                    )
            squared = squared_length(dims, offsets)
            weight = similarity(squared, b)
            rise = (1 - b * (1 - weight)) * load(worth, 0) + b * attraction(squared, b) * load(worth, LANES)
            add_scaled(dims, forces[block], offsets, weight * rise * (1 / PULLS))
