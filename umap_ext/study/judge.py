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

INDEX_PARAMETERS = ("n_neighbors", "metric", "metric_kwds", "n_jobs")


@dataclass
class RememberedSearch(ExactBackend):
    """Exact search that has been done before. Unlike `precomputed_knn`, it lists distinct rows."""

    graph: Ids

    def neighbors(self, task: Task, ids: Ids | None = None) -> Ids:
        return self.graph if ids is None else self.graph[ids]


@dataclass
class Judge:
    """Holds the exact graph at one `n_neighbors`, and its maps. Each is made when first needed.

    The reference map has a seed that no fit has. So a fit differs from it by its seed and its
    index, and the baseline by the same seed alone.
    """

    X: Rows
    labels: Array | None
    classifier_sizes: list[int]
    parameters: dict[str, Any]  # those that all fits share
    reference_seed: int
    exact: GeneralizedIndex | None = None
    maps: dict[int, Floats] = field(default_factory=dict)

    def measure(self, model: UMAP) -> Record:
        exact = self._exact_index(model.index_)
        found, truth = model.index_.neighbor_graph, exact.neighbor_graph
        recalls = recall(
            found.indices,
            truth.indices,
            distances=found.distances,
            exact_distances=truth.distances,
            per_row=True,
        )
        reference = self._exact_map(exact, self.reference_seed)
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
        if self.exact is None and isinstance(fitted.backend, ExactBackend):
            self.exact = fitted
        if self.exact is None:
            options = {name: self.parameters[name] for name in INDEX_PARAMETERS if name in self.parameters}
            self.exact = GeneralizedIndex(self.X, nearest_neighbor_backend="exact", random_state=0, **options)
        return self.exact

    def _exact_map(self, exact: GeneralizedIndex, seed: int) -> Floats:
        if seed not in self.maps:
            backend = RememberedSearch(exact.distinct_graph.indices)
            options: dict[str, Any] = self.parameters | {
                "nearest_neighbor_backend": backend,
                "random_state": seed,
            }
            self.maps[seed] = UMAP(**options).fit(self.X).embedding_
        return self.maps[seed]
