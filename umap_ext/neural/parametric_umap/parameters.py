"""`ParametricUMAP`'s parameters: their defaults, their checks, and what each part takes from them."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils._param_validation import Interval, Options, StrOptions
from torch import nn

from umap_ext.data.rows import check_rows, reject_non_finite
from umap_ext.estimators.umap import UMAP
from umap_ext.layout.curve import Curve
from umap_ext.neighbors.backends.base import Backend
from umap_ext.neural.base import NetworkEstimator
from umap_ext.neural.parametric_umap.encoders import SIZES, Sizes
from umap_ext.neural.parametric_umap.network import Design
from umap_ext.neural.parametric_umap.trainer import Loss, Objective
from umap_ext.neural.parametric_umap.tuning import (
    GUIDED_RATE,
    LATER_RATE,
    LATER_SHARE,
    OWN_MODULE,
    PLANS,
    Plan,
)
from umap_ext.neural.training import Training
from umap_ext.runtime.arrays import Rows
from umap_ext.runtime.devices import Device

FLAG = ["boolean", Options(Integral, {0, 1})]
POSITIVE = Interval(Real, 0, None, closed="neither")
FACTOR = Interval(Real, 0, 1e6, closed="both")
ENCODERS = tuple(SIZES["default"])
SCALE_FREE_METRICS = ("cosine", "direct_cosine", "correlation", "hellinger")
DIRECTIONS = 256
# Unlabelled rows show a network where each class ends. Without them it needs noise in every direction,
# as a ridge needs its penalty, and the weaker directions too. Many rows make up for both.
BLUR, FEW_ROWS, DIRECTIONS_FOR_FEW = 0.035, 2048, 768
WIDEST_PUBLISHED = 4096  # wider rows are projected under any preset
MAX_WIDTH, MAX_STEPS, MAX_BATCH = 2**14, 10**8, 2**17


def _whole(least: int, most: int) -> list[Any]:
    return [Interval(Integral, least, most, closed="both"), None]


def _has_bfloat16(device: torch.device) -> bool:
    """Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class ParametricOptions(NetworkEstimator):
    """The network's parameters, then those that go to `UMAP`. `ParametricUMAP` documents them."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "encoder": [StrOptions(set(ENCODERS)), nn.Module],
        "preset": [StrOptions(set(SIZES))],
        "n_layers": _whole(1, 256),
        "width": _whole(1, MAX_WIDTH),
        "n_tokens": _whole(1, 1024),
        "n_heads": _whole(1, 256),
        "feed_forward_width": _whole(1, MAX_WIDTH),
        "dense_widths": [tuple, list, None],
        "dropout": [Interval(Real, 0, 1, closed="left"), None],
        "n_directions": [StrOptions({"auto"}), *_whole(1, WIDEST_PUBLISHED)],
        "dims": [tuple, list, None],
        "n_warm_steps": _whole(0, MAX_STEPS),
        "n_steps": _whole(0, MAX_STEPS),
        "batch_size": _whole(2, MAX_BATCH),
        "learning_rate": [POSITIVE, None],
        "noise": [FACTOR, None],
        "mixed_precision": [StrOptions({"auto"}), *FLAG],
        "decoder": [nn.Module, None],
        "parametric_reconstruction": FLAG,
        "parametric_reconstruction_loss_fcn": [callable, None],
        "parametric_reconstruction_loss_weight": [FACTOR],
        "autoencoder_loss": FLAG,
        "reconstruction_validation": ["array-like", "sparse matrix", None],
        "global_correlation_loss_weight": [FACTOR],
        "landmark_loss_fn": [callable, None],
        "landmark_loss_weight": [FACTOR],
        "n_remembered": [Interval(Integral, 0, None, closed="left")],
    }

    def __init__(
        self,
        encoder: str | nn.Module = "mlp",
        *,
        preset: str = "default",
        n_layers: int | None = None,
        width: int | None = None,
        n_tokens: int | None = None,
        n_heads: int | None = None,
        feed_forward_width: int | None = None,
        dense_widths: Sequence[int] | None = None,
        dropout: float | None = None,
        n_directions: int | str | None = "auto",
        dims: Sequence[int] | None = None,
        n_warm_steps: int | None = None,
        n_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        noise: float | None = None,
        mixed_precision: bool | str = "auto",
        decoder: nn.Module | None = None,
        parametric_reconstruction: bool = False,
        parametric_reconstruction_loss_fcn: Loss | None = None,
        parametric_reconstruction_loss_weight: float = 1.0,
        autoencoder_loss: bool = False,
        reconstruction_validation: Any = None,
        global_correlation_loss_weight: float = 0.0,
        landmark_loss_fn: Loss | None = None,
        landmark_loss_weight: float = 1.0,
        n_remembered: int = 2048,
        n_neighbors: int = 15,
        n_components: int = 2,
        metric: Any = "euclidean",
        metric_kwds: dict[str, Any] | None = None,
        min_dist: float = 0.1,
        spread: float = 1.0,
        a: float | None = None,
        b: float | None = None,
        n_epochs: int | None = None,
        init: Any = "auto",
        set_op_mix_ratio: float = 1.0,
        local_connectivity: float = 1.0,
        repulsion_strength: float = 1.0,
        negative_sample_rate: int = 5,
        disconnection_distance: float | None = None,
        target_n_neighbors: int = -1,
        target_metric: Any = "categorical",
        target_metric_kwds: dict[str, Any] | None = None,
        target_weight: float = 0.5,
        precomputed_knn: Any = (None, None, None),
        nearest_neighbor_backend: str | Backend = "auto",
        use_pynndescent: bool | None = None,
        faiss_index_factory_str: str | None = None,
        faiss_kwds: dict[str, Any] | None = None,
        target_recall: float | None = None,
        low_memory: bool = True,
        random_state: Any = None,
        n_jobs: int | None = -1,
        device: Device = "cpu",
        verbose: bool = False,
        tqdm_kwds: dict[str, Any] | None = None,
    ) -> None:
        self.encoder = encoder
        self.preset = preset
        self.n_layers = n_layers
        self.width = width
        self.n_tokens = n_tokens
        self.n_heads = n_heads
        self.feed_forward_width = feed_forward_width
        self.dense_widths = dense_widths
        self.dropout = dropout
        self.n_directions = n_directions
        self.dims = dims
        self.n_warm_steps = n_warm_steps
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.noise = noise
        self.mixed_precision = mixed_precision
        self.decoder = decoder
        self.parametric_reconstruction = parametric_reconstruction
        self.parametric_reconstruction_loss_fcn = parametric_reconstruction_loss_fcn
        self.parametric_reconstruction_loss_weight = parametric_reconstruction_loss_weight
        self.autoencoder_loss = autoencoder_loss
        self.reconstruction_validation = reconstruction_validation
        self.global_correlation_loss_weight = global_correlation_loss_weight
        self.landmark_loss_fn = landmark_loss_fn
        self.landmark_loss_weight = landmark_loss_weight
        self.n_remembered = n_remembered
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.metric = metric
        self.metric_kwds = metric_kwds
        self.min_dist = min_dist
        self.spread = spread
        self.a = a
        self.b = b
        self.n_epochs = n_epochs
        self.init = init
        self.set_op_mix_ratio = set_op_mix_ratio
        self.local_connectivity = local_connectivity
        self.repulsion_strength = repulsion_strength
        self.negative_sample_rate = negative_sample_rate
        self.disconnection_distance = disconnection_distance
        self.target_n_neighbors = target_n_neighbors
        self.target_metric = target_metric
        self.target_metric_kwds = target_metric_kwds
        self.target_weight = target_weight
        self.precomputed_knn = precomputed_knn
        self.nearest_neighbor_backend = nearest_neighbor_backend
        self.use_pynndescent = use_pynndescent
        self.faiss_index_factory_str = faiss_index_factory_str
        self.faiss_kwds = faiss_kwds
        self.target_recall = target_recall
        self.low_memory = low_memory
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose
        self.tqdm_kwds = tqdm_kwds

    def _check_parameters(self) -> None:
        self._validate_params()
        self._umap()._check_parameters()
        for name in "dense_widths", "dims":
            sizes: Any = getattr(self, name) or ()
            if not all(isinstance(size, int | np.integer) and 0 < size <= MAX_WIDTH for size in sizes):
                raise ValueError(f"{name} must hold whole numbers from 1 to {MAX_WIDTH:,}")
        if not isinstance(self.encoder, str) and self._given_sizes():
            raise ValueError(f"{', '.join(self._given_sizes())} can size only a built-in encoder")
        if isinstance(self.encoder, str) and self.dims is not None and len(self.dims) > 1:
            raise ValueError(
                "dims shapes the rows for an encoder of your own; the built-in ones take them flat"
            )
        if self.n_steps == self.n_warm_steps == 0:
            raise ValueError("n_steps and n_warm_steps are both 0, so nothing would be trained")
        if self.reconstruction_validation is not None and not self._decodes():
            raise ValueError("reconstruction_validation needs a decoder: set parametric_reconstruction=True")

    def _decodes(self) -> bool:
        return bool(self.parametric_reconstruction or self.autoencoder_loss or self.decoder is not None)

    def _held_out(self, width: int) -> Rows | None:
        if self.reconstruction_validation is None:
            return None
        try:
            reject_non_finite(rows := check_rows(self.reconstruction_validation))
        except ValueError as error:
            raise ValueError(f"reconstruction_validation is not valid rows: {error}") from error
        if rows.shape[0] < 2 or rows.shape[1] != width:
            raise ValueError(
                f"reconstruction_validation must have 2 or more rows of {width} columns, not {rows.shape}"
            )
        return rows

    def _umap(self, **changes: Any) -> UMAP:
        """Return the model that builds the graph and the layout."""
        shared = [name for name in self._get_param_names() if name not in self._parameter_constraints]
        return UMAP(**{name: getattr(self, name) for name in shared} | changes)

    def _given(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _given_sizes(self) -> dict[str, Any]:
        return self._given(field.name for field in dataclasses.fields(Sizes))

    def _design(self, width: int, few_labelled: bool = False) -> Design:
        name = self.encoder if isinstance(self.encoder, str) else None
        directions = self.n_directions
        if isinstance(directions, str):
            usual = DIRECTIONS_FOR_FEW if few_labelled else DIRECTIONS
            directions = None if self.preset == "published" and width <= WIDEST_PUBLISHED else usual
        return Design(
            n_features=width,
            n_components=int(self.n_components),
            encoder=name,
            sizes=vars(SIZES[self.preset][name]) | self._given_sizes() if name else {},
            n_directions=directions,
            unit_length=self.metric in SCALE_FREE_METRICS,
            dims=None if self.dims is None else tuple(self.dims),
            decodes=self._decodes(),
            decodes_rows=self.decoder is not None or self.parametric_reconstruction_loss_fcn is not None,
        )

    def _plan(self) -> Plan:
        usual = PLANS[self.preset][self.encoder] if isinstance(self.encoder, str) else OWN_MODULE
        return dataclasses.replace(usual, **self._given(("batch_size", "learning_rate", "noise")))

    def _steps(self, count: int, blurred: bool) -> tuple[int, int]:
        """Return the steps of the warm start and of UMAP's loss, for `count` distinct rows."""
        usual = self._plan().steps_for(count, blurred)
        warm = usual if self.n_warm_steps is None else self.n_warm_steps
        later = math.ceil(usual * LATER_SHARE) if warm and not self._reshapes_layout() else usual
        return int(warm), int(later if self.n_steps is None else self.n_steps)

    def _reshapes_layout(self) -> bool:
        return bool(self.autoencoder_loss or self.global_correlation_loss_weight)

    def _rates(self, afresh: bool, warm: bool, guided: bool) -> tuple[float, float]:
        """Return the learning rates of the warm start and of UMAP's loss."""
        peak, first = self._plan().learning_rate, 1.0 if afresh else LATER_RATE
        later = GUIDED_RATE if guided and not self._reshapes_layout() else LATER_RATE
        return first * peak, (later if warm else first) * peak

    def _training(self, name: str, rate: float) -> Training:
        return Training(
            epochs=1,
            learning_rate=rate,
            schedule="one_cycle",
            betas=(0.9, 0.99),
            verbose=bool(self.verbose),
            tqdm_kwds={"desc": name, **(self.tqdm_kwds or {})},
        )

    def _blur(self, umap: UMAP) -> float:
        blurs = self._plan().noise > 0 and self._is_mostly_labelled(umap)
        return BLUR * math.sqrt(min(FEW_ROWS / len(umap.index_), 1)) if blurs else 0.0

    def _is_mostly_labelled(self, umap: UMAP) -> bool:
        """Say whether most rows have a class label that shaped this map."""
        return self.target_metric == "categorical" and bool(umap._fitted.supervised_rows.mean() > 0.5)

    def _objective(self, curve: Curve, guided: bool, device: torch.device, blur: float) -> Objective:
        mixed = self.mixed_precision
        if mixed == "auto":
            built_in = isinstance(self.encoder, str) and self.decoder is None
            mixed = built_in and _has_bfloat16(device)
        return Objective(
            curve=curve,
            repulsion=self.repulsion_strength * self.negative_sample_rate,
            noise=self._plan().noise,
            # Labels make a map wide, and steady noise would then blur the detail inside each class.
            noise_fades=guided,
            blur=blur,
            correlation_weight=self.global_correlation_loss_weight,
            reconstruction_weight=self.parametric_reconstruction_loss_weight,
            reconstruction_loss=self.parametric_reconstruction_loss_fcn,
            autoencoder=bool(self.autoencoder_loss),
            landmark_weight=self.landmark_loss_weight,
            landmark_loss=self.landmark_loss_fn,
            mixed_precision=bool(mixed),
        )
