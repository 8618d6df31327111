"""The fitted attributes of umap-learn's `UMAP`, which other libraries read and set, private or not."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.data.rows import check_rows
from umap_ext.distances.compiled import metric_function
from umap_ext.estimators.base import ATTRIBUTES, TREE, Estimator
from umap_ext.graph.radii import neighbor_distances
from umap_ext.layout.placement import outside_point
from umap_ext.neighbors.contract import Neighbors
from umap_ext.parameters import DEFAULTS, Parameters
from umap_ext.pipeline.fit import fit_graph
from umap_ext.pipeline.fitted import FittedMap
from umap_ext.pipeline.settings import check_parameters, disconnection_limit, with_changes
from umap_ext.pipeline.state import attributes, with_attributes
from umap_ext.runtime.arrays import Ids
from umap_ext.storage.archive import State


class Stored:
    """A part of the record. It is absent if the fit has no such part, and setting it changes the model."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, model: UmapLearnAttributes | None, owner: type) -> Any:
        if model is None:
            return self
        found = (
            vars(model) if model._record is None and self.name in vars(model) else attributes(model._fitted)
        )
        if self.name not in found:
            raise AttributeError(f"This fit gave no {self.name}")
        return found[self.name]

    def __set__(self, model: UmapLearnAttributes, value: Any) -> None:
        if model._record is None:
            model.__dict__[self.name] = value
        else:
            model._record = with_attributes(model._record, {self.name: value})

    def __delete__(self, model: UmapLearnAttributes) -> None:
        self.__set__(model, None)


class Derived:
    """Computed from the record when it is read. Setting it has no effect on the model."""

    def __init__(self, get: Callable[[FittedMap, Parameters], Any]) -> None:
        self.get = get

    def __get__(self, model: UmapLearnAttributes | None, owner: type) -> Any:
        return self if model is None else self.get(model._fitted, model)


def _neighbors(fitted: FittedMap, parameters: Parameters) -> Neighbors:
    """A neighbour that was disconnected is at an infinite distance."""
    indices, distances = fitted.indexed.given or fitted.index.neighbor_graph
    return Neighbors(indices, np.where(distances < disconnection_limit(parameters), distances, np.inf))


def _indices(fitted: FittedMap, parameters: Parameters) -> Ids:
    indices, distances = _neighbors(fitted, parameters)
    return np.where(np.isinf(distances), np.int32(-1), indices)


def _neighbor_count(fitted: FittedMap, _: Parameters) -> int:
    return min(fitted.index.n_neighbors, fitted.graph.shape[0] - 1)


def _given(place: int) -> Derived:
    return Derived(lambda _, parameters: (*(parameters.precomputed_knn or ()), None, None, None)[place])


def _distance_function(fitted: FittedMap, _: Parameters) -> Callable[..., Any]:
    space = fitted.index.space
    return metric_function(space.metric, fitted.index.n_features, sparse.issparse(space.rows))[0]


class UmapLearnAttributes(Estimator[FittedMap], Parameters):
    embedding_, embedding_list_, graph_ = Stored(), Stored(), Stored()
    rad_orig_, rad_emb_, umato_hubs_, umato_hub_info_ = Stored(), Stored(), Stored(), Stored()
    _a, _b, _sigmas, _rhos = Stored(), Stored(), Stored(), Stored()
    graph_dists_ = Derived(lambda *model: neighbor_distances(_neighbors(*model)))
    _raw_data = Derived(lambda fitted, _: fitted.index._raw_data)
    _sparse_data = Derived(lambda fitted, _: sparse.issparse(fitted.index.space.rows))
    _small_data = Derived(lambda fitted, _: False)  # so that readers ask the index, which is always there
    knn_indices, knn_dists, knn_search_index = _given(0), _given(1), _given(2)
    _knn_indices = Derived(_indices)
    _knn_dists = Derived(lambda *model: _neighbors(*model).distances)
    _knn_search_index = Derived(lambda fitted, _: fitted.index)
    _n_neighbors = Derived(_neighbor_count)
    _metric_kwds = Derived(lambda fitted, _: fitted.index.space.metric.kwds)
    _output_metric_kwds = Derived(lambda _, parameters: parameters.output_metric_kwds or {})
    _target_metric_kwds = Derived(lambda _, parameters: parameters.target_metric_kwds or {})
    _input_distance_func = Derived(_distance_function)
    _disconnection_distance = Derived(lambda _, parameters: disconnection_limit(parameters))
    _initial_alpha = Derived(lambda _, parameters: parameters.learning_rate)
    _supervised = Derived(lambda fitted, _: bool(fitted.supervised_rows.any()))
    _unique_index_ = Derived(lambda fitted, _: fitted.first_rows)
    _unique_inverse_ = Derived(lambda fitted, _: fitted.vertex_of_row)
    _n_features_out = Derived(lambda fitted, _: attributes(fitted)["_n_features_out"])

    def _validate_parameters(self) -> None:
        check_parameters(self)

    def __sklearn_is_fitted__(self) -> bool:
        return self._record is not None or {"_raw_data", "embedding_"} <= vars(self).keys()

    @property
    def _fitted(self) -> FittedMap:
        """Rows and positions that were set by hand, as by scanpy's `ingest`, become a map on first use."""
        if self._record is None and self.__sklearn_is_fitted__():
            given = {name: vars(self)[name] for name in STORED if name in vars(self)}
            given["embedding_"] = positions = np.array(given["embedding_"])
            if (lost := np.isnan(positions).any(axis=1)).any():  # umap-learn's mark of a disconnected row
                positions[lost] = outside_point(positions[~lost])
            parameters = with_changes(self, metric_kwds=vars(self).get("_metric_kwds", self.metric_kwds))
            rows = check_rows(self._raw_data)
            self._record = with_attributes(fit_graph(rows, None, parameters), given)
            self.__dict__.setdefault("n_features_in_", rows.shape[1])
            self._forget_assigned()
        return super()._fitted

    def __setstate__(self, state: State) -> None:
        """Under `install`, a pickle of umap-learn's model comes here too. Its rows and its map are kept."""
        if TREE in state or "faiss_kwds" in state:
            return super().__setstate__(state)
        kept = [
            name for name in state if name in (*STORED, *ATTRIBUTES, "_raw_data") or not name.startswith("_")
        ]
        self.__dict__.update(DEFAULTS | {name: state[name] for name in kept})

    def _keep(self, record: FittedMap, X: Any, rows: Any) -> None:
        super()._keep(record, X, rows)
        self._forget_assigned()

    def _forget_assigned(self) -> None:
        for name, attribute in vars(UmapLearnAttributes).items():
            if isinstance(attribute, Stored | Derived):
                self.__dict__.pop(name, None)


STORED = [name for name, attribute in vars(UmapLearnAttributes).items() if isinstance(attribute, Stored)]
