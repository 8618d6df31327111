"""What class labels teach a map: its graph when it is fitted, and the neighbours of new rows afterwards."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from umap_ext.data.targets import UNLABELLED
from umap_ext.graph.fuzzy import disconnect
from umap_ext.graph.labels.classifier import Classes, Classifier, fit_predict
from umap_ext.graph.labels.neighbors import SupervisedNeighbors
from umap_ext.graph.labels.ridge import Predictor
from umap_ext.graph.labels.subsets import take
from umap_ext.graph.vertices import Vertices
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.runtime.arrays import Floats, Ids, Rows


@dataclass
class LabelModel:
    """The class of each vertex, given or predicted, and the classifier that predicts it.

    If no label is missing the fit needs no classifier, so that is left until new rows come.
    """

    classes: Classes
    classifier: Classifier | None
    measurable: bool  # whether the vertices are the index's rows, under the distances that it measures
    odds: float
    limit: float
    seed: int
    _for_new_rows: tuple[SupervisedNeighbors, Predictor | None] | None = field(default=None, repr=False)

    @classmethod
    def fit(
        cls, vertices: Vertices, neighbors: Neighbors, codes: Ids, odds: float, limit: float, seed: int
    ) -> LabelModel:
        measurable = vertices.are_measurable()
        if (codes != UNLABELLED).all():
            return cls(Classes.given(codes), None, measurable, odds, limit, seed)
        classifier, classes = fit_predict(
            vertices.index.space if measurable else None, neighbors, codes, seed
        )
        return cls(classes, classifier, measurable, odds, limit, seed)

    def __getstate__(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)} | {"_for_new_rows": None}

    def supervised(self, index: GeneralizedIndex) -> SupervisedNeighbors:
        return SupervisedNeighbors(
            index.space if self.measurable else None, self.classes, self.odds, self.limit, self.seed
        )

    def for_index(self, index: GeneralizedIndex) -> LabelModel:
        """Keep what concerns the index's distinct rows, where each copy of a row was a vertex."""
        if len(self.classes.codes) == index.space.rows.shape[0]:
            return self
        first, classifier = index.space.repeats.first, self.classifier
        if classifier is not None:
            around, guesses = take(classifier.propagated, first), take(classifier.pseudo_labels, first)
            classifier = classifier._replace(propagated=around, pseudo_labels=guesses)
        return LabelModel(
            take(self.classes, first), classifier, self.measurable, self.odds, self.limit, self.seed
        )

    def trained(self, index: GeneralizedIndex) -> Classifier:
        if self.classifier is None:
            undefined = index.space.undefined_rows
            neighbors = disconnect(index.distinct_graph, self.limit, undefined, undefined)
            space = index.space if self.measurable else None
            self.classifier = fit_predict(space, neighbors, self.classes.codes, self.seed)[0]
        return self.classifier

    def steer(self, index: GeneralizedIndex, rows: Rows, plain: Neighbors) -> tuple[Ids, Floats, Floats]:
        """Return new rows' neighbours, their distances, and factors on their weights, the largest being 1."""
        classifier = self.trained(index)
        if self._for_new_rows is None:
            self._for_new_rows = (
                self.supervised(index),
                classifier.ridge and classifier.ridge.predictor(index.space),
            )
        (supervised, vote), count = self._for_new_rows, len(plain.indices)
        queries, by_ridge = index.space.prepare(rows) if self.measurable else None, None
        unfitted = np.full(count, -1, np.int32)
        if vote is not None:
            by_ridge = classifier.ridge_probabilities(
                vote, queries, np.arange(count, dtype=np.int32), plain, unfitted
            )
        classes = classifier.predict(plain, unfitted, by_ridge)
        steered = supervised.search(queries, plain, classes)
        damping = supervised.edge_factors(classes, steered.indices)
        return *steered, damping / damping.max(axis=1, keepdims=True)
