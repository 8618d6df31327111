"""ParametricUMAP: scikit-learn's interface to a network that is trained on UMAP's graph."""

import dataclasses
import os
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from torch import Tensor

from umap_ext.data.rows import as_dense, check_dense_size, check_rows
from umap_ext.layout.inverse import invert
from umap_ext.neural.base import NetworkEstimator, fitted_attribute
from umap_ext.neural.blocks import by_blocks, rows_at_once
from umap_ext.neural.parametric_umap.encoders import TokenEncoder
from umap_ext.neural.parametric_umap.export import write_onnx
from umap_ext.neural.parametric_umap.fit import FittedParametric, fit_network
from umap_ext.neural.parametric_umap.landmarks import choose_landmarks
from umap_ext.neural.parametric_umap.network import Architecture, MapNetwork, copy_modules
from umap_ext.neural.parametric_umap.parameters import ParametricParameters, architecture, check_all
from umap_ext.neural.parametric_umap.replay import PINNED, ReplayBuffer
from umap_ext.runtime.arrays import Array, Csr, Rows
from umap_ext.storage.archive import State

# The keys in the model file of the record's plain fields, and of the replay buffer's.
KEYS = {"embedding": "embedding_", "graph": "graph_", "recall": "recall_", "next_seed": "_next_seed"}
REPLAY_KEYS = {"rows": "rows", "targets": "targets", "positions": "positions", "keys": "lots"}


class ParametricUMAP(NetworkEstimator[FittedParametric], ParametricParameters):
    """UMAP as a neural network, which places new rows without a neighbour search.

    The network first regresses on `UMAP`'s layout, then is fine-tuned on UMAP's loss. It takes all of
    `UMAP`'s parameters, which shape that graph and layout, and those below. Sizes and training settings that
    are None come from the preset.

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
        Steps of regression on the layout, and steps on UMAP's loss. By default they grow with the rows.
    batch_size : int, optional
    learning_rate : float, optional
        Adam's peak rate. After a warm start, and in `partial_fit`, a tenth or less is used.
    noise : float, optional
        Noise augmentation: training rows move by this share of the distance to a neighbour, which
        helps unseen rows. With targets it decays to 0, which helps the fitted ones. If most rows have
        class labels they also get Gaussian noise, unless this is 0.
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
        Of two tensors: the target, then the network's prediction.
    parametric_reconstruction_loss_weight, landmark_loss_weight : float, default=1.0
    global_correlation_loss_weight : float, default=0.0
        Rewards a correlation between the distances in the data and on the map.
    n_remembered : int, default=2048
        The rows in the replay buffer, for `partial_fit` and for `inverse_transform` without a decoder.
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

    _only_for_fitting = ("reconstruction_validation", "checkpoint")
    _validate_parameters = check_all
    network_: MapNetwork = fitted_attribute("network")
    graph_: Csr = fitted_attribute("graph")
    recall_: float = fitted_attribute("recall")

    def fit(
        self, X: Any, y: Any = None, precomputed_distances: Any = None, landmark_positions: Any = None
    ) -> Self:
        """Train a new network, supervised by `y` if given. Labels are read as by `UMAP.fit`.

        With `metric="precomputed"` the graph comes from `precomputed_distances`. `landmark_positions`
        has a row for each of `X`: the position that it should have, or NaN. After `add_landmarks` this is
        `partial_fit`, as in umap-learn.
        """
        if self._record and self._record.replay.pinned.any():
            return self.partial_fit(X, y, landmark_positions)
        self._validate_parameters()
        rows = check_rows(X)
        if (self.metric == "precomputed") != (precomputed_distances is not None):
            raise ValueError("metric='precomputed' and precomputed_distances go together, with the rows as X")
        if precomputed_distances is not None:
            precomputed_distances = check_rows(precomputed_distances)
            if precomputed_distances.shape != (rows.shape[0],) * 2:
                raise ValueError(f"precomputed_distances must have shape {(rows.shape[0],) * 2}")
        self._keep(fit_network(rows, y, landmark_positions, self, precomputed_distances), X, rows)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, precomputed_distances: Any = None, landmark_positions: Any = None
    ) -> Any:
        """Fit, and return the positions."""
        return self.fit(X, y, precomputed_distances, landmark_positions).embedding_.copy()

    def partial_fit(self, X: Any, y: Any = None, landmark_positions: Any = None) -> Self:
        """Train further on new rows, while the replay buffer holds the map in place. Unfitted, `fit`."""
        if (fitted := self._record) is None:
            return self.fit(X, y, landmark_positions=landmark_positions)
        self._validate_parameters()
        if self.metric == "precomputed":
            raise ValueError("partial_fit must measure new rows against earlier ones, so it needs a metric")
        if not fitted.follows_metric:
            raise ValueError(
                "This map was made from precomputed_knn, whose neighbours are not those of X under "
                f"metric={self.metric!r}, so partial_fit cannot relate new rows to it"
            )
        shapes = [architecture(self, self.n_features_in_, few_labelled) for few_labelled in (False, True)]
        if fitted.network.architecture not in shapes:
            raise ValueError("A parameter that shapes the network has changed since it was made: call fit")
        self._record = fit_network(self._check_new_rows(X), y, landmark_positions, self, previous=fitted)
        return self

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
        rows, fitted = self._check_new_rows(X), self._fitted
        rng = np.random.default_rng(fitted.next_seed)
        rows = rows[choose_landmarks(rows.shape[0], sample_pct, sample_mode, idx, rng)]
        with self._inference():
            positions = fitted.network.predict(rows).astype(np.float32)
        added = ReplayBuffer(rows, None, positions, np.full(len(positions), PINNED))
        self._record = dataclasses.replace(fitted, replay=fitted.replay.concatenate(added))
        if landmark_loss_weight is not None:
            self.landmark_loss_weight = landmark_loss_weight
        return self

    def remove_landmarks(self) -> Self:
        """Forget the rows from `add_landmarks`, so that `fit` trains a new network again."""
        replay = self._fitted.replay
        self._record = dataclasses.replace(self._fitted, replay=replay[np.flatnonzero(~replay.pinned)])
        return self

    def inverse_transform(self, X: Any) -> Any:
        """Predict the rows that points on the map stand for: by the decoder, or from the replay buffer."""
        network, replay, width = self.network_, self._fitted.replay, self.n_features_in_
        points = check_array(X, dtype=[np.float32, np.float64], input_name="X")
        if points.shape[1] != network.n_outputs:
            raise ValueError(f"X has {points.shape[1]} columns, but the map has {network.n_outputs}")
        if sparse.issparse(replay.rows):
            check_dense_size(len(points), width)
        if network.decoder is None and not len(replay):
            raise ValueError("inverse_transform needs parametric_reconstruction=True, or n_remembered > 0")
        with self._inference():
            if network.decoder is not None:
                return by_blocks(network.reconstruct, points, rows_at_once(width))
            points = np.array(points, np.float32, order="C")
            return invert(points, replay.positions, lambda ids: as_dense(replay.rows[ids]), width)

    def attention_weights(self, X: Any) -> Array:
        """Return the attention between the tokens of each row: (rows, blocks, heads, tokens, tokens)."""
        rows, network = self._check_new_rows(X), self.network_
        if not isinstance(encoder := network.encoder, TokenEncoder):
            raise ValueError("Only the encoders 'rnn_attention' and 'transformer' have attention weights")

        def weights(block: Rows) -> Tensor:
            return encoder.attention_weights(network.read(block, raw=False))

        with self._inference():
            return by_blocks(weights, rows, network.rows_at_once(rows))

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write all of `transform` as an ONNX file, from the float32 input "X" to the output "embedding"."""
        write_onnx(self.network_, self.n_features_in_, path)

    to_ONNX = to_onnx  # umap-learn's spelling

    def _to_plain(self) -> State:
        fitted = self._fitted
        state = {key: getattr(fitted, field) for field, key in KEYS.items()} | {
            "_follows_metric": fitted.follows_metric,
            "design": vars(fitted.network.architecture),
            "remembered": {key: getattr(fitted.replay, field) for field, key in REPLAY_KEYS.items()},
        }
        return super()._to_plain() | {"state": state}

    def _from_plain(self, tree: State, code: State) -> FittedParametric:
        state, shape = tree["state"], Architecture(**tree["state"]["design"])

        def build() -> MapNetwork:
            custom = tree["modules"] if "modules" in tree else copy_modules(shape, self.encoder, self.decoder)
            return MapNetwork(shape, custom)

        return FittedParametric(
            network=self._load_network(build, tree),
            history=tree["attributes"]["history_"],
            times=tree["attributes"]["_times"],
            follows_metric=state.get("_follows_metric", True),  # a file of release 0.3 does not say
            replay=ReplayBuffer(**{field: state["remembered"][key] for field, key in REPLAY_KEYS.items()}),
            **{field: state[key] for field, key in KEYS.items()},
        )
