"""Randomized PCA: project wide rows onto the directions in which they vary most."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from umap_ext.data.lazy import DenseRows
from umap_ext.distances.euclidean import pair_score, squared_norms
from umap_ext.neighbors.backends.partition.products import PANEL, TILE_ROWS, multiply_tile
from umap_ext.runtime.arrays import Array, Floats, aligned_empty
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import for_blocks, run_kernel, serial_blas
from umap_ext.runtime.vectors import LANES, lane_sum, load, scratch_floats, store


@dataclass(frozen=True)
class Projection:
    basis: Floats
    mean: Floats

    @functools.cached_property
    def _panels(self) -> Floats:
        panels = aligned_empty((self.basis.shape[1] // PANEL, len(self.basis), PANEL), np.float32)
        panels[:] = self.basis.reshape(len(self.basis), -1, PANEL).transpose(1, 0, 2)
        return panels

    @functools.cached_property
    def _shift(self) -> Floats:
        return -np.einsum("i,ij->j", self.mean, self.basis)

    def apply(self, rows: DenseRows) -> tuple[Floats, Floats]:
        """Return the projected rows, and their squared reconstruction errors."""
        out = aligned_empty((len(rows), self.basis.shape[1]), np.float32)
        errors = np.empty(len(rows), np.float32)
        constants = self._panels, self._shift, self.mean

        def project(start: int, stop: int) -> None:
            for at in range(start, stop, step := TILE_ROWS * (2**15 // len(self.mean) + 1)):
                run = slice(at, min(at + step, stop))
                _project(rows[run], *constants, out[run], errors[run])

        run_kernel(project, len(rows), self.basis.size / 100)
        return out, errors


@serial_blas
def fit_projection(rows: DenseRows, width: int, rng: np.random.Generator) -> tuple[Projection, float]:
    """Return a projection to `width` columns, and the share of a sample's variance that it keeps.

    The columns span the leading components without being them. That spreads the variance over
    them, which suits one scale for a whole row.
    """
    size = min(len(rows), 16 * width, max(6 * width, len(rows) // 8))
    sample: Array = rows[np.sort(rng.choice(len(rows), size, replace=False))]
    mean: Array = sample.mean(axis=0)
    sample -= mean
    sample /= np.maximum(np.sqrt(squared_norms(sample)), 1e-18)[:, None]  # no far row dominates
    basis = np.ascontiguousarray(sample[:: size // width][:width].T)

    def stretched(start: int, stop: int) -> Floats:
        return sample[start:stop].T @ (sample[start:stop] @ basis)

    for _ in range(2):
        basis = _orthonormal(functools.reduce(np.add, for_blocks(stretched, size, 256)))
    basis = basis @ _orthonormal(rng.standard_normal((width, width), np.float32))
    return Projection(basis, mean), float(np.square(sample[1::8] @ basis).sum() / len(sample[1::8]))


def _orthonormal(columns: Floats) -> Floats:
    wide = columns.astype(np.float64)
    gram = wide.T @ wide
    gram[np.diag_indices_from(gram)] += 1e-14 * gram.trace() + 1e-300  # the rank may be short
    return (wide @ linalg.lapack.dtrtri(linalg.cholesky(gram))[0]).astype(np.float32)


@kernel
def _project(rows: Floats, panels: Floats, shift: Floats, mean: Floats, out: Floats, errors: Floats) -> None:
    tile = scratch_floats(TILE_ROWS * PANEL)
    for first in range(0, len(rows), TILE_ROWS):
        last = min(first + TILE_ROWS, len(rows))
        for row in range(first, last):
            errors[row] = pair_score(rows[row], mean, False)
        for panel in range(len(panels)):
            multiply_tile(rows[first:last], panels[panel], shift[panel * PANEL :], tile)
            for row in range(first, last):
                low, high = load(tile, (row - first) * PANEL), load(tile, (row - first) * PANEL + LANES)
                store(out[row], panel * PANEL, low)
                store(out[row], panel * PANEL + LANES, high)
                errors[row] -= lane_sum(low * low + high * high)
