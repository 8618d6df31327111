"""UMAP: scikit-learn's interface to the pipeline."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone

from umap_ext.data.blocks import Chunked
from umap_ext.data.rows import check_rows, check_unread, output_dtype
from umap_ext.estimators.attributes import UmapLearnAttributes
from umap_ext.estimators.base import index_in
from umap_ext.estimators.lazy import lazy_on_dask
from umap_ext.pipeline.combine import WITHOUT_ROWS, combine_maps
from umap_ext.pipeline.fit import fit, fit_graph, update
from umap_ext.pipeline.fitted import FittedMap
from umap_ext.pipeline.settings import hardware, with_changes
from umap_ext.pipeline.stages import layout_of_graph
from umap_ext.pipeline.state import map_state, restore_map
from umap_ext.pipeline.transform import inverse_transform, novelty, transform
from umap_ext.runtime.arrays import Floats, Rows
from umap_ext.runtime.warnings import warn
from umap_ext.storage.archive import State

if TYPE_CHECKING:
    from umap_ext.metrics.report import Report


class UMAP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, UmapLearnAttributes):
    """Uniform Manifold Approximation and Projection, with umap-learn's interface.

    It takes every parameter of `umap.UMAP`, and adds those from `use_pynndescent` on.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of a neighbourhood, counting the row itself. Larger shows more of the whole.
    n_components : int, default=2
        The dimensions of the map.
    metric : str or callable, default="euclidean"
        Any of umap-learn's metrics, "precomputed", or a function of two rows that numba can compile.
    metric_kwds, output_metric_kwds, target_metric_kwds : dict, optional
        The further arguments of each metric, by name.
    output_metric : str or callable, default="euclidean"
        Distance on the map: "haversine" for a sphere, or any metric that also returns its gradient.
    n_epochs : int or list of int, optional
        By default 200 for large data, and more for small. A list also fills `embedding_list_`.
    learning_rate : float, default=1.0
        A factor on the optimiser's steps.
    init : {"auto", "recursive", "spectral", "tswspectral", "pca", "random"} or array, default="auto"
        The initial positions. "auto" and "recursive" lay out ever finer coarsenings of the graph.
    min_dist, spread : float, default=0.1 and 1.0
        How tightly neighbours pack, and the scale of the map.
    a, b : float, optional
        The similarity on the map is 1 / (1 + a * distance ** (2 * b)). By default they are fitted to
        `min_dist` and `spread`.
    n_jobs : int, default=-1
        Threads. They never change the result.
    set_op_mix_ratio : float, default=1.0
        How an edge is merged with its reverse: 1 is the fuzzy union, 0 the intersection.
    local_connectivity : float, default=1.0
        How many of a row's nearest neighbours get the full weight.
    disconnection_distance : float, optional
        Rows this far apart get no edge. By default it is the largest distance that the metric has.
    repulsion_strength, negative_sample_rate : float, default=1.0 and 5
        The repulsion between rows grows with each.
    random_state : int, RandomState or Generator, optional
        A seed gives the same map at any `n_jobs`.
    target_metric : str or callable, default="categorical"
        How targets are compared. Use "l2" if `y` holds quantities.
    target_weight : float, default=0.5
        With `y`: 0 gives the unsupervised map, 1 a map led by the targets. Missing class labels are
        predicted from the given ones, so those shape every row, and `transform` too. Below 0.7, class
        labels count only as far as the rows predict them.
    target_n_neighbors : int, default=-1
        The neighbours among numeric targets; -1 means `n_neighbors`.
    transform_queue_size : float, default=4.0
        Above 4, `transform` searches for that many times more candidates than at 4.
    transform_seed : int, default=42
        It has no effect, as `transform` draws no random numbers.
    transform_mode : {"embedding", "graph"}, default="embedding"
        With "graph" there is no layout, and `transform` returns edges to the fitted rows.
    unique : bool, default=False
        List equal rows once in `graph_`. They share one position either way.
    densmap : bool, default=False
        Keep the relative density of the data on the map (Narayan, Berger and Cho, 2021).
    dens_lambda, dens_frac, dens_var_shift : float, default=2.0, 0.3 and 0.1
        The weight of densMAP's term, the share of the epochs that have it, and what is added to the
        variance of the radii.
    output_dens : bool, default=False
        Set `rad_orig_` and `rad_emb_`, and return them from `fit_transform` too.
    precomputed_knn : (indices, distances), optional
        Neighbours that you have already, in place of a search.
    verbose : bool, default=False
        Print stage times, and show progress.
    tqdm_kwds : dict, optional
        Arguments for the progress bar.
    compatibility_layout : bool, optional
        True lays our graph out with umap-learn 0.5's optimiser.
    optimizer : {"adam", "momentum", "compatibility"}, optional
        Lay our graph out with that optimiser of umap-learn's.
    negative_selection_range, negative_sample_scale, exclude_graph_neighbors
        These tune umap-learn's negative sampling, so changing one hands the layout to it.
    negative_sample_scale_adaptation_samples : int, default=128
        Likewise.
    recursive_coarsening_ratio, coarse_layout_weights, coarsen_on_layout_weights, recursive_init_kwds
        Likewise, for its recursive initialisation.
    init_rescale, init_scale_factor
        Likewise, for how it scales the initial positions.
    umato : bool, default=False
        Lay out hubs first and the other rows around them, by umap-learn's UMATO.
    umato_n_hubs, umato_global_epochs : int, optional
        The number of hubs, and the epochs of their layout.
    nearest_neighbor_backend : str or Backend, default="auto"
        "auto", "exact", "partition", "pynndescent", "faiss", "rinnd", or your own `Backend`.
    force_approximation_algorithm : bool, default=False
        Never let "auto" choose exact search.
    low_memory, angular_rp_forest : bool, default=True and False
        Options of PyNNDescent, if that is the backend.
    use_pynndescent : bool, optional
        True means PyNNDescent, False means Faiss HNSW.
    faiss_index_factory_str : str, optional
        A Faiss index, such as "HNSW32" or "IVF512,PQ98x4fs".
    faiss_kwds : dict, optional
        Its settings, such as "efSearch" or "nprobe". Those left out are tuned to the recall.
    target_recall : float, optional
        Search until this recall is measured. By default the aim is 0.95.
    device : str or torch.device, default="cpu"
        "cuda" or "cuda:<number>" runs the fit and `transform` on that GPU, through torch.
    checkpoint : str or path, optional
        A folder for each finished stage of `fit`, from which the same fit goes on if it was killed.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
    graph_ : CSR matrix of shape (n_samples, n_samples)
        The fuzzy graph. A repeated row has one edge, to its first appearance.
    index_ : GeneralizedIndex
    recall_ : float
        Of the neighbour search, estimated on a sample that is searched exactly.
    times : dict
        Seconds for "neighbors", "graph", "init", "layout" and "total".

    References
    ----------
    McInnes, Healy and Melville (2018). UMAP: Uniform Manifold Approximation and Projection for Dimension
    Reduction. arXiv:1802.03426.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from umap_ext import UMAP
    >>> X = load_digits().data
    >>> model = UMAP(random_state=0).fit(X[:1500])
    >>> model.embedding_.shape, model.transform(X[1500:]).shape
    ((1500, 2), (297, 2))
    """

    _only_for_fitting = ("checkpoint",)

    index_ = property(lambda self: self._fitted.index)
    recall_ = property(lambda self: self.index_.recall)
    times = property(lambda self: self._fitted.times)

    def fit(self, X: Any, y: Any = None, ensure_all_finite: bool | str = True, **options: Any) -> Self:
        """Map the rows of `X`, guided by `y` as far as the rows predict it. A warning names what is left out.

        In `y`, -1 and missing values mean unlabelled, but labels of just -1 and 1 are two classes. `options`
        go to `_fit_embed_data`, if a subclass has its own.
        """
        self._fit(X, y, ensure_all_finite, options)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, ensure_all_finite: bool | str = True, **options: Any
    ) -> Any:
        """Fit, and return the positions: with their radii if `output_dens`, or else the graph if asked."""
        if type(self).fit is UMAP.fit:
            dtype = output_dtype(self._fit(X, y, ensure_all_finite, options))
        else:  # a subclass of umap-learn's class counts on this call
            self.fit(
                X,
                y,
                **options,
                **{} if ensure_all_finite is True else {"ensure_all_finite": ensure_all_finite},
            )
            dtype = np.float64 if getattr(X, "dtype", None) == np.float64 else np.float32
        if self.transform_mode == "graph":
            return self.graph_.copy()
        positions = self.embedding_.astype(dtype)
        return (positions, self.rad_orig_.copy(), self.rad_emb_.copy()) if self.output_dens else positions

    def _fit(self, X: Any, y: Any, ensure_all_finite: bool | str, options: State) -> Rows | Chunked:
        self._validate_parameters()  # converting X may take long
        rows = check_unread(X)
        if type(self)._fit_embed_data is UMAP._fit_embed_data or self.transform_mode == "graph":
            if options:
                warn(f"UMAP.fit has no use for {', '.join(options)}")
            self._keep(fit(rows, y, self, ensure_all_finite), X, rows)
            return rows
        rows = check_rows(rows)
        self._keep(fitted := fit_graph(rows, y, self, ensure_all_finite), X, rows)
        distinct, rng = rows[fitted.first_rows] if self.unique else rows, np.random.RandomState(fitted.seed)
        positions, _ = self._fit_embed_data(distinct, self.n_epochs, self.init, rng, **options)
        self.embedding_ = positions[fitted.vertex_of_row] if self.unique else positions
        return rows

    def _fit_embed_data(
        self, X: Any, n_epochs: Any, init: Any, random_state: Any, **options: Any
    ) -> tuple[Floats, State]:
        """Lay out `graph_`. As in umap-learn, a subclass may replace this step; only then is it called."""
        parameters = with_changes(self, n_epochs=n_epochs, init=init, random_state=random_state)
        return layout_of_graph(self.graph_, X, parameters).positions, {}

    @lazy_on_dask
    def transform(self, X: Any, ensure_all_finite: bool | str = True) -> Any:
        """Place rows on the fitted map. A row's position depends on that row alone.

        A fitted row gets its fitted position. Whether NaN is allowed was settled by `fit`.
        """
        rows = self._check_new_rows(X)
        result = transform(self._fitted, rows, self)
        return result if self.transform_mode == "graph" else result.astype(output_dtype(rows), copy=False)

    @lazy_on_dask
    def novelty(self, X: Any) -> Floats:
        """Score how unlike the fitted rows each row of `X` is, which its position cannot show.

        The score is a row's mean distance to its neighbours, over the usual one, which lies between
        that of those neighbours and that of all fitted rows. It is near 1 for an ordinary row; 2 means
        twice as far from everything as is usual.
        """
        return novelty(self._fitted, self._check_new_rows(X), self)

    def inverse_transform(self, X: Any) -> Floats:
        """Predict the rows that points on the map stand for. The result is dense."""
        return inverse_transform(self._fitted, X, self)

    def update(self, X: Any, y: Any = None, ensure_all_finite: bool | str = True) -> Self:
        """Add rows, with their targets if any. The fewer they are, the less the fitted rows move."""
        self._record = update(self._fitted, self._check_new_rows(X), y, self)
        return self

    def _check_new_rows(self, X: Any) -> Rows:
        self._fitted.indexed  # noqa: B018  (a combined model has no columns, and says so)
        return super()._check_new_rows(X)

    def __mul__(self, other: UMAP) -> Self:
        """Map the same rows by the edges that both models have."""
        return self._combined(other, "*")

    def __add__(self, other: UMAP) -> Self:
        """Map the same rows by the edges that either model has."""
        return self._combined(other, "+")

    def __sub__(self, other: UMAP) -> Self:
        """Map the same rows by the edges that this model has and the other lacks."""
        return self._combined(other, "-")

    def _combined(self, other: Any, operator: str) -> Any:
        if not isinstance(other, UMAP):
            return NotImplemented
        model = clone(self).set_params(
            n_components=min(self.n_components, other.n_components), **WITHOUT_ROWS
        )
        model._record = combine_maps(self._fitted, other._fitted, operator, model)
        return model

    def report(self, labels: Any = None) -> Report:
        """Return the index chosen, its recall, the stage times and the map's scores, ready to print."""
        from umap_ext.metrics.report import report_map  # it imports much of scikit-learn

        return report_map(self._fitted, labels, self)

    def _to_plain(self) -> State:
        return map_state(self._fitted, self)

    def _from_plain(self, tree: State, code: State) -> FittedMap:
        with hardware(self):
            index = None if tree["index"] is None else index_in(tree["index"], code)
            return restore_map(tree, index, self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
