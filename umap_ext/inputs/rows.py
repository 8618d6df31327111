"""Check a table of rows without copying or widening it."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from umap_ext.runtime.arrays import Array, Rows

MAX_ROWS = 2**31 - 1  # row ids are int32
MAX_DENSIFIED = 2**31  # values, which is 8 GiB


class NonFiniteError(ValueError):
    """The rows hold NaN or infinity."""


def check_rows(X: Any) -> Rows:
    """Return a numeric two-dimensional array or CSR matrix. Its values are checked when they are read."""
    if np.ma.is_masked(X):
        raise ValueError("X has masked values: fill them in or drop their rows")
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "buif"):
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if X.dtype.kind == "O":
        X = X.astype(np.float64)  # a list that holds None, which becomes NaN
    if X.dtype.kind not in "buif":
        raise ValueError(f"X must hold numbers, not {X.dtype}")
    if X.shape[0] > MAX_ROWS:
        raise ValueError(f"X has {X.shape[0]:,} rows; the limit is {MAX_ROWS:,}")
    return X


def reject_non_finite(X: Rows, allow_nan: bool = False) -> None:
    """Name the first NaN or infinity, if there is one."""
    values = X.data if sparse.issparse(X) else X
    if values.dtype.kind != "f":
        return
    bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
    if not bad.any():
        return
    at = int(bad.argmax())
    if sparse.issparse(X):
        row, column = int(np.searchsorted(X.indptr, at, side="right")) - 1, X.indices[at]
    else:
        row, column = divmod(at, X.shape[1])
    cause = "NaN" if np.isnan(X[row, column]) else "infinity"
    raise NonFiniteError(f"Input X contains {cause}, first in row {row}, column {column}")


def as_dense(X: Rows) -> Array:
    if not sparse.issparse(X):
        return X
    if X.shape[0] * X.shape[1] > MAX_DENSIFIED:
        raise ValueError(
            f"This metric or index needs dense rows, and {X.shape[0]:,} x {X.shape[1]:,} sparse values are "
            f"past the limit of {MAX_DENSIFIED:,}. Use the default index, or reduce them with TruncatedSVD."
        )
    return X.toarray()


def as_canonical_csr(X: Rows, dtype: Any) -> Rows:
    """Return a CSR copy with sorted columns, none of them repeated and no stored zeros."""
    X = sparse.csr_matrix(X, dtype=dtype, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def stack_rows(first: Rows, second: Rows) -> Rows:
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])
