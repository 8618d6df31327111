"""The vertices of a map, and their neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from umap_ext.data.equal_distances import first_copies_in_lists
from umap_ext.graph.fuzzy import disconnect
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.given import follows_metric, has_true_distances
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.warnings import warn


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
        repeats, (indices, distances) = self.index.space.repeats, self.given
        if self.follow_metric or not repeats.any:
            return repeats.first[repeats.inverse]
        rows = np.repeat(self.first, indices.shape[1])
        copies = first_copies_in_lists(rows, indices.ravel(), distances.ravel(), len(indices))
        return np.where(repeats.inverse[copies] == repeats.inverse, copies, self.first).astype(np.int32)

    @cached_property
    def follow_metric(self) -> bool:
        """Whether the index finds neighbours of the same kind as these for a new row."""
        return self.given is None or follows_metric(self.given, self.index.space)

    @cached_property
    def stored(self) -> Ids:
        """Each vertex's number in the index's space."""
        return self.index.space.repeats.inverse[self.first]

    @property
    def locate(self) -> Callable[[Groups], Floats]:
        return locator(self.index.space, self.stored)

    def are_measurable(self) -> bool:
        """Say whether the index's space can give the distance between any two vertices."""
        if self.index.space.metric.is_precomputed:
            return False
        if self.given is None:
            return True
        return not self.index.space.repeats.any and has_true_distances(self.given, self.index.space)

    def linked(self, limit: float) -> Neighbors:
        """Return the neighbours, with those that are disconnected at an infinite distance."""
        count = len(self.first)
        undefined = self.index.space.undefined_rows if self.given is None else np.zeros(count, bool)
        neighbors = disconnect(self.neighbors, limit, undefined, undefined)
        if count > 1:
            warn_of_isolated(np.isinf(neighbors.distances[:, 1])[self.of_row])
        return neighbors


def locator(space: Space, stored: Ids) -> Callable[[Groups], Floats]:
    """Return a function that gives coordinates to groups of vertices, whose rows in `space` are `stored`."""
    return lambda groups: space.locate(Groups(groups.labels, stored[groups.members], groups.starts))


def warn_of_isolated(isolated: Array) -> None:
    if count := int(np.count_nonzero(isolated)):
        warn(
            f"{count} of {len(isolated)} rows have no neighbour: the metric cannot compare them (as with "
            "a zero row under cosine), or all others are at disconnection_distance or beyond. Their "
            f"positions say nothing about them. The first is row {int(isolated.argmax())}."
        )
