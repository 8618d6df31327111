"""Sparse rows under a metric that reduces to Euclidean distance."""

import numpy as np
from scipy import sparse

from umap_ext.data.rows import as_canonical_csr, reject_non_finite
from umap_ext.distances.encoding import ReducedEncoding
from umap_ext.distances.reductions import ZERO_ROW
from umap_ext.distances.sparse_kernels import squared_distances
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, Rows


class SparseEncoding(ReducedEncoding[Csr]):
    kind = "sparse"

    def encode(self, X: Rows) -> Csr:
        rows = as_canonical_csr(X, np.float64)
        reject_non_finite(rows)
        if self.reduction.transform:
            rows.data = self.reduction.transform(rows.data)
        if self.reduction.unit_length:
            counts = np.diff(rows.indptr)
            owners = np.repeat(np.arange(len(counts)), counts)
            rows.data /= np.sqrt(np.bincount(owners, rows.data**2, len(counts)))[owners]
            if len(empty := np.flatnonzero(counts == 0)):
                rows += sparse.csr_matrix((np.full(len(empty), ZERO_ROW), (empty, 0 * empty)), rows.shape)
        elif rows.nnz and not 1e-15 < np.abs(rows.data).max() < 1e15:
            raise ValueError("Input X has values that are too large or too small for float32: rescale it")
        return as_canonical_csr(rows, np.float32)

    def scores(self, queries: Csr, rows: Csr, candidates: Ids, order: Ids | None) -> Floats:
        return squared_distances(queries, rows, candidates)

    def undefined(self, rows: Rows) -> Array:
        if isinstance(rows, np.ndarray) or not self.reduction.unit_length:
            return super().undefined(rows)
        return rows.data[rows.indptr[:-1]] == ZERO_ROW

    def residue(self, X: Rows) -> Csr | None:
        return as_canonical_csr(X, np.float32) if self.reduction.unit_length else None
