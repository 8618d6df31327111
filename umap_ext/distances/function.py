"""Rows under a metric that has no reduction, and is computed by its function."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from umap_ext.data.rows import as_canonical_csr, as_dense, reject_non_finite
from umap_ext.distances.compiled import metric_function, scoring_kernel, takes_sparse_rows
from umap_ext.distances.encoding import Encoding
from umap_ext.distances.sparse import csr_arrays
from umap_ext.distances.table import Metric
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.threads import for_blocks
from umap_ext.storage.archive import State


@dataclass(frozen=True, eq=False)
class FunctionEncoding(Encoding[Rows]):
    """Rows become float32, or bytes if they hold packed bits."""

    kind = "function"
    is_sparse: bool
    centre: Array | None = None  # taken off before the cast to float32, where the metric allows

    @classmethod
    def fit(cls, X: Rows, metric: Metric, dense: bool) -> Self:
        """`dense` asks for dense rows, which a user's function of sparse rows overrules."""
        is_sparse = sparse.issparse(X) and (callable(metric.name) or not dense) and takes_sparse_rows(metric)
        metric_function(metric, X.shape[1], is_sparse)  # a wrong name or argument fails before the long work
        if not (metric.info.shift_free and isinstance(X, np.ndarray)):
            return cls(metric, X.shape[1], is_sparse)
        median = np.sort(X[:: max(1, len(X) // 32)], axis=0)[min(len(X), 32) // 2]
        return cls(metric, X.shape[1], is_sparse, np.nan_to_num(median.astype(np.float64)))

    def encode(self, X: Rows) -> Rows:
        rows: Rows
        with np.errstate(over="ignore", invalid="ignore"):
            if self.is_sparse:
                rows = as_canonical_csr(X, np.float32)
            else:
                rows = as_dense(X if self.centre is None else as_dense(X) - self.centre, np.float32)
        values = rows if isinstance(rows, np.ndarray) else rows.data
        if not self.metric.allow_infinity:
            reject_non_finite(X, self.metric.allow_nan)
            if np.isinf(values).any():
                raise ValueError("Input X has values that are too large for float32")
        if not self.metric.info.packed_bits:
            return rows
        if values.min() < 0 or values.max() > 255 or (values % 1).any():
            raise ValueError(f"The {self.metric.name} metric needs bytes of packed bits, as from np.packbits")
        return rows.astype(np.uint8)

    def decode(self, rows: Rows, residue: Rows | None, ids: Ids) -> Array:
        return super().decode(rows, residue, ids) + (0 if self.centre is None else self.centre)

    def undefined(self, rows: Rows) -> Array:
        if not self.metric.info.of_sets:
            return super().undefined(rows)
        return ~rows.any(axis=1) if isinstance(rows, np.ndarray) else np.diff(rows.indptr) == 0

    def scores(self, queries: Rows, rows: Rows, candidates: Ids, order: Ids | None) -> Floats:
        function, arguments = metric_function(self.metric, self.width, self.is_sparse)
        score, out = scoring_kernel(function, self.is_sparse), np.empty(candidates.shape, np.float32)
        left, right = (side if isinstance(side, np.ndarray) else csr_arrays(side) for side in (queries, rows))
        for_blocks(
            lambda start, stop: score(start, stop, left, right, candidates, arguments, out),
            len(out),
            2**22 // (candidates.shape[1] * min(self.width, 1024)),
        )
        return out

    def to_plain(self) -> State:
        return {"kind": self.kind, "centre": self.centre, "sparse": self.is_sparse}

    @classmethod
    def from_plain(cls, state: State, metric: Metric, width: int) -> Self:
        return cls(metric, width, state["sparse"], state["centre"])
