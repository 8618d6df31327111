"""The `embed` and `transform` commands."""

import contextlib
import difflib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import setitem
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core.event import install_timer

import umap_ext
from umap_ext.cli import results
from umap_ext.cli.loading import InputFile, choose_metric
from umap_ext.cli.options import Input, MapOptions, Outputs
from umap_ext.cli.terminal import say, working
from umap_ext.files.reading import ARRAY_READERS
from umap_ext.files.schema import InputSchema
from umap_ext.neighbors.choice import named_backend
from umap_ext.neighbors.options import index_options
from umap_ext.runtime.extras import require
from umap_ext.runtime.progress import Stopwatch

if TYPE_CHECKING:
    from umap_ext import UMAP, ParametricUMAP


def embed(
    source: Input, outputs: Outputs, options: MapOptions, model_path: Path | None, scheduler: str | None
) -> None:
    if not (any(outputs.by_flag().values()) or model_path):
        raise ValueError("Name something to write, with -o, --html, --plot or --save-model")
    if scheduler and source.columns.text_column:
        raise ValueError("--scheduler maps numbers, so it does not go with --text-column")
    results.check(outputs, source.paths, {"--save-model": model_path})
    model = _estimator(source, options.parameters())
    with _cluster(scheduler):
        file = InputFile(source, model.metric, as_dask=bool(scheduler))
        results.check_shape(outputs, len(file.data), model.n_components)
        y = file.targets(getattr(model, "target_metric", "categorical"))
        shown, X = file.annotations(y), file.features()
        with working("Fitting") as model.verbose, timing(file.stopwatch, "fit"):
            model.fit(X, y)
    with file.stopwatch.stage("write"):
        if model_path:
            model.verbose = False
            file.data.schema.attach(model)
            model.save(model_path)
            say(f"Saved {model_path}")
        results.write(outputs, np.asarray(model.embedding_), shown)
    index = getattr(model, "index_", None)
    by_index = "" if index is None else f", by the {index.backend.name} index"
    say(times_text(file.stopwatch.seconds, model.times), f"Neighbour recall: {model.recall_:.3f}{by_index}")


@contextlib.contextmanager
def timing(stopwatch: Stopwatch, stage: str) -> Iterator[None]:
    """Time a stage, and also the compiling within it."""
    with (
        stopwatch.stage(stage),
        install_timer("numba:compile", partial(setitem, stopwatch.seconds, "compiling")),
    ):
        yield


def times_text(seconds: Mapping[str, float], of_fit: Mapping[str, float] | None = None) -> str:
    parts = {stage: f"{stage} {taken:.2f}" for stage, taken in seconds.items() if stage != "compiling"}
    if of_fit:
        parts["fit"] += f" ({', '.join(f'{name} {of_fit[name]:.2f}' for name in of_fit if name != 'total')})"
    compiling = seconds.get("compiling", 0)
    first = f". Of these, {compiling:.0f} went to compiling" if compiling >= 1 else ""
    return f"Seconds: {', '.join(parts.values())}{first}"


def _estimator(source: Input, parameters: dict[str, Any]) -> UMAP | ParametricUMAP:
    """Return the model to fit, with as much checked as can be without rows."""
    model = umap_ext.ParametricUMAP() if "encoder" in parameters else umap_ext.UMAP()
    known = model.get_params()
    for name in parameters.keys() - known.keys():
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
        raise ValueError(f"{type(model).__name__} has no parameter {name}.{close}")
    if parameters.get("transform_mode") == "graph":
        raise ValueError("The command writes maps, so transform_mode cannot be graph")
    metric = choose_metric(source, parameters.get("metric"), bool(parameters.get("metric_kwds")))
    model.set_params(
        **{"device": source.run.device, "n_jobs": source.run.n_jobs, **parameters, "metric": metric}
    )
    model._check_parameters()
    named_backend(index_options(model))
    return model


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    client = require("distributed", "dask").Client
    with working(f"Connecting to {address}"):
        connected = client(address, timeout=10)
    with connected:
        if not connected.nthreads():
            raise ValueError(f"The scheduler at {address} has no workers")
        yield


def transform(model_path: Path, source: Input, outputs: Outputs) -> None:
    if not any(outputs.by_flag().values()):
        raise ValueError("Name something to write, with -o, --html or --plot")
    results.check(outputs, [model_path, *source.paths])
    loading = Stopwatch()
    with working(f"Loading {model_path}"), loading.stage("load"):
        model = umap_ext.load(model_path, device=source.run.device).set_params(n_jobs=source.run.n_jobs)
    if getattr(model, "transform_mode", None) == "graph":
        raise ValueError(f"{model_path} makes graphs, not maps")
    schema, columns = InputSchema.detach(model), source.columns
    if schema.text_model and not (columns.feature_columns or source.path.suffix.lower() in ARRAY_READERS):
        columns = replace(columns, text_column=columns.text_column or schema.text_column)
    if columns.text_column and not (schema.text_model or source.run.text_model):
        raise ValueError(
            f"{model_path} was not fitted by --text-column. Name its text model with --text-model"
        )
    file = InputFile(replace(source, columns=columns), getattr(model, "metric", None), schema)
    results.check_shape(outputs, len(file.data), len(model.get_feature_names_out()))
    shown, X = file.annotations(), file.features()
    if X.shape[1] != model.n_features_in_:
        raise ValueError(
            f"{source.path} gives {X.shape[1]:,} features, but the model was fitted on "
            f"{model.n_features_in_:,}. Choose them with --feature-columns or --id-column"
        )
    with working("Transforming"), timing(file.stopwatch, "transform"):
        positions = np.asarray(model.transform(X))
    with file.stopwatch.stage("write"):
        results.write(outputs, positions, shown)
    say(times_text(loading.seconds | file.stopwatch.seconds))
