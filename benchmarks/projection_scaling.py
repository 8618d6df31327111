"""The time that a learned projection takes to fit and to project, against rows and against width."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import timed
from umap_ext.runtime.arrays import Array

LATENT, CLUSTERS, WIDTH = 10, 10, 128
WIDTHS = (32, 256, 2048, 8192)


def clusters(count: int, width: int, seed: int) -> tuple[Array, Array]:
    """Return clusters of ten dimensions turned into `width`, and two of those dimensions as the target."""
    fixed, drawn = np.random.default_rng(0), np.random.default_rng(seed)
    centres = 4 * fixed.standard_normal((CLUSTERS, LATENT), np.float32)
    latent = centres[drawn.integers(CLUSTERS, size=count)] + drawn.standard_normal(
        (count, LATENT), np.float32
    )
    return latent @ fixed.standard_normal((LATENT, width), np.float32), latent[:, :2]


def print_scaling(models: Mapping[str, Any], most_rows: int) -> None:
    """The other sizes are shares of `most_rows`. A fit runs all its epochs, so pass few for a network."""
    small, medium, large = (max(most_rows // share, 100) for share in (1000, 100, 10))
    print_header("architecture", "width", "rows fitted", "fit", "rows projected", "project", "for each row")
    cases = [(WIDTH, count, [medium]) for count in (small, large)]
    cases.insert(1, (WIDTH, medium, [medium, large, most_rows]))
    cases += [(width, medium // 2, [medium]) for width in WIDTHS]
    for name, model in models.items():
        for number, (width, count, projected) in enumerate(cases):
            X, Y = clusters(count, width, 1)
            if name == "anchored" or number == 0:  # each kind of index loads its kernels once
                clone(model).set_params(n_epochs=0 if name == "anchored" else model.n_epochs).fit(X, Y)
            fitting = timed(partial(model.fit, X, Y))[1]
            model.transform(X[:10])
            for size in projected:
                seconds = timed(partial(model.transform, clusters(size, width, 2)[0]))[1]
                times = duration(seconds), f"{1e6 * seconds / size:.1f} us"
                print_row(name, f"{width:,}", f"{count:,}", duration(fitting), f"{size:,}", *times)
