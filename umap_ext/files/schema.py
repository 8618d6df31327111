"""How a file became the rows of a model. It is saved with the model, so that new files are read alike."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

from umap_ext.files.names import ColumnNames, repeated
from umap_ext.files.options import listed
from umap_ext.runtime.arrays import Floats


@dataclass(frozen=True)
class InputSchema:
    columns: list[str] | None = None  # the features, in order; a column of vectors is one
    named: bool = False  # whether those names came from the file, rather than from their places
    table_width: int | None = None
    array: str | None = None
    text_column: str | None = None
    text_model: str | None = None
    text_fingerprint: Floats | None = None
    label_column: str | None = None
    unlabelled: str | None = None
    preprocessing: dict[str, Any] | None = None  # the plain values of --scale and --pca

    def is_among(self, present: list[str]) -> bool:
        return bool(self.named and self.columns) and all(
            map(ColumnNames(present).__contains__, self.columns or ())
        )

    def applies(self, named: bool, width: int) -> bool:
        """Say whether the names of the fitted features mean the same in such a table."""
        return self.columns is not None and named == self.named and (named or width == self.table_width)

    def match(self, present: list[str]) -> list[str]:
        """Return the fitted features, as a new file spells them."""
        names = ColumnNames(present)
        if absent := [name for name in self.columns or () if name not in names]:
            advice = ". If its features are in rows, pass --transpose" * (absent == self.columns)
            raise ValueError(
                f"It lacks features that the model was fitted on: {listed(absent)}. It has {listed(present)}"
                + advice
            )
        if twice := repeated(found := [names.find(name, "the model") for name in self.columns or ()]):
            raise ValueError(
                f"The model has several features like {listed(twice)}, so names cannot be matched"
            )
        return found

    def attach(self, model: Any) -> None:
        model.metadata_ = {"recipe": asdict(self)}
        if (
            self.named
            and self.columns
            and not self.preprocessing
            and len(self.columns) == model.n_features_in_
        ):
            model.feature_names_in_ = np.array(self.columns, object)

    @classmethod
    def detach(cls, model: Any) -> Self:
        """Take the schema from a model. One that was fitted in Python has at most its features' names."""
        names = vars(model).pop("feature_names_in_", None)
        stored = getattr(model, "metadata_", None)
        if isinstance(stored, dict) and isinstance(schema := stored.get("recipe"), dict):
            return cls(**{field.name: schema[field.name] for field in fields(cls) if field.name in schema})
        return cls() if names is None else cls(list(names), named=True)
