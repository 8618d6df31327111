"""The `embed` command."""

import contextlib
import difflib
from collections.abc import Iterator, Mapping
from functools import partial
from operator import setitem
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numba.core.event import install_timer

import umap_ext
from umap_ext.cli import results
from umap_ext.cli.loading import InputFile, choose_metric
from umap_ext.cli.options import Input, MapOptions, Outputs, ScaleOptions
from umap_ext.cli.terminal import say, working
from umap_ext.files.schema import InputSchema
from umap_ext.neighbors.choice import named_backend
from umap_ext.neighbors.options import index_options
from umap_ext.runtime.extras import require
from umap_ext.runtime.progress import Stopwatch

if TYPE_CHECKING:
    from umap_ext import UMAP, ParametricUMAP


def embed(
    source: Input,
    outputs: Outputs,
    options: MapOptions,
    scaling: ScaleOptions,
    model_path: Path | None,
    scheduler: str | None,
) -> None:
    if not (any(outputs.by_flag().values()) or model_path):
        raise ValueError("Name something to write, with -o, --html, --plot or --save-model")
    if scheduler and source.columns.text_column:
        raise ValueError("--scheduler maps numbers, so it does not go with --text-column")
    results.check(outputs, source.paths, {"--save-model": model_path})
    results.check_copy(outputs, source)
    model = _estimator(source, options.parameters())
    with _cluster(scheduler):
        file = InputFile(source, model.metric, as_dask=bool(scheduler), scaling=scaling)
        results.check_shape(outputs, len(file.data), model.n_components)
        y = file.targets(getattr(model, "target_metric", "categorical"))
        shown, X = file.annotations(y), file.features(seed=options.random_state or 0)
        with working("Fitting") as model.verbose, timing(file.stopwatch, "fit"):
            model.fit(X, y)
    with file.stopwatch.stage("write"):
        save_model(model, file.data.schema, model_path)
        results.write(outputs, np.asarray(model.embedding_), shown)
    index = getattr(model, "index_", None)
    by_index = "" if index is None else f", by the {index.backend.name} index"
    say(times_text(file.stopwatch.seconds, model.times), f"Neighbour recall: {model.recall_:.3f}{by_index}")


def save_model(model: UMAP | ParametricUMAP, schema: InputSchema, path: Path | None) -> None:
    if path:
        model.verbose = False
        schema.attach(model)
        model.save(path)
        say(f"Saved {path}")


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
    model._validate_parameters()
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
