"""Read a command's input, and tell the user what was made of it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from umap_ext.cli.options import DEFAULT_TEXT_MODEL, RunOptions
from umap_ext.cli.results import Annotations
from umap_ext.cli.terminal import say, working
from umap_ext.cli.texts import TextModel
from umap_ext.data.targets import NAMED_TARGETS
from umap_ext.files.dataset import Dataset, read_dataset
from umap_ext.files.errors import errors_naming
from umap_ext.files.labels import holds_quantities, read_labels, read_quantities
from umap_ext.files.names import ColumnNames
from umap_ext.files.options import ColumnOptions, ReadOptions
from umap_ext.files.schema import InputSchema
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.devices import TORCH_ON_CPU, torch_device


class InputFile:
    """An input file. Making one reads it; `embed_texts` is the slow part, so it waits until it is called."""

    def __init__(
        self,
        path: Path,
        reading: ReadOptions,
        columns: ColumnOptions,
        run: RunOptions,
        fitted: InputSchema | None = None,
        **how: bool,
    ) -> None:
        if run.device != "cpu":
            torch_device(run.device)
        if run.text_model is not None and columns.text_column is None:
            raise ValueError("--text-model needs --text-column, which names the texts")
        self.path, self.reading, self.columns = path, reading, columns
        self.run, self.fitted = run, fitted
        with working(f"Reading {path}"):
            self.data: Dataset = read_dataset(path, reading, columns, fitted, **how)
        say(f"Read {len(self.data):,} rows from {path}", *self.data.notes)

    def targets(self, metric: str = "categorical") -> Array | None:
        """Return the labels, or the quantities that `metric` compares."""
        if (name := self.data.roles.get("label_column")) is None:
            return None
        with errors_naming(self.path):
            if metric not in NAMED_TARGETS:
                return read_quantities(self.data.carried, name, self.reading.decimal)
            if holds_quantities(self.data.carried, name):
                raise ValueError(
                    f"Column {name!r} holds quantities, not classes. Colour by it with --color-column, "
                    "or let it shape the map with embed --target-metric l2"
                )
            labels = read_labels(self.data.carried, name, self.columns.unlabelled)
        say(f"Labels: {labels.summary}")
        return labels.values if any(label is not None for label in labels.values) else None

    def annotations(self, targets: Array | None = None) -> Annotations:
        roles, carried, colors = self.data.roles, self.data.carried, targets
        colored = roles.get("color_column", roles.get("label_column"))
        if colored is not None and (targets is None or "color_column" in roles):
            with errors_naming(self.path):
                if holds_quantities(carried, colored):
                    colors = read_quantities(carried, colored, self.reading.decimal)
                else:
                    colors = read_labels(carried, colored, self.columns.unlabelled).values
        # A page is made for sharing, so it holds only what was asked for. It names a row's colour by itself.
        hover = dict.fromkeys([roles.get("text_column"), *roles.values(), *self._hover_columns()])
        coloring = {} if colors is None else {"labels" if colors.dtype == object else "values": colors}
        names = [name for name in hover if name is not None and name != colored]
        return Annotations(self.path.name, carried.columns, coloring, names)

    def _hover_columns(self) -> list[str]:
        carried, needed_by = (
            ColumnNames(list(self.data.carried.columns)),
            "--hover-columns among those that are not features",
        )
        with errors_naming(self.path):
            return [carried.find(name, needed_by) for name in carried.split(self.columns.hover_columns)]

    def embed_texts(self) -> Any:
        """Return the features, making them from the texts if there are any."""
        if self.data.texts is None:
            return self.data.X
        name = self.run.text_model or (self.fitted and self.fitted.text_model) or DEFAULT_TEXT_MODEL
        device = "cpu" if self.run.device == TORCH_ON_CPU else self.run.device
        with working(f"Loading {name}") as shown:
            model = TextModel(name, device, shown)
        fingerprint = self.fitted and self.fitted.text_fingerprint
        if isinstance(fingerprint, np.ndarray) and not model.matches(fingerprint):
            raise ValueError(
                f"{name} is not the text model that the map was fitted with. Name that with --text-model"
            )
        with working("Embedding texts") as shown:
            X = model.embed(self.data.texts, shown, self.run.n_jobs)
        say(f"Embedded the texts with {name}, in {X.shape[1]:,} dimensions")
        schema = replace(self.data.schema, text_model=model.name, text_fingerprint=model.fingerprint())
        self.data = replace(self.data, X=X, texts=None, schema=schema)
        return X


def default_metric(columns: ColumnOptions) -> str:
    return "euclidean" if columns.text_column is None else "cosine"


def check_metric(metric: str) -> None:
    """Refuse an unknown metric now, rather than once the texts are embedded."""
    from umap_ext.distances.choice import choose_encoding
    from umap_ext.distances.table import resolve_metric

    if metric == "precomputed":
        raise ValueError("Texts have no precomputed distances: choose another --metric")
    choose_encoding(np.eye(2, dtype=np.float32), resolve_metric(metric, None), dense=True)
