"""Learn a projection: make its target, choose how to scale the columns, and train a network."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from umap_ext.data.rows import output_dtype
from umap_ext.neighbors.index import build_index
from umap_ext.neighbors.options import IndexOptions
from umap_ext.neural.base import FittedNetwork
from umap_ext.neural.neural_projection.anchored import Anchored
from umap_ext.neural.neural_projection.columns import ColumnRange, scale_columns, suits_scaled_columns
from umap_ext.neural.neural_projection.parameters import (
    ProjectionParameters,
    build_regressor,
    training_settings,
)
from umap_ext.neural.neural_projection.projectors import Projector
from umap_ext.neural.neural_projection.regressors import reject_collapse
from umap_ext.neural.neural_projection.targets import metric_of, positions_from, read_target
from umap_ext.neural.neural_projection.tuning import ANCHORS
from umap_ext.neural.row_network import check_size
from umap_ext.neural.training import seeded
from umap_ext.parameters import Parameters
from umap_ext.pipeline.fit import fit
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.devices import torch_device
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.seeds import draw_seed


@dataclass(frozen=True, eq=False, repr=False)
class FittedProjection(FittedNetwork[Projector]):
    target: Array
    scale: str


def fit_projection(rows: Rows, X: Any, Y: Any, parameters: ProjectionParameters) -> FittedProjection:
    """`X` is `rows` as the user gave them, since the target's estimator may go by their column names."""
    seed, watch = draw_seed(parameters.random_state), Stopwatch(bool(parameters.verbose))
    (source, labels), device = read_target(Y, parameters.projection), torch_device(parameters.device)
    metric, kwds = parameters.metric, parameters.metric_kwds
    if metric is None:
        metric, kwds = metric_of(source)
    if metric == "precomputed" and parameters.scale == "columns":
        raise ValueError("scale='columns' would change precomputed distances")
    if parameters.architecture != "anchored":
        advice = "Make it narrower (a PAT by d_model), or use architecture='anchored'."
        check_size(partial(build_regressor, parameters, rows.shape[1], 2), 500_000_000, advice)
    columns, scaled = ColumnRange.of(rows), parameters.scale == "columns"
    with watch.stage("target"):
        if source is None:
            umap = Parameters(n_components=parameters.n_components or 2, metric=metric, metric_kwds=kwds)
            umap.random_state, umap.n_jobs, umap.device = seed, parameters.n_jobs, parameters.device
            target = fit(scale_columns(rows, columns.factors if scaled else None), labels, umap).positions
        else:
            target = positions_from(source, X if hasattr(X, "columns") else rows, labels, rows.shape[0], seed)
            if parameters.scale == "auto":
                scaled = metric == "euclidean" and suits_scaled_columns(rows, target, columns)
    if parameters.n_components not in (None, dims := target.shape[1]):
        raise ValueError(f"n_components is {parameters.n_components}, but the target has {dims}")
    batch_size, settings = training_settings(parameters)
    network: Projector
    with seeded(seed, device):
        if parameters.architecture == "anchored":
            n_anchors, factors = int(parameters.n_anchors or ANCHORS), columns.factors if scaled else None
            with watch.stage("neighbors"):
                options = IndexOptions(n_anchors + 1, metric, kwds, random_state=seed, n_jobs=None)
                index = build_index(scale_columns(rows, factors), options)
            with watch.stage("training"):
                repeats = index.space.repeats
                network = Anchored(index, factors, len(repeats.first), dims, n_anchors)
                network.set_positions(target)
                history = network.to(device).fit(batch_size, settings)
            embedding = target[repeats.first][repeats.inverse].astype(output_dtype(rows))
        else:
            with watch.stage("training"):
                network = build_regressor(parameters, rows.shape[1], dims)
                network.fit_scaling(columns, scaled, target)
                history = network.to(device).fit(rows, target, batch_size, settings)
                reject_collapse(embedding := network.predict(rows), target, settings)
    times = {"neighbors": 0.0, **watch.seconds, "total": watch.elapsed}
    scale = "columns" if scaled else "uniform"
    return FittedProjection(network.eval(), embedding, history, times, target, scale)
