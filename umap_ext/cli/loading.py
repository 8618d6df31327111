"""Read a command's input, and tell the user what was made of it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from umap_ext.cli.options import DEFAULT_TEXT_MODEL, Machine
from umap_ext.cli.results import Annotations
from umap_ext.cli.terminal import say, working
from umap_ext.data.targets import NAMED_TARGETS
from umap_ext.files.dataset import Dataset, read_dataset
from umap_ext.files.labels import holds_quantities, read_labels, read_quantities
from umap_ext.files.names import Names
from umap_ext.files.options import Columns, Reading
from umap_ext.files.reading import blaming
from umap_ext.files.recipe import Recipe
from umap_ext.files.texts import TextModel
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.devices import TORCH_ON_CPU, torch_device


class Source:
    """An input file. Making one reads it; `embed_texts` is the slow part, so it waits until it is called."""

    def __init__(
        self,
        path: Path,
        reading: Reading,
        columns: Columns,
        machine: Machine,
        fitted: Recipe | None = None,
        **how: bool,
    ) -> None:
        if machine.device != "cpu":
            torch_device(machine.device)
        if machine.text_model is not None and columns.text_column is None:
            raise ValueError("--text-model needs --text-column, which names the texts")
        self.path, self.reading, self.columns = path, reading, columns
        self.machine, self.fitted = machine, fitted
        with working(f"Reading {path}"):
            self.data: Dataset = read_dataset(path, reading, columns, fitted, **how)
        say(f"Read {len(self.data):,} rows from {path}", *self.data.notes)

    def targets(self, metric: str = "categorical") -> Array | None:
        """Return the labels, or the quantities that `metric` compares."""
        if (name := self.data.roles.get("label_column")) is None:
            return None
        with blaming(self.path):
            if metric not in NAMED_TARGETS:
                return read_quantities(self.data.beside, name, self.reading.decimal)
            if holds_quantities(self.data.beside, name):
                raise ValueError(
                    f"Column {name!r} holds quantities, not classes. Colour by it with --color-column, "
                    "or let it shape the map with embed --target-metric l2"
                )
            labels = read_labels(self.data.beside, name, self.columns.unlabelled)
        say(f"Labels: {labels.summary}")
        return labels.values if any(label is not None for label in labels.values) else None

    def annotations(self, targets: Array | None = None) -> Annotations:
        roles, beside, colors = self.data.roles, self.data.beside, targets
        colored = roles.get("color_column", roles.get("label_column"))
        if colored is not None and (targets is None or "color_column" in roles):
            with blaming(self.path):
                if holds_quantities(beside, colored):
                    colors = read_quantities(beside, colored, self.reading.decimal)
                else:
                    colors = read_labels(beside, colored, self.columns.unlabelled).values
        # A page is made for sharing, so it holds only what was asked for. It names a row's colour by itself.
        hover = dict.fromkeys([roles.get("text_column"), *roles.values(), *self._hover_columns()])
        coloring = {} if colors is None else {"labels" if colors.dtype == object else "values": colors}
        names = [name for name in hover if name is not None and name != colored]
        return Annotations(self.path.name, beside.columns, coloring, names)

    def _hover_columns(self) -> list[str]:
        carried, asker = (
            Names(list(self.data.beside.columns)),
            "--hover-columns among those that are not features",
        )
        with blaming(self.path):
            return [carried.find(name, asker) for name in carried.split(self.columns.hover_columns)]

    def embed_texts(self) -> Any:
        """Return the features, making them from the texts if there are any."""
        if self.data.texts is None:
            return self.data.X
        name = self.machine.text_model or (self.fitted and self.fitted.text_model) or DEFAULT_TEXT_MODEL
        device = "cpu" if self.machine.device == TORCH_ON_CPU else self.machine.device
        with working(f"Loading {name}") as shown:
            model = TextModel(name, device, shown)
        fingerprint = self.fitted and self.fitted.text_fingerprint
        if isinstance(fingerprint, np.ndarray) and not model.matches(fingerprint):
            raise ValueError(
                f"{name} is not the text model that the map was fitted with. Name that with --text-model"
            )
        with working("Embedding texts") as shown:
            X = model.embed(self.data.texts, shown, self.machine.n_jobs)
        say(f"Embedded the texts with {name}, in {X.shape[1]:,} dimensions")
        recipe = replace(self.data.recipe, text_model=model.name, text_fingerprint=model.fingerprint())
        self.data = replace(self.data, X=X, texts=None, recipe=recipe)
        return X


def default_metric(columns: Columns) -> str:
    return "euclidean" if columns.text_column is None else "cosine"


def check_metric(metric: str) -> None:
    """Refuse an unknown metric now, rather than once the texts are embedded."""
    from umap_ext.neighbors.spaces.choice import choose_space, resolve_metric

    if metric == "precomputed":
        raise ValueError("Texts have no precomputed distances: choose another --metric")
    choose_space(np.eye(2, dtype=np.float32), resolve_metric(metric, None), 2, True)
