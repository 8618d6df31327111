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
from umap_ext.cli.loading import Source, check_metric, default_metric
from umap_ext.cli.options import Machine, MapOptions, Outputs
from umap_ext.cli.terminal import say, working
from umap_ext.files.options import Columns, Reading
from umap_ext.files.recipe import Recipe
from umap_ext.runtime.extras import require

CONNECT_SECONDS = 10


class Laps:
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
    columns: Columns,
    options: MapOptions,
    reading: Reading,
    machine: Machine,
    model_path: Path | None,
    scheduler: str | None,
) -> None:
    if not (any(outputs.by_flag().values()) or model_path):
        raise ValueError("Name something to write, with -o, --html, --plot or --save-model")
    if scheduler and columns.text_column:
        raise ValueError("--scheduler maps numbers, so it does not go with --text-column")
    results.check(outputs, [path, columns.metadata], {"--save-model": model_path})
    model = _estimator({"metric": default_metric(columns), **options.parameters()}, machine, columns)
    with _cluster(scheduler):
        laps, allow_missing = Laps(), model.metric == "nan_euclidean"
        source = Source(path, reading, columns, machine, allow_missing=allow_missing, as_dask=bool(scheduler))
        results.check_shape(outputs, len(source.data), model.n_components)
        y = source.targets(getattr(model, "target_metric", "categorical"))
        shown = source.annotations(y)
        X = _features(source, laps)
        with working("Fitting") as model.verbose, laps.count_compiling():
            model.fit(X, y)
    stages = ", ".join(f"{stage} {seconds:.2f}" for stage, seconds in model.times.items() if stage != "total")
    laps.end("fit", f" ({stages})")
    if model_path:
        model.verbose = False
        source.data.recipe.attach(model)
        model.save(model_path)
        say(f"Saved {model_path}")
    results.write(outputs, np.asarray(model.embedding_), shown)
    laps.end("write")
    index = (
        f", by the {model.index_.backend.name} index" if getattr(model, "index_", None) is not None else ""
    )
    say(str(laps), f"Neighbour recall: {model.recall_:.3f}{index}")


def _features(source: Source, laps: Laps) -> Any:
    laps.end("read")
    has_texts, X = source.data.texts is not None, source.embed_texts()
    if has_texts:
        laps.end("texts")
    return X


def _estimator(parameters: dict[str, Any], machine: Machine, columns: Columns) -> Any:
    """Return the model to fit, with as much checked as can be without rows."""
    from umap_ext.neighbors.choice import SearchOptions

    kind = umap_ext.ParametricUMAP if "encoder" in parameters else umap_ext.UMAP
    known = inspect.signature(kind).parameters
    for name in parameters.keys() - known.keys():
        close = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, known, 1))
        raise ValueError(f"{kind.__name__} has no parameter {name}.{close}")
    if parameters.get("transform_mode") == "graph":
        raise ValueError("The command writes maps, so transform_mode cannot be graph")
    model: Any = kind(**{"device": machine.device, "n_jobs": machine.n_jobs, **parameters})
    model._check_parameters()
    search = parameters.keys() & {field.name for field in dataclasses.fields(SearchOptions)}
    SearchOptions(**{name: parameters[name] for name in search}).named_backend()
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
    model_path: Path, path: Path, outputs: Outputs, columns: Columns, reading: Reading, machine: Machine
) -> None:
    if not any(outputs.by_flag().values()):
        raise ValueError("Name something to write, with -o, --html or --plot")
    results.check(outputs, [model_path, path, columns.metadata])
    laps = Laps()
    with working(f"Loading {model_path}"):
        model = umap_ext.load(model_path, device=machine.device).set_params(n_jobs=machine.n_jobs)
    if getattr(model, "transform_mode", None) == "graph":
        raise ValueError(f"{model_path} makes graphs, not maps")
    laps.end("load")
    recipe = Recipe.detach(model)
    if recipe.text_model and not (
        columns.feature_columns or path.suffix.lower() in (".npy", ".npz", ".h5ad")
    ):
        columns = dataclasses.replace(columns, text_column=columns.text_column or recipe.text_column)
    if columns.text_column and not (recipe.text_model or machine.text_model):
        raise ValueError(
            f"{model_path} was not fitted by --text-column. Name its text model with --text-model"
        )
    allow_missing = getattr(model, "metric", None) == "nan_euclidean"
    source = Source(path, reading, columns, machine, recipe, allow_missing=allow_missing)
    results.check_shape(outputs, len(source.data), len(model.get_feature_names_out()))
    shown, X = source.annotations(), _features(source, laps)
    if X.shape[1] != model.n_features_in_:
        raise ValueError(
            f"{path} gives {X.shape[1]:,} features, but the model was fitted on {model.n_features_in_:,}. "
            "Choose them with --feature-columns or --id-column"
        )
    with working("Placing rows"), laps.count_compiling():
        positions = np.asarray(model.transform(X))
    laps.end("transform")
    results.write(outputs, positions, shown)
    laps.end("write")
    say(str(laps))
