"""How unlike the indexed rows a query is."""

import numpy as np

from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import Matches
from umap_ext.neighbors.tuning import MAX_NOVELTY_SHIFT
from umap_ext.runtime.arrays import Array, Floats


def novelty_scores(matches: Matches, graph: Neighbors) -> Floats:
    """Divide each query's mean distance to its neighbours by the usual one. No row counts itself.

    The neighbours of an unseen class are often stray rows, whose own distances would excuse it. So their
    median moves halfway, in ratio, to that of all rows, but by a bounded factor, so that a cluster far
    tighter or looser than the rest keeps its own scale.
    """
    (indices, distances), known = matches.neighbors, matches.equal >= 0
    if indices.shape[1] == 1:
        return np.where(known, np.float32(1), np.float32(np.inf))
    used, places = np.unique(indices, return_inverse=True)
    local = np.median(_finite_means(graph.distances[used, 1:])[places.reshape(indices.shape)], axis=1)
    overall = np.median(_finite_means(graph.distances[:: 1 + len(graph.distances) // 4096, 1:]))
    own = _finite_means(np.where(known[:, None], distances[:, 1:], distances[:, :-1]))
    with np.errstate(divide="ignore", invalid="ignore"):
        usual = np.fmax(np.sqrt(local * overall), local / MAX_NOVELTY_SHIFT)
        usual = np.fmin(usual, local * MAX_NOVELTY_SHIFT)
        scores = np.where(own == usual, 1, own / usual)
    return np.where(matches.undefined, np.inf, scores).astype(np.float32)


def _finite_means(distances: Floats) -> Array:
    finite = np.isfinite(distances)
    counts, sums = finite.sum(axis=1), distances.sum(axis=1, where=finite, dtype=np.float64)
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.inf)
