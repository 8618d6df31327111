"""The `transform` and `update` commands, which bring new rows to a saved model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import umap_ext
from umap_ext.cli import results
from umap_ext.cli.embedding import save_model, times_text, timing
from umap_ext.cli.loading import InputFile
from umap_ext.cli.options import Input, Outputs
from umap_ext.cli.terminal import say, working
from umap_ext.data.targets import Labels
from umap_ext.files.names import ColumnNames
from umap_ext.files.reading import ARRAY_READERS
from umap_ext.files.schema import InputSchema
from umap_ext.runtime.progress import Stopwatch

if TYPE_CHECKING:
    from umap_ext import UMAP, ParametricUMAP


def transform(model_path: Path, source: Input, outputs: Outputs) -> None:
    if not any(outputs.by_flag().values()):
        raise ValueError("Name something to write, with -o, --html or --plot")
    results.check(outputs, [model_path, *source.paths])
    model, _, file = _open(model_path, source, outputs)
    shown, X = file.annotations(), file.features(model.n_features_in_)
    with working("Transforming"), timing(file.stopwatch, "transform"):
        positions = np.asarray(model.transform(X))
    with file.stopwatch.stage("write"):
        fitted = getattr(model, "embedding_", None) if outputs.plot or outputs.html else None
        results.write(outputs, positions, shown, fitted)
    say(times_text(file.stopwatch.seconds))


def update(model_path: Path, source: Input, outputs: Outputs, new_path: Path | None) -> None:
    if not (any(outputs.by_flag().values()) or new_path):
        raise ValueError(
            f"Name something to write: --save-model (which may be {model_path}), -o, --html or --plot"
        )
    results.check(outputs, [model_path, *source.paths])
    results.check(outputs, source.paths, {"--save-model": new_path})
    model, schema, file = _open(model_path, source, outputs)
    if not hasattr(model, "update") and not isinstance(model, umap_ext.ParametricUMAP):
        raise ValueError(f"A {type(model).__name__} cannot be updated. Use transform, or fit it again")
    roles = file.data.roles
    names = ColumnNames(list(file.data.carried.columns))
    if "label_column" not in roles and schema.label_column and schema.label_column in names:
        roles["label_column"] = names.find(schema.label_column, "the labels")
    y, before = file.targets(model.target_metric, fitted_classes(model)), np.array(model.embedding_)
    shown, X = file.annotations(y), file.features(model.n_features_in_)
    with working("Updating") as model.verbose, timing(file.stopwatch, "update"):
        (model.update if hasattr(model, "update") else model.partial_fit)(X, y)
    earlier, positions = np.split(np.asarray(model.embedding_), [-X.shape[0]])
    if len(earlier) == len(before):
        shift = np.median(np.linalg.norm(earlier - before, axis=1)) / np.ptp(before, axis=0).max()
        say(f"The {len(before):,} earlier rows moved by a median {shift:.1%} of the map's width")
    with file.stopwatch.stage("write"):
        # The model comes last, so that a command that fails can be run again without adding its rows twice.
        results.write(outputs, positions, shown, earlier if len(earlier) else before, joined=len(earlier) > 0)
        save_model(
            model, replace(schema, label_column=schema.label_column or roles.get("label_column")), new_path
        )
    say(times_text(file.stopwatch.seconds))


def fitted_classes(model: UMAP | ParametricUMAP) -> list[object]:
    if isinstance(model, umap_ext.UMAP):
        return targets.classes if isinstance(targets := model._fitted.targets, Labels) else []
    labels = model._fitted.replay.targets
    return (
        []
        if labels is None or labels.ndim > 1
        else [*dict.fromkeys(label for label in labels if label is not None)]
    )


def _open(model_path: Path, source: Input, outputs: Outputs) -> tuple[Any, InputSchema, InputFile]:
    """Load a model of any class, and read the file as its own was read."""
    results.check_copy(outputs, source)
    loading = Stopwatch()
    with working(f"Loading {model_path}"), loading.stage("load"):
        model = umap_ext.load(model_path, device=source.run.device)
        model = model[-1] if hasattr(model, "steps") else model  # `InputFile` does a Pipeline's first step
        model.set_params(n_jobs=source.run.n_jobs)
    if getattr(model, "transform_mode", None) == "graph":
        raise ValueError(f"{model_path} makes graphs, not maps")
    schema, columns = InputSchema.detach(model), source.columns
    if columns.unlabelled is None:
        columns = replace(columns, unlabelled=schema.unlabelled)
    if schema.text_model and not (columns.feature_columns or source.path.suffix.lower() in ARRAY_READERS):
        columns = replace(columns, text_column=columns.text_column or schema.text_column)
    if columns.text_column and not (schema.text_model or source.run.text_model):
        raise ValueError(
            f"{model_path} was not fitted by --text-column. Name its text model with --text-model"
        )
    file = InputFile(replace(source, columns=columns), getattr(model, "metric", None), schema)
    file.stopwatch.seconds = loading.seconds | file.stopwatch.seconds
    results.check_shape(outputs, len(file.data), len(model.get_feature_names_out()))
    return model, schema, file
