"""Check a table of rows without copying or widening it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.data.blocks import Chunked, in_scratch_file, is_chunked, is_dask, row_blocks
from umap_ext.data.containers import reject_nested, table_in
from umap_ext.runtime.arrays import Array, Csr, Rows

MAX_ROWS = 2**31 - 1  # row ids are int32
MAX_DENSIFIED = 2**31  # values, which is 8 GiB as float32


class NonFiniteError(ValueError):
    """The rows hold NaN or infinity."""


def check_rows(X: Any) -> Rows:
    """Return a numeric two-dimensional array or CSR matrix. Its values are checked when they are read."""
    return read_chunks(check_unread(X))


def check_unread(X: Any) -> Rows | Chunked:
    """Likewise, but leave Dask, Zarr and Parquet rows where they are. An AnnData stands for its `X`."""
    if is_chunked(X := table_in(X)):
        return _check_chunked(X)
    if np.ma.is_masked(X):
        raise ValueError("X has masked values: fill them in or drop their rows")
    is_array = type(X) in (np.ndarray, sparse.csr_matrix, sparse.csr_array)
    if not (is_array and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in "buif"):
        if hasattr(X, "iloc") and X.ndim == 2 and len({hasattr(kind, "fill_value") for kind in X.dtypes}) > 1:
            check_dense_size(*X.shape)  # a frame stays sparse only if all its columns are
        X = as_array(X, "X", accept_sparse="csr", ensure_all_finite=False)
    if X.dtype.kind == "O":
        X = X.astype(np.float64)  # a list that holds None, which becomes NaN
    return _check_kind_and_count(X)


def read_chunks(rows: Rows | Chunked) -> Rows:
    """Turn chunked rows into a memory map of a scratch file, which can be read in any order."""
    return in_scratch_file(row_blocks(rows), rows.shape, rows.dtype) if is_chunked(rows) else rows


def as_array(value: Any, name: str, **options: Any) -> Any:
    """Convert a frame, a list or the like by scikit-learn's `check_array`, which is slow to import."""
    from sklearn.utils import check_array

    reject_nested(value, name)
    return check_array(value, input_name=name, **options)


def _check_chunked(X: Any) -> Chunked:
    if is_dask(X) and np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    if len(X.shape) != 2 or 0 in X.shape:
        raise ValueError(f"X must be a table with at least one row and one column, not of shape {X.shape}")
    if is_dask(X) and type(X._meta) is not np.ndarray and not isinstance(X._meta, np.memmap):
        raise ValueError(
            f"The chunks of a Dask array must be plain numpy arrays, not {type(X._meta).__name__}"
        )
    return _check_kind_and_count(X)


def _check_kind_and_count[Table: Rows | Chunked](X: Table) -> Table:
    if X.dtype.kind not in "buif":
        raise ValueError(f"X must hold numbers, not {X.dtype}")
    if X.shape[0] > MAX_ROWS:
        raise ValueError(f"X has {X.shape[0]:,} rows; the limit is {MAX_ROWS:,}")
    return X


def reject_non_finite(X: Rows, allow_nan: bool = False) -> None:
    """Name the first NaN or infinity, if there is one."""
    if X.dtype.kind != "f":
        return
    before = 0
    for values in [X.data] if sparse.issparse(X) else row_blocks(X):
        bad = np.isinf(values) if allow_nan else ~np.isfinite(values)
        if bad.any():
            at = int(bad.argmax())
            if sparse.issparse(X):
                row, column = int(np.searchsorted(X.indptr, at, side="right")) - 1, X.indices[at]
            else:
                row, column = divmod(before + at, X.shape[1])
            cause = "NaN" if np.isnan(values.flat[at]) else "infinity"
            raise NonFiniteError(f"Input X contains {cause}, first in row {row}, column {column}")
        before += values.size


@contextlib.contextmanager
def reading_blocks_of(X: Rows) -> Iterator[None]:
    """If a block holds NaN or infinity, name the row by its number in the whole."""
    try:
        yield
    except NonFiniteError:
        reject_non_finite(X)
        raise


def output_dtype(rows: Rows | Chunked) -> type[np.floating]:
    return np.float64 if rows.dtype == np.float64 else np.float32


def may_be_dense(count: int, width: int) -> bool:
    return int(count) * int(width) <= MAX_DENSIFIED


def check_dense_size(count: int, width: int) -> None:
    """Call this for all the sparse rows that will be dense at one time, even if they come in blocks."""
    if not may_be_dense(count, width):
        raise ValueError(
            f"This metric, index or method needs dense rows, and {count:,} x {width:,} sparse values are "
            f"past the limit of {MAX_DENSIFIED:,}. Use fewer rows, reduce them with TruncatedSVD, or use the "
            "default index and a metric with a sparse form, such as euclidean or cosine."
        )


def as_dense(X: Rows, dtype: Any = None) -> Array:
    """Given a `dtype`, return a copy of that type, with no wider one on the way."""
    if not sparse.issparse(X):
        return X if dtype is None else np.array(X, dtype, order="C")
    check_dense_size(*X.shape)
    return (X if dtype is None else as_canonical_csr(X, dtype)).toarray()


def as_canonical_csr(X: Rows, dtype: Any) -> Csr:
    """Return a CSR copy with sorted columns, none of them repeated and no stored zeros."""
    X = sparse.csr_matrix(X, dtype=dtype, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def stack_rows(first: Rows, second: Rows) -> Rows:
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])
