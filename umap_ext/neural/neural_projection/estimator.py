"""NeuralProjection, which learns any projection from a sample."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from umap_ext.data.rows import check_rows, reject_non_finite
from umap_ext.estimators.base import index_in
from umap_ext.neural.base import NetworkEstimator, fitted_attribute
from umap_ext.neural.blocks import row_groups
from umap_ext.neural.neural_projection.anchored import Anchored
from umap_ext.neural.neural_projection.fit import FittedProjection, fit_projection
from umap_ext.neural.neural_projection.parameters import ProjectionParameters, check_all
from umap_ext.neural.neural_projection.projectors import (
    Attention,
    Projector,
    attention_matrix,
    check_number,
    check_row_numbers,
)
from umap_ext.neural.neural_projection.regressors import NNP, PAT
from umap_ext.neural.training import torch_threads
from umap_ext.runtime.arrays import Array, Csr, Rows
from umap_ext.storage.archive import State
from umap_ext.storage.checks import shaped


class NeuralProjection(NetworkEstimator[FittedProjection], ProjectionParameters):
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
    _validate_parameters = check_all
    network_: Projector = fitted_attribute("network")
    target_: Array = fitted_attribute("target")
    scale_: str = fitted_attribute("scale")

    def fit(self, X: Any, Y: Any = None, *, y: Any = None) -> Self:
        """Learn to map `X` to `Y`: a table of positions, or an estimator that makes one.

        An estimator that is fitted already is not fitted again. A `Y` of one dimension holds labels,
        as in a pipeline, and is passed on to the estimator that makes the target. `y` is
        scikit-learn's name for `Y`.
        """
        if Y is not None and y is not None:
            raise ValueError("y is another name for Y: give only one of them")
        self._validate_parameters()
        rows = check_rows(X)
        with torch_threads(self.n_jobs):
            self._keep(fit_projection(rows, X, y if Y is None else Y, self), X, rows)
        return self

    def fit_transform(self, X: Any, Y: Any = None, *, y: Any = None) -> Any:
        """Fit, and return the positions of the training rows."""
        return self.fit(X, Y, y=y).embedding_.copy()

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
        return self._attention_blocks(table, check_row_numbers(rows, table.shape[0]))

    def _check_attention(self, X: Any) -> Rows:
        table = self._check_new_rows(X)
        if not self.network_.heads:
            raise ValueError("'nnp' has no attention. Use 'anchored' or a PAT, such as 'eh'.")
        reject_non_finite(table)
        return table

    def _attention_blocks(self, table: Rows, numbers: Array) -> Iterator[Attention]:
        network, asked = self.network_, np.isin(np.arange(table.shape[0]), numbers)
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

    def attention_weights(self, X: Any, rows: Any = None, layer: int = -1, head: int | None = None) -> Csr:
        """Return the attention weights of some rows while `X` is projected.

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
        blocks = self._attention_blocks(table, numbers)
        return attention_matrix((block for block in blocks if block.layer == layer), numbers, head, columns)

    def _to_plain(self) -> State:
        network = self.network_
        state: State = {"kind": network.kind, "plan": network.config, "scale": self.scale_}
        state |= {"target": self.target_, "embedding": self.embedding_}
        if isinstance(network, Anchored):
            state |= {"index": network.index, "column_factors": network.column_factors}
        return super()._to_plain() | {"state": state}

    def _from_plain(self, tree: State, code: State) -> FittedProjection:
        state, attributes = tree["state"], tree["attributes"]
        builders: dict[str, Callable[..., Projector]] = {NNP.kind: NNP, PAT.kind: PAT}
        if state["kind"] == Anchored.kind:
            with torch_threads(self.n_jobs):
                index = index_in(state["index"], code)
            shaped(state["embedding"], state["embedding"].dtype, len(index), None)
            builders[Anchored.kind] = partial(Anchored, index, state["column_factors"])
        network = self._load_network(partial(builders[state["kind"]], **state["plan"]), tree)
        history, times = attributes["history_"], attributes["_times"]
        return FittedProjection(network, state["embedding"], history, times, state["target"], state["scale"])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags
