"""Min-max scaling of the columns, and whether it suits a target."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances

from umap_ext.data.rows import reject_non_finite
from umap_ext.neural.blocks import VALUES_AT_ONCE, split_rows
from umap_ext.neural.neural_projection.tuning import SCALING_MARGIN
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.threads import serial_blas


class ColumnRange(NamedTuple):
    low: Array
    high: Array

    @classmethod
    def of(cls, rows: Rows) -> ColumnRange:
        """Refuse values that are not finite."""
        if sparse.issparse(rows):
            ends = np.array([[rows.min(0).toarray().ravel(), rows.max(0).toarray().ravel()]], float)
        else:
            ends = np.array([(block.min(0), block.max(0)) for block in split_rows(rows)], float)
        if not np.isfinite(ends).all():
            reject_non_finite(rows)
        return cls(ends[:, 0].min(0), ends[:, 1].max(0))

    @property
    def factors(self) -> Array:
        """What gives each column a range of 1. A constant column has taught nothing, and gets 0."""
        return np.divide(1, self.high - self.low, out=np.zeros(len(self.low)), where=self.high > self.low)


def scale_columns(rows: Rows, factors: Array | None) -> Rows:
    if factors is None:
        return rows
    return sparse.csr_matrix(rows @ sparse.diags(factors)) if sparse.issparse(rows) else rows * factors


@serial_blas  # its threads would go on spinning beside torch's
def suits_scaled_columns(rows: Rows, target: Array, columns: ColumnRange) -> bool:
    """Say whether, in a sample, neighbours under min-max scaling lie clearly closer in the target."""
    (low, high), size, queries, k = columns, 2000, 300, 5
    size = size if sparse.issparse(rows) else min(size, 4 * VALUES_AT_ONCE // rows.shape[1])
    drawn = np.random.default_rng(0).permutation(len(target))[:size]
    if len(drawn) <= 4 * k or not (high > low).any() or not np.ptp(target[drawn], axis=0).any():
        return False
    sample = rows[drawn] if sparse.issparse(rows) else rows[drawn] - low
    positions = target[drawn].astype(float)

    def mean_log_distance(factors: Array) -> float:
        scaled = scale_columns(sample, factors)
        distances = euclidean_distances(scaled[:queries], scaled, squared=True)
        np.fill_diagonal(distances, np.inf)
        near = np.argpartition(distances, k)[:, :k]
        gaps = np.linalg.norm(positions[near] - positions[:queries, None], axis=2)
        return float(np.log(gaps + 1e-2 * positions.std(axis=0).max()).mean())

    uniform = np.full(len(low), 1 / (high - low).max())
    return mean_log_distance(columns.factors) < mean_log_distance(uniform) - SCALING_MARGIN
