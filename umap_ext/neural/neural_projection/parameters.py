"""NeuralProjection's parameters: their defaults, their checks, and the networks that they describe."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from umap_ext.neural.base import NetworkEstimator
from umap_ext.neural.neural_projection.regressors import NNP, PAT, Regressor
from umap_ext.neural.parametric_umap.parameters import FLAG, POSITIVE
from umap_ext.neural.row_network import count_weights
from umap_ext.neural.training import Training
from umap_ext.parameters import MAX_COMPONENTS, MAX_EPOCHS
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
USUAL_ANCHORS, USUAL_HIDDEN_SIZES, USUAL_LAYERS, USUAL_CONTEXT = 16, (600, 240, 600), 3, 8192
MAX_ANCHORS, MAX_LAYERS, MAX_WEIGHTS = 256, 256, 500_000_000
NARROWEST_PAT = 4  # a layer norm takes away two of a row's dimensions
COSINE_HALF_PERIOD, WARM_UP_EPOCHS = 20, 2


class Recipe(NamedTuple):
    epochs: int
    batch_size: int
    learning_rate: float


RECIPES = {"anchored": Recipe(20, 128, 1e-2), "nnp": Recipe(100, 32, 1e-3), "PAT": Recipe(100, 56, 2.2e-4)}
COUNT = Interval(Integral, 1, None, closed="left")


class ProjectionOptions(NetworkEstimator):
    """`NeuralProjection` documents these."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "architecture": [StrOptions({"anchored", "nnp", *PAT_VARIANTS})],
        "projection": [HasMethods(["fit_transform"]), None],
        "n_components": [Interval(Integral, 1, MAX_COMPONENTS, closed="both"), None],
        "metric": [str, callable, None],
        "metric_kwds": [Mapping, None],
        "scale": [StrOptions({"auto", "columns", "uniform"})],
        "n_anchors": [Interval(Integral, 1, MAX_ANCHORS, closed="both"), None],
        "hidden_sizes": ["array-like", None],
        "n_layers": [Interval(Integral, 1, MAX_LAYERS, closed="both"), None],
        **{name: [COUNT, "array-like", None] for name in PER_LAYER},
        "d_model": [Interval(Integral, NARROWEST_PAT, None, closed="left"), None],
        "attention_only": FLAG,
        "context_size": [COUNT, None],
        "n_epochs": [Interval(Integral, 0, MAX_EPOCHS, closed="both"), None],
        "batch_size": [COUNT, None],
        "learning_rate": [POSITIVE, None],
        "device": [str, torch.device],
        "random_state": ["random_state", np.random.Generator],
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        architecture: str = "anchored",
        projection: Any = None,
        *,
        n_components: int | None = None,
        metric: Any = None,
        metric_kwds: dict[str, Any] | None = None,
        scale: str = "auto",
        n_anchors: int | None = None,
        hidden_sizes: Any = None,
        n_layers: int | None = None,
        n_heads: Any = None,
        d_k: Any = None,
        d_v: Any = None,
        d_ff: Any = None,
        d_model: int | None = None,
        attention_only: bool = False,
        context_size: int | None = None,
        n_epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        device: Device = "cpu",
        random_state: Any = None,
        n_jobs: int | None = -1,
        verbose: bool = False,
    ) -> None:
        self.architecture, self.projection, self.n_components = architecture, projection, n_components
        self.metric, self.metric_kwds, self.scale = metric, metric_kwds, scale
        self.n_anchors, self.hidden_sizes = n_anchors, hidden_sizes
        self.n_layers, self.n_heads, self.d_k, self.d_v, self.d_ff = n_layers, n_heads, d_k, d_v, d_ff
        self.d_model, self.attention_only, self.context_size = d_model, attention_only, context_size
        self.n_epochs, self.batch_size, self.learning_rate = n_epochs, batch_size, learning_rate
        self.device, self.random_state, self.n_jobs, self.verbose = device, random_state, n_jobs, verbose

    @property
    def _family(self) -> str:
        return "PAT" if self.architecture in PAT_VARIANTS else self.architecture

    def _check_parameters(self) -> None:
        self._validate_params()
        for family, names in OWN_OPTIONS.items():
            for name in names:
                if family != self._family and np.any(getattr(self, name)):
                    raise ValueError(f"{name} is an option of {family}, not of {self.architecture!r}")
        if self.attention_only and self.d_ff is not None:
            raise ValueError("attention_only=True leaves no feed-forward net for d_ff to size")
        if self.n_epochs == 0 and self._family != "anchored":
            raise ValueError("Only 'anchored' has an untrained form, so n_epochs must be at least 1")
        if self.metric_kwds and self.metric is None:
            raise ValueError("metric_kwds needs a metric")

    def _training(self) -> tuple[int, Training]:
        """Return the batch size, and the rest of the recipe."""
        usual, verbose = RECIPES[self._family], bool(self.verbose)
        epochs = usual.epochs if self.n_epochs is None else self.n_epochs
        size, rate = int(self.batch_size or usual.batch_size), self.learning_rate or usual.learning_rate
        if self._family == "anchored":
            return size, Training(epochs, rate, "one_cycle", weight_decay=0.1, verbose=verbose)
        if self._family == "nnp":
            return size, Training(epochs, rate, verbose=verbose)
        # An odd number of half periods ends with the rate at its lowest, as the published 100 epochs do.
        t_max = epochs / (epochs // (2 * COSINE_HALF_PERIOD) * 2 + 1)
        warm_up = min(WARM_UP_EPOCHS, epochs / 10)
        return size, Training(epochs, rate, "cosine", t_max, warm_up_epochs=warm_up, verbose=verbose)

    def _regressor(self, width: int, n_outputs: int) -> Regressor:
        """Build NNP or a PAT."""
        if self._family == "nnp":
            sizes = USUAL_HIDDEN_SIZES if self.hidden_sizes is None else self.hidden_sizes
            return NNP(width, n_outputs, _counts("hidden_sizes", sizes))
        d_model = int(self.d_model or PAT_VARIANTS[self.architecture].get("d_model", 0)) or None
        if (d_model or width) < NARROWEST_PAT:
            raise ValueError(
                f"A PAT's layer norms leave too little of rows with {width} feature(s). Set d_model, "
                "or use architecture='pre_eh' or 'anchored'."
            )
        return PAT(width, n_outputs, self._layers(), d_model, int(self.context_size or USUAL_CONTEXT))

    def _check_size(self, width: int) -> None:
        if (count := count_weights(lambda: self._regressor(width, 2))) > MAX_WEIGHTS:
            raise ValueError(
                f"For {width:,} features this network has {count:,} weights; the limit is {MAX_WEIGHTS:,}. "
                "Make it narrower (a PAT by d_model), or use architecture='anchored'."
            )

    def _layers(self) -> list[Any]:
        """Return the heads, d_k, d_v and d_ff of each layer. Further layers repeat the third."""
        given = {name: value for name in PER_LAYER if (value := getattr(self, name)) is not None}
        lengths = {len(value) for value in given.values() if np.ndim(value)}
        lengths |= set() if self.n_layers is None else {self.n_layers}
        if len(lengths) > 1:
            raise ValueError(f"n_layers and the lists for each layer disagree: they give {sorted(lengths)}")
        depth, columns = lengths.pop() if lengths else USUAL_LAYERS, []
        for name in PER_LAYER:
            sizes = _counts(name, given.get(name, PAT_VARIANTS[self.architecture][name]))
            columns.append((sizes + sizes[-1:] * depth)[:depth])
        return [
            [heads, d_k, d_v, None if self.attention_only else d_ff]
            for heads, d_k, d_v, d_ff in zip(*columns, strict=True)
        ]


def _counts(name: str, value: Any) -> list[int]:
    sizes = np.atleast_1d(value)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iu" or not 0 < len(sizes) <= MAX_LAYERS or sizes.min() < 1:
        raise ValueError(f"{name} must hold 1 to {MAX_LAYERS} positive whole numbers, not {value!r}")
    return sizes.tolist()
