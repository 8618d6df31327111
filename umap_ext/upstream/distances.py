"""umap-learn's distance functions."""

from typing import Any


def named_distance(name: str) -> Any:
    from umap.distances import named_distances

    return named_distances[name]
