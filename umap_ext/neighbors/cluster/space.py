"""A space whose rows stay in a Dask array."""

import numpy as np

from umap_ext.data.blocks import CACHE_VALUES, Chunked
from umap_ext.data.hashing import hash_rows
from umap_ext.data.lazy import LazyRows
from umap_ext.data.remote import RemoteSource, computed, delayed
from umap_ext.data.repeats import find_repeats
from umap_ext.data.rows import NonFiniteError, reject_non_finite
from umap_ext.distances.dense import DenseEncoding
from umap_ext.distances.table import Metric
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array


def remote_space(X: Chunked, metric: Metric) -> Space:
    """Check the rows and find the repeated ones, from two hashes of each."""
    source = RemoteSource(X)
    encoding = DenseEncoding.fit(source.array, metric)
    try:
        parts = computed([delayed(_scan, encoding, block) for block, _, _ in source.blocks()])
    except NonFiniteError:
        reject_non_finite(source.array)  # names the row by its number in the whole
        raise
    hashes, checks, undefined = map(np.concatenate, zip(*parts, strict=True))
    repeats = find_repeats(checks[:, None], hashes)
    return Space.of_hashed(encoding, LazyRows(source, encoding), repeats, undefined)


def _scan(encoding: DenseEncoding, block: Array) -> tuple[Array, ...]:
    parts = []
    for at in range(0, len(block), step := CACHE_VALUES // encoding.width + 1):
        rows = encoding.encode(block[at : at + step])
        rows += 0  # -0.0 becomes 0.0
        parts.append((hash_rows(rows), hash_rows(rows.view(np.uint8)), encoding.undefined(rows)))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
