"""Dense rows under a metric that reduces to Euclidean or Manhattan distance."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from umap_ext.data.repeats import Repeats, find_repeats, hash_rows
from umap_ext.data.rows import NonFiniteError, as_dense, check_dense_size, reject_non_finite
from umap_ext.neighbors.spaces.base import Metric, Space
from umap_ext.neighbors.spaces.euclidean import exact_euclidean, score_candidates
from umap_ext.neighbors.spaces.gathering import read_only
from umap_ext.neighbors.spaces.keeping import extended
from umap_ext.neighbors.spaces.placed import IN_CACHE, PlacedRows
from umap_ext.neighbors.spaces.reductions import VOID, Reduction, find_reduction
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows, aligned_empty
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.jit import kernel, summing
from umap_ext.runtime.threads import for_blocks

LARGEST = 1e15  # squares of this, summed over a row, still fit in float32
CENTRE_SAMPLE = 33


@dataclass
class DenseSpace(Space):
    """Rows are stored as `(transformed row - centre) * scale`.

    The centre comes off in float64, so an offset costs no digits. The scale is a power of two,
    which keeps squares within float32 and changes no digit. `rows` is an array, or a `PlacedRows`
    that gives the same values from the rows as they came.
    """

    metric: Metric
    width: int
    centre: Array
    scale: float = 1.0

    @classmethod
    def around(cls, X: Rows, metric: Metric) -> DenseSpace:
        space = cls(metric, X.shape[1], np.zeros(0))
        sample = np.asarray(as_dense(X[np.linspace(0, X.shape[0] - 1, CENTRE_SAMPLE).astype(np.intp)]))
        sample = space._transformed(sample).astype(np.float64)
        space.centre = np.zeros(sample.shape[1])
        if not np.isfinite(sample).all():
            reject_non_finite(X)
        if space.reduction.unit_length:
            sample = space._placed(sample, np.empty(sample.shape, np.float32))[0].astype(np.float64)
        # A median is one of the values, so whole numbers stay whole and ties stay ties.
        space.centre = np.sort(sample, axis=0)[CENTRE_SAMPLE // 2]
        reaches = np.abs(sample - space.centre).max(axis=1)
        if not space.reduction.unit_length and reaches.any():
            space.scale = 2.0 ** -np.clip(np.round(np.log2(np.median(reaches[reaches > 0]))), -500, 500)
        return space

    @cached_property
    def reduction(self) -> Reduction:
        reduction = find_reduction(self.metric, self.width)
        assert reduction is not None
        return reduction

    @property
    def geometry(self) -> str:  # type: ignore[override]
        return "manhattan" if self.reduction.manhattan else "euclidean"

    @property
    def form(self) -> DenseSpace:
        """This space without any rows."""
        return DenseSpace(self.metric, self.width, self.centre, self.scale)

    def reading(self, rows: PlacedRows, inverse: Ids | None = None) -> Self:
        """Return this space over `rows`, once they are checked. Given an `inverse`, they are distinct."""
        source = rows.source
        hashes, undefined = np.empty(len(rows), np.uint64), np.empty(len(rows), bool)

        def survey(start: int, stop: int) -> None:
            block = rows[start:stop]
            if source.dtype.kind == "f" and not -LARGEST < block.min() <= block.max() < LARGEST:
                self.prepare(source[start:stop])  # names the cause
            hashes[start:stop], undefined[start:stop] = hash_rows(block), self.undefined(block)

        try:
            for_blocks(survey, len(rows), IN_CACHE // self.width)
        except NonFiniteError:
            reject_non_finite(source)  # names the row by its number in the whole
            raise
        return self.over(
            rows, find_repeats(rows, hashes) if inverse is None else Repeats(inverse, hashes), undefined
        )

    def over(self, rows: PlacedRows, repeats: Repeats, undefined: Array) -> Self:
        """Return this space over the distinct ones among `rows`."""
        if len(repeats.hashes) < len(rows):
            rows, undefined = rows.subset(repeats.first), undefined[repeats.first]
        space = copy.copy(self)
        space.rows = rows if rows.is_ours else replace(rows, hashes=repeats.hashes)
        space.repeats, space.undefined_rows = repeats, undefined
        return space

    def with_rows(self, X: Rows) -> Self:
        if not isinstance(getattr(self, "rows", None), PlacedRows):
            return super().with_rows(X)
        reject_non_finite(X)
        space = self.reading(extended(self.rows, as_dense(X)))
        space.repeats = space.repeats.after(self.repeats)
        return space

    def release(self) -> None:
        if isinstance(self.rows, PlacedRows):
            self.rows.lent = None

    def as_one_array(self) -> Self:
        if not isinstance(self.rows, PlacedRows):
            return self
        space, given = copy.copy(self), self.rows.given(slice(None))
        space.rows, space.residue = self.prepare(given), self.residue_of(given)
        return space

    def prepare(self, X: Rows) -> Floats:
        if sparse.issparse(X):
            check_dense_size(*X.shape)
        out = aligned_empty((X.shape[0], len(self.centre)), np.float32)

        def fill(start: int, stop: int) -> bool:
            return self._placed(self._transformed(as_dense(X[start:stop])), out[start:stop])[1]

        if not all(for_blocks(fill, len(out), 2**20 // self.width)):
            reject_non_finite(X)
            raise ValueError(
                f"Input X has values over {LARGEST:g} times its usual spread, too large for float32"
            )
        return out

    def _transformed(self, block: Array) -> Array:
        transform = self.reduction.transform
        if transform is None:
            exact: Any = np.float32 if np.can_cast(block.dtype, np.float32) else np.float64
            return np.ascontiguousarray(block, exact)
        with np.errstate(invalid="ignore"):  # NaN passes through, and is named afterwards
            return np.ascontiguousarray(transform(block.astype(np.float64)))

    def _placed(self, block: Array, out: Floats) -> tuple[Floats, bool]:
        how = self.reduction
        return out, _place_rows(
            read_only(block), how.subtract_mean, how.unit_length, self.centre, self.scale, out
        )

    def residue_of(self, X: Rows) -> Any:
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

    def restore(self, ids: Ids) -> Array:
        if isinstance(self.rows, PlacedRows):
            return self.rows.given(np.ravel(ids)).reshape(*np.shape(ids), -1).astype(np.float64)
        if self.reduction.transform:
            return super().restore(ids)
        rows = self.rows[ids] / np.float64(self.scale) + self.centre
        return rows if self.residue is None else rows * self.residue[ids, 1:] + self.residue[ids, :1]

    def scores(self, queries: Floats, candidates: Ids, order: Ids | None = None) -> Floats:
        if isinstance(self.rows, PlacedRows):
            return self.rows.scores(queries, candidates, order)
        return score_candidates(queries, self.rows, candidates, order, self.reduction.manhattan)

    def locate(self, groups: Groups) -> Floats:
        return self.rows.locate(groups) if isinstance(self.rows, PlacedRows) else groups.means(self.rows)

    def finish(self, scores: Floats) -> Floats:
        if self.scale == 1:
            return self.reduction.finish(scores)
        unit = self.scale ** (-1 if self.reduction.manhattan else -2)
        wide = np.float32 if 1e-6 < self.scale < 1e3 else np.float64
        with np.errstate(over="ignore"):
            distances = self.reduction.finish(np.multiply(scores, unit, dtype=wide))
        if wide is np.float64 and scores.any() and not 1e-30 < distances.max() < 1e38:
            raise ValueError("Input X has distances that are too large or too small for float32: rescale it")
        return distances.astype(np.float32, copy=False)

    def undefined(self, rows: Floats) -> Array:
        if not self.reduction.unit_length:
            return super().undefined(rows)
        return rows[:, 0] + self.centre[0] > VOID - 1

    def exact(self, queries: Floats, k: int) -> Ids:
        if self.reduction.manhattan:
            return super().exact(queries, k)
        return exact_euclidean(queries, self.rows, k)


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
def _place_rows(
    block: Array, subtract_mean: bool, unit_length: bool, centre: Array, scale: float, out: Floats
) -> bool:
    """Write rows in their stored form, and say whether every value is finite and in range."""
    good = 0
    for number in range(len(block)):
        row, placed = block[number], out[number]
        mean, length = _mean_and_length(row, subtract_mean) if unit_length else (0.0, 1.0)
        factor = 1 / length if length else 0.0
        for column in range(len(row)):
            placed[column] = ((row[column] - mean) * factor - centre[column]) * scale
            good += abs(placed[column]) < np.float32(LARGEST)
        if factor == 0:
            placed[0] = VOID - centre[0]
            good -= length > 0
    return good == block.size
