"""Read a command's input, and tell the user what was made of it."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from umap_ext.cli.options import DEFAULT_TEXT_MODEL, Input, ScaleOptions
from umap_ext.cli.preprocessing import UNSCALED_METRICS, dominance, fit_preprocessing
from umap_ext.cli.results import Annotations
from umap_ext.cli.terminal import say, working
from umap_ext.cli.texts import TextModel
from umap_ext.data.blocks import is_dask
from umap_ext.data.rows import read_chunks
from umap_ext.data.targets import NAMED_TARGETS
from umap_ext.distances.choice import choose_encoding
from umap_ext.distances.table import metric_info, resolve_metric
from umap_ext.estimators.preprocessing import Preprocessing
from umap_ext.files.contents import Matrix
from umap_ext.files.dataset import read_dataset
from umap_ext.files.errors import errors_naming
from umap_ext.files.labels import holds_quantities, read_labels, read_quantities
from umap_ext.files.names import ColumnNames
from umap_ext.files.schema import InputSchema
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.devices import TORCH_ON_CPU, torch_device
from umap_ext.runtime.progress import Stopwatch


class InputFile:
    """Making one reads the file. Embedding its texts is slow, so that waits until `features` is called."""

    def __init__(
        self,
        source: Input,
        metric: object,
        fitted: InputSchema | None = None,
        as_dask: bool = False,
        scaling: ScaleOptions | None = None,
    ) -> None:
        self.path, self.columns, self.run = source.path, source.columns, source.run
        self.fitted, self.stopwatch = fitted, Stopwatch()
        self.metric, self.scaling = metric, scaling
        if scaling and (as_dask or metric == "precomputed"):
            raise ValueError("--scale and --pca go neither with --scheduler nor with precomputed distances")
        if self.run.device != "cpu":
            torch_device(self.run.device)
        if self.run.text_model is not None and self.columns.text_column is None:
            raise ValueError("--text-model needs --text-column, which names the texts")
        allow_missing = metric_info(metric).allows_nan
        if scaling and scaling.pca and allow_missing:
            raise ValueError(f"--pca takes no missing values, so it does not go with --metric {metric}")
        with working(f"Reading {self.path}"), self.stopwatch.stage("read"):
            self.data = read_dataset(
                self.path, source.reading, self.columns, fitted, allow_missing=allow_missing, as_dask=as_dask
            )
        say(f"Read {len(self.data):,} rows from {self.path}", *self.data.notes)

    def targets(self, metric: str = "categorical", classes: Sequence[object] = ()) -> Array | None:
        """Return the labels, or the quantities that `metric` compares."""
        if (name := self.data.roles.get("label_column")) is None:
            return None
        with errors_naming(self.path):
            if metric not in NAMED_TARGETS:
                return read_quantities(self.data.carried, name)
            if holds_quantities(self.data.carried, name):
                raise ValueError(
                    f"Column {name!r} holds quantities, not classes. Colour by it with --color-column, "
                    "or let it shape the map with embed --target-metric l2"
                )
            labels = read_labels(
                self.data.carried, name, self.columns.unlabelled, self.columns.similar_labels, classes
            )
        say(f"Labels: {labels.summary}")
        return labels.values if any(label is not None for label in labels.values) else None

    def annotations(self, targets: Array | None = None) -> Annotations:
        roles, carried, colors = self.data.roles, self.data.carried, targets
        colored = roles.get("color_column", roles.get("label_column"))
        with errors_naming(self.path):
            if colored is not None and (targets is None or "color_column" in roles):
                if holds_quantities(carried, colored):
                    colors = read_quantities(carried, colored)
                else:
                    similar = self.columns.similar_labels or "keep"  # a legend shows both spellings
                    colors = read_labels(carried, colored, self.columns.unlabelled, similar).values
            needed_by = "--hover-columns among those that are not features"
            asked = ColumnNames(list(carried.columns)).find_all(self.columns.hover_columns, needed_by)
        # A page is made for sharing, so it holds only what was asked for. It names a row's colour by itself.
        hover = dict.fromkeys([roles.get("text_column"), *roles.values(), *asked])
        shown = [name for name in hover if name is not None and name != colored]
        labels, values = (colors, None) if colors is None or colors.dtype == object else (None, colors)
        return Annotations(self.path.name, carried.columns, labels, values, shown, self.path)

    def features(self, width: int | None = None, seed: int = 0) -> Matrix:
        """Return the rows as the model takes them. `width` is that of a fitted model's rows."""
        if self.data.texts is not None:
            with self.stopwatch.stage("texts"):
                self._embed(self.data.texts)
        X, saved = self.data.X, self.fitted and self.fitted.preprocessing
        steps = Preprocessing(**saved) if saved else None
        if (width := steps.width if steps else width) not in (None, X.shape[1]):
            raise ValueError(
                f"{self.path} gives {X.shape[1]:,} features, but the model was fitted on {width:,}. "
                "Choose them with --feature-columns or --id-column"
            )
        rows = X
        if self.scaling or steps:
            with working("Preprocessing"), self.stopwatch.stage("preprocess"), errors_naming(self.path):
                if self.scaling:
                    steps, line = fit_preprocessing(X := read_chunks(X), self.scaling, seed)
                    self.data = replace(
                        self.data, schema=replace(self.data.schema, preprocessing=asdict(steps))
                    )
                    say(line)
                rows = steps.transform(X) if steps else X
        if not (self.fitted or self.columns.text_column or is_dask(X)) and self.metric in UNSCALED_METRICS:
            say(*dominance(X, self.data.schema.columns, steps))
        return rows

    def _embed(self, texts: list[str]) -> None:
        fitted = self.fitted or InputSchema()
        name = self.run.text_model or fitted.text_model or DEFAULT_TEXT_MODEL
        with working(f"Loading {name}") as shown:
            model = TextModel(name, "cpu" if self.run.device == TORCH_ON_CPU else self.run.device, shown)
        if isinstance(fitted.text_fingerprint, np.ndarray) and not model.matches(fitted.text_fingerprint):
            raise ValueError(
                f"{name} is not the text model that the map was fitted with. Name that with --text-model"
            )
        with working("Embedding texts") as shown:
            X = model.embed(texts, shown, self.run.n_jobs)
        say(f"Embedded the texts with {name}, in {X.shape[1]:,} dimensions")
        schema = replace(self.data.schema, text_model=model.name, text_fingerprint=model.fingerprint())
        self.data = replace(self.data, X=X, texts=None, schema=schema)


def choose_metric(source: Input, given: str | None, has_keywords: bool = False) -> str:
    """For texts, refuse a wrong metric now rather than once they are embedded."""
    if given is None:
        return "euclidean" if source.columns.text_column is None else "cosine"
    if source.columns.text_column and not has_keywords:
        if (metric := resolve_metric(given, None)).is_precomputed:
            raise ValueError("Texts have no precomputed distances: choose another --metric")
        choose_encoding(np.eye(2, dtype=np.float32), metric, dense=True)
    return given
