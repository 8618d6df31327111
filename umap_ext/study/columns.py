"""The table that a study returns."""

from types import ModuleType
from typing import Any

import numpy as np

from umap_ext.pipeline.fitted import STAGES
from umap_ext.runtime.extras import require

type Table = Any  # a DataFrame; pandas is optional, so it is imported only to make one
type Record = dict[str, Any]  # one of its rows

TIMES = (*STAGES, "total")
MEASURES = ("recall", "procrustes", "procrustes_baseline")
ACCURACY = "knn_accuracy_"  # followed by k
RECALL_BINS = 10


def pandas() -> ModuleType:
    return require("pandas", "study")


def as_table(records: list[Record], classifier_sizes: list[int]) -> Table:
    """Give the same columns, of the same types, however many fits failed."""
    numbers = [*TIMES, *MEASURES, *(f"{ACCURACY}{k}" for k in classifier_sizes)]
    columns = ["setting", "family", "n_neighbors", "repeat", *numbers]
    columns += ["recall_histogram", "backend", "parameters", "error"]
    return pandas().DataFrame(records, columns=columns).astype(dict.fromkeys(numbers, float))


def recall_shares(per_row: Any) -> list[float]:
    """Return the share of rows with recall in [0, 0.1), [0.1, 0.2) ... [0.9, 1]."""
    recalls = np.asarray(per_row, float)
    if recalls.ndim != 1 or not recalls.size or not 0 <= recalls.min() <= recalls.max() <= 1:
        raise ValueError(
            "Expected a recall from 0 to 1 for each row, as from metrics.recall(..., per_row=True)"
        )
    bins = np.minimum((recalls * RECALL_BINS + 1e-6).astype(int), RECALL_BINS - 1)
    return (np.bincount(bins, minlength=RECALL_BINS) / len(bins)).tolist()
