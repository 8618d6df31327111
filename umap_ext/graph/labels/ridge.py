"""Kernel ridge regression on the classes of a bounded number of rows, under any metric."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csc_matrix

from umap_ext.data.rows import as_dense
from umap_ext.graph.labels.propagation import ClassScores
from umap_ext.graph.tuning import KERNEL_GAMMA, RIDGE_ALPHA
from umap_ext.neighbors.backends.partition.products import PANEL
from umap_ext.neighbors.backends.partition.projection import Projection
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows, round_up
from umap_ext.runtime.threads import for_blocks, serial_blas

BLOCK = 192  # rows whose kernel values for all centres stay in cache

type Predictor = Callable[[Rows], ClassScores]


class KernelRidge(NamedTuple):
    """A class's score is its prior, plus a weighted sum of a row's kernel values for the centres."""

    centres: Ids
    bandwidth: float
    weights: Floats  # centre by class
    priors: Floats

    def decision_function(self, space: Space) -> Callable[[Rows], Floats]:
        """Return the function that scores prepared rows for every class, the same in any batch."""
        distances, weigh = _distances_to(space.subset(self.centres)), _times(self.weights)
        return lambda rows: weigh(_kernel(distances(rows), self.bandwidth)) + self.priors

    def predictor(self, space: Space) -> Predictor:
        score = self.decision_function(space)
        return lambda rows: self.probabilities(score(rows))

    def probabilities(self, scores: Floats) -> ClassScores:
        """Least squares leaves small scores on every class, and shrinks rare ones most: undo both."""
        table = np.square(np.maximum(scores, 0)) / np.sqrt(np.maximum(self.priors, np.float32(1e-6)))
        return ClassScores.top(table.astype(np.float32, copy=False)).normalized()

    def margins(self, space: Space, ids: Ids, codes: Ids) -> Floats:
        """Return the score of each stored row's own class, less the best of the others."""
        score = self.decision_function(space)

        def measure(start: int, stop: int) -> Floats:
            scores, own = score(space.rows[ids[start:stop]]), (np.arange(stop - start), codes[start:stop])
            right, scores[own] = scores[own], -np.inf
            return right - scores.max(axis=1)

        return np.concatenate(for_blocks(measure, len(ids), BLOCK))


@serial_blas
def fit_ridge(
    space: Space, centres: Ids, codes: Array, n_classes: int, n_validation: int
) -> tuple[KernelRidge, Floats] | None:
    """Return the model, and the leave-one-out scores of the last `n_validation` centres.

    There is none if the metric's kernel is not positive definite.
    """
    among = space.subset(centres)
    distances, gram = _distances_to(among), np.empty((len(centres), len(centres)), np.float32)
    bandwidth = float(np.median(distances(among.rows[:32]))) / KERNEL_GAMMA
    if not 1e-30 < bandwidth < 1e30:
        return None

    def fill(start: int, stop: int) -> None:
        gram[start:stop] = _kernel(distances(among.rows[start:stop]), bandwidth)

    for_blocks(fill, len(centres), BLOCK)
    np.fill_diagonal(gram, 1 + RIDGE_ALPHA)
    factor, failed = linalg.lapack.spotrf(gram.T, lower=True, overwrite_a=True)
    if failed:
        return None
    truth, last = np.eye(n_classes, dtype=np.float32)[codes], slice(-n_validation, None)
    priors = truth.mean(axis=0)
    weights = np.ascontiguousarray(linalg.cho_solve((factor, True), truth - priors, check_finite=False))
    # The end of the inverse's diagonal needs only the last block of the factor.
    diagonal = np.square(linalg.lapack.strtri(factor[last, last], lower=True)[0]).sum(axis=0)
    return KernelRidge(centres, bandwidth, weights, priors), truth[last] - weights[last] / diagonal[:, None]


def _times(matrix: Array | csc_matrix) -> Callable[[Rows], Floats]:
    """Multiply rows by `matrix`. Unlike BLAS, this gives the same last digits in any batch."""
    if not isinstance(matrix, np.ndarray):
        by_rows = matrix.tocsr()
        return lambda rows: as_dense(rows @ by_rows)
    padded = np.zeros((len(matrix), round_up(matrix.shape[1], PANEL)), np.float32)
    padded[:, : matrix.shape[1]] = matrix
    projection, columns = Projection(padded, np.zeros(len(matrix), np.float32)), matrix.shape[1]
    return lambda rows: projection.apply(np.ascontiguousarray(rows))[0][:, :columns]


def _distances_to(among: Space) -> Callable[[Rows], Floats]:
    """Measure rows against all those of a small space. Euclidean distances come squared."""
    if among.geometry != "euclidean":
        everyone = np.arange(among.rows.shape[0], dtype=np.int32)
        return lambda rows: among.scores(rows, np.tile(everyone, (rows.shape[0], 1)))
    centres = among.rows[:]
    multiply, norms = _times(-2 * centres.T), _squared_norms(centres)

    def measure(rows: Rows) -> Floats:
        distances = multiply(rows)
        distances += norms
        distances += _squared_norms(rows)[:, None]
        return distances

    return measure


def _squared_norms(rows: Rows) -> Floats:
    return np.ravel((rows * rows if isinstance(rows, np.ndarray) else rows.multiply(rows)).sum(axis=1))


def _kernel(distances: Floats, bandwidth: float) -> Floats:
    np.clip(distances, 0, np.float32(30 * bandwidth), out=distances)  # denormal numbers would be slow
    distances *= np.float32(-1 / bandwidth)
    return np.exp(distances, out=distances)
