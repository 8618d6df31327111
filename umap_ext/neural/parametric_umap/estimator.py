"""ParametricUMAP, which connects the graph, the layout and the network."""

import copy
import os
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from umap_ext.data.rows import as_dense, check_dense_size, check_rows, reject_non_finite
from umap_ext.estimators.umap import UMAP
from umap_ext.layout.curve import Curve
from umap_ext.layout.inverse import invert
from umap_ext.neural.blocks import OverflowingRowError, as_tensor, by_blocks, rows_at_once
from umap_ext.neural.parametric_umap.encoders import TokenEncoder
from umap_ext.neural.parametric_umap.export import write_onnx
from umap_ext.neural.parametric_umap.landmarks import (
    PINNED,
    Landmarks,
    Remembered,
    check_landmarks,
    choose_landmarks,
    target_table,
)
from umap_ext.neural.parametric_umap.network import Design, MapNetwork
from umap_ext.neural.parametric_umap.parameters import FEW_ROWS, ParametricOptions
from umap_ext.neural.parametric_umap.sampling import EdgeSampler
from umap_ext.neural.parametric_umap.trainer import Trainer
from umap_ext.neural.training import DivergenceError, History, seeded
from umap_ext.pipeline.fitted import STAGES
from umap_ext.runtime.arrays import Array, Csr, Rows
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.seeds import SEEDS, draw_seed

USUAL_RADIUS = 5  # of a map, in the curve's unit
CLOSEST, FARTHEST = 1e-4, 100  # a trained map's size, over the size that was expected
PLAIN = ("_follows_metric", "embedding_", "graph_", "recall_", "_next_seed")


class ParametricUMAP(ParametricOptions):
    """UMAP as a neural network, which places new rows without a neighbour search.

    The network first copies `UMAP`'s layout, then is trained on UMAP's loss. It takes `UMAP`'s
    parameters for the graph, the labels, the index and the forces, and those below. Sizes and training
    settings that are None come from the preset.

    Parameters
    ----------
    encoder : {"mlp", "rnn_attention", "transformer"} or torch.nn.Module, default="mlp"
        A module is copied, and the copy is trained on the rows as they are, in float32.
    preset : {"default", "published"}, default="default"
        "published" has the sizes of Hodgson et al. (2024), whose attention encoders need a GPU.
    n_layers, width : int, optional
        Hidden layers and their units, or blocks and the width of a token.
    n_tokens, n_heads, feed_forward_width : int, optional
        For attention. With one token, as published, attention has nothing to choose between.
    dense_widths : sequence of int, optional
        The layers between an attention encoder's pooling and its output.
    dropout : float, optional
        After each dense layer.
    n_directions : int, None or "auto", default="auto"
        Wider rows are projected on this many fixed principal directions first. "auto" is 256, or 768
        for up to 4,096 rows of which most have class labels.
    dims : sequence of int, optional
        The shape of a row for your own encoder, such as (1, 28, 28).
    n_warm_steps, n_steps : int, optional
        Steps that copy the layout, and steps on UMAP's loss. By default they grow with the rows.
    batch_size : int, optional
    learning_rate : float, optional
        Adam's peak rate. After a warm start, and in `partial_fit`, a tenth or less is used.
    noise : float, optional
        Training rows are disturbed by this share of the distance to a neighbour, which helps unseen
        rows. With targets it fades to 0, which helps the fitted ones. If most rows have class labels
        they also get noise in every direction, unless this is 0.
    mixed_precision : bool or "auto", default="auto"
        Train in bfloat16. `transform` is always in float32.
    parametric_reconstruction : bool, default=False
        Train a decoder for `inverse_transform`.
    decoder : torch.nn.Module, optional
        Your own, from positions to rows.
    autoencoder_loss : bool, default=False
        Train a decoder, and let its error shape the map too.
    reconstruction_validation : array-like or sparse matrix, optional
        Held-out rows, whose reconstruction loss is recorded as `history_["val_reconstruction"]`.
    parametric_reconstruction_loss_fcn, landmark_loss_fn : callable, optional
        Of two tensors: what is wanted, then what the network gave.
    parametric_reconstruction_loss_weight, landmark_loss_weight : float, default=1.0
    global_correlation_loss_weight : float, default=0.0
        Rewards a correlation between the distances in the data and on the map.
    n_remembered : int, default=2048
        The model keeps this many rows, for `partial_fit` and for `inverse_transform` without a decoder.
    device : str or torch.device, default="cpu"
        "cuda" or "cuda:<number>" builds the graph, trains and transforms on that GPU.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        The network's positions for the rows of the last `fit` or `partial_fit`.
    graph_ : CSR matrix of shape (n_samples, n_samples)
    network_ : torch.nn.Module
        From rows to positions. The trained copies are its `encoder` and `decoder`.
    history_ : dict of lists
        "loss" and its terms over the rounds of training, and "warm_start" for those before.
    recall_ : float
        Of the neighbour search.
    times : dict
        Seconds for `UMAP`'s stages, "warm_start", "training" and "total".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import ParametricUMAP
    >>> X = load_iris().data
    >>> ParametricUMAP(random_state=0).fit(X[::2]).transform(X[1::2]).shape
    (75, 2)
    """

    _only_for_fitting = ("reconstruction_validation",)
    network_: MapNetwork
    embedding_: Array
    graph_: Csr
    recall_: float
    _remembered: Remembered
    _next_seed: int
    _follows_metric: bool = True  # false if `precomputed_knn` was of another metric

    def fit(
        self, X: Any, y: Any = None, precomputed_distances: Any = None, landmark_positions: Any = None
    ) -> Self:
        """Train a new network, guided by `y` if given. Labels are read as by `UMAP.fit`.

        With `metric="precomputed"` the graph comes from `precomputed_distances`. `landmark_positions`
        has a row for each of `X`: the position that it should have, or NaN. After `add_landmarks` this is
        `partial_fit`, as in umap-learn.
        """
        if hasattr(self, "network_") and self._remembered.pinned.any():
            return self.partial_fit(X, y, landmark_positions)
        self._check_parameters()
        rows = check_rows(X)
        if (self.metric == "precomputed") != (precomputed_distances is not None):
            raise ValueError("metric='precomputed' and precomputed_distances go together, with the rows as X")
        if precomputed_distances is not None:
            reject_non_finite(rows)
            precomputed_distances = check_rows(precomputed_distances)
            if precomputed_distances.shape != (rows.shape[0],) * 2:
                raise ValueError(f"precomputed_distances must have shape {(rows.shape[0],) * 2}")
        return self._learn(X, rows, y, landmark_positions, precomputed_distances, afresh=True)

    def fit_transform(
        self, X: Any, y: Any = None, precomputed_distances: Any = None, landmark_positions: Any = None
    ) -> Any:
        """Fit, and return the positions."""
        return self.fit(X, y, precomputed_distances, landmark_positions).embedding_.copy()

    def partial_fit(self, X: Any, y: Any = None, landmark_positions: Any = None) -> Self:
        """Train further on new rows, while the remembered rows hold the map in place. Unfitted, `fit`."""
        if not hasattr(self, "network_"):
            return self.fit(X, y, landmark_positions=landmark_positions)
        self._check_parameters()
        if self.metric == "precomputed":
            raise ValueError("partial_fit must measure new rows against earlier ones, so it needs a metric")
        if not self._follows_metric:
            raise ValueError(
                "This map was made from precomputed_knn, whose neighbours are not those of X under "
                f"metric={self.metric!r}, so partial_fit cannot relate new rows to it"
            )
        if self.network_.design not in [self._design(self.n_features_in_, few) for few in (False, True)]:
            raise ValueError("A parameter that shapes the network has changed since it was made: call fit")
        reject_non_finite(rows := self._check_new_rows(X))
        return self._learn(X, rows, y, landmark_positions, None, afresh=False)

    def add_landmarks(
        self,
        X: Any,
        sample_pct: float = 0.01,
        sample_mode: str = "uniform",
        landmark_loss_weight: float | None = None,
        idx: Any = None,
        reset_optimizer: bool = True,
    ) -> Self:
        """Hold some rows of `X` where they are now. Until `remove_landmarks`, `fit` trains further.

        They are the share `sample_pct` of its rows or, with `sample_mode="predetermined"`, those in `idx`.
        `landmark_loss_weight` sets that parameter. Adam starts anew in every fit, whatever `reset_optimizer`.
        """
        rows = self._check_new_rows(X)
        rng = np.random.default_rng(self._next_seed)
        rows = rows[choose_landmarks(rows.shape[0], sample_pct, sample_mode, idx, rng)]
        with self._inference():
            positions = self.network_.positions_of(rows).astype(np.float32)
        added = Remembered(rows, None, positions, np.full(len(positions), PINNED))
        self._remembered = self._remembered.followed_by(added)
        if landmark_loss_weight is not None:
            self.landmark_loss_weight = landmark_loss_weight
        return self

    def remove_landmarks(self) -> Self:
        """Forget the rows from `add_landmarks`, so that `fit` starts afresh again."""
        check_is_fitted(self, "network_")
        self._remembered = self._remembered[np.flatnonzero(~self._remembered.pinned)]
        return self

    def _learn(self, X: Any, rows: Rows, y: Any, marks: Any, distances: Rows | None, afresh: bool) -> Self:
        watch, count = Stopwatch(bool(self.verbose)), rows.shape[0]
        seed = draw_seed(self.random_state) if afresh else self._next_seed
        rng = np.random.default_rng(seed)
        targets = target_table(y, count, self.target_metric, None if afresh else self._remembered.targets)
        data = Remembered(
            rows, targets, check_landmarks(marks, count, int(self.n_components)), rng.random(count)
        )
        held_out = self._held_out(rows.shape[1])
        changes: dict[str, Any] = {"random_state": seed, "transform_mode": "embedding"}
        with self._torch() as device, seeded(seed, device):
            if afresh:  # a bad encoder is refused before the long work
                network = MapNetwork(self._design(rows.shape[1]), self.encoder, self.decoder)
            else:
                network, data = copy.deepcopy(self.network_).to(device), self._remembered.followed_by(data)
                changes |= {"init": network.positions_of(data.rows), "precomputed_knn": None}
                network.intake.extend(data.rows, len(self._remembered), rng)
            if self.n_warm_steps == 0:
                changes["transform_mode"] = "graph"
            umap = self._umap(**changes).fit(data.rows if distances is None else distances, data.targets)
            if afresh and count <= 2 * FEW_ROWS and self._is_mostly_labelled(umap):
                network = MapNetwork(self._design(rows.shape[1], True), self.encoder, self.decoder)
            history = self._train(network, umap, data, held_out, afresh, rng, device, watch)
            placed = self._place_fitted(network, data.rows, umap._fitted.first_rows, history)
        earlier = {} if afresh else self.history_
        fitted = {
            "network_": network,
            "embedding_": placed[-count:],
            "graph_": umap.graph_ if len(data) == count else umap.graph_[-count:, -count:],
            "recall_": umap.recall_,
            "_follows_metric": umap._fitted.indexed.follow_metric,
            "history_": {name: earlier.get(name, []) + history.get(name, []) for name in earlier | history},
            "_remembered": data.thinned(self.n_remembered, placed),
            "_next_seed": int(rng.integers(SEEDS)),
            "_times": {
                **{name: umap.times[name] for name in STAGES},
                **watch.seconds,
                "total": watch.elapsed,
            },
        }
        if afresh:
            self._keep(X, rows, placed.shape[1], **fitted)
        else:
            self.__dict__.update(fitted)
        return self

    def _train(
        self,
        network: MapNetwork,
        umap: UMAP,
        data: Remembered,
        held_out: Rows | None,
        afresh: bool,
        rng: np.random.Generator,
        device: torch.device,
        watch: Stopwatch,
    ) -> History:
        distinct, curve, blur = umap._fitted.first_rows, Curve(umap._a, umap._b), self._blur(umap)
        warm_steps, steps = self._steps(len(distinct), blur > 0)
        size, guided = self._plan().batch_for(len(distinct)), bool(umap._fitted.supervised_rows.any())
        first_rate, later_rate = self._rates(afresh, warm_steps > 0, guided)
        with watch.stage("warm_start"):
            landmarks = Landmarks.among(data.positions)
            layout = landmarks.bend(umap.embedding_) if warm_steps else None
            if afresh:
                usual, least = (landmarks.positions, USUAL_RADIUS) if layout is None else (layout, 1)
                network.adapt(data.rows, distinct, usual, least * curve.unit, rng)
            sampler = EdgeSampler(umap.graph_, distinct, rng)
            objective = self._objective(curve, guided, device, blur)
            trainer = Trainer(network.to(device), data.rows, sampler, landmarks, objective, held_out)
            history = {}
            if layout is not None:
                settings = self._training("Warm start", first_rate)
                history["warm_start"] = trainer.copy(layout, warm_steps, size, settings)["loss"]
        with watch.stage("training"):
            settings = self._training("Training", later_rate)
            history |= trainer.optimise(steps, size, settings)
        return history

    def _place_fitted(self, network: MapNetwork, rows: Rows, distinct: Array, history: History) -> Array:
        """The losses grow slowly with distance, so a ruined network may still have had a finite one."""
        advice = f"Lower learning_rate, which was {self._plan().learning_rate:g}."
        try:
            placed = network.positions_of(rows)
        except OverflowingRowError as error:
            raise DivergenceError(f"Training diverged: the network overflows. {advice}") from error
        radius = float(network.radius)
        off_centre = np.median(np.abs(placed - network.centre.cpu().numpy()))
        if max([off_centre, *history.get("warm_start", ())]) > FARTHEST * radius:
            raise DivergenceError(f"Training diverged: the rows flew apart. {advice}")
        spread = np.ptp(np.quantile(placed[distinct], [0.02, 0.98], axis=0), axis=0).max()
        if len(distinct) > self.n_neighbors and spread < CLOSEST * radius:
            raise DivergenceError(f"Training diverged: the rows fell on one point. {advice}")
        return placed

    def inverse_transform(self, X: Any) -> Any:
        """Predict the rows that points on the map stand for: by the decoder, or from the remembered rows."""
        check_is_fitted(self, "network_")
        points, known = check_array(X, dtype=[np.float32, np.float64], input_name="X"), self._remembered
        if points.shape[1] != self._n_features_out:
            raise ValueError(f"X has {points.shape[1]} columns, but the map has {self._n_features_out}")
        if sparse.issparse(known.rows):
            check_dense_size(len(points), self.n_features_in_)
        with self._inference():
            if self.network_.decoder is not None:
                return by_blocks(
                    lambda block: self.network_.reconstruct(as_tensor(block, self.network_.device)),
                    points,
                    rows_at_once(self.n_features_in_),
                )
            if not len(known):
                raise ValueError(
                    "inverse_transform needs parametric_reconstruction=True, or n_remembered above 0"
                )
            points = np.array(points, np.float32, order="C")
            return invert(points, known.positions, lambda ids: as_dense(known.rows[ids]), self.n_features_in_)

    def attention_weights(self, X: Any) -> Array:
        """Return what each token of a row pays to each: (rows, blocks, heads, tokens, tokens)."""
        rows, network = self._check_new_rows(X), self.network_
        if not isinstance(encoder := network.encoder, TokenEncoder):
            raise ValueError("Only the encoders 'rnn_attention' and 'transformer' have attention weights")
        with self._inference():

            def weights(block: Rows) -> Tensor:
                return encoder.attention_weights(network.read(block, as_they_are=False))

            flat = by_blocks(lambda block: weights(block).flatten(1), rows, network.rows_at_once(rows))
            return flat.reshape(-1, *weights(rows[:1]).shape[1:])

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write all of `transform` as an ONNX file, from the float32 input "X" to the output "embedding"."""
        check_is_fitted(self, "network_")
        write_onnx(self.network_, self.n_features_in_, path)

    to_ONNX = to_onnx  # umap-learn's spelling

    def _network_state(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in PLAIN}
        return {**plain, "design": vars(self.network_.design), "remembered": vars(self._remembered)}

    def _network_from(self, state: dict[str, Any]) -> MapNetwork:
        state = {"_follows_metric": True} | state  # a file of release 0.3 does not say
        self.__dict__.update(
            {name: state[name] for name in PLAIN}, _remembered=Remembered(**state["remembered"])
        )
        return MapNetwork(Design(**state["design"]), self.encoder, self.decoder)
