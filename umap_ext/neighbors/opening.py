"""From a user's checked rows, wherever they are, to the space that an index searches."""

import importlib

from umap_ext.data.blocks import Chunked, is_dask
from umap_ext.data.in_place import rows_in_place
from umap_ext.data.rows import read_chunks
from umap_ext.distances.choice import choose_encoding
from umap_ext.distances.dense import DenseEncoding
from umap_ext.distances.table import Metric
from umap_ext.neighbors.backends.base import Backend
from umap_ext.neighbors.backends.descent import GivenBackend
from umap_ext.neighbors.cluster.search import remote_space
from umap_ext.neighbors.precomputed import PrecomputedSpace
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Rows
from umap_ext.runtime.devices import active_device
from umap_ext.runtime.extras import require
from umap_ext.runtime.warnings import warn


def open_space(X: Rows | Chunked, metric: Metric, k: int, named: Backend | None) -> Space:
    """`named` is the backend that was asked for, if any. The space may read `X` until its `release`."""
    # Without a scheduler the shards would all sit in this process, so the array is read like any chunked one.
    if is_dask(X) and require("dask.base", "dask").get_scheduler() is not None:
        if active_device() is None and not isinstance(named, GivenBackend) and metric.reduction(X.shape[1]):
            return remote_space(X, metric)
        warn(
            "The rows of this Dask array are brought to this machine: the workers search only under a "
            "reducible metric such as euclidean or cosine, without a device or precomputed_knn"
        )
    if metric.is_precomputed:
        return PrecomputedSpace.of_matrix(read_chunks(X), metric, k)
    dense, one_array = (named.needs_dense_rows, named.needs_one_array) if named else (False, False)
    return local_space(read_chunks(X), metric, dense, one_array)


def local_space(X: Rows, metric: Metric, dense: bool, one_array: bool) -> Space:
    """`dense` is for a backend that cannot take sparse rows, `one_array` for one that cannot read blocks."""
    encoding = choose_encoding(X, metric, dense)
    if isinstance(encoding, DenseEncoding) and not one_array:
        slow_to_encode = encoding.reduction.unit_length or encoding.reduction.transform is not None
        if (rows := rows_in_place(X, encoding, slow_to_encode)) is not None:
            return on_active_device(Space.of_lazy(encoding, rows))
    return on_active_device(Space.of(encoding, X))


def on_active_device(space: Space) -> Space:
    if active_device() is None:
        return space
    return importlib.import_module("umap_ext.gpu.device_space").on_device(space)
