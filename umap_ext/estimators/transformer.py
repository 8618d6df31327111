"""KNeighborsTransformer: any of our indexes as a scikit-learn transformer."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from umap_ext.data.constraints import check_fields, one_of, parameter
from umap_ext.data.rows import check_unread
from umap_ext.distances.table import metric_info
from umap_ext.estimators.base import Estimator, index_in
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import GeneralizedIndex, build_index, query_rows
from umap_ext.neighbors.options import IndexOptions, index_options
from umap_ext.runtime.devices import use_device
from umap_ext.storage.archive import State


@dataclass(kw_only=True, repr=False, eq=False)
class KNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[GeneralizedIndex], IndexOptions
):
    """Turn rows into a sparse graph of their nearest fitted rows.

    The graph suits scikit-learn's estimators with `metric="precomputed"`, and the transformer suits
    scanpy's `pp.neighbors(transformer=...)`. Every row of the CSR result has the same number of
    entries, nearest first. In `fit_transform` the first is the row itself, at a stored distance of 0.

    Parameters
    ----------
    n_neighbors : int, default=15
        As in scikit-learn, a row gets `n_neighbors + 1` entries in "distance" mode, so that it has
        `n_neighbors` besides itself, and `n_neighbors` in "connectivity" mode. With fewer fitted
        rows than that, all are listed.
    mode : {"distance", "connectivity"}, default="distance"
        Whether an entry holds the distance or 1.
    metric, metric_kwds, nearest_neighbor_backend, use_pynndescent, faiss_index_factory_str
        As for `GeneralizedIndex`.
    faiss_kwds, pynndescent_kwds, target_recall, force_approximation_algorithm
        As for `GeneralizedIndex`.
    ensure_all_finite, random_state, n_jobs, device
        As for `GeneralizedIndex`.

    Attributes
    ----------
    neighbor_index_ : GeneralizedIndex
    recall_ : float
        Of the graph of the fitted rows, estimated on a sample that is searched exactly.
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only where `X` had string column names.

    Examples
    --------
    >>> from umap_ext import KNeighborsTransformer
    >>> transformer = KNeighborsTransformer(n_neighbors=1)
    >>> transformer.fit_transform([[0.0], [1.0], [5.0]]).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 4.0, 0.0]]
    >>> transformer.transform([[4.0]]).indices.tolist()
    [2, 1]
    """

    mode: str = parameter("distance", one_of("distance", "connectivity"))

    # scanpy takes an attribute named `index_` for a PyNNDescent index.
    neighbor_index_ = property(lambda self: self._fitted)
    recall_ = property(lambda self: self._fitted.recall)
    n_samples_fit_ = _n_features_out = property(lambda self: len(self._fitted))

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows of `X`. `y` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_matrix:
        """Index the rows of `X` and return their graph, of shape (n_samples, n_samples). `y` is ignored."""
        dtype = self._fit(X)
        return self._as_matrix(self.neighbor_index_.neighbor_graph, dtype)

    def transform(self, X: Any) -> sparse.csr_matrix:
        """Return the graph from the rows of `X` to the fitted rows, of shape (n_queries, n_samples_fit_)."""
        rows = self._check_new_rows(X)
        count = min(self._entries_in_a_row(), self.n_samples_fit_)
        return self._as_matrix(query_rows(self.neighbor_index_, rows, count), rows.dtype)

    def _fit(self, X: Any) -> np.dtype[Any]:
        count, rows = self._entries_in_a_row(), check_unread(X)
        self._keep(build_index(rows, index_options(self, n_neighbors=count)), X, rows)
        return rows.dtype

    def _to_plain(self) -> State:
        return {"index": self._fitted}

    def _from_plain(self, tree: State, code: State) -> GeneralizedIndex:
        with use_device(self.device or "cpu"):
            return index_in(tree["index"], code)

    def _entries_in_a_row(self) -> int:
        check_fields(self)
        return int(self.n_neighbors) + (self.mode == "distance")

    def _as_matrix(self, neighbors: Neighbors, of_rows: np.dtype[Any]) -> sparse.csr_matrix:
        indices, distances = neighbors
        dtype = np.float32 if of_rows == np.float32 else np.float64
        values = distances.astype(dtype) if self.mode == "distance" else np.ones(indices.shape, dtype)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return sparse.csr_matrix(
            (values.ravel(), indices.flatten(), starts), (len(indices), self.n_samples_fit_)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = metric_info(self.metric).allows_nan
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
