"""Pictures of maps and of a study, on matplotlib axes or as a page to explore."""

from umap_ext.plot.attention import attention_histograms, attention_map
from umap_ext.plot.diagnostics import diagnostic
from umap_ext.plot.edges import connectivity
from umap_ext.plot.interactive import InteractiveMap, interactive
from umap_ext.plot.maps import aligned_maps, embedding
from umap_ext.plot.models import points, show
from umap_ext.plot.tradeoffs import procrustes_vs_recall, recall_histogram, recall_vs_time, stage_times

__all__ = [
    "InteractiveMap",
    "aligned_maps",
    "attention_histograms",
    "attention_map",
    "connectivity",
    "diagnostic",
    "embedding",
    "interactive",
    "points",
    "procrustes_vs_recall",
    "recall_histogram",
    "recall_vs_time",
    "show",
    "stage_times",
]
