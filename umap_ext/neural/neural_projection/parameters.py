# ruff: noqa: RUF009  (`umap_parameter` returns a dataclass field)
"""`NeuralProjection`'s parameters, which it documents: their defaults, checks and what they describe."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from umap_ext.data.constraints import (
    ARRAY,
    FLAG,
    POSITIVE,
    Constraint,
    check_fields,
    one_of,
    parameter,
    whole,
)
from umap_ext.neural.base import umap_parameter
from umap_ext.neural.neural_projection.regressors import NNP, PAT, Regressor
from umap_ext.neural.neural_projection.tuning import ANCHORED_TRAINING, WARM_UP_EPOCHS, WEIGHT_DECAY
from umap_ext.neural.training import TrainingSettings
from umap_ext.parameters import MAX_COMPONENTS, MAX_EPOCHS, METRIC, Keywords
from umap_ext.runtime.devices import Device

EH = {"n_heads": (6, 4, 3), "d_k": 256, "d_v": (512, 384, 256), "d_ff": 2048}
PAT_VARIANTS: dict[str, dict[str, Any]] = {
    "eh": EH,
    "pre_eh": {**EH, "d_model": 784},
    "mb": {"n_heads": (5, 4, 3), "d_k": (192, 256, 256), "d_v": 256, "d_ff": (1024, 2048, 1024)},
    "lb": {"n_heads": 4, "d_k": 256, "d_v": (384, 384, 512), "d_ff": (1024, 2048, 2048)},
    "hce": {"n_heads": 6, "d_k": 512, "d_v": 512, "d_ff": 2048},
}
PER_LAYER = ("n_heads", "d_k", "d_v", "d_ff")
# The options that only one family has.
OWN_OPTIONS = {
    "anchored": ("n_anchors",),
    "nnp": ("hidden_sizes",),
    "PAT": (*PER_LAYER, "n_layers", "d_model", "attention_only", "context_size"),
}
# Epochs, batch size and learning rate. Those of NNP and PAT are the published ones.
HYPERPARAMETERS = {"anchored": ANCHORED_TRAINING, "nnp": (100, 32, 1e-3), "PAT": (100, 56, 2.2e-4)}
MAX_LAYERS = 256
MIN_PAT_WIDTH = 4  # a layer norm takes away two of a row's dimensions


@dataclass(repr=False, eq=False)
class ProjectionParameters:
    architecture: str = parameter("anchored", one_of("anchored", "nnp", *PAT_VARIANTS))
    projection: Any = parameter(
        None, Constraint("an estimator with fit_transform", lambda value: hasattr(value, "fit_transform"))
    )
    _: KW_ONLY
    n_components: int | None = parameter(None, whole(1, MAX_COMPONENTS))
    metric: Any = parameter(None, *METRIC)
    metric_kwds: Keywords = umap_parameter("metric_kwds")
    scale: str = parameter("auto", one_of("auto", "columns", "uniform"))
    n_anchors: int | None = parameter(None, whole(1, 256))
    hidden_sizes: Any = parameter(None, ARRAY)
    n_layers: int | None = parameter(None, whole(1, MAX_LAYERS))
    n_heads: Any = parameter(None, whole(1), ARRAY)
    d_k: Any = parameter(None, whole(1), ARRAY)
    d_v: Any = parameter(None, whole(1), ARRAY)
    d_ff: Any = parameter(None, whole(1), ARRAY)
    d_model: int | None = parameter(None, whole(MIN_PAT_WIDTH))
    attention_only: bool = parameter(False, FLAG)
    context_size: int | None = parameter(None, whole(1))
    n_epochs: int | None = parameter(None, whole(0, MAX_EPOCHS))
    batch_size: int | None = parameter(None, whole(1))
    learning_rate: float | None = parameter(None, POSITIVE)
    device: Device = umap_parameter("device")
    random_state: Any = umap_parameter("random_state")
    n_jobs: int | None = umap_parameter("n_jobs")
    verbose: bool = umap_parameter("verbose")


def _family(parameters: ProjectionParameters) -> str:
    return "PAT" if parameters.architecture in PAT_VARIANTS else parameters.architecture


def check_all(parameters: ProjectionParameters) -> None:
    check_fields(parameters)
    for family, names in OWN_OPTIONS.items():
        for name in names:
            if family != _family(parameters) and np.any(getattr(parameters, name)):
                raise ValueError(f"{name} is an option of {family}, not of {parameters.architecture!r}")
    if parameters.attention_only and parameters.d_ff is not None:
        raise ValueError("attention_only=True leaves no feed-forward net for d_ff to size")
    if parameters.n_epochs == 0 and parameters.architecture != "anchored":
        raise ValueError("Only 'anchored' has an untrained form, so n_epochs must be at least 1")
    if parameters.metric_kwds and parameters.metric is None:
        raise ValueError("metric_kwds needs a metric")


def training_settings(parameters: ProjectionParameters) -> tuple[int, TrainingSettings]:
    """Return the batch size too."""
    (epochs, size, rate), verbose = HYPERPARAMETERS[_family(parameters)], bool(parameters.verbose)
    epochs = epochs if parameters.n_epochs is None else parameters.n_epochs
    size, rate = int(parameters.batch_size or size), parameters.learning_rate or rate
    if parameters.architecture == "anchored":
        return size, TrainingSettings(epochs, rate, "one_cycle", weight_decay=WEIGHT_DECAY, verbose=verbose)
    if parameters.architecture == "nnp":
        return size, TrainingSettings(epochs, rate, verbose=verbose)
    # An odd number of half periods, of about 20 epochs as published, ends with the rate at its lowest.
    t_max, warm_up = epochs / (epochs // 40 * 2 + 1), min(WARM_UP_EPOCHS, epochs / 10)
    return size, TrainingSettings(epochs, rate, "cosine", t_max, warm_up, verbose=verbose)


def build_regressor(parameters: ProjectionParameters, width: int, n_outputs: int) -> Regressor:
    """Build NNP or a PAT."""
    if parameters.architecture == "nnp":
        sizes = (600, 240, 600) if parameters.hidden_sizes is None else parameters.hidden_sizes
        return NNP(width, n_outputs, _counts("hidden_sizes", sizes))
    d_model = int(parameters.d_model or PAT_VARIANTS[parameters.architecture].get("d_model", 0)) or None
    if (d_model or width) < MIN_PAT_WIDTH:
        raise ValueError(
            f"A PAT's layer norms leave too little of rows with {width} feature(s). Set d_model, "
            "or use architecture='pre_eh' or 'anchored'."
        )
    return PAT(width, n_outputs, _layers(parameters), d_model, int(parameters.context_size or 8192))


def _layers(parameters: ProjectionParameters) -> list[Any]:
    """Return the heads, d_k, d_v and d_ff of each layer. Further layers repeat the third."""
    given = {name: value for name in PER_LAYER if (value := getattr(parameters, name)) is not None}
    lengths = {len(value) for value in given.values() if np.ndim(value)}
    lengths |= set() if parameters.n_layers is None else {parameters.n_layers}
    if len(lengths) > 1:
        raise ValueError(f"n_layers and the lists for each layer disagree: they give {sorted(lengths)}")
    depth, columns = lengths.pop() if lengths else 3, []
    for name in PER_LAYER:
        sizes = _counts(name, given.get(name, PAT_VARIANTS[parameters.architecture][name]))
        columns.append((sizes + sizes[-1:] * depth)[:depth])
    return [
        [heads, d_k, d_v, None if parameters.attention_only else d_ff]
        for heads, d_k, d_v, d_ff in zip(*columns, strict=True)
    ]


def _counts(name: str, value: Any) -> list[int]:
    sizes = np.atleast_1d(value)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or not 0 < len(sizes) <= MAX_LAYERS or sizes.min() < 1:
        raise ValueError(f"{name} must hold 1 to {MAX_LAYERS} positive whole numbers, not {value!r}")
    return sizes.tolist()
