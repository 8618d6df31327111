"""Lloyd's k-means. Each user brings its own search for the nearest centroid."""

from collections.abc import Callable

import numpy as np

from umap_ext.data.lazy import DenseRows, means_of
from umap_ext.runtime.arrays import Array, Floats
from umap_ext.runtime.groups import Groups


def kmeans(rows: DenseRows, centroids: Floats, assign: Callable[[Floats], Array], iterations: int) -> Floats:
    """Move each centroid to the mean of its rows. One that has none stays where it is.

    `assign(centroids)` returns the nearest of them to each row, or -1 to leave a row out.
    """
    for _ in range(iterations):
        cells = Groups.of(assign(centroids), len(centroids))
        centroids = np.where(cells.sizes[:, None] > 0, means_of(cells, rows), centroids)
    return centroids
