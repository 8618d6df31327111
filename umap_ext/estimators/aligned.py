"""AlignedUMAP: maps of a sequence of related data sets."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from umap_ext.bridge.alignment import Slice, align
from umap_ext.bridge.running import upstream_threads
from umap_ext.data.rows import check_rows
from umap_ext.estimators.umap import UMAP
from umap_ext.layout.settings import LayoutSettings
from umap_ext.pipeline.settings import layout_settings
from umap_ext.runtime.arrays import Floats
from umap_ext.runtime.seeds import draw_seed

WINDOW = [Interval(Integral, 1, None, closed="left")]


class AlignedUMAP(BaseEstimator):
    """Map a sequence of data sets, called slices, so that related rows stay close from one to the next.

    It takes every parameter of `umap.AlignedUMAP`, and the index options and `n_jobs` of `UMAP`. Those
    not listed below mean what they do in `UMAP`. Each of them but `n_components` may also be a list,
    with one value for each slice.

    Parameters
    ----------
    alignment_regularisation : float, default=0.01
        How strongly related rows are pulled together.
    alignment_window_size : int, default=3
        Over how many slices that pull reaches.
    n_epochs : int, optional
        By default the joint layout takes 200.
    init, compatibility_layout, recursive_coarsening_ratio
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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Real, 1, 1024, closed="both")],
        "alignment_regularisation": [Interval(Real, 0, None, closed="left")],
        "alignment_window_size": WINDOW,
    }
    alignment_regularisation: float
    alignment_window_size: int
    embeddings_: list[Floats]
    mappers_: list[UMAP]
    dict_relations_: list[dict[int, int]]

    def __init__(
        self,
        n_neighbors: Any = 15,
        n_components: int = 2,
        metric: Any = "euclidean",
        metric_kwds: Any = None,
        n_epochs: Any = None,
        learning_rate: Any = 1.0,
        init: Any = "spectral",
        alignment_regularisation: float = 0.01,
        alignment_window_size: int = 3,
        min_dist: Any = 0.1,
        spread: Any = 1.0,
        low_memory: Any = False,
        set_op_mix_ratio: Any = 1.0,
        local_connectivity: Any = 1.0,
        repulsion_strength: Any = 1.0,
        negative_sample_rate: Any = 5,
        transform_queue_size: Any = 4.0,
        a: Any = None,
        b: Any = None,
        random_state: Any = None,
        angular_rp_forest: Any = False,
        target_n_neighbors: Any = -1,
        target_metric: Any = "categorical",
        target_metric_kwds: Any = None,
        target_weight: Any = 0.5,
        transform_seed: Any = 42,
        force_approximation_algorithm: Any = False,
        recursive_coarsening_ratio: Any = 4,
        verbose: Any = False,
        unique: Any = False,
        nearest_neighbor_backend: Any = "auto",
        compatibility_layout: Any = None,
        *,
        use_pynndescent: Any = None,
        faiss_index_factory_str: Any = None,
        faiss_kwds: Any = None,
        target_recall: Any = None,
        n_jobs: Any = -1,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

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
        self.embeddings_, self.mappers_, self.dict_relations_ = self._extended(
            0, X, [None] * len(X) if y is None else y, relations, window_size, {}
        )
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
        check_is_fitted(self, "mappers_")
        self.embeddings_, self.mappers_, self.dict_relations_ = self._extended(
            self.n_models_, [X], [y], [relations], window_size, params
        )
        return self

    @property
    def n_models_(self) -> int:
        return len(self.mappers_)

    def _extended(
        self, known: int, X: Any, y: Any, relations: Any, window: int | None, overrides: dict[str, Any]
    ) -> tuple[list[Floats], list[UMAP], list[dict[int, int]]]:
        """Return the fitted state of the first `known` slices and those in `X`, and change nothing."""
        self._validate_params()
        window = self.alignment_window_size if window is None else window
        validate_parameter_constraints({"window_size": WINDOW}, {"window_size": window}, "AlignedUMAP")
        maps, mappers, ties = (
            (list(self.embeddings_), list(self.mappers_), self.dict_relations_) if known else ([], [], [])
        )
        mappers += [self._mapper(known + number, overrides) for number in range(len(X))]
        if len({mapper.n_components for mapper in mappers}) > 1:
            raise ValueError("n_components must be the same for every slice")
        sizes = [len(positions) for positions in maps[-1:]] + [check_rows(rows).shape[0] for rows in X]
        ties = ties + [
            _checked_relation(relation, *pair)
            for relation, pair in zip(relations, itertools.pairwise(sizes), strict=True)
        ]
        for mapper, rows, targets in zip(mappers[known:], X, y, strict=True):
            mapper.fit(rows, targets)

        def as_slice(number: int) -> Slice:
            positions = maps[number] if number < len(maps) else mappers[number].embedding_
            before = (mappers[number - 1], ties[number - 1]) if number else (mappers[0], {})
            return _over_vertices(mappers[number], positions, *before)

        # The joint optimiser has one set of forces, so slices with another set follow those before them.
        for settings, group in itertools.groupby(mappers[known:], _joint_settings):
            run, done = list(group), len(maps)
            settled = [as_slice(number) for number in range(max(done - window, 0), done)]
            new = [as_slice(done + number) for number in range(len(run))]
            seeds = np.random.SeedSequence([run[0]._fitted.seed, draw_seed(run[0].transform_seed)])
            seeded = dataclasses.replace(settings, seed=int(seeds.generate_state(1)[0]))
            with upstream_threads(0):  # the joint optimiser is serial
                aligned = align(settled, new, seeded, self.alignment_regularisation, window)
            if not all(np.isfinite(positions).all() for positions in aligned):
                raise ValueError("The joint layout is not finite: check learning_rate, spread, a and b")
            maps += [own[mapper._unique_inverse_] for own, mapper in zip(aligned, run, strict=True)]
        return maps, mappers, ties

    def _mapper(self, number: int, overrides: dict[str, Any]) -> UMAP:
        params = {k: v for k, v in self.get_params(deep=False).items() if not k.startswith("alignment_")}
        if unknown := set(overrides) - set(params):
            raise ValueError(f"update cannot set {', '.join(sorted(unknown))} for a slice")
        for name, values in params.items():
            listed = isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim == 1)
            if listed and name not in overrides:
                if number >= len(values):
                    raise ValueError(f"{name} lists {len(values)} values, so it has none for slice {number}")
                params[name] = values[number]
        mapper = UMAP(**{**params, **overrides})
        mapper._check_parameters()
        return mapper


def _joint_settings(mapper: UMAP) -> LayoutSettings:
    return layout_settings(mapper, 0, "auto")


def _checked_relation(relation: Any, before: int, after: int) -> dict[int, int]:
    if not isinstance(relation, Mapping):
        raise ValueError(
            f"relations must give a dictionary from rows of one slice to rows of the next, not {relation!r}"
        )
    for pair in relation.items():
        for row, count in zip(pair, (before, after), strict=True):
            if not (isinstance(row, Integral) and 0 <= int(row) < count):
                raise ValueError(
                    f"relations ties row {pair[0]!r} to row {pair[1]!r}, but the slices have {before} and "
                    f"{after} rows, numbered from 0"
                )
    return {int(source): int(target) for source, target in relation.items()}


def _over_vertices(mapper: UMAP, positions: Floats, previous: UMAP, relation: dict[int, int]) -> Slice:
    """Describe a slice by its distinct rows, so that copies keep one position."""
    first = mapper._fitted.first_rows
    edges = mapper.graph_ if mapper.unique else mapper.graph_[first][:, first]
    sources = previous._unique_inverse_[list(relation)].tolist()
    targets = mapper._unique_inverse_[list(relation.values())].tolist()
    return Slice(edges, positions[first], dict(zip(sources, targets, strict=True)))
