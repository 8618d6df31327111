"""The intersection, union and difference of two maps of the same rows."""

import numpy as np

from umap_ext.graph.operations import RowGraph, combine
from umap_ext.parameters import Parameters
from umap_ext.pipeline.fitted import FittedMap, stage_times
from umap_ext.pipeline.layout import by_row, lay_out_graph
from umap_ext.pipeline.settings import check_parameters, hardware, layout_settings
from umap_ext.runtime.progress import Stopwatch

# A combined map has a graph but no rows, which these parameters need.
WITHOUT_ROWS = {
    "densmap": False,
    "output_dens": False,
    "umato": False,
    "unique": False,
    "transform_mode": "embedding",
    "checkpoint": None,
}


def combine_maps(one: FittedMap, other: FittedMap, operator: str, parameters: Parameters) -> FittedMap:
    """`operator` is "*", "+" or "-", and `parameters` have the values in WITHOUT_ROWS."""
    if len(one.original) != len(other.original):
        raise ValueError(
            f"Only models of the same rows combine, not of {len(one.original)} and {len(other.original)}"
        )
    check_parameters(parameters)
    watch = Stopwatch(bool(parameters.verbose))
    settings = layout_settings(
        parameters, one.seed, parameters.init if isinstance(parameters.init, str) else "auto"
    )
    with hardware(parameters):
        with watch.stage("graph"):
            left, right = (RowGraph(side.row_graph, side.original) for side in (one, other))
            combined = combine(left, right, operator)
            first, vertex_of_row = np.unique(combined.original, return_inverse=True)
        layout = lay_out_graph(combined.edges[first][:, first], None, parameters, settings, watch)
    return FittedMap(
        graph=combined.edges,
        original=combined.original,
        curve=settings.curve,
        seed=one.seed,
        layout=by_row(layout, vertex_of_row),
        # It matters only which rows had one.
        targets=np.where(one.supervised_rows | other.supervised_rows, 0.0, np.nan)[:, None],
        follows_targets=True,
        times=stage_times(watch),
    )
