"""Measure, on your own data, what each neighbour index costs and what it does to the map."""

from umap_ext.study.grids import published_grid, short_grid
from umap_ext.study.runner import run
from umap_ext.study.tables import fastest, summarize

__all__ = ["fastest", "published_grid", "run", "short_grid", "summarize"]
