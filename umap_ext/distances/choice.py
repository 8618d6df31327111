"""Choose the encoding that serves a metric on some rows."""

from typing import Any

import numpy as np

from umap_ext.data.rows import may_be_dense
from umap_ext.distances.dense import DenseEncoding
from umap_ext.distances.encoding import Encoding
from umap_ext.distances.function import FunctionEncoding
from umap_ext.distances.sparse import SparseEncoding
from umap_ext.distances.table import Metric
from umap_ext.runtime.arrays import Rows

ENCODINGS: dict[str, type[Encoding[Any]]] = {
    each.kind: each for each in (DenseEncoding, SparseEncoding, FunctionEncoding)
}


def choose_encoding(X: Rows, metric: Metric, dense: bool) -> Encoding[Any]:
    """`dense` is for a backend that cannot take sparse rows."""
    reducible = metric.reduction(X.shape[1]) is not None
    if not (dense or isinstance(X, np.ndarray)):
        values = X.shape[0] * X.shape[1]
        # With an eighth of the values stored, dense rows are faster and at most 4 times larger.
        dense = may_be_dense(*X.shape) and X.nnz >= values / 8
        if metric.info.sparse_kernel == "euclidean" and not dense:
            return SparseEncoding(metric, X.shape[1])
        reducible &= dense or values <= metric.info.densify_up_to
    return DenseEncoding.fit(X, metric) if reducible else FunctionEncoding.fit(X, metric, dense)
