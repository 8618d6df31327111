"""Where the vertices begin."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from sklearn.utils.extmath import randomized_svd

from umap_ext.layout.coarsening import Level
from umap_ext.runtime.arrays import Array, Floats, Rows
from umap_ext.runtime.groups import Groups

# Gives the mean coordinates, in the data, of each group of vertices.
Locator = Callable[[Groups], Floats]

RADIUS = 4.7  # of the median vertex, in the curve's unit
MEMBERS_AVERAGED = 32
LARGEST_DENSE = 600  # vertices for which the spectrum is computed outright


def principal_start(groups: Groups, locate: Locator | None, dims: int, rng: np.random.Generator) -> Array:
    """Return the principal components of the groups' means, or noise if there are no rows to go by."""
    start = rng.standard_normal((len(groups), dims))
    if locate is None or len(groups) < 2:
        return start
    sampled = rng.random(len(groups.labels)) * groups.sizes[groups.labels] < MEMBERS_AVERAGED
    means = locate(Groups.of(np.where(sampled, groups.labels, -1), len(groups)))
    means -= means.mean(axis=0)
    means /= max(np.abs(means).max(), 1e-30)
    left, lengths, _ = randomized_svd(means, dims, n_iter=4, random_state=int(rng.integers(2**31)))
    components = left * lengths
    start *= 1e-3 * np.median(np.abs(components[:, 0])) + 1e-12
    start[:, : components.shape[1]] += components
    return start


def spectral_start(levels: list[Level], guess: Array, depth: int) -> Array:
    """Return the smoothest functions on level `depth`, solved at the top and refined on the way down.

    The steps are counted, so the time is bounded. Separate parts stay where `guess` has them.
    """
    top, dims = levels[-1].edges, guess.shape[1]
    if dims < top.shape[0] <= LARGEST_DENSE and top.nnz and connected_components(top)[0] == 1:
        degrees = np.diag(np.asarray(top.sum(axis=1), np.float64).ravel())
        start = linalg.eigh(degrees - top.toarray(), degrees, subset_by_index=(1, dims))[1]
    else:
        start = _smooth(top, guess, 200)
    for level in reversed(levels[depth:-1]):
        start = _smooth(level.edges, start[level.parents], 20)
    return start


def _smooth(edges: Rows, values: Array, steps: int) -> Array:
    lazy = edges + sparse.diags(np.asarray(edges.sum(axis=1)).ravel() / 2 + 1e-12)
    degrees = np.asarray(lazy.sum(axis=1))
    for _ in range(steps):
        values = lazy @ values / degrees
        values -= values.mean(axis=0)
        values /= np.maximum(values.std(axis=0), 1e-30)
    return values


def fitted_to_map(start: Array) -> Floats:
    """Centre and scale a start, and draw in far outliers, which must not set the scale or the reach."""
    start = start - np.median(start, axis=0)
    radii = np.linalg.norm(start, axis=1, keepdims=True)
    usual = max(np.median(radii), 1e-3 * radii.mean(), 1e-300)
    return (start * (RADIUS / usual) / np.sqrt(1 + (radii / (4 * usual)) ** 2)).astype(np.float32)
