"""Compare fits with what exact neighbours give."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from umap_ext.estimator import UMAP
from umap_ext.metrics import knn_accuracy, procrustes_distance, recall
from umap_ext.neighbors.backends.exact import ExactBackend
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.runtime.arrays import Array, Floats, Rows
from umap_ext.study.columns import ACCURACY, Record, recall_shares

INDEX_PARAMETERS = ("n_neighbors", "metric", "metric_kwds", "n_jobs")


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
    graph: Neighbors | None = None
    maps: dict[int, Floats] = field(default_factory=dict)

    def measure(self, model: UMAP) -> Record:
        found, exact = model.index_.neighbor_graph, self._exact_graph(model.index_)
        recalls = recall(
            found.indices,
            exact.indices,
            distances=found.distances,
            exact_distances=exact.distances,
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

    def _exact_graph(self, index: GeneralizedIndex) -> Neighbors:
        if self.graph is None:
            if not isinstance(index.backend, ExactBackend):
                options = {
                    name: self.parameters[name] for name in INDEX_PARAMETERS if name in self.parameters
                }
                index = GeneralizedIndex(self.X, nearest_neighbor_backend="exact", random_state=0, **options)
            self.graph = index.neighbor_graph
        return self.graph

    def _exact_map(self, graph: Neighbors, seed: int) -> Floats:
        if seed not in self.maps:
            self.maps[seed] = (
                UMAP(**self.parameters, precomputed_knn=graph, random_state=seed).fit(self.X).embedding_
            )
        return self.maps[seed]
