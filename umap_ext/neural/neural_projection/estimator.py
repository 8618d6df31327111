"""NeuralProjection, which learns any projection from a sample."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch

from umap_ext.data.rows import check_rows, reject_non_finite
from umap_ext.estimators.umap import UMAP
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.state import index_from_file, index_to_file
from umap_ext.neural.blocks import row_groups
from umap_ext.neural.layers.scaling import column_range, stretch, unit_factors
from umap_ext.neural.neural_projection.anchored import Anchored
from umap_ext.neural.neural_projection.parameters import USUAL_ANCHORS, ProjectionOptions
from umap_ext.neural.neural_projection.projectors import (
    Attention,
    Projector,
    attention_matrix,
    check_number,
    check_row_numbers,
)
from umap_ext.neural.neural_projection.regressors import NNP, PAT, Regressor, reject_collapse
from umap_ext.neural.neural_projection.targets import (
    metric_of,
    positions_from,
    read_target,
    suits_scaled_columns,
)
from umap_ext.neural.training import seeded
from umap_ext.runtime.arrays import Array, Rows
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.seeds import draw_seed
from umap_ext.storage.checks import is_plain, shaped

NETWORKS = {"anchored": Anchored, "nnp": NNP, "pat": PAT}


class NeuralProjection(ProjectionOptions):
    """Learn a projection, such as t-SNE, from a sample, and apply it to unseen rows.

    Parameters
    ----------
    architecture : {"anchored", "nnp", "eh", "pre_eh", "mb", "lb", "hce"}, default="anchored"
        With "anchored" a row attends to its nearest training rows. "nnp" is a dense network. The rest
        are variants of PAT, in which the rows of a batch attend to each other, so that a row's
        position depends on its batch.
    projection : estimator, optional
        Its `fit_transform` makes the target. With neither this nor `Y`, the target is our `UMAP`.
    n_components : int, optional
        For that `UMAP`; by default 2.
    metric : str or callable, optional
        For that `UMAP`, and for finding anchors. By default the target estimator's, or else Euclidean.
    metric_kwds : dict, optional
    scale : {"auto", "columns", "uniform"}, default="auto"
        "columns" gives each column a range of 1, and "uniform" keeps their proportions. "auto" takes
        "columns" if the neighbours that it gives lie clearly closer together in the target.
    n_anchors : int, optional
        For "anchored"; by default 16.
    hidden_sizes : sequence of int, optional
        For "nnp"; by default (600, 240, 600).
    n_layers : int, optional
        For a PAT; by default 3.
    n_heads, d_k, d_v, d_ff : int or sequence of int, optional
        For a PAT: one number, or one for each layer. `d_k` and `d_v` are the widths of one head.
    d_model : int, optional
        For a PAT: a linear layer first brings rows to this width. It is 784 in "pre_eh".
    attention_only : bool, default=False
        For a PAT: leave out the feed-forward nets, so that the last W^O projects.
    context_size : int, optional
        For a PAT: the most rows that attend to each other in `transform`; by default 8,192.
    n_epochs, batch_size, learning_rate : optional
        By default the published values. `n_epochs=0` leaves "anchored" untrained.
    device : str or torch.device, default="cpu"
        "cuda" or "cuda:<number>" runs the network on that GPU.
    random_state : int, RandomState or Generator, optional
        It also seeds a target estimator that has no seed.
    n_jobs : int, default=-1
    verbose : bool, default=False

    Attributes
    ----------
    target_ : ndarray of shape (n_samples, n_components)
        The projection that was learned.
    embedding_ : ndarray of shape (n_samples, n_components)
        Where `transform` puts the training rows.
    scale_ : "columns" or "uniform"
    network_ : torch.nn.Module
    history_ : dict
        "loss" holds each epoch's mean.
    times : dict
        Seconds for "target", "neighbors", "training" and "total".

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.decomposition import PCA
    >>> from umap_ext import NeuralProjection
    >>> X = load_iris().data
    >>> model = NeuralProjection(projection=PCA(2), random_state=0).fit(X[::2])
    >>> model.transform(X[1::2]).shape
    (75, 2)
    """

    _only_for_fitting = ("projection",)
    network_: Projector
    target_: Array
    embedding_: Array
    scale_: str

    def fit(self, X: Any, Y: Any = None, *, y: Any = None) -> Self:
        """Learn to map `X` to `Y`: a table of positions, or an estimator that makes one.

        An estimator that is fitted already is not fitted again. A `Y` of one dimension holds labels,
        as in a pipeline, and is passed on to the estimator that makes the target. `y` is
        scikit-learn's name for `Y`.
        """
        if Y is not None and y is not None:
            raise ValueError("y is another name for Y: give only one of them")
        self._check_parameters()
        rows, seed, watch = check_rows(X), draw_seed(self.random_state), Stopwatch(bool(self.verbose))
        source, labels = read_target(y if Y is None else Y, self.projection)
        metric = metric_of(source) if self.metric is None else (self.metric, self.metric_kwds)
        if metric[0] == "precomputed" and self.scale == "columns":
            raise ValueError("scale='columns' would change precomputed distances")
        with self._torch() as device:
            if self._family != "anchored":
                self._check_size(rows.shape[1])
            low, high = column_range(rows)
            with watch.stage("target"):
                if source is None:
                    target, scale = self._own_umap(rows, labels, low, high, metric, seed)
                else:
                    table = X if hasattr(X, "columns") else rows  # the estimator may go by column names
                    target, scale = positions_from(source, table, labels, rows.shape[0], seed), self.scale
                    if scale == "auto":
                        suits = metric[0] == "euclidean" and suits_scaled_columns(rows, target, low, high)
                        scale = "columns" if suits else "uniform"
            if self.n_components not in (None, target.shape[1]):
                raise ValueError(f"n_components is {self.n_components}, but the target has {target.shape[1]}")
            with seeded(seed, device):
                if self._family == "anchored":
                    factors = unit_factors(low, high) if scale == "columns" else None
                    fitted = self._fit_anchored(rows, target, factors, metric, seed, device, watch)
                else:
                    with watch.stage("training"):
                        network = self._regressor(rows.shape[1], target.shape[1])
                        network.adapt(low, high, scale == "columns", target)
                        fitted = self._fit_regressor(network.to(device), rows, target)
        times = {"neighbors": 0.0, **watch.seconds, "total": watch.elapsed}
        self._keep(X, rows, target.shape[1], target_=target, scale_=scale, _times=times, **fitted)
        return self

    def fit_transform(self, X: Any, Y: Any = None, *, y: Any = None) -> Any:
        """Fit, and return the positions of the training rows."""
        return self.fit(X, Y, y=y).embedding_.copy()

    def _own_umap(
        self, rows: Rows, labels: Any, low: Array, high: Array, metric: tuple[Any, Any], seed: int
    ) -> tuple[Array, str]:
        scale = "columns" if self.scale == "columns" else "uniform"
        umap = UMAP(n_components=self.n_components or 2, metric=metric[0], metric_kwds=metric[1])
        umap.set_params(random_state=seed, n_jobs=self.n_jobs, device=self.device)
        scaled = stretch(rows, unit_factors(low, high) if scale == "columns" else None)
        return umap.fit(scaled, labels).embedding_, scale

    def _fit_anchored(
        self,
        rows: Rows,
        target: Array,
        factors: Array | None,
        metric: tuple[Any, Any],
        seed: int,
        device: torch.device,
        watch: Stopwatch,
    ) -> dict[str, Any]:
        n_anchors = int(self.n_anchors or USUAL_ANCHORS)
        with watch.stage("neighbors"):
            index = GeneralizedIndex(
                stretch(rows, factors), n_anchors + 1, *metric, random_state=seed, n_jobs=None
            )
        with watch.stage("training"):
            network = Anchored(len(index.space.repeats.first), target.shape[1], n_anchors)
            network.index, network.column_factors = index, factors
            network.anchor_at(target)
            history = network.to(device).learn(*self._training())
        embedding = target[index.space.repeats.first][index.space.repeats.inverse]
        dtype = np.float64 if rows.dtype == np.float64 else np.float32
        return {"network_": network.eval(), "history_": history, "embedding_": embedding.astype(dtype)}

    def _fit_regressor(self, network: Regressor, rows: Rows, target: Array) -> dict[str, Any]:
        batch_size, settings = self._training()
        history = network.learn(rows, target, batch_size, settings)
        reject_collapse(embedding := network.positions_of(rows), target, settings)
        return {"network_": network, "history_": history, "embedding_": embedding}

    @property
    def attention_heads_(self) -> tuple[int, ...]:
        """The number of heads in each attention layer. "nnp" has no such layer."""
        return self.network_.heads

    @property
    def attends_to_training_rows_(self) -> bool:
        """True for "anchored". In a PAT, the rows of `X` attend to each other."""
        return isinstance(self.network_, Anchored)

    def iter_attention(self, X: Any, rows: Any = None) -> Iterator[Attention]:
        """Yield the weights of every layer while `X` is projected, in blocks of bounded size.

        A block has the fields `layer`, `rows`, `attended` (rows, keys) and `weights` (heads, rows, keys).
        `rows` gives the numbers of the rows of `X` to report on; by default all.
        """
        table = self._check_attention(X)
        asked = np.zeros(table.shape[0], bool)
        asked[check_row_numbers(rows, table.shape[0])] = True
        return self._attention_blocks(table, asked)

    def _check_attention(self, X: Any) -> Rows:
        table = self._check_new_rows(X)
        if not self.network_.heads:
            raise ValueError("'nnp' has no attention. Use 'anchored' or a PAT, such as 'eh'.")
        reject_non_finite(table)
        return table

    def _attention_blocks(self, table: Rows, asked: Array) -> Iterator[Attention]:
        network = self.network_
        for group in row_groups(table.shape[0], network.rows_at_once(table), network.mixes_rows):
            if not asked[group].any():
                continue
            blocks = network.attention(table, group, np.flatnonzero(asked[group]))
            while True:
                with self._inference():  # left before each yield, so that the caller's torch is untouched
                    block = next(blocks, None)
                if block is None:
                    break
                yield block

    def attention_weights(self, X: Any, rows: Any = None, layer: int = -1, head: int | None = None) -> Rows:
        """Return the attention that some rows pay while `X` is projected.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        rows : int or sequence of int, optional
            Their numbers in `X`; by default all.
        layer : int, default=-1
        head : int, optional
            By default, the mean of the layer's heads.

        Returns
        -------
        CSR matrix
            A line for each of `rows`, which adds up to 1. Its columns are the rows of `X` for a PAT.
            For "anchored" they are the training rows, and the last layer times `embedding_` is the map.
        """
        table, heads = self._check_attention(X), self.network_.heads
        numbers, layer = check_row_numbers(rows, table.shape[0]), check_number("layer", layer, len(heads))
        head = None if head is None else check_number("head", head, heads[layer])
        columns = len(self.embedding_) if self.attends_to_training_rows_ else table.shape[0]
        blocks = self._attention_blocks(table, np.isin(np.arange(table.shape[0]), numbers))
        return attention_matrix((block for block in blocks if block.layer == layer), numbers, head, columns)

    def _network_state(self) -> dict[str, Any]:
        network = self.network_
        kind = next(name for name, kind in NETWORKS.items() if isinstance(network, kind))
        state: dict[str, Any] = {"kind": kind, "plan": network.plan, "scale": self.scale_}
        state |= {"target": self.target_, "embedding": self.embedding_}
        if isinstance(network, Anchored):
            state |= {"index": index_to_file(network.index), "column_factors": network.column_factors}
        return state

    def _network_from(self, state: dict[str, Any]) -> Projector:
        network = NETWORKS[state["kind"]](**state["plan"])
        self.target_, self.embedding_, self.scale_ = state["target"], state["embedding"], state["scale"]
        if isinstance(network, Anchored):
            given = {"metric": self.metric, "metric_kwds": self.metric_kwds}
            code = {name: value for name, value in given.items() if not is_plain(value)}
            network.index = index_from_file(state["index"], code)
            network.column_factors = state["column_factors"]
            shaped(self.embedding_, self.embedding_.dtype, len(network.index), None)
        return network

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags
