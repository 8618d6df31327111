"""Dense rows under a metric that reduces to Euclidean or Manhattan distance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from umap_ext.data.gather import as_exact_floats, read_only
from umap_ext.data.lazy import DenseRows, LazyRows
from umap_ext.data.rows import as_dense, check_dense_size, reject_non_finite
from umap_ext.distances.encoding import ReducedEncoding
from umap_ext.distances.euclidean import score_candidates, score_lazily
from umap_ext.distances.reductions import ZERO_ROW
from umap_ext.distances.table import Metric
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows, aligned_empty
from umap_ext.runtime.jit import kernel, summing
from umap_ext.runtime.threads import for_blocks
from umap_ext.storage.archive import State
from umap_ext.storage.checks import shaped

LARGEST = 1e15  # squares of this, summed over a row, still fit in float32


@dataclass(frozen=True, eq=False)
class DenseEncoding(ReducedEncoding[DenseRows]):
    """A row becomes `(transformed row - centre) * scale`, in float32.

    The centre comes off in float64, so an offset costs no digits. The scale is a power of two,
    which keeps squares within float32 and changes no digit.
    """

    kind = "dense"
    centre: Array
    scale: float = 1.0

    @classmethod
    def fit(cls, X: Rows, metric: Metric) -> Self:
        """Take the centre and the scale from a few rows."""
        count, width = X.shape
        sample = np.asarray(as_dense(X[np.linspace(0, count - 1, 33).astype(np.intp)]))
        unfitted = cls(metric, width, np.zeros(0))
        sample, unit_length = unfitted._transformed(sample).astype(np.float64), unfitted.reduction.unit_length
        if not np.isfinite(sample).all():
            reject_non_finite(X)
        if unit_length:
            unit = np.empty(sample.shape, np.float32)
            cls(metric, width, np.zeros(sample.shape[1]))._write(sample, unit)
            sample = unit.astype(np.float64)
        # A median is one of the values, so whole numbers stay whole and ties stay ties.
        centre = np.sort(sample, axis=0)[len(sample) // 2]
        radii = np.abs(sample - centre).max(axis=1)
        if unit_length or not radii.any():
            return cls(metric, width, centre)
        exponent = np.clip(np.round(np.log2(np.median(radii[radii > 0]))), -500, 500)
        return cls(metric, width, centre, 2.0**-exponent)

    @property
    def encoded_width(self) -> int:
        return len(self.centre)

    @cached_property
    def affine(self) -> tuple[Floats, np.float32] | None:
        """The centre and the scale, if float32 arithmetic with them encodes a row exactly."""
        how, centre, scale = self.reduction, self.centre, self.scale
        if how.transform or how.unit_length or not 1e-15 < scale < 1e15 or np.abs(centre).max() > 1e30:
            return None
        narrow = centre.astype(np.float32)
        return (narrow, np.float32(scale)) if (narrow == centre).all() else None

    def encode(self, X: Rows) -> Floats:
        if sparse.issparse(X):
            check_dense_size(*X.shape)
        out = aligned_empty((X.shape[0], len(self.centre)), np.float32)

        def fill(start: int, stop: int) -> bool:
            return self._write(self._transformed(as_dense(X[start:stop])), out[start:stop])

        if not all(for_blocks(fill, len(out), 2**20 // self.width)):
            reject_non_finite(X)
            raise ValueError(
                f"Input X has values over {LARGEST:g} times its usual spread, too large for float32"
            )
        return out

    def _transformed(self, block: Array) -> Array:
        if (transform := self.reduction.transform) is None:
            return as_exact_floats(block)
        with np.errstate(invalid="ignore"):  # NaN passes through, and is named afterwards
            return np.ascontiguousarray(transform(block.astype(np.float64)))

    def _write(self, block: Array, out: Floats) -> bool:
        how = self.reduction
        return _encode_rows(
            read_only(block), how.subtract_mean, how.unit_length, self.centre, self.scale, out
        )

    def residue(self, X: Rows) -> Array | None:
        """Return the rows themselves if they were transformed, or else each one's mean and length."""
        how = self.reduction
        if how.transform:
            return as_dense(X, np.float32)
        if not how.unit_length:
            return None
        out = np.empty((X.shape[0], 2))

        def measure(start: int, stop: int) -> None:
            block = read_only(self._transformed(as_dense(X[start:stop])))
            _measure_rows(block, how.subtract_mean, out[start:stop])

        for_blocks(measure, len(out), 2**20 // self.width)
        return out

    def decode(self, rows: DenseRows, residue: Rows | None, ids: Ids) -> Array:
        if isinstance(rows, LazyRows):
            return rows.original(np.ravel(ids)).reshape(*np.shape(ids), -1).astype(np.float64)
        if self.reduction.transform:
            return super().decode(rows, residue, ids)
        decoded = rows[ids] / np.float64(self.scale) + self.centre
        if residue is None:
            return decoded
        moments = as_dense(residue)[ids]
        return decoded * moments[..., 1:] + moments[..., :1]

    def scores(self, queries: DenseRows, rows: DenseRows, candidates: Ids, order: Ids | None) -> Floats:
        if isinstance(rows, LazyRows):
            return score_lazily(queries, rows, candidates, order, self.reduction.manhattan)
        return score_candidates(np.asarray(queries), rows, candidates, order, self.reduction.manhattan)

    def to_distances(self, scores: Floats) -> Floats:
        if self.scale == 1:
            return self.reduction.to_distances(scores)
        unit = self.scale ** (-1 if self.reduction.manhattan else -2)
        wide = np.float32 if 1e-6 < self.scale < 1e3 else np.float64
        with np.errstate(over="ignore"):
            distances = self.reduction.to_distances(np.multiply(scores, unit, dtype=wide))
        if wide is np.float64 and scores.any() and not 1e-30 < distances.max() < 1e38:
            raise ValueError("Input X has distances that are too large or too small for float32: rescale it")
        return distances.astype(np.float32, copy=False)

    def undefined(self, rows: Rows) -> Array:
        if not self.reduction.unit_length:
            return super().undefined(rows)
        return as_dense(rows)[:, 0] + self.centre[0] > ZERO_ROW - 1

    def to_plain(self) -> State:
        return {"kind": self.kind, "centre": self.centre, "scale": self.scale}

    @classmethod
    def from_plain(cls, state: State, metric: Metric, width: int) -> Self:
        transformed = cls(metric, width, np.zeros(0))._transformed(np.zeros((0, width)))
        return cls(metric, width, shaped(state["centre"], np.float64, transformed.shape[1]), state["scale"])


@summing
def _mean_and_length(row: Array, subtract_mean: bool) -> tuple[float, float]:
    mean = squares = 0.0
    if subtract_mean:
        for column in range(len(row)):
            mean += np.float64(row[column]) - row[0]  # a constant row gives exactly its value
        mean = mean / len(row) + row[0]
    for column in range(len(row)):
        squares += (row[column] - mean) ** 2
    return mean, np.sqrt(squares)


@kernel
def _measure_rows(block: Array, subtract_mean: bool, out: Array) -> None:
    for row in range(len(block)):
        out[row, 0], out[row, 1] = _mean_and_length(block[row], subtract_mean)


@kernel
def _encode_rows(
    block: Array, subtract_mean: bool, unit_length: bool, centre: Array, scale: float, out: Floats
) -> bool:
    """Write encoded rows, and say whether every value is finite and in range."""
    good = 0
    for number in range(len(block)):
        row, encoded = block[number], out[number]
        mean, length = _mean_and_length(row, subtract_mean) if unit_length else (0.0, 1.0)
        factor = 1 / length if length else 0.0
        for column in range(len(row)):
            encoded[column] = ((row[column] - mean) * factor - centre[column]) * scale
            good += abs(encoded[column]) < np.float32(LARGEST)
        if factor == 0:
            encoded[0] = ZERO_ROW - centre[0]
            good -= length > 0
    return good == block.size
