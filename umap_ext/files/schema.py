"""How a file became the rows of a model. It is saved with the model, so that new files are read alike."""

from dataclasses import asdict, dataclass, fields
from typing import Any, Self

import numpy as np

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

    def attach(self, model: Any) -> None:
        model.metadata_ = {"recipe": asdict(self)}
        if self.named and self.columns and len(self.columns) == model.n_features_in_:
            model.feature_names_in_ = np.array(self.columns, object)

    @classmethod
    def detach(cls, model: Any) -> Self:
        """Take the schema from a model. One that was fitted in Python has at most its features' names."""
        names = vars(model).pop("feature_names_in_", None)
        stored = getattr(model, "metadata_", None)
        if isinstance(stored, dict) and isinstance(schema := stored.get("recipe"), dict):
            return cls(**{field.name: schema[field.name] for field in fields(cls) if field.name in schema})
        return cls() if names is None else cls(list(names), named=True)
