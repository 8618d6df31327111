"""The vertices of a map, and their neighbours."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from umap_ext.graph.fuzzy import disconnect
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.groups import Groups


@dataclass(frozen=True)
class Vertices:
    """What gets a place on the map: each distinct row, or each row if the user gave their neighbours."""

    index: GeneralizedIndex
    given: Neighbors | None = None

    @property
    def neighbors(self) -> Neighbors:
        return self.index.distinct_graph if self.given is None else self.given

    @cached_property
    def first(self) -> Ids:
        """The first row of each vertex."""
        return (
            self.index.space.repeats.first
            if self.given is None
            else np.arange(len(self.index), dtype=np.int32)
        )

    @cached_property
    def of_row(self) -> Ids:
        return self.index.space.repeats.inverse if self.given is None else self.first

    @cached_property
    def shown_at(self) -> Ids:
        """The vertex that places each row. Equal rows share one, unless given neighbours part them."""
        if self.given is None:
            return self.of_row
        repeats = self.index.space.repeats
        touching = self.given.distances[:, min(1, self.given.distances.shape[1] - 1)] == 0
        return np.where(touching & (len(repeats.first) > 1), repeats.first[repeats.inverse], self.first)

    @cached_property
    def stored(self) -> Ids:
        """Each vertex's number in the index's space."""
        return self.index.space.repeats.inverse[self.first]

    def locate(self, groups: Groups) -> Floats:
        return self.index.space.locate(Groups(groups.labels, self.stored[groups.members], groups.starts))

    def are_measurable(self) -> bool:
        """Say whether the index's space can give the distance between any two vertices."""
        if self.index.space.metric.name == "precomputed":
            return False
        if self.given is None:
            return True
        measured = self.index.distinct_graph.distances
        return measured.shape == self.given.distances.shape and bool(
            np.allclose(measured[:, -1], self.given.distances[:, -1], rtol=1e-3)
        )

    def linked(self, limit: float) -> Neighbors:
        """Return the neighbours, with those that are disconnected at an infinite distance."""
        count = len(self.first)
        undefined = self.index.space.undefined_rows if self.given is None else np.zeros(count, bool)
        neighbors = disconnect(self.neighbors, limit, undefined, undefined)
        if count > 1:
            warn_of_isolated(np.isinf(neighbors.distances[:, 1])[self.of_row])
        return neighbors


def warn_of_isolated(isolated: Array) -> None:
    if count := int(np.count_nonzero(isolated)):
        warnings.warn(
            f"{count} of {len(isolated)} rows have no neighbour: the metric cannot compare them (as with "
            "a zero row under cosine), or all others are at disconnection_distance or beyond. Their "
            f"positions say nothing about them. The first is row {int(isolated.argmax())}.",
            stacklevel=2,
        )
