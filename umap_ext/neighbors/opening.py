"""From a user's rows, wherever they are, to the space that an index searches."""

import warnings

from umap_ext.data.blocks import is_dask
from umap_ext.data.rows import check_rows
from umap_ext.neighbors.backends.base import Backend
from umap_ext.neighbors.backends.descent import GivenBackend
from umap_ext.neighbors.cluster.source import remote_space
from umap_ext.neighbors.spaces.base import Metric, Space
from umap_ext.neighbors.spaces.choice import choose_space
from umap_ext.neighbors.spaces.reductions import find_reduction
from umap_ext.runtime.arrays import Rows
from umap_ext.runtime.devices import active_device
from umap_ext.runtime.extras import require


def is_for_cluster(X: Rows, metric: Metric, named: Backend | None) -> bool:
    """Say whether Dask's workers search `X`. Cutting rows into shards needs a metric with a geometry."""
    on_workers = _has_scheduler(X) and active_device() is None and not isinstance(named, GivenBackend)
    return on_workers and find_reduction(metric, X.shape[1]) is not None


def _has_scheduler(X: Rows) -> bool:
    """Without one, shards would all sit in this process, so a Dask array is read like any chunked array."""
    return is_dask(X) and require("dask.base", "dask").get_scheduler() is not None


def open_space(X: Rows, metric: Metric, k: int, named: Backend | None) -> Space:
    """`X` has been checked, but may be unread. `named` is the backend that was asked for, if any."""
    if is_for_cluster(X, metric, named):
        return remote_space(X, metric)
    if _has_scheduler(X):
        warnings.warn(
            "The rows of this Dask array are brought to this machine: the workers search only under a "
            "reducible metric such as euclidean or cosine, without a device or precomputed_knn",
            stacklevel=3,
        )
    needs = (named.needs_dense_rows, named.needs_one_array) if named else (False, False)
    return choose_space(check_rows(X), metric, k, *needs)
