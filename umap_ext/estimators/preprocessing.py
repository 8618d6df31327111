"""Apply the command's --scale and --pca, from the plain values that a model keeps of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from umap_ext.data.blocks import BLOCK_VALUES, Chunked, in_one_array, in_scratch_file, is_chunked, row_blocks
from umap_ext.data.rows import check_rows, read_chunks
from umap_ext.estimators.base import check_columns
from umap_ext.files.on_disk import MAX_VALUES
from umap_ext.runtime.arrays import Array, Csr, Rows


@dataclass(frozen=True)
class Preprocessing:
    """Its fields are saved with the model, so their names are part of the file format."""

    width: int  # of the rows that it takes
    scale: str | None = None
    cofactor: float = 1.0
    mean: Array | None = None  # None if the fitted rows were sparse, which centring would make dense
    deviation: Array | None = None
    components: Array | None = None
    pca_mean: Array | None = None

    def scaled(self, rows: Rows) -> Rows:
        if not isinstance(rows, np.ndarray) and self.mean is None:
            out = sparse.csr_matrix(rows, dtype=np.float32, copy=True)
            out.sum_duplicates()
            out.data = self._applied(out.data, out.indices)
            return out
        values = rows if isinstance(rows, np.ndarray) else rows.toarray()
        return self._applied(values if self.mean is None else values - self.mean, slice(None))

    def _applied(self, values: Array, columns: Array | slice) -> Array:
        if self.deviation is not None:
            values = values / self.deviation[columns]
        values = values.astype(np.float32 if self.scale else np.result_type(values, np.float32), copy=False)
        if self.scale == "log":
            if np.any(values < 0):
                raise ValueError(
                    "--scale log takes no negative values, and there are some. --scale arcsinh does"
                )
            return np.log1p(values)
        return np.arcsinh(values / np.float32(self.cofactor)) if self.scale == "arcsinh" else values

    def transform(self, X: Rows | Chunked) -> Rows:
        """Dense results are made a block at a time, and go to disk if they are large."""
        if sparse.issparse(X) and self.mean is None and self.components is None:
            return self.scaled(read_chunks(X))
        shape = X.shape[0], self.width if self.components is None else len(self.components)
        gather = in_one_array if shape[0] * shape[1] <= MAX_VALUES else in_scratch_file
        return gather((self._projected(self.scaled(block)) for block in blocks_of(X)), shape, np.float32)

    def _projected(self, rows: Rows) -> Array:
        if self.components is None or self.pca_mean is None:
            return np.asarray(rows)
        if isinstance(rows, np.ndarray):
            return (rows - self.pca_mean) @ self.components.T
        return rows @ self.components.T - self.pca_mean @ self.components.T


def blocks_of(X: Rows | Chunked) -> Iterator[Array | Csr]:
    if isinstance(X, np.ndarray) or is_chunked(X):
        return row_blocks(X)
    step = max(BLOCK_VALUES // X.shape[1], 1024)
    return (X[start : start + step] for start in range(0, X.shape[0], step))


class Preprocessor(BaseEstimator):
    """The first step of a loaded Pipeline. It is frozen: `fit` changes nothing."""

    def __init__(self, values: Preprocessing, columns: list[str] | None = None) -> None:
        self.values, self.columns, self.n_features_in_ = values, columns, values.width
        if columns is not None and len(columns) == values.width:  # a column of vectors has one name
            self.feature_names_in_ = np.array(columns, object)

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Rows:
        check_columns(self, X, rows := check_rows(X), reset=False)
        return self.values.transform(rows)
