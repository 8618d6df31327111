"""UMAP, which connects the stages."""

import copy
import dataclasses
import os
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from umap_ext.bridge.curved import invert_upstream
from umap_ext.bridge.layout import lay_out_upstream
from umap_ext.bridge.options import Pipeline, check_upstream_parameters
from umap_ext.data.containers import reject_nested
from umap_ext.data.rows import check_columns, check_dense_size, check_new_rows, check_rows
from umap_ext.data.targets import Targets, check_targets
from umap_ext.estimators.lazy import lazy_on_dask
from umap_ext.graph.fuzzy import FuzzyGraph
from umap_ext.graph.labels.graph import supervised_graph
from umap_ext.graph.labels.model import LabelModel
from umap_ext.graph.operations import over_all_rows
from umap_ext.graph.radii import log_radii, log_radii_on_map
from umap_ext.graph.vertices import Vertices
from umap_ext.layout.class_start import lay_out_classes
from umap_ext.layout.curve import Curve
from umap_ext.layout.embedding import lay_out, update_layout
from umap_ext.layout.inverse import invert
from umap_ext.layout.settings import Density, Layout, LayoutSettings
from umap_ext.layout.sphere import lay_out_on_sphere
from umap_ext.neighbors.backends.descent import GivenBackend
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.given import check_given, with_new_rows
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.novelty import novelty_scores
from umap_ext.parameters import UMAPParameters
from umap_ext.pipeline.checkpoint import Checkpoint
from umap_ext.pipeline.combine import combine_models
from umap_ext.pipeline.transform import NewRows
from umap_ext.runtime.arrays import Csr, Floats, Ids, Rows
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.seeds import draw_seed
from umap_ext.scale.memory import require_memory

USUAL_QUEUE_SIZE = 4.0
# These describe the columns, which an update leaves as they are.
ABOUT_COLUMNS = ("n_features_in_", "feature_names_in_", "metadata_")
STAGES = ("neighbors", "graph", "init", "layout")


class UMAP(ClassNamePrefixFeaturesOutMixin, TransformerMixin, UMAPParameters):
    """Uniform Manifold Approximation and Projection, with umap-learn's interface.

    It takes every parameter of `umap.UMAP`. The common ones, and those that it adds, are below.

    Parameters
    ----------
    n_neighbors : int, default=15
        The size of a neighbourhood, counting the row itself. Larger shows more of the whole.
    n_components : int, default=2
    metric : str or callable, default="euclidean"
        Any of umap-learn's metrics, "precomputed", or a function of two rows that numba can compile.
    n_epochs : int or list of int, optional
        By default 200 for large data, and more for small. A list also fills `embedding_list_`.
    init : {"auto", "spectral", "pca", "random"} or array, default="auto"
    min_dist, spread : float, default=0.1 and 1.0
        How tightly neighbours pack, and the scale of the map.
    random_state : int, RandomState or Generator, optional
        A seed gives the same map at any `n_jobs`.
    target_weight : float, default=0.5
        With `y`: 0 gives the unsupervised map, 1 a map led by the targets. Missing class labels are
        predicted from the given ones, so those guide every row, and `transform` too. Below 0.7, class
        labels count only as far as the rows predict them.
    compatibility_layout : bool, optional
        True lays our neighbours out with umap-learn 0.5's optimiser.
    nearest_neighbor_backend : str or Backend, default="auto"
        "auto", "exact", "partition", "pynndescent", "faiss", "rinnd", or your own `Backend`.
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

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from umap_ext import UMAP
    >>> X = load_digits().data
    >>> model = UMAP(random_state=0).fit(X[:1500])
    >>> model.embedding_.shape, model.transform(X[1500:]).shape
    ((1500, 2), (297, 2))
    """

    embedding_: Floats
    graph_: Csr
    index_: GeneralizedIndex
    recall_: float
    _times: dict[str, float]
    _original: Ids  # for each row, the first one equal to it
    _targets: Targets | None
    _guide: LabelModel | None = None
    _given: Neighbors | None  # `precomputed_knn` as it was used, with the rows of any update
    _follows_metric: bool  # whether the index finds neighbours of the graph's kind
    _seed: int

    @property
    def times(self) -> dict[str, float]:
        check_is_fitted(self, "graph_")
        return self._times

    # umap-learn's documentation passes these three on as `precomputed_knn`.
    _knn_indices = property(lambda self: self.index_.neighbor_graph.indices)
    _knn_dists = property(lambda self: self.index_.neighbor_graph.distances)
    _knn_search_index = property(lambda self: self.index_)

    def fit(self, X: Any, y: Any = None, ensure_all_finite: bool | str = True) -> Self:
        """Map the rows of `X`, guided by `y` as far as the rows predict it. A warning names what is left out.

        In `y`, -1 and missing values mean unlabelled, but labels of just -1 and 1 are two classes.
        """
        self._fit(X, y, ensure_all_finite)
        return self

    def fit_transform(self, X: Any, y: Any = None, ensure_all_finite: bool | str = True) -> Any:
        """Fit, and return the positions: with their radii if `output_dens`, or else the graph if asked."""
        dtype = self._fit(X, y, ensure_all_finite)
        if self.transform_mode == "graph":
            return self.graph_.copy()
        positions = self.embedding_.astype(dtype)
        return (positions, self.rad_orig_.copy(), self.rad_emb_.copy()) if self.output_dens else positions

    def _fit(self, X: Any, y: Any, ensure_all_finite: bool | str) -> Any:
        self._check_parameters()
        check_upstream_parameters(self.get_params(deep=False), supervised=y is not None)
        watch = Stopwatch(bool(self.verbose))
        with self._hardware():
            with watch.stage("neighbors"):
                rows, seed = check_rows(X, unread=True), draw_seed(self.random_state)
                require_memory(rows, self.n_neighbors, int(self.n_components))
                count, options = rows.shape[0], self._index_options()
                settings = self._layout_settings(seed, count)
                targets = None if y is None else check_targets(y, count, self.target_metric)
                given = check_given(self.precomputed_knn, count, self.n_neighbors)
                if given is not None and not self._names_a_backend():
                    options["nearest_neighbor_backend"] = GivenBackend(given.indices)
                if self.n_neighbors > count:
                    warnings.warn(
                        f"n_neighbors is {self.n_neighbors}, but X has only {count} rows", stacklevel=3
                    )
                finite: dict[str, Any] = {"ensure_all_finite": ensure_all_finite}
                kept = Checkpoint(self.get_params(deep=False) | finite, rows, targets, seed)
                index = kept.index(lambda: GeneralizedIndex(rows, random_state=kept.seed, **options | finite))
            vertices, layout = Vertices(index, given), None
            init = settings.init if isinstance(settings.init, str) else settings.init[vertices.first]
            settings = dataclasses.replace(settings, init=init, seed=kept.seed)
            graph, guide = kept.graph(
                lambda: self._graph(vertices, targets, kept.seed, watch), len(vertices.first)
            )
            if self.transform_mode == "embedding":
                layout = kept.layout(lambda: self._lay_out(graph.edges, vertices, settings, watch, guide))
        check_columns(self, X, rows)
        self.__dict__.pop("metadata_", None)
        self._keep(vertices, graph, targets, guide, layout, settings, watch)
        return _output_dtype(rows)

    def _graph(
        self, vertices: Vertices, targets: Targets | None, seed: int, watch: Stopwatch
    ) -> tuple[FuzzyGraph, LabelModel | None]:
        with watch.stage("graph"):
            limit, how = self._disconnection_limit(), self._supervision(seed)
            return supervised_graph(
                vertices, limit, self.local_connectivity, self.set_op_mix_ratio, targets, how
            )

    def _lay_out(
        self,
        edges: Csr,
        vertices: Vertices | None,
        settings: LayoutSettings,
        watch: Stopwatch,
        guide: LabelModel | None = None,
        known: int = 0,
    ) -> Layout:
        """In an update, the first `known` vertices are on the map already."""
        params, radii = self.get_params(deep=False), None
        if vertices is not None and (self.densmap or self.output_dens):
            radii = log_radii(vertices.neighbors, edges, 2)
        if radii is not None and self.densmap:
            density = Density(radii, self.dens_lambda, self.dens_frac, self.dens_var_shift)
            settings = dataclasses.replace(settings, density=density)

        def lay_out_flat(settings: LayoutSettings) -> Layout:
            if guide is not None and vertices is not None:
                return lay_out_classes(edges, vertices.locate, *guide.classes, guide.odds, settings, watch)
            return lay_out(edges, None if vertices is None else vertices.locate, settings, watch)

        if known and self._keeps_force_law():
            layout = update_layout(edges, known, settings, watch)
        elif self._uses_upstream_layout():
            with watch.stage("layout"):
                layout = lay_out_upstream(edges, vertices, settings, params, known)
        elif self._has_flat_output():
            layout = lay_out_flat(settings)
        else:
            layout = lay_out_on_sphere(edges, lay_out_flat, known, settings, watch)
        if radii is None or not self.output_dens:
            return layout
        # umap-learn 0.5 averages plain distances on the map, and squared ones in the data.
        power = 1 if Pipeline.of(params).compatible else 2
        on_map = log_radii_on_map(layout.positions, self.n_neighbors, power, settings.seed)
        return dataclasses.replace(layout, radii=(radii, on_map))

    def _keep(
        self,
        vertices: Vertices,
        graph: FuzzyGraph,
        targets: Targets | None,
        guide: LabelModel | None,
        layout: Layout | None,
        settings: LayoutSettings,
        watch: Stopwatch,
    ) -> None:
        """Replace the fitted state. It comes last, so a fit that fails leaves the former one whole."""
        for name in [name for name in vars(self) if name.endswith("_") and name not in ABOUT_COLUMNS]:
            delattr(self, name)
        self.index_, self.recall_, self._targets = vertices.index, vertices.index.recall, targets
        self._given, self._follows_metric = vertices.given, vertices.follow_metric
        self._guide = guide and guide.for_index(vertices.index)
        self._original = vertices.first[vertices.of_row]
        shown = vertices.first if self.unique else slice(None)
        self.graph_ = (
            graph.edges if self.unique else over_all_rows(graph.edges, vertices.first, self._original)
        )
        self._unique_index_, self._unique_inverse_ = vertices.first, vertices.of_row
        self._sigmas, self._rhos = graph.sigmas[vertices.of_row][shown], graph.rhos[vertices.of_row][shown]
        self._keep_layout(layout, vertices.shown_at, settings, watch)

    def _keep_layout(
        self, layout: Layout | None, shown_at: Ids, settings: LayoutSettings, watch: Stopwatch
    ) -> None:
        self._a, self._b, self._seed = settings.curve.a, settings.curve.b, settings.seed
        self._n_features_out = self.graph_.shape[1] if layout is None else settings.n_components
        if layout is not None:
            self.embedding_ = layout.positions[shown_at]
            for name, value in layout.extras.items():
                setattr(self, name, value)
            if settings.snapshots is not None:
                self.embedding_list_ = [positions[shown_at] for positions in layout.snapshots]
            if layout.radii is not None:
                self.rad_orig_, self.rad_emb_ = (radii[shown_at] for radii in layout.radii)
        self._times = {**dict.fromkeys(STAGES, 0.0), **watch.seconds, "total": watch.elapsed}

    @lazy_on_dask
    def transform(self, X: Any, ensure_all_finite: bool | str = True) -> Any:
        """Place rows on the fitted map. A row's position depends on that row alone.

        A fitted row gets its fitted position. Whether NaN is allowed was settled by `fit`.
        """
        with self._hardware():
            rows = self._check_new_rows(X)
            new = self._find(rows, self._guide)
            self._require_metric(new)
            new.warn_of_isolated()
            if self.transform_mode == "embedding":
                return self._place(new).astype(_output_dtype(rows), copy=False)
            first = self.index_.space.repeats.first
            columns = self._unique_inverse_[first] if self.unique else first
            return new.edges(self.graph_, columns, self.local_connectivity)

    def _check_new_rows(self, X: Any) -> Rows:
        self._require_index()
        return check_new_rows(self, X)

    def _require_metric(self, new: NewRows | None = None) -> None:
        """A graph that was given for another metric has a place for its own rows only."""
        if not hasattr(self, "_given"):  # a file or a pickle of release 0.3
            with warnings.catch_warnings(action="ignore"):
                given = check_given(self.precomputed_knn, len(self.index_), self.index_.n_neighbors)
            self._follows_metric, self._given = Vertices(self.index_, given).follow_metric, given
        if not (self._follows_metric or (new and new.are_fitted(getattr(self, "embedding_", None)))):
            raise ValueError(
                "This map was made from precomputed_knn, whose neighbours are not those of X under "
                f"metric={self.metric!r}, so new rows cannot be related to it. Fit with the rows and the "
                "metric that the neighbours came from, or with precomputed_knn for all rows."
            )

    def _require_index(self) -> None:
        check_is_fitted(self, "graph_")
        if not hasattr(self, "index_"):
            raise ValueError(
                "A model combined by *, + or - has no rows of its own, so it cannot take new ones"
            )

    def _find(self, rows: Rows, guide: LabelModel | None) -> NewRows:
        effort = self.transform_queue_size / USUAL_QUEUE_SIZE
        return NewRows.find(self.index_, rows, effort, self._disconnection_limit(), guide)

    def _place(self, new: NewRows) -> Floats:
        curved = None if self._has_flat_output() else self.get_params(deep=False)
        return new.positions(self.embedding_, Curve(self._a, self._b), self.local_connectivity, curved)

    @lazy_on_dask
    def novelty(self, X: Any) -> Floats:
        """Score how unlike the fitted rows each row of `X` is, which its position cannot show.

        The score is a row's mean distance to its neighbours, over the usual one, which lies between
        that of those neighbours and that of all fitted rows. It is near 1 for an ordinary row; 2 means
        twice as far from everything as is usual.
        """
        with self._hardware():
            matches = self._find(self._check_new_rows(X), None).matches
            self._require_metric()
            return novelty_scores(matches, self.index_.distinct_graph)

    def inverse_transform(self, X: Any) -> Floats:
        """Predict the rows that points on the map stand for. The result is dense."""
        self._require_index()
        check_is_fitted(self, "embedding_")
        reject_nested(X, "X")
        points = check_array(X, dtype=np.float32, order="C", copy=True, input_name="X")
        space = self.index_.space
        if points.shape[1] != self.embedding_.shape[1]:
            raise ValueError(f"X has {points.shape[1]} columns, but the map has {self.embedding_.shape[1]}")
        if sparse.issparse(space.rows):
            check_dense_size(len(points), self.n_features_in_)
        positions = np.ascontiguousarray(self.embedding_[space.repeats.first], np.float32)
        with self._hardware():
            arguments = points, positions, space.restore, self.n_features_in_
            if self._has_flat_output():
                return invert(*arguments)
            return invert_upstream(*arguments, self.get_params(deep=False))

    def update(self, X: Any, y: Any = None, ensure_all_finite: bool | str = True) -> Self:
        """Add rows, with their targets if any. The fewer they are, the less the fitted rows move."""
        watch = Stopwatch(bool(self.verbose))
        with self._hardware():
            with watch.stage("neighbors"):
                rows, targets = self._check_new_rows(X), self._targets
                self._require_metric()
                check_upstream_parameters(self.get_params(deep=False), supervised=y is not None)
                if targets is None and y is not None:
                    targets = check_targets(None, len(self.index_), self.target_metric)
                if targets is not None:
                    targets = check_targets(y, rows.shape[0], self.target_metric, targets)
                index = copy.copy(self.index_).update(rows)
                vertices = Vertices(index, self._given and with_new_rows(self._given, index))
            settings = self._layout_settings(self._seed, None)
            (graph, guide), layout = self._graph(vertices, targets, self._seed, watch), None
            if self.transform_mode == "embedding":
                with watch.stage("init"):
                    start = np.vstack([self.embedding_, self._place(self._find(rows, self._guide))])[
                        vertices.first
                    ]
                settings = dataclasses.replace(settings, init=start)
                known = int(np.searchsorted(vertices.first, len(self.index_)))
                layout = self._lay_out(graph.edges, vertices, settings, watch, guide, known)
        self._keep(vertices, graph, targets, guide, layout, settings, watch)
        return self

    def __mul__(self, other: UMAP) -> UMAP:
        """Map the same rows by the edges that both models have."""
        return combine_models(self, other, "*") if isinstance(other, UMAP) else NotImplemented

    def __add__(self, other: UMAP) -> UMAP:
        """Map the same rows by the edges that either model has."""
        return combine_models(self, other, "+") if isinstance(other, UMAP) else NotImplemented

    def __sub__(self, other: UMAP) -> UMAP:
        """Map the same rows by the edges that this model has and the other lacks."""
        return combine_models(self, other, "-") if isinstance(other, UMAP) else NotImplemented

    def report(self, labels: Any = None) -> Any:
        """Return the index chosen, its recall, the stage times and the map's scores, ready to print."""
        from umap_ext.metrics.report import report_model

        return report_model(self, labels)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file of plain arrays and JSON, which `umap_ext.load` opens."""
        from umap_ext.estimators.saving import save

        save(self, path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _output_dtype(rows: Rows) -> Any:
    return np.float64 if rows.dtype == np.float64 else np.float32
