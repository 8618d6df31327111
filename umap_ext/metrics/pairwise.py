"""Pairwise distances from a few rows to all rows, as fast as the metric allows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.data.blocks import CACHE_VALUES, mapping_of
from umap_ext.data.lazy import LazyRows
from umap_ext.data.rows import check_rows, reject_non_finite
from umap_ext.data.similarities import reject_similarities
from umap_ext.distances.euclidean import product_error, score_candidates, squared_norms
from umap_ext.distances.table import MetricName, resolve_metric
from umap_ext.metrics.ranks import ExactRows, products_to_scores
from umap_ext.neighbors.opening import local_space
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, Rows

NARROW = 16  # columns up to which a product is bound by its writes, and is best made within the cache


class Pairwise(ABC):
    """A score orders rows as their distance does. Repeated rows count each time."""

    count: int
    cost: float  # of one pair, in multiplications of a matrix product
    is_euclidean = False
    exact = ExactRows(np.empty((0, 0), np.float32), np.empty(0, np.float32), np.empty(0, np.int32), 0.0)

    @abstractmethod
    def to_all(self, ids: Ids) -> Floats:
        """Return the scores of rows `ids` against all rows, within the error of `exact`."""

    @abstractmethod
    def between(self, ids: Ids, others: Ids) -> Floats:
        """Return the distance from each of `ids` to its own `others`."""

    def distances(self, scores: Floats) -> Floats:
        return scores

    def in_parts(self, ids: Ids, size: int) -> Iterator[Floats]:
        """Yield the scores of `ids`, for `size` of them at a time."""
        return (self.to_all(ids[at : at + size]) for at in range(0, len(ids), size))


class _Precomputed(Pairwise):
    """Distances that the user computed."""

    cost = 0.0

    def __init__(self, matrix: Rows) -> None:
        if not isinstance(matrix, np.ndarray) or matrix.shape[0] != matrix.shape[1]:
            raise ValueError("Scores need every distance: a precomputed X must be a dense, square matrix")
        reject_similarities(matrix)
        if not 0 <= matrix.min() <= matrix.max() < 1e38:
            reject_non_finite(matrix)
            raise ValueError("Precomputed distances must lie between 0 and 1e38")
        self.matrix: Array = matrix
        self.count = len(matrix)

    def to_all(self, ids: Ids) -> Floats:
        return np.ascontiguousarray(self.matrix[ids], np.float32)

    def between(self, ids: Ids, others: Ids) -> Floats:
        return self.matrix[ids[:, None], others]


class _ByPairs(Pairwise):
    """Any metric, a pair at a time."""

    all_at_once = False  # whether the parts of a block are measured together

    def __init__(self, space: Space) -> None:
        self.space, self.inverse = space, space.repeats.inverse
        self.count, self.is_euclidean = len(self.inverse), space.metric.name == "euclidean"
        self.cost = 40 * space.rows.size / space.rows.shape[0]

    def to_all(self, ids: Ids) -> Floats:
        return self._with_copies(self._distinct_to_all(self.inverse[ids]))

    def _distinct_to_all(self, own: Ids) -> Floats:
        everyone = np.arange(self.space.rows.shape[0], dtype=np.int32)
        return self.space.scores(self.space.rows[own], np.tile(everyone, (len(own), 1)))

    def _with_copies(self, scores: Floats) -> Floats:
        return scores.take(self.inverse, axis=1, mode="clip") if self.space.repeats.any else scores

    def in_parts(self, ids: Ids, size: int) -> Iterator[Floats]:
        if not self.all_at_once:
            return super().in_parts(ids, size)
        scores = self._distinct_to_all(self.inverse[ids])
        return (self._with_copies(scores[at : at + size]) for at in range(0, len(ids), size))

    def between(self, ids: Ids, others: Ids) -> Floats:
        return self.space.between(self.inverse[ids], np.ascontiguousarray(self.inverse[others]))

    def distances(self, scores: Floats) -> Floats:
        return self.space.to_distances(scores)


class _ByProducts(_ByPairs):
    """Dense rows in Euclidean geometry, by float32 matrix products."""

    def __init__(self, space: Space, rows: Floats) -> None:
        super().__init__(space)
        self.cost = width = rows.shape[1]
        self.exact = ExactRows(rows, squared_norms(rows), self.inverse, product_error(width))
        self.all_at_once = width > NARROW
        self.columns = rows.T if width > NARROW else np.ascontiguousarray(rows.T)

    def _distinct_to_all(self, own: Ids) -> Floats:
        scores = self.exact.rows[own] @ self.columns
        products_to_scores(scores, self.exact.norms, own)
        return scores


class _ByBlocks(_ByPairs):
    """Rows on disk, which are read once for as many queries as are wanted together."""

    def __init__(self, space: Space, rows: LazyRows) -> None:
        super().__init__(space)
        self.rows, self.cost, self.all_at_once = rows, 4 * rows.shape[1], True

    def _distinct_to_all(self, own: Ids) -> Floats:
        rows, manhattan = self.rows, self.space.geometry == "manhattan"
        queries, scores = rows[own], np.empty((len(own), len(rows)), np.float32)
        for at in range(0, len(rows), step := CACHE_VALUES // rows.shape[1] + 1):
            block = rows[at : at + step]
            everyone = np.tile(np.arange(len(block), dtype=np.int32), (len(own), 1))
            scores[:, at : at + step] = score_candidates(queries, block, everyone, None, manhattan)
        return scores


class _BySparseProducts(_ByPairs):
    """Sparse rows in Euclidean geometry, by float64 products, whose error float32 cannot see."""

    def __init__(self, space: Space, rows: Csr) -> None:
        super().__init__(space)
        self.rows, self.columns = rows, rows.T.tocsr().astype(np.float64)
        self.norms: Array = np.asarray(self.columns.power(2).sum(axis=0)).ravel()

    def _distinct_to_all(self, own: Ids) -> Floats:
        scores = self.norms[own, None] + self.norms - 2 * (self.rows[own] @ self.columns).toarray()
        scores[np.arange(len(own)), own] = 0
        return np.maximum(scores, 0).astype(np.float32)


def pairwise_of_space(space: Space) -> Pairwise:
    if isinstance(space.rows, LazyRows) and space.on_disk:
        return _ByBlocks(space, space.rows)
    space = space.as_one_array()
    if space.geometry != "euclidean":
        return _ByPairs(space)
    rows = space.rows
    return _BySparseProducts(space, rows) if sparse.issparse(rows) else _ByProducts(space, np.asarray(rows))


def pairwise_of_rows(
    X: Any, metric: MetricName = "euclidean", metric_kwds: dict[str, Any] | None = None
) -> Pairwise:
    X, resolved = check_rows(X), resolve_metric(metric, metric_kwds)
    if resolved.is_precomputed:
        return _Precomputed(X)
    return pairwise_of_space(local_space(X, resolved, False, one_array=mapping_of(X) is None))
