"""Make a map, or add rows to one: neighbours, then the fuzzy graph, then its layout."""

import copy
import dataclasses
from typing import Any

import numpy as np

from umap_ext.data.blocks import Chunked
from umap_ext.data.targets import Targets, check_targets
from umap_ext.graph.fuzzy import FuzzyGraph
from umap_ext.graph.labels.graph import supervised_graph
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.operations import over_all_rows
from umap_ext.graph.vertices import Vertices
from umap_ext.layout.settings import Layout, LayoutSettings
from umap_ext.neighbors.given import check_given, with_new_rows
from umap_ext.neighbors.index import add_rows, build_index
from umap_ext.parameters import Parameters
from umap_ext.pipeline.checkpoint import Checkpoint
from umap_ext.pipeline.fitted import FittedMap, follows_targets, stage_times
from umap_ext.pipeline.layout import by_row, lay_out_graph
from umap_ext.pipeline.settings import (
    check_parameters,
    checked_init,
    disconnection_limit,
    hardware,
    layout_settings,
    options_of_index,
    supervision,
    with_changes,
)
from umap_ext.pipeline.transform import find_neighbors, place_rows, require_metric
from umap_ext.runtime.arrays import Rows
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.seeds import draw_seed
from umap_ext.runtime.warnings import warn
from umap_ext.scale.memory import require_memory_for_rows


def fit(
    rows: Rows | Chunked, y: Any, parameters: Parameters, ensure_all_finite: bool | str = True
) -> FittedMap:
    """Map rows that `check_rows` has passed. They may be unread."""
    check_parameters(parameters, supervised=y is not None)
    watch, count = Stopwatch(bool(parameters.verbose)), rows.shape[0]
    with hardware(parameters):
        with watch.stage("neighbors"):
            require_memory_for_rows(rows, parameters.n_neighbors, int(parameters.n_components))
            settings = layout_settings(
                parameters, draw_seed(parameters.random_state), checked_init(parameters, count)
            )
            targets = None if y is None else check_targets(y, count, parameters.target_metric)
            given = check_given(parameters.precomputed_knn, count, parameters.n_neighbors)
            if parameters.n_neighbors > count:
                warn(f"n_neighbors is {parameters.n_neighbors}, but X has only {count} rows")
            checkpoint = Checkpoint(parameters, ensure_all_finite, rows, targets, settings.seed)
            options = options_of_index(
                parameters, given, ensure_all_finite=ensure_all_finite, random_state=checkpoint.seed
            )
            index = checkpoint.index(lambda: build_index(rows, options))
        vertices, layout = Vertices(index, given), None
        init = settings.init if isinstance(settings.init, str) else settings.init[vertices.first]
        settings = dataclasses.replace(settings, init=init, seed=checkpoint.seed)
        graph, label_model = checkpoint.graph(
            lambda: _graph(vertices, targets, parameters, settings.seed, watch), vertices
        )
        if parameters.transform_mode == "embedding":
            layout = checkpoint.layout(
                lambda: lay_out_graph(
                    graph.edges, vertices.locate, parameters, settings, watch, vertices, label_model
                )
            )
    return _record(vertices, graph, targets, label_model, layout, parameters, settings, watch)


def update(fitted: FittedMap, rows: Rows, y: Any, parameters: Parameters) -> FittedMap:
    """Return a map of the fitted rows and then `rows`."""
    require_metric(fitted)
    check_parameters(parameters, supervised=y is not None)
    watch, count = Stopwatch(bool(parameters.verbose)), len(fitted.original)
    with hardware(parameters):
        with watch.stage("neighbors"):
            targets, given = fitted.targets, fitted.indexed.given
            if targets is None and y is not None:
                targets = check_targets(None, count, parameters.target_metric)
            if targets is not None:
                targets = check_targets(y, rows.shape[0], parameters.target_metric, targets)
            add_rows(index := copy.copy(fitted.index), rows)
            vertices = Vertices(index, given and with_new_rows(given, index))
        settings, layout = layout_settings(parameters, fitted.seed, "auto"), None
        graph, label_model = _graph(vertices, targets, parameters, fitted.seed, watch)
        if parameters.transform_mode == "embedding":
            with watch.stage("init"):
                placed = place_rows(fitted, find_neighbors(fitted, rows, parameters), parameters)
            settings = dataclasses.replace(
                settings, init=np.vstack([fitted.positions, placed])[vertices.first]
            )
            known = int(np.searchsorted(vertices.first, count))
            layout = lay_out_graph(
                graph.edges, vertices.locate, parameters, settings, watch, vertices, label_model, known
            )
    return _record(vertices, graph, targets, label_model, layout, parameters, settings, watch)


def fit_graph(rows: Rows | Chunked, y: Any, parameters: Parameters, finite: bool | str = True) -> FittedMap:
    """Stop before the layout, for a model whose positions come from elsewhere."""
    return fit(rows, y, with_changes(parameters, transform_mode="graph", checkpoint=None), finite)


def _graph(
    vertices: Vertices, targets: Targets | None, parameters: Parameters, seed: int, watch: Stopwatch
) -> tuple[FuzzyGraph, LabelModel | None]:
    with watch.stage("graph"):
        return supervised_graph(
            vertices,
            disconnection_limit(parameters),
            parameters.local_connectivity,
            parameters.set_op_mix_ratio,
            targets,
            supervision(parameters, seed),
        )


def _record(
    vertices: Vertices,
    graph: FuzzyGraph,
    targets: Targets | None,
    label_model: LabelModel | None,
    layout: Layout | None,
    parameters: Parameters,
    settings: LayoutSettings,
    watch: Stopwatch,
) -> FittedMap:
    """Gather the stages' results, which are by vertex, and give them by row."""
    original = vertices.first[vertices.of_row]
    lines = slice(None) if parameters.unique else vertices.of_row
    return FittedMap(
        graph=graph.edges if parameters.unique else over_all_rows(graph.edges, vertices.first, original),
        original=original,
        curve=settings.curve,
        seed=settings.seed,
        layout=layout and by_row(layout, vertices.shown_at),
        targets=targets,
        follows_targets=follows_targets(parameters, label_model),
        vertices=vertices,
        sigmas=graph.sigmas[lines],
        rhos=graph.rhos[lines],
        label_model=label_model and label_model.for_distinct_rows(),
        times=stage_times(watch),
    )
