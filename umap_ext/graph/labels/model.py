"""What a map keeps of its class labels, to choose the neighbours of fitted rows and of new ones."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from umap_ext.data.lazy import StoredRows
from umap_ext.data.targets import UNLABELLED
from umap_ext.graph.fuzzy import disconnect
from umap_ext.graph.labels.classifier import Classes, Classifier, fit_predict
from umap_ext.graph.labels.ridge import Predictor
from umap_ext.graph.labels.subsets import max_centres, take
from umap_ext.graph.memberships import memberships
from umap_ext.graph.supervision import MAX_PENALTY
from umap_ext.graph.tuning import DISTANCE_PENALTY, EDGE_PENALTY, SEARCH_CONFIDENCE, SEARCH_SHARE
from umap_ext.graph.vertices import Vertices
from umap_ext.neighbors.contract import Neighbors, enforce, nearest_of
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Floats, Ids, Rows
from umap_ext.runtime.devices import use_device
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.threads import for_blocks

QUERY_BLOCK = 512


@dataclass(frozen=True, eq=False, repr=False)
class LabelModel:
    """Supervised neighbours are the nearest once a difference in class counts as distance.

    Fitted rows and new ones go through the same steps, and no row's result depends on its batch.
    """

    index: GeneralizedIndex
    measurable: bool  # whether it can measure any two vertices, or only their neighbour lists are known
    classes: Classes  # of the fitted rows
    weight_ratio: float  # the weight of the labels over that of the data
    limit: float  # the disconnection distance
    seed: int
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

    @property
    def space(self) -> Space | None:
        return self.index.space if self.measurable else None

    def _mismatch(self, classes: Classes, others: Ids) -> Floats:
        """Say how confidently each row differs in class from each fitted row in its line of `others`."""
        codes, confidence = take(self.classes, others)
        return (codes != classes.codes[:, None]) * confidence * classes.confidence[:, None]

    def edge_factors(self, classes: Classes, others: Ids) -> Floats:
        """Return the label penalty on those edges, as factors on their weights."""
        return np.exp(-min(EDGE_PENALTY * self.weight_ratio, MAX_PENALTY) * self._mismatch(classes, others))

    def search(self, rows: StoredRows | None, unsupervised: Neighbors, classes: Classes) -> Neighbors:
        """Penalise the neighbours in other classes, and let rows of the same class overtake them."""
        count, k = unsupervised.indices.shape
        penalty = min(DISTANCE_PENALTY * self.weight_ratio, MAX_PENALTY)
        out, searched = copy.deepcopy(unsupervised), np.empty(count, np.int32)

        def penalise(start: int, stop: int) -> None:
            (indices, distances), own = take(out, slice(start, stop)), take(classes, slice(start, stop))
            linked = distances < np.inf
            mismatch = linked * self._mismatch(own, indices)
            outnumbered = mismatch.mean(axis=1) > SEARCH_SHARE * own.confidence
            searched[start:stop] = np.where(outnumbered, own.codes, UNLABELLED)
            if len(mixed := np.flatnonzero(mismatch.any(axis=1))):
                near = distances[mixed]
                furthest = near.max(axis=1, where=linked[mixed], initial=0)
                sigmas = np.minimum(memberships(near, 1).sigmas, furthest)
                near += penalty * sigmas[:, None] * mismatch[mixed]
                indices[mixed], distances[mixed] = nearest_of(indices[mixed], near, k)

        with use_device("cpu"):  # or a block's digits would depend on the thread that takes it
            for_blocks(penalise, count, 2**16 // k)
        if self.space is not None and rows is not None:
            self._search_classes(self.space, rows, Groups.of(searched, len(self._candidates)), out)
        return out

    @cached_property
    def _candidates(self) -> Groups:
        """The rows that a search of each class scans: a sample, if the class is large."""
        (codes, confidence), space = self.classes, self.index.space
        codes = np.where((confidence >= SEARCH_CONFIDENCE) & ~space.undefined_rows, codes, UNLABELLED)
        sizes = np.bincount(codes + 1)[codes + 1]
        drawn = np.random.default_rng(self.seed).random(len(codes)) * sizes < max_centres(space)
        return Groups.of(np.where(drawn, codes, UNLABELLED), int(self.classes.codes.max()) + 1)

    def _search_classes(self, space: Space, rows: StoredRows, by_class: Groups, lists: Neighbors) -> None:
        candidates, k = self._candidates, lists.indices.shape[1]
        tasks = [
            (code, by_class.members[at : min(at + QUERY_BLOCK, by_class.starts[code + 1])])
            for code in np.flatnonzero((by_class.sizes > 0) & (candidates.sizes > 1))
            for at in range(by_class.starts[code], by_class.starts[code + 1], QUERY_BLOCK)
        ]

        def search(number: int, _: int) -> None:
            code, block = tasks[number]
            ids = candidates.members[candidates.starts[code] : candidates.starts[code + 1]]
            among, queries, wanted = space.subset(ids), rows[block], min(k, len(ids))
            places, far = enforce(among, queries, among.exact(queries, wanted), wanted)
            far[far >= self.limit] = np.inf
            indices, near = take(lists, block)
            near[candidates.labels[indices] == code] = np.nan  # found again, so it goes last
            merged = nearest_of(np.hstack([ids[places], indices]), np.hstack([far, near]), k)
            lists.indices[block], lists.distances[block] = merged

        for_blocks(search, len(tasks), 1)
