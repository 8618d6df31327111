"""Go from new rows to a fitted map, and back. Rows are those that `check_rows` has passed."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from umap_ext.bridge.curved import invert_upstream, place_upstream
from umap_ext.data.rows import as_array, check_dense_size
from umap_ext.graph.fuzzy import as_matrix, disconnect
from umap_ext.graph.labels.subsets import take
from umap_ext.graph.memberships import memberships
from umap_ext.graph.vertices import warn_of_isolated
from umap_ext.layout.inverse import invert
from umap_ext.layout.placement import outside_point, place
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import Matches, match_rows
from umap_ext.neighbors.novelty import novelty_scores
from umap_ext.parameters import DEFAULTS, Parameters, is_flat
from umap_ext.pipeline.fitted import FittedMap
from umap_ext.pipeline.settings import disconnection_limit, hardware
from umap_ext.runtime.arrays import Csr, Floats, Ids, Rows


class NewRows(NamedTuple):
    """The neighbours of new rows among the distinct fitted ones."""

    neighbors: Neighbors  # at an infinite distance where a pair is disconnected
    equal: Ids  # the distinct row that each equals and is treated as, or -1
    label_factors: Floats | float = 1.0  # on the memberships

    def memberships(self, local_connectivity: float) -> Floats:
        return memberships(self.neighbors.distances, local_connectivity).weights * self.label_factors


def transform(fitted: FittedMap, rows: Rows, parameters: Parameters) -> Floats | Csr:
    """Return the rows' positions, or their edges to the fitted rows if `transform_mode` is "graph"."""
    with hardware(parameters):
        new = find_neighbors(fitted, rows, parameters)
        if not (fitted.indexed.follow_metric or _are_fitted(fitted, new)):
            require_metric(fitted)
        warn_of_isolated(np.isinf(new.neighbors.distances.min(axis=1)))
        if parameters.transform_mode == "embedding":
            return place_rows(fitted, new, parameters)
        return _edges(fitted, new, parameters)


def novelty(fitted: FittedMap, rows: Rows, parameters: Parameters) -> Floats:
    require_metric(fitted)
    with hardware(parameters):
        return novelty_scores(_search(fitted, rows, parameters), fitted.index.distinct_graph)


def inverse_transform(fitted: FittedMap, X: Any, parameters: Parameters) -> Floats:
    space, width, dims = fitted.index.space, fitted.index.n_features, fitted.positions.shape[1]
    points = as_array(X, "X", dtype=np.float32, order="C", copy=True)
    if points.shape[1] != dims:
        raise ValueError(f"X has {points.shape[1]} columns, but the map has {dims}")
    if sparse.issparse(space.rows):
        check_dense_size(len(points), width)
    positions = np.ascontiguousarray(fitted.positions[space.repeats.first], np.float32)
    with hardware(parameters):
        if is_flat(parameters):
            return invert(points, positions, space.restore, width)
        return invert_upstream(points, positions, space.restore, width, parameters)


def require_metric(fitted: FittedMap) -> None:
    if not fitted.indexed.follow_metric:
        raise ValueError(
            "This map was made from precomputed_knn, whose neighbours are not those of X under "
            f"metric={fitted.index.space.metric.name!r}, so new rows cannot be related to it. Fit with "
            "the rows and the metric that the neighbours came from, or with precomputed_knn for all rows."
        )


def _search(fitted: FittedMap, rows: Rows, parameters: Parameters) -> Matches:
    effort = parameters.transform_queue_size / DEFAULTS["transform_queue_size"]
    return match_rows(fitted.index, rows, fitted.index.n_neighbors, effort)


def find_neighbors(fitted: FittedMap, rows: Rows, parameters: Parameters) -> NewRows:
    index, matches = fitted.index, _search(fitted, rows, parameters)
    limit = disconnection_limit(parameters)
    neighbors = disconnect(matches.neighbors, limit, matches.undefined, index.space.undefined_rows)
    if fitted.label_model is None:
        return NewRows(neighbors, matches.equal)
    size = index.space.batch_size(index.n_neighbors)
    blocks = [slice(start, start + size) for start in range(0, rows.shape[0], size)]
    parts = [fitted.label_model.query(rows[block], take(neighbors, block)) for block in blocks]
    indices, distances, factors = map(np.concatenate, zip(*parts, strict=True))
    return NewRows(Neighbors(indices, distances), matches.equal, factors)


def _are_fitted(fitted: FittedMap, new: NewRows) -> bool:
    """Say whether each row equals a fitted one, all of whose copies have one position."""
    repeats = fitted.index.space.repeats
    together = not repeats.any or (
        fitted.layout is not None
        and np.array_equal(fitted.positions[repeats.first[repeats.inverse]], fitted.positions)
    )
    return together and bool((new.equal >= 0).all())


def place_rows(fitted: FittedMap, new: NewRows, parameters: Parameters) -> Floats:
    first, positions = fitted.index.space.repeats.first, np.ascontiguousarray(fitted.positions, np.float32)
    near, weights = first[new.neighbors.indices], new.memberships(parameters.local_connectivity)
    if is_flat(parameters):
        placed = place(near, weights, positions, fitted.curve)
    else:
        placed = place_upstream(near, weights, positions, fitted.curve, parameters)
    if (isolated := ~weights.any(axis=1)).any():
        placed[isolated] = outside_point(positions)
    known = new.equal >= 0
    placed[known] = positions[first[new.equal[known]]]
    return placed


def _edges(fitted: FittedMap, new: NewRows, parameters: Parameters) -> Csr:
    graph, columns = fitted.graph, fitted.index.space.repeats.first
    if graph.shape[0] < len(fitted.original):
        columns = fitted.vertex_of_row[columns]
    weights = new.memberships(max(parameters.local_connectivity - 1, 0))
    found = as_matrix(columns[new.neighbors.indices], weights, graph.shape[1])
    known = new.equal >= 0
    lines = np.where(known, len(known) + np.cumsum(known) - 1, np.arange(len(known)))
    edges = sparse.vstack([found, graph[columns[new.equal[known]]]], format="csr")[lines]
    edges.eliminate_zeros()
    return edges
