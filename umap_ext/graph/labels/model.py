"""What a map keeps of its class labels, to choose the neighbours of fitted rows and of new ones."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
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
from umap_ext.runtime.arrays import Floats, Ids, Rows


@dataclass(frozen=True, eq=False, repr=False)
class LabelModel(SupervisedNeighbors):
    """Supervised neighbours, with the classifier that supplies the classes that are not given."""

    classifier: Classifier | None = None  # if no label is missing, none is trained until new rows come

    @classmethod
    def fit(
        cls, vertices: Vertices, neighbors: Neighbors, codes: Ids, ratio: float, limit: float, seed: int
    ) -> LabelModel:
        model = cls(vertices.index, vertices.are_measurable(), Classes.given(codes), ratio, limit, seed)
        if (codes != UNLABELLED).all():
            return model
        classifier, classes = fit_predict(model.space, neighbors, codes, seed)
        return replace(model, classes=classes, classifier=classifier)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # a cache holds lambdas

    def for_distinct_rows(self) -> LabelModel:
        """Keep what concerns the index's distinct rows, where each copy of a row was a vertex."""
        first, classifier = self.index.space.repeats.first, self.classifier
        if len(self.classes.codes) == len(first):
            return replace(self)  # without the caches
        if classifier is not None:
            propagated, pseudo = take(classifier.propagated, first), take(classifier.pseudo_labels, first)
            classifier = classifier._replace(propagated=propagated, pseudo_labels=pseudo)
        return replace(self, classes=take(self.classes, first), classifier=classifier)

    def with_classifier(self) -> LabelModel:
        return replace(self, classifier=self._trained)

    @cached_property
    def _trained(self) -> Classifier:
        if self.classifier is not None:
            return self.classifier
        undefined = self.index.space.undefined_rows
        neighbors = disconnect(self.index.distinct_graph, self.limit, undefined, undefined)
        return fit_predict(self.space, neighbors, self.classes.codes, self.seed)[0]

    @cached_property
    def _ridge(self) -> Predictor | None:
        return self._trained.ridge and self._trained.ridge.predictor(self.index.space)

    def query(self, rows: Rows, unsupervised: Neighbors) -> tuple[Ids, Floats, Floats]:
        """Return new rows' neighbours, their distances, and factors on their weights, the largest being 1."""
        queries, by_ridge = None if self.space is None else self.space.prepare(rows), None
        ids, unfitted = np.arange(rows.shape[0], dtype=np.int32), np.full(rows.shape[0], -1, np.int32)
        if self._ridge is not None and queries is not None:
            by_ridge = self._trained.ridge_probabilities(self._ridge, queries, ids, unsupervised, unfitted)
        classes = self._trained.predict(unsupervised, unfitted, by_ridge)
        indices, distances = self.search(queries, unsupervised, classes)
        factors = self.edge_factors(classes, indices)
        return indices, distances, factors / factors.max(axis=1, keepdims=True)
