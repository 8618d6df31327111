"""Kernel ridge regression on the classes of a bounded number of rows, under any metric."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from umap_ext.graph.labels.subsets import subset
from umap_ext.graph.labels.votes import Votes, leading
from umap_ext.neighbors.backends.partition.products import PANEL
from umap_ext.neighbors.backends.partition.projection import Projection
from umap_ext.neighbors.spaces.base import Space
from umap_ext.runtime.arrays import Floats, Ids, Rows, round_up
from umap_ext.runtime.threads import for_blocks, serial_blas

BLOCK = 192  # rows whose similarities to all centres stay in cache
STEEPNESS = 1.5  # a usual pair of rows has similarity exp(-STEEPNESS)
RIDGE = 0.1
Table = Callable[[Rows], Floats]  # gives a line of numbers for each prepared row, whatever its batch


class Ridge(NamedTuple):
    """A class's score is its share of the centres, plus a weighted sum of similarities to them."""

    centres: Ids
    width: float
    weights: Floats  # centre by class
    shares: Floats

    def voter(self, space: Space) -> Callable[[Rows], Votes]:
        """Return the function that classifies prepared rows."""
        score = self._scorer(space)
        return lambda rows: _as_votes(score(rows), self.shares)

    def margins(self, space: Space, ids: Ids, codes: Ids) -> Floats:
        """Return the lead of each stored row's own class over the best of the others."""
        score = self._scorer(space)

        def measure(start: int, stop: int) -> Floats:
            scores, own = score(space.rows[ids[start:stop]]), (np.arange(stop - start), codes[start:stop])
            right, scores[own] = scores[own], -np.inf
            return right - scores.max(axis=1)

        return np.concatenate(for_blocks(measure, len(ids), BLOCK))

    def _scorer(self, space: Space) -> Table:
        measure, weigh = _measurer(subset(space, self.centres)), _multiplier(self.weights)
        return lambda rows: weigh(_similarities(measure(rows), self.width)) + self.shares


def fit_ridge(
    space: Space, centres: Ids, codes: Ids, class_count: int, tried: int
) -> tuple[Ridge, Votes] | None:
    """Return the model, and its votes for the last `tried` centres with each one's own label left out.

    There is none if the metric's similarities are not those of any inner product.
    """
    solved = _solve(space, centres, codes, class_count, tried)
    return solved and (solved[0], _as_votes(solved[1], solved[0].shares))


def left_out_scores(space: Space, centres: Ids, codes: Ids, class_count: int) -> Floats | None:
    """Return each centre's score for each class, as learnt from the other centres."""
    solved = _solve(space, centres, codes, class_count, len(centres))
    return solved and solved[1]


@serial_blas
def _solve(
    space: Space, centres: Ids, codes: Ids, class_count: int, tried: int
) -> tuple[Ridge, Floats] | None:
    among = subset(space, centres)
    measure, gram = _measurer(among), np.empty((len(centres), len(centres)), np.float32)
    width = float(np.median(measure(among.rows[:32]))) / STEEPNESS
    if not 1e-30 < width < 1e30:
        return None

    def fill(start: int, stop: int) -> None:
        gram[start:stop] = _similarities(measure(among.rows[start:stop]), width)

    for_blocks(fill, len(centres), BLOCK)
    np.fill_diagonal(gram, 1 + RIDGE)
    factor, failed = linalg.lapack.spotrf(gram.T, lower=True, overwrite_a=True)
    if failed:
        return None
    truth = np.eye(class_count, dtype=np.float32)[codes]
    shares = truth.mean(axis=0)
    weights = np.ascontiguousarray(linalg.cho_solve((factor, True), truth - shares, check_finite=False))
    # The end of the inverse's diagonal needs only the last block of the factor.
    diagonal = np.square(linalg.lapack.strtri(factor[-tried:, -tried:], lower=True)[0]).sum(axis=0)
    left_out = truth[-tried:] - weights[-tried:] / diagonal[:, None]
    return Ridge(centres, width, weights, shares), left_out


def _multiplier(matrix: Floats) -> Table:
    """Unlike those of BLAS, the last digits of these products do not depend on the batch."""
    padded = np.zeros((len(matrix), round_up(matrix.shape[1], PANEL)), np.float32)
    padded[:, : matrix.shape[1]] = matrix
    projection, columns = Projection(padded, np.zeros(len(matrix), np.float32)), matrix.shape[1]
    return lambda rows: projection.apply(np.ascontiguousarray(rows))[0][:, :columns]


def _measurer(among: Space) -> Table:
    """Score rows against all those of a small space."""
    if among.geometry != "euclidean":
        everyone = np.arange(among.rows.shape[0], dtype=np.int32)
        return lambda rows: among.scores(rows, np.tile(everyone, (rows.shape[0], 1)))
    columns, lengths = -2 * among.rows.T, _squared_lengths(among.rows)
    if sparse.issparse(columns):
        columns = columns.tocsr()
    multiply = (lambda rows: (rows @ columns).toarray()) if sparse.issparse(columns) else _multiplier(columns)

    def measure(rows: Rows) -> Floats:
        scores = multiply(rows)
        scores += lengths
        scores += _squared_lengths(rows)[:, None]
        return scores

    return measure


def _squared_lengths(rows: Rows) -> Floats:
    return np.asarray((rows.multiply(rows) if sparse.issparse(rows) else rows * rows).sum(axis=1)).ravel()


def _similarities(scores: Floats, width: float) -> Floats:
    np.clip(scores, 0, np.float32(30 * width), out=scores)  # denormal numbers would be slow
    scores *= np.float32(-1 / width)
    return np.exp(scores, out=scores)


def _as_votes(scores: Floats, shares: Floats) -> Votes:
    """Least squares leaves small scores on every class, and shrinks rare ones most: undo both."""
    masses = np.square(np.maximum(scores, 0)) / np.sqrt(np.maximum(shares, np.float32(1e-6)))
    return leading(masses.astype(np.float32, copy=False)).as_shares()
