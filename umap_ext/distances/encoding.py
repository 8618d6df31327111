"""What every encoding of rows offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from umap_ext.data.lazy import StoredRows
from umap_ext.data.rows import as_dense
from umap_ext.distances.reductions import Reduction
from umap_ext.distances.table import Metric
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.storage.archive import State


@dataclass(frozen=True, eq=False)
class Encoding[Encoded: StoredRows](ABC):
    """The form of rows in which a metric is cheapest, and the metric on that form. It holds no rows.

    A *score* is a reduced distance, such as the squared Euclidean: it orders rows as the metric does.
    """

    kind: ClassVar[str]  # its name in a saved model
    metric: Metric
    width: int  # of the rows as they are given

    @property
    def geometry(self) -> str | None:
        """It is "euclidean" or "manhattan" if that distance between encoded rows orders them."""
        return None

    @property
    def encoded_width(self) -> int:
        return self.width

    @abstractmethod
    def encode(self, X: Rows) -> Rows:
        """Check the values of `X` and return an encoded copy. No row affects another."""

    @abstractmethod
    def scores(self, queries: Encoded, rows: Encoded, candidates: Ids, order: Ids | None) -> Floats:
        """Score each query against its candidates, visiting queries in `order`. Id -1 scores anything."""

    def to_distances(self, scores: Floats) -> Floats:
        return self.metric.info.correction(scores)

    def undefined(self, rows: Rows) -> Array:
        """Mark the encoded rows that the metric cannot compare, such as a zero row under cosine."""
        return np.zeros(rows.shape[0], bool)

    def residue(self, X: Rows) -> Rows | None:
        """Return what `decode` needs of each row that the encoding loses, if anything."""
        return None

    def decode(self, rows: Encoded, residue: Rows | None, ids: Ids) -> Array:
        """Return some rows as they were given, but dense."""
        return as_dense((rows if residue is None else residue)[ids])

    def to_plain(self) -> State:
        return {"kind": self.kind}

    @classmethod
    def from_plain(cls, state: State, metric: Metric, width: int) -> Self:
        return cls(metric, width)


class ReducedEncoding[Encoded: StoredRows](Encoding[Encoded]):
    """For a metric that reduces to Euclidean or Manhattan distance."""

    @cached_property
    def reduction(self) -> Reduction:
        if (reduction := self.metric.reduction(self.width)) is None:
            raise ValueError(f"The {self.metric.name} metric has no {self.kind} encoding")
        return reduction

    @property
    def geometry(self) -> str:
        return "manhattan" if self.reduction.manhattan else "euclidean"

    def to_distances(self, scores: Floats) -> Floats:
        return self.reduction.to_distances(scores)

    def __getstate__(self) -> State:
        return {name: value for name, value in vars(self).items() if name != "reduction"}  # it holds lambdas
