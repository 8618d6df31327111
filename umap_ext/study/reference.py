"""Compare fits with what exact neighbours give."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from umap_ext.estimators.umap import UMAP
from umap_ext.metrics import knn_accuracy, procrustes_distance, recall
from umap_ext.neighbors.backends.base import Task
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.study.columns import ACCURACY, Record, recall_shares


@dataclass
class PrecomputedSearch(ExactBackend):
    """Exact search that has been done before. Unlike `precomputed_knn`, it lists distinct rows."""

    graph: Ids

    def neighbors(self, task: Task, ids: Ids | None = None) -> Ids:
        return self.graph if ids is None else self.graph[ids]


@dataclass
class Reference:
    """Holds the exact graph at one `n_neighbors`, and its maps. Each is made when first needed.

    The reference map has a seed that no fit has. So a fit differs from it by its seed and its
    index, and the baseline by the same seed alone.
    """

    X: Rows
    labels: Array | None
    classifier_sizes: list[int]
    parameters: dict[str, Any]  # those that all fits share
    seed: int
    index: GeneralizedIndex | None = None
    maps: dict[int, Floats] = field(default_factory=dict)

    def compare(self, model: UMAP) -> Record:
        exact = self._exact_index(model.index_)
        (found, distances), (truth, exact_distances) = model.index_.neighbor_graph, exact.neighbor_graph
        recalls = recall(found, truth, distances=distances, exact_distances=exact_distances, per_row=True)
        reference = self._exact_map(exact, self.seed)
        result = {
            **model.times,
            "backend": model.index_.backend.name,
            "recall": float(np.mean(recalls)),
            "recall_histogram": recall_shares(recalls),
            "procrustes": procrustes_distance(reference, model.embedding_),
            "procrustes_baseline": procrustes_distance(reference, self._exact_map(exact, model.random_state)),
        }
        if self.classifier_sizes:
            shares = knn_accuracy(model.embedding_, self.labels, self.classifier_sizes, n_jobs=model.n_jobs)
            result |= {f"{ACCURACY}{k}": share for k, share in shares.items()}
        return result

    def _exact_index(self, fitted: GeneralizedIndex) -> GeneralizedIndex:
        if self.index is None:
            is_exact = isinstance(fitted.backend, ExactBackend)
            self.index = fitted if is_exact else self._fit("exact", self.seed).index_
        return self.index

    def _exact_map(self, exact: GeneralizedIndex, seed: int) -> Floats:
        if seed not in self.maps:
            self._fit(PrecomputedSearch(exact.distinct_graph.indices), seed)
        return self.maps[seed]

    def _fit(self, backend: str | ExactBackend, seed: int) -> UMAP:
        model = UMAP(**self.parameters, nearest_neighbor_backend=backend, random_state=seed).fit(self.X)
        self.maps[seed] = model.embedding_
        return model
