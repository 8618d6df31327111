"""Principal components by randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""

import numpy as np
from scipy import linalg

from umap_ext.runtime.arrays import Array


def principal_components(centred: Array, count: int, seed: int, iterations: int = 4) -> Array:
    """Return the points' coordinates on up to `count` principal axes. The largest on each is positive."""
    wide = centred.shape[0] < centred.shape[1]
    tall = centred.T if wide else centred
    basis = np.random.RandomState(seed).normal(size=(tall.shape[1], count + 10)).astype(tall.dtype)
    for factor in (tall, tall.T) * iterations:
        basis = linalg.lu(factor @ basis, permute_l=True)[0]  # keeps the columns apart, cheaper than QR
    basis = linalg.qr(tall @ basis, mode="economic")[0]
    left, lengths, right = linalg.svd(basis.T @ tall, full_matrices=False)
    axes = (right.T if wide else basis @ left)[:, :count]
    largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=0)[None], axis=0)
    return axes * np.sign(largest) * lengths[:count]
