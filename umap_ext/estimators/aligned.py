"""AlignedUMAP: maps of a sequence of related data sets."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from umap_ext.data.constraints import NOT_NEGATIVE, check_value, whole
from umap_ext.data.rows import check_rows
from umap_ext.estimators.base import Estimator, model_from_file
from umap_ext.estimators.umap import UMAP
from umap_ext.neighbors.options import BackendOptions
from umap_ext.parameters import COMPONENTS
from umap_ext.pipeline.aligned import Relation, SliceMap, align_maps, check_relations
from umap_ext.pipeline.settings import check_parameters
from umap_ext.runtime.arrays import Floats
from umap_ext.storage.archive import State
from umap_ext.storage.checks import shaped


@dataclass(frozen=True)
class AlignedMaps:
    positions: list[Floats]
    mappers: list[UMAP]
    relations: list[Relation]


@dataclass(repr=False, eq=False)
class AlignedUMAP(Estimator[AlignedMaps], BackendOptions):
    """Map a sequence of data sets, called slices, so that related rows stay close from one to the next.

    It takes every parameter of `umap.AlignedUMAP`, and the index options and `n_jobs` of `UMAP`. Those
    not listed below mean what they do in `UMAP`. Each of them but `n_components` may also be a list,
    with one value for each slice.

    Parameters
    ----------
    alignment_regularisation : float, default=0.01
        How strongly related rows are pulled together. At 1 they all but coincide, and more adds nothing.
    alignment_window_size : int, default=3
        Over how many slices that pull reaches.
    n_epochs : int, optional
        Of a slice's own map, and again of the joint layout. By default it follows the slice's size.
    compatibility_layout : bool, optional
        True runs umap-learn's 0.5 layout and its joint optimiser, at their speed.
    init, recursive_coarsening_ratio
        These shape the slices' own maps, from which the joint layout starts.

    Attributes
    ----------
    embeddings_ : list of ndarray of shape (n_samples_in_slice, n_components)
    mappers_ : list of UMAP
        Each slice's own model, whose `embedding_` is not aligned.
    dict_relations_ : list of dict
    n_models_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import AlignedUMAP
    >>> X, shared = load_iris().data, {row + 20: row for row in range(40)}
    >>> model = AlignedUMAP(random_state=0).fit([X[:60], X[20:80]], relations=[shared])
    >>> [positions.shape for positions in model.update(X[40:110], relations=shared).embeddings_]
    [(60, 2), (60, 2), (70, 2)]
    """

    n_neighbors: Any = 15
    n_components: int = 2
    metric: Any = "euclidean"
    metric_kwds: Any = None
    n_epochs: Any = None
    learning_rate: Any = 1.0
    init: Any = "spectral"
    alignment_regularisation: float = 0.01
    alignment_window_size: int = 3
    min_dist: Any = 0.1
    spread: Any = 1.0
    low_memory: Any = False
    set_op_mix_ratio: Any = 1.0
    local_connectivity: Any = 1.0
    repulsion_strength: Any = 1.0
    negative_sample_rate: Any = 5
    transform_queue_size: Any = 4.0
    a: Any = None
    b: Any = None
    random_state: Any = None
    angular_rp_forest: Any = False
    target_n_neighbors: Any = -1
    target_metric: Any = "categorical"
    target_metric_kwds: Any = None
    target_weight: Any = 0.5
    transform_seed: Any = 42
    force_approximation_algorithm: Any = False
    recursive_coarsening_ratio: Any = 4
    verbose: Any = False
    unique: Any = False
    nearest_neighbor_backend: Any = "auto"
    compatibility_layout: Any = None
    _: KW_ONLY
    n_jobs: Any = -1

    mappers_ = property(lambda self: self._fitted.mappers)
    dict_relations_ = property(lambda self: self._fitted.relations)
    n_models_ = property(lambda self: len(self.mappers_))

    @property
    def embeddings_(self) -> list[Floats]:
        return self._fitted.positions

    @embeddings_.setter
    def embeddings_(self, positions: list[Floats]) -> None:
        self._record = replace(self._fitted, positions=list(positions))

    def fit(self, X: Any, y: Any = None, *, relations: Any = None, window_size: int | None = None) -> Self:
        """Map the slices in `X`, guided by one set of targets, or None, for each in `y`.

        `relations[i]` is a dictionary from rows of slice `i` to the rows of slice `i + 1` that they become.
        """
        if not isinstance(X, Sequence | np.ndarray) or len(X) == 0:
            raise ValueError("X must be a list of one or more data sets")
        if not isinstance(relations, Sequence) or len(relations) != len(X) - 1:
            raise ValueError(
                f"relations must be a list of {len(X) - 1} dictionaries, one from each slice to the next"
            )
        if y is not None and len(y) != len(X):
            raise ValueError(f"X has {len(X)} slices but y has {len(y)}")
        targets = [None] * len(X) if y is None else y
        self._record = self._extended(AlignedMaps([], [], []), X, targets, relations, window_size, {})
        self.__dict__.pop("metadata_", None)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> list[Floats]:
        """Fit, and return the positions of each slice."""
        return [positions.copy() for positions in self.fit(X, y, **fit_params).embeddings_]

    def update(
        self, X: Any, y: Any = None, *, relations: Any = None, window_size: int | None = None, **params: Any
    ) -> Self:
        """Add one slice, which `relations` ties to the last. The earlier maps do not move.

        Further keywords, such as `n_neighbors`, set parameters for this slice alone.
        """
        self._record = self._extended(self._fitted, [X], [y], [relations], window_size, params)
        return self

    def _extended(
        self, earlier: AlignedMaps, X: Any, y: Any, relations: Any, window: int | None, overrides: State
    ) -> AlignedMaps:
        """Return the record of the earlier slices and those in `X`, and change nothing."""
        check_value("n_components", self.n_components, COMPONENTS)
        check_value("alignment_regularisation", self.alignment_regularisation, NOT_NEGATIVE)
        check_value("alignment_window_size", self.alignment_window_size, whole(1))
        check_value(
            "window_size", window := self.alignment_window_size if window is None else window, whole(1)
        )
        new = [self._mapper(len(earlier.mappers) + number, overrides) for number in range(len(X))]
        mappers = earlier.mappers + new
        if len({mapper.n_components for mapper in mappers}) > 1:
            raise ValueError("n_components must be the same for every slice")
        sizes = [*map(len, earlier.positions[-1:]), *(check_rows(rows).shape[0] for rows in X)]
        relations = earlier.relations + check_relations(relations, sizes)
        for mapper, rows, targets in zip(new, X, y, strict=True):
            mapper.fit(rows, targets)
        maps = [SliceMap(mapper._fitted, mapper) for mapper in mappers]
        positions = align_maps(maps, relations, earlier.positions, self.alignment_regularisation, window)
        return AlignedMaps(positions, mappers, relations)

    def _mapper(self, number: int, overrides: State) -> UMAP:
        params = {k: v for k, v in self.get_params(deep=False).items() if not k.startswith("alignment_")}
        if unknown := set(overrides) - set(params):
            raise ValueError(f"update cannot set {', '.join(sorted(unknown))} for a slice")
        for name, values in params.items():
            if name not in overrides and _is_listed(values) and number >= len(values):
                raise ValueError(f"{name} lists {len(values)} values, so it has none for slice {number}")
            params[name] = _of_slice(values, number)
        check_parameters(mapper := UMAP(**params | overrides))
        return mapper

    def _to_plain(self) -> State:
        """Code that only one slice has, as from `update`, is left out under a name such as `metric_2`."""
        own_code = [
            f"{name}_{number}"
            for number, mapper in enumerate(self.mappers_)
            for name in mapper._parameters_state()["left_out"]
            if getattr(mapper, name) is not _of_slice(getattr(self, name, None), number)
        ]
        relations = [np.array(list(relation.items()), np.int64) for relation in self.dict_relations_]
        return {
            "embeddings": self.embeddings_,
            "mappers": self.mappers_,
            "relations": relations,
            "left_out": self._parameters_state()["left_out"] + own_code,
        }

    def _from_plain(self, tree: State, code: State) -> AlignedMaps:
        mappers: list[UMAP] = []
        positions: list[Floats] = []
        for number, (mapper, aligned) in enumerate(zip(tree["mappers"], tree["embeddings"], strict=True)):
            if not isinstance(mapper, UMAP):
                given = {
                    name: code.get(f"{name}_{number}", _of_slice(code.get(name), number))
                    for name in mapper["left_out"]
                }
                mapper = model_from_file(UMAP, mapper, "cpu", given)
            mappers.append(mapper)
            positions.append(shaped(aligned, aligned.dtype, len(mapper._fitted.original), None))
        relations = check_relations([dict(pairs) for pairs in tree["relations"]], [*map(len, positions)])
        return AlignedMaps(positions, mappers, relations)


def _is_listed(values: Any) -> bool:
    return isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim == 1)


def _of_slice(values: Any, number: int) -> Any:
    """Return a slice's value of a parameter, or None if the list ends before it."""
    if not _is_listed(values):
        return values
    return values[number] if number < len(values) else None
