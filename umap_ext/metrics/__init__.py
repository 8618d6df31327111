"""Quality metrics of an embedding, and the recall of an approximate neighbour search."""

from umap_ext.metrics.accuracy import clustering_accuracy, knn_accuracy
from umap_ext.metrics.neighbor_recall import recall
from umap_ext.metrics.procrustes import procrustes_align, procrustes_distance
from umap_ext.metrics.projection import Scores, projection_scores
from umap_ext.metrics.report import Report
from umap_ext.metrics.single import (
    continuity,
    distance_consistency,
    local_procrustes,
    neighborhood_hit,
    pearson_correlation,
    scale_normalized_stress,
    true_neighbors,
    trustworthiness,
)

__all__ = [
    "Report",
    "Scores",
    "clustering_accuracy",
    "continuity",
    "distance_consistency",
    "knn_accuracy",
    "local_procrustes",
    "neighborhood_hit",
    "pearson_correlation",
    "procrustes_align",
    "procrustes_distance",
    "projection_scores",
    "recall",
    "scale_normalized_stress",
    "true_neighbors",
    "trustworthiness",
]
