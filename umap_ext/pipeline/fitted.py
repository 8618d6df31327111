"""The record of a fitted map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from umap_ext.data.targets import Targets, is_known
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.operations import over_all_rows
from umap_ext.graph.vertices import Vertices
from umap_ext.layout.curve import Curve
from umap_ext.layout.settings import Layout
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.parameters import Parameters
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids
from umap_ext.runtime.progress import Stopwatch

STAGES = ("neighbors", "graph", "init", "layout")


@dataclass(frozen=True, eq=False, repr=False)
class FittedMap:
    """All that a fit finds. Equal rows are one vertex of the graph, and arrays have a line for each row."""

    graph: Csr  # with `unique`, it and `sigmas` and `rhos` have a line for each vertex instead
    original: Ids  # for each row, the first row of its vertex
    curve: Curve
    seed: int
    times: dict[str, float]
    layout: Layout | None  # None if only the graph was asked for
    targets: Targets | None
    follows_targets: bool  # false if they were found to be of no use
    # The rest is None in a combination of two maps, which has no rows.
    vertices: Vertices | None = None
    sigmas: Floats | None = None
    rhos: Floats | None = None
    label_model: LabelModel | None = None

    @cached_property
    def first_rows(self) -> Ids:
        """The first row of each vertex."""
        return np.flatnonzero(self.original == np.arange(len(self.original))).astype(np.int32)

    @cached_property
    def vertex_of_row(self) -> Ids:
        return (np.cumsum(self.original == np.arange(len(self.original)), dtype=np.int32) - 1)[self.original]

    @property
    def supervised_rows(self) -> Array:
        """Which rows had a target that shaped the map."""
        if self.targets is None or not self.follows_targets:
            return np.zeros(len(self.original), bool)
        return is_known(self.targets)

    @property
    def row_graph(self) -> Csr:
        """The graph over all rows, in which a copy has one edge, to its first appearance."""
        if self.graph.shape[0] == len(self.original):
            return self.graph
        return over_all_rows(self.graph, self.first_rows, self.original)

    @property
    def positions(self) -> Floats:
        if self.layout is None:
            raise AbsentError(
                "This model has a graph but no map, as it was fitted with transform_mode='graph'"
            )
        return self.layout.positions

    @property
    def indexed(self) -> Vertices:
        """`vertices`, for work that needs the rows."""
        if self.vertices is None:
            raise AbsentError(
                "A model combined by *, + or - has no rows of its own, so it cannot take new ones"
            )
        return self.vertices

    @property
    def index(self) -> GeneralizedIndex:
        return self.indexed.index


class AbsentError(ValueError, AttributeError):
    """A map lacks the part that is asked for."""


def follows_targets(parameters: Parameters, label_model: LabelModel | None) -> bool:
    return (
        label_model is not None if parameters.target_metric == "categorical" else parameters.target_weight > 0
    )


def stage_times(watch: Stopwatch) -> dict[str, float]:
    return {**dict.fromkeys(STAGES, 0.0), **watch.seconds, "total": watch.elapsed}
