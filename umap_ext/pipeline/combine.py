"""The operators *, + and - on fitted models."""

from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from umap_ext.graph.labels.screening import supervised_rows
from umap_ext.graph.operations import RowGraph, combine, over_all_rows
from umap_ext.runtime.progress import Stopwatch

if TYPE_CHECKING:
    from umap_ext.estimators.umap import UMAP

# A combined model has a graph but no rows, which these options need.
WITHOUT_ROWS = {
    "densmap": False,
    "output_dens": False,
    "umato": False,
    "unique": False,
    "transform_mode": "embedding",
    "checkpoint": None,
}


def combine_models(one: UMAP, other: UMAP, operator: str) -> UMAP:
    left, right = _row_graph(one), _row_graph(other)
    if len(left.original) != len(right.original):
        raise ValueError(
            f"Only models of the same rows combine, not of {len(left.original)} and {len(right.original)}"
        )
    model = clone(one).set_params(n_components=min(one.n_components, other.n_components), **WITHOUT_ROWS)
    watch = Stopwatch(bool(one.verbose))
    with one._hardware():
        with watch.stage("graph"):
            combined = combine(left, right, operator)
            first, shown_at = np.unique(combined.original, return_inverse=True)
        settings = model._layout_settings(one._seed, None)
        layout = model._lay_out(combined.edges[first][:, first], None, settings, watch)
    model.graph_, model._original = combined.edges, combined.original
    model._targets = np.where(supervised_rows(one) | supervised_rows(other), 0.0, np.nan)[:, None]
    model._keep_layout(layout, shown_at, settings, watch)
    return model


def _row_graph(model: UMAP) -> RowGraph:
    check_is_fitted(model, "graph_")
    if model.graph_.shape[0] == len(model._original):
        return RowGraph(model.graph_, model._original)
    return RowGraph(over_all_rows(model.graph_, model._unique_index_, model._original), model._original)
