"""Bring new rows to a fitted map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.bridge.curved import place_upstream
from umap_ext.graph.fuzzy import as_matrix, disconnect
from umap_ext.graph.labels.classifier import lists_of
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.memberships import memberships
from umap_ext.graph.vertices import warn_of_isolated
from umap_ext.layout.curve import Curve
from umap_ext.layout.placement import beside, place
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import GeneralizedIndex, Matches
from umap_ext.runtime.arrays import Csr, Floats, Ids, Rows


@dataclass(frozen=True)
class NewRows:
    """Rows, and what the index found for them. One that equals a fitted row is treated as that row."""

    index: GeneralizedIndex
    matches: Matches
    linked: Neighbors  # at an infinite distance where a pair is disconnected
    damping: Floats | float = 1.0  # factors on the weights

    @classmethod
    def find(
        cls, index: GeneralizedIndex, rows: Rows, effort: float, limit: float, guide: LabelModel | None = None
    ) -> NewRows:
        matches = index.query_distinct(rows, index.n_neighbors, effort)
        linked = disconnect(matches.neighbors, limit, matches.undefined, index.space.undefined_rows)
        if guide is None:
            return cls(index, matches, linked)
        size = index.space.batch_size(index.n_neighbors)
        blocks = [slice(start, start + size) for start in range(0, rows.shape[0], size)]
        parts = [guide.steer(index, rows[block], lists_of(linked, block)) for block in blocks]
        indices, distances, damping = map(np.concatenate, zip(*parts, strict=True))
        return cls(index, matches, Neighbors(indices, distances), damping)

    def are_fitted(self, fitted: Floats | None) -> bool:
        """Say whether each equals a fitted row, all of whose copies have one position in `fitted`."""
        repeats = self.index.space.repeats
        together = not repeats.any or (
            fitted is not None and np.array_equal(fitted[repeats.first[repeats.inverse]], fitted)
        )
        return together and bool((self.matches.equal >= 0).all())

    def warn_of_isolated(self) -> None:
        warn_of_isolated(np.isinf(self.linked.distances.min(axis=1)))

    def _weights(self, local_connectivity: float) -> Floats:
        return memberships(self.linked.distances, local_connectivity).weights * self.damping

    def positions(
        self, fitted: Floats, curve: Curve, local_connectivity: float, curved: dict[str, Any] | None
    ) -> Floats:
        """Place the rows. `curved` holds the model's parameters if its output metric is not Euclidean."""
        first, fitted = self.index.space.repeats.first, np.ascontiguousarray(fitted, np.float32)
        near = first[self.linked.indices]
        weights = self._weights(local_connectivity)
        if curved is None:
            positions = place(near, weights, fitted, curve)
        else:
            positions = place_upstream(near, weights, fitted, curve, curved)
        if (isolated := ~weights.any(axis=1)).any():
            positions[isolated] = beside(fitted)
        known = self.matches.equal >= 0
        positions[known] = fitted[first[self.matches.equal[known]]]
        return positions

    def edges(self, graph: Csr, columns: Ids, local_connectivity: float) -> Rows:
        """Return the rows' edges to the vertices of `graph`, where `columns` numbers the distinct rows."""
        weights = self._weights(max(local_connectivity - 1, 0))
        new = as_matrix(columns[self.linked.indices], weights, graph.shape[1])
        known = self.matches.equal >= 0
        lines = np.where(known, len(known) + np.cumsum(known) - 1, np.arange(len(known)))
        edges = sparse.vstack([new, graph[columns[self.matches.equal[known]]]], format="csr")[lines]
        edges.eliminate_zeros()
        return edges
