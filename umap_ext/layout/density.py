"""densMAP's term, which raises the correlation between each vertex's log radius in the data and on the map.

A radius on the map is the mean squared length of a vertex's edges, weighted by their strength in the
graph and by their similarity on the map (Narayan, Berger and Cho, 2021).
"""

import numpy as np

from umap_ext.layout.epochs import Epochs
from umap_ext.layout.forces import attraction, similarity
from umap_ext.layout.lanes import IN_ORDER, SQUARE, add_scaled, gather, squared_length
from umap_ext.layout.settings import Density
from umap_ext.layout.tuning import POSITIVE_SAMPLES
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, aligned_full
from umap_ext.runtime.jit import inlined, kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.vectors import LANES, load, scratch_floats, splat, store

MEASURED_EPOCHS = 4  # whose positive samples stand for all of a vertex's edges
MIN_SQUARED = 1e-8
STRENGTH_FACTOR = 0.5  # umap-learn clips this force; at half the weight, dens_lambda acts as it does there


class DensityTerm:
    def __init__(self, density: Density, edges: Csr, order: Ids, epochs: Epochs) -> None:
        self.share, self.variance_shift, self.epochs = density.share, density.variance_shift, epochs
        degrees, radii = np.asarray(edges.sum(axis=1)).ravel()[order], density.radii[order]
        self.linked = np.flatnonzero(np.isfinite(radii) & (degrees > 0))
        degrees, radii = degrees[self.linked], radii[self.linked]
        self.wanted = (radii - radii.mean()) / max(radii.std(), 1e-6)
        # The other forces are in units of 2b times a vertex's degree.
        b = epochs.settings.attraction_exponent
        self.strengths = STRENGTH_FACTOR * density.strength / b * degrees.mean() / degrees
        self.sums, self.slopes = np.zeros((2, len(epochs.samples.shares), 2), np.float32)
        self.forces = aligned_full(epochs.state.moments[:, 1:].shape, 0, np.float32)
        epochs.state = epochs.state._replace(other_forces=self.forces)

    def update(self, epoch: int) -> None:
        """Set the term's forces for this epoch."""
        table, b = self.epochs.samples.neighbors, self.epochs.settings.attraction_exponent
        positions = self.epochs.state.positions[epoch % 2]
        blocks, cost = len(self.forces), LANES * POSITIVE_SAMPLES * (1 + positions.shape[1])
        run_kernel(_radius_sums, blocks, MEASURED_EPOCHS * cost, table, positions, b, self.sums)
        sums = self.sums[self.linked]
        radii = np.log(sums[:, 0] / sums[:, 1])
        radii -= radii.mean()
        variance = radii.var() + self.variance_shift + MIN_SQUARED
        gains = (self.wanted - np.mean(self.wanted * radii) / variance * radii) / np.sqrt(variance)
        self.slopes[self.linked] = (self.strengths * gains)[:, None] / sums
        positives = table[epoch % len(table)]
        run_kernel(_gradient, blocks, 2 * cost, positives, positions, b, self.slopes, self.forces)


@inlined
def _offsets_from(others: Array, positions: Floats, own: Floats, out: Floats, square: Floats) -> None:
    gather(positions.shape[1], positions, others, out, 0, square)
    for at in range(0, positions.shape[1] * LANES, LANES):
        store(out, at, load(own, at) - load(out, at))


@kernel
def _radius_sums(start: int, stop: int, table: Array, positions: Floats, b: np.float32, sums: Floats) -> None:
    """Write the mean similarity times squared length, and the mean similarity, of each vertex's edges."""
    dims = positions.shape[1]
    offsets, means = scratch_floats(dims * LANES + SQUARE), scratch_floats(2 * LANES)
    own, square = scratch_floats(dims * LANES + SQUARE), scratch_floats(SQUARE)
    for block in range(start, stop):
        gather(dims, positions[block * LANES :], IN_ORDER, own, 0, square)
        squares = weights = splat(np.float32(0))
        for epoch in range(0, len(table), len(table) // MEASURED_EPOCHS):
            for sample in range(POSITIVE_SAMPLES):
                _offsets_from(table[epoch, block, sample], positions, own, offsets, square)
                squared = squared_length(dims, offsets) + MIN_SQUARED
                weight = similarity(squared, b) * (1 / (MEASURED_EPOCHS * POSITIVE_SAMPLES))
                squares, weights = squares + weight * squared, weights + weight
        store(means, 0, squares)
        store(means, LANES, weights)
        for lane in range(LANES):
            sums[block * LANES + lane, 0], sums[block * LANES + lane, 1] = means[lane], means[LANES + lane]


@kernel
def _gradient(
    start: int, stop: int, positives: Array, positions: Floats, b: np.float32, slopes: Floats, forces: Floats
) -> None:
    """An edge's length enters both sums at both its ends. `slopes` says what a rise in each is worth."""
    dims = positions.shape[1]
    offsets, worth = scratch_floats(dims * LANES + SQUARE), scratch_floats(2 * LANES)
    own, square = scratch_floats(dims * LANES + SQUARE), scratch_floats(SQUARE)
    for block in range(start, stop):
        gather(dims, positions[block * LANES :], IN_ORDER, own, 0, square)
        for axis in range(dims):
            store(forces[block], axis * LANES, splat(np.float32(0)))
        for sample in range(POSITIVE_SAMPLES):
            others = positives[block, sample]
            _offsets_from(others, positions, own, offsets, square)
            for lane in range(LANES):
                vertex = block * LANES + lane
                for part in range(2):
                    worth[part * LANES + lane] = slopes[vertex, part] + slopes[others[lane], part]
            squared = squared_length(dims, offsets)
            weight = similarity(squared, b)
            rise = (1 - b * (1 - weight)) * load(worth, 0) + b * attraction(squared, b) * load(worth, LANES)
            add_scaled(dims, forces[block], offsets, weight * rise * (1 / POSITIVE_SAMPLES))
