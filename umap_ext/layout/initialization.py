"""Initial positions: PCA, multidimensional scaling, a spectral embedding, or the user's own."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components, floyd_warshall
from scipy.spatial.distance import cdist

from umap_ext.layout.coarsening import Level, effective_degrees
from umap_ext.layout.pca import principal_components
from umap_ext.layout.tuning import FLAT_DEGREE, INIT_RADIUS
from umap_ext.runtime.arrays import Array, Csr, Floats
from umap_ext.runtime.groups import Groups

# Gives the mean coordinates, in the data, of each group of vertices.
Locator = Callable[[Groups], Floats]

GOLDEN_ANGLE = np.pi * (3 - 5**0.5)
MAX_DENSE = 400  # vertices for which a matrix of all pairs is formed


def group_means(groups: Groups, locate: Locator, rng: np.random.Generator) -> Floats:
    """Return the mean coordinates of about 32 members of each group, centred and at most 1 in size."""
    sampled = rng.random(len(groups.labels)) * groups.sizes[groups.labels] < 32
    means = locate(Groups.of(np.where(sampled, groups.labels, -1), len(groups)))
    means -= means.mean(axis=0)
    return means / max(np.abs(means).max(), 1e-30)


def pca_init(points: Array, dims: int, rng: np.random.Generator) -> Array:
    """Return principal components, with a little noise so that no axis is empty."""
    components = principal_components(points, dims, int(rng.integers(2**31)))
    start = rng.standard_normal((len(points), dims)) * (1e-3 * np.median(np.abs(components[:, 0])) + 1e-12)
    start[:, : components.shape[1]] += components
    return start


def mds_init(points: Floats, paths: Csr | None, dims: int, rng: np.random.Generator) -> Array:
    """Return positions whose distances are most like the points', measured along `paths` if given."""
    products = (points @ points.T).astype(np.float64)
    wanted = np.sqrt(np.maximum(products.diagonal() + products.diagonal()[:, None] - 2 * products, 0))
    if paths is not None:  # a step between unlinked vertices counts ten times its length
        wanted = floyd_warshall(np.where(paths.toarray() > 0, wanted, 10 * wanted) + 1e-6)
    return _minimize_stress(wanted, dims, rng)


def _minimize_stress(wanted: Array, dims: int, rng: np.random.Generator) -> Array:
    squared = wanted**2 - (wanted**2).mean(axis=0)
    positions = pca_init(squared - squared.mean(axis=1, keepdims=True), dims, rng)
    positions /= np.sqrt(np.linalg.norm(positions, axis=0))  # classical scaling
    for _ in range(30):  # stress majorisation (SMACOF)
        shown = cdist(positions, positions)
        ratios = np.divide(wanted, shown, out=np.zeros_like(shown), where=shown > 0)
        positions = (ratios.sum(axis=1, keepdims=True) * positions - ratios @ positions) / len(positions)
    return positions + 1e-6 * rng.standard_normal(positions.shape)


def effective_components(edges: Csr, sizes: Array) -> float:
    """Count the connected components of a graph, small ones counting for little."""
    shares = np.bincount(connected_components(edges, directed=False)[1], sizes) / sizes.sum()
    return float(1 / np.square(shares).sum())


def packed_components(edges: Csr, sizes: Array, dims: int, rng: np.random.Generator) -> Array:
    """Return a random cloud for each component, with room by its size, along a spiral from the largest."""
    labels = connected_components(edges, directed=False)[1]
    shares = np.bincount(labels, sizes) / sizes.sum()
    order, centres = np.argsort(-shares, kind="stable"), np.zeros((len(shares), dims))
    inside, angles = np.cumsum(shares[order]) - shares[order] / 2, np.arange(len(shares)) * GOLDEN_ANGLE
    if dims == 1:
        centres[order, 0], widths = 5 * (inside - inside[0]), shares
    else:
        inside[0], widths = 0, np.sqrt(shares)
        centres[order, :2] = 3 * np.sqrt(dims * inside)[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    return centres[labels] + widths[labels, None] * rng.standard_normal((len(labels), dims))


def graph_init(
    levels: list[Level], guess: Array, depth: int, unroll: bool, rng: np.random.Generator
) -> Array:
    """Give each component of the coarsest level its Laplacian eigenmap, placed and scaled as in `guess`.

    That folds a long sheet. With `unroll`, flat components keep their shortest paths instead. Power iteration
    refines the result down to level `depth`.
    """
    edges, dims, start = levels[-1].edges, guess.shape[1], guess.copy()
    parts = Groups.of(connected_components(edges, directed=False)[1])
    for part in np.flatnonzero((parts.sizes > dims + 1) & (parts.sizes <= MAX_DENSE)):
        members = parts.members[parts.starts[part] : parts.starts[part + 1]]
        component = edges[members][:, members]
        weights = component.toarray().astype(np.float64)
        degrees = weights.sum(axis=1)
        if unroll and effective_degrees(component).mean() < FLAT_DEGREE:
            # Weak edges are longer, so that a few shortcuts do not fold it either.
            relative = np.maximum(weights / np.sqrt(degrees * degrees[:, None]), 1e-6)
            shape = _minimize_stress(floyd_warshall((weights > 0) * relative**-0.25), dims, rng)
        else:
            shape = linalg.eigh(np.diag(degrees) - weights, np.diag(degrees), subset_by_index=(1, dims))[1]
        shape, middle = shape - shape.mean(axis=0), guess[members].mean(axis=0)
        target = guess[members] - middle
        rotation = linalg.orthogonal_procrustes(shape, target)[0] if len(parts) > 1 else np.eye(dims)
        start[members] = middle + shape @ rotation * np.linalg.norm(target) / np.linalg.norm(shape)
    for level in reversed(levels[depth:-1]):
        start = _smooth(level.edges, start[level.parents], 20)
    return start


def _smooth(edges: Csr, values: Array, steps: int) -> Array:
    lazy = edges + sparse.diags(np.asarray(edges.sum(axis=1)).ravel() / 2 + 1e-12)
    degrees = np.asarray(lazy.sum(axis=1))
    for _ in range(steps):
        values = lazy @ values / degrees
        values -= values.mean(axis=0)
        values /= np.maximum(values.std(axis=0), 1e-30)
    return values


def normalize_init(start: Array) -> Floats:
    """Centre and scale a start, so that far outliers set neither its scale nor its reach."""
    start = start - np.median(start, axis=0)
    radii = np.linalg.norm(start, axis=1)
    usual = max(np.median(radii), 1e-3 * radii.mean(), 1e-300)
    return _soft_clip(start / usual, radii / usual, 4).astype(np.float32) * np.float32(INIT_RADIUS)


def expanded(positions: Floats, factor: float) -> Floats:
    """Scale positions up, but not those that are far out already: nothing would bring them back."""
    centred = positions - np.median(positions, axis=0)
    radii = np.linalg.norm(centred, axis=1)
    return (factor * _soft_clip(centred, radii, 2 * np.quantile(radii, 0.9) + 1e-30)).astype(np.float32)


def _soft_clip(positions: Array, radii: Array, limit: float) -> Array:
    return positions / np.sqrt(1 + (radii[:, None] / limit) ** 2)


def given_init(start: Array, rng: np.random.Generator) -> Floats:
    """Keep a start that has a map's scale, such as an earlier map, and rescale any other."""
    radius = np.median(np.linalg.norm(start - np.median(start, axis=0), axis=1))
    if not (INIT_RADIUS / 4 < radius < INIT_RADIUS * 16 and np.abs(start).max() < 1e3):
        start = normalize_init(start)
    # Points that coincide, or lie on one line, would never leave it.
    return (start + 1e-4 * rng.standard_normal(start.shape)).astype(np.float32)


def superposed(positions: Floats, anchors: Array, targets: Array) -> Floats:
    """Turn and shift `positions` so that `anchors`, some of them, come nearest to `targets`."""
    source, target = anchors.mean(axis=0), targets.mean(axis=0)
    rotation = linalg.orthogonal_procrustes(anchors - source, targets - target)[0]
    return np.ascontiguousarray((positions - source) @ rotation + target, np.float32)
