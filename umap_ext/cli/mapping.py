"""The `embed` and `transform` commands."""

import contextlib
import dataclasses
import difflib
import inspect
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numba.core.event import install_timer

import umap_ext
from umap_ext.cli import results
from umap_ext.cli.loading import InputFile, check_metric, default_metric
from umap_ext.cli.options import MapOptions, Outputs, RunOptions
from umap_ext.cli.terminal import say, working
from umap_ext.files.options import ColumnOptions, ReadOptions
from umap_ext.files.schema import InputSchema
from umap_ext.runtime.extras import require

CONNECT_SECONDS = 10


class Stopwatch:
    """The seconds that each part of a command took."""

    def __init__(self) -> None:
        self.last, self.parts = time.perf_counter(), list[str]()
        self.compiling = 0.0

    def end(self, name: str, detail: str = "") -> None:
        started, self.last = self.last, time.perf_counter()
        self.parts.append(f"{name} {self.last - started:.2f}{detail}")

    def count_compiling(self) -> contextlib.AbstractContextManager[None]:
        return install_timer("numba:compile", lambda seconds: setattr(self, "compiling", seconds))

    def __str__(self) -> str:
        first = f". Of these, {self.compiling:.0f} went to compiling" if self.compiling >= 1 else ""
        return f"Seconds: {', '.join(self.parts)}{first}"


def embed(
    path: Path,
    outputs: Outputs,
    columns: ColumnOptions,
    options: MapOptions,
    reading: ReadOptions,
    run: RunOptions,
    model_path: Path | None,
    scheduler: str | None,
) -> None:
    if not (any(outputs.by_flag().values()) or model_path):
        raise ValueError("Name something to write, with -o, --html, --plot or --save-model")
    if scheduler and columns.text_column:
        raise ValueError("--scheduler maps numbers, so it does not go with --text-column")
    results.check(outputs, [path, columns.metadata], {"--save-model": model_path})
    model = _estimator({"metric": default_metric(columns), **options.parameters()}, run, columns)
    with _cluster(scheduler):
        stopwatch, allow_missing = Stopwatch(), model.metric == "nan_euclidean"
        source = InputFile(path, reading, columns, run, allow_missing=allow_missing, as_dask=bool(scheduler))
        results.check_shape(outputs, len(source.data), model.n_components)
        y = source.targets(getattr(model, "target_metric", "categorical"))
        shown = source.annotations(y)
        X = _features(source, stopwatch)
        with working("Fitting") as model.verbose, stopwatch.count_compiling():
            model.fit(X, y)
    stages = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in model.times.items() if stage != "total")
    stopwatch.end("fit", f" ({stages})")
    if model_path:
        model.verbose = False
        source.data.schema.attach(model)
        model.save(model_path)
        say(f"Saved {model_path}")
    results.write(outputs, np.asarray(model.embedding_), shown)
    stopwatch.end("write")
    index = (
        f", by the {model.index_.backend.name} index" if getattr(model, "index_", None) is not None else ""
    )
    say(str(stopwatch), f"Neighbour recall: {model.recall_:.3f}{index}")


def _features(source: InputFile, stopwatch: Stopwatch) -> Any:
    stopwatch.end("read")
    has_texts, X = source.data.texts is not None, source.embed_texts()
    if has_texts:
        stopwatch.end("texts")
    return X


def _estimator(parameters: dict[str, Any], run: RunOptions, columns: ColumnOptions) -> Any:
    """Return the model to fit, with as much checked as can be without rows."""
    from umap_ext.neighbors.choice import named_backend
    from umap_ext.neighbors.options import index_options

    kind = umap_ext.ParametricUMAP if "encoder" in parameters else umap_ext.UMAP
    known = inspect.signature(kind).parameters
    for name in parameters.keys() - known.keys():
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
        raise ValueError(f"{kind.__name__} has no parameter {name}.{close}")
    if parameters.get("transform_mode") == "graph":
        raise ValueError("The command writes maps, so transform_mode cannot be graph")
    model: Any = kind(**{"device": run.device, "n_jobs": run.n_jobs, **parameters})
    model._check_parameters()
    named_backend(index_options(model))
    if columns.text_column and not parameters.get("metric_kwds"):
        check_metric(model.metric)
    return model


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    client = require("distributed", "dask").Client
    with working(f"Connecting to {address}"):
        connected = client(address, timeout=CONNECT_SECONDS)
    with connected:
        if not connected.nthreads():
            raise ValueError(f"The scheduler at {address} has no workers")
        yield


def transform(
    model_path: Path,
    path: Path,
    outputs: Outputs,
    columns: ColumnOptions,
    reading: ReadOptions,
    run: RunOptions,
) -> None:
    if not any(outputs.by_flag().values()):
        raise ValueError("Name something to write, with -o, --html or --plot")
    results.check(outputs, [model_path, path, columns.metadata])
    stopwatch = Stopwatch()
    with working(f"Loading {model_path}"):
        model = umap_ext.load(model_path, device=run.device).set_params(n_jobs=run.n_jobs)
    if getattr(model, "transform_mode", None) == "graph":
        raise ValueError(f"{model_path} makes graphs, not maps")
    stopwatch.end("load")
    schema = InputSchema.detach(model)
    if schema.text_model and not (
        columns.feature_columns or path.suffix.lower() in (".npy", ".npz", ".h5ad")
    ):
        columns = dataclasses.replace(columns, text_column=columns.text_column or schema.text_column)
    if columns.text_column and not (schema.text_model or run.text_model):
        raise ValueError(
            f"{model_path} was not fitted by --text-column. Name its text model with --text-model"
        )
    allow_missing = getattr(model, "metric", None) == "nan_euclidean"
    source = InputFile(path, reading, columns, run, schema, allow_missing=allow_missing)
    results.check_shape(outputs, len(source.data), len(model.get_feature_names_out()))
    shown, X = source.annotations(), _features(source, stopwatch)
    if X.shape[1] != model.n_features_in_:
        raise ValueError(
            f"{path} gives {X.shape[1]:,} features, but the model was fitted on {model.n_features_in_:,}. "
            "Choose them with --feature-columns or --id-column"
        )
    with working("Placing rows"), stopwatch.count_compiling():
        positions = np.asarray(model.transform(X))
    stopwatch.end("transform")
    results.write(outputs, positions, shown)
    stopwatch.end("write")
    say(str(stopwatch))
