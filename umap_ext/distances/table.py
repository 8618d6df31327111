"""All that is known of each metric. To add a metric, add its row to `METRICS`."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import umap_ext
from umap_ext.distances import reductions
from umap_ext.distances.reductions import Reduction
from umap_ext.runtime.arrays import Array

type MetricName = str | Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class MetricInfo:
    """One row of the table. The defaults describe a user's function, or any other of PyNNDescent's."""

    aliases: tuple[str, ...] = ()
    # Without a reduction, rows are compared by the function of this name in PyNNDescent or umap-learn.
    reduction: Reduction | Callable[[str, dict[str, Any], int], Reduction | None] | None = None
    from_umap_learn: bool = False
    correction: Callable[[Array], Array] = np.asarray  # from that function's values to the distances
    keywords: Mapping[str, int] = field(default_factory=dict)  # of a reduction, each with its number of axes
    sparse_kernel: str | None = None  # the one in `sparse.KERNELS` that orders sparse rows alike
    densify_up_to: float = np.inf  # values. Beyond it, a sparse function is worth the time of its import
    faiss: str | None = None  # the metric of Faiss that orders rows alike, after "METRIC_"
    largest: float = np.inf  # at this distance two rows have nothing in common
    scale_free: bool = False  # the length of a row does not count
    shift_free: bool = False  # nor does an offset of all rows, so it comes off before they become float32
    of_sets: bool = False  # so a row of zeros has nothing in common with any other
    packed_bits: bool = False
    allows_nan: bool = False
    columns: int | None = None  # if it reads a fixed number
    check_values: Callable[[Array], None] | None = None  # for a model that places rows without the metric


def _from_log_jaccard(scores: Array) -> Array:
    """The base of PyNNDescent's logarithm depends on its release, so measure that of a half."""
    from pynndescent.distances import bit_jaccard

    return 1 - np.exp2(-scores / float(bit_jaccard(np.array([1], np.uint8), np.array([3], np.uint8))))


_PLAIN, _UNIT = Reduction(np.sqrt), Reduction(reductions.chords_to_cosine, unit_length=True)
_CENTRED_UNIT = replace(_UNIT, subtract_mean=True)
METRICS = {
    "euclidean": MetricInfo(aliases=("l2",), reduction=_PLAIN, sparse_kernel="euclidean", faiss="L2"),
    "sqeuclidean": MetricInfo(reduction=Reduction(), sparse_kernel="euclidean"),
    "nan_euclidean": MetricInfo(faiss="NaNEuclidean", allows_nan=True),
    "manhattan": MetricInfo(
        aliases=("l1", "taxicab", "cityblock"),
        reduction=Reduction(manhattan=True),
        sparse_kernel="manhattan",
        densify_up_to=2**20,
        faiss="L1",
    ),
    "chebyshev": MetricInfo(aliases=("linf", "linfty", "linfinity"), faiss="Linf", shift_free=True),
    "minkowski": MetricInfo(reduction=reductions.weighted, keywords={"p": 0}, faiss="Lp", shift_free=True),
    "wminkowski": MetricInfo(
        aliases=("weighted_minkowski",),
        reduction=reductions.weighted,
        keywords={"w": 1, "p": 0},
        faiss="Lp",
        shift_free=True,
    ),
    "seuclidean": MetricInfo(
        aliases=("standardised_euclidean",), reduction=reductions.weighted, keywords={"sigma": 1}
    ),
    "mahalanobis": MetricInfo(reduction=reductions.weighted, keywords={"vinv": 2}),
    "cosine": MetricInfo(
        aliases=("direct_cosine",), reduction=_UNIT, sparse_kernel="euclidean", largest=2, scale_free=True
    ),
    "correlation": MetricInfo(reduction=_CENTRED_UNIT, densify_up_to=2**24, largest=2, scale_free=True),
    "spearmanr": MetricInfo(reduction=replace(_CENTRED_UNIT, transform=reductions.ranks)),
    "hellinger": MetricInfo(
        reduction=Reduction(reductions.chords_to_hellinger, reductions.square_roots, unit_length=True),
        sparse_kernel="euclidean",
        largest=1,
        scale_free=True,
    ),
    "haversine": MetricInfo(
        reduction=Reduction(reductions.chords_to_arcs, reductions.on_sphere),
        columns=2,
        check_values=reductions.reject_degrees,
    ),
    "dot": MetricInfo(faiss="INNER_PRODUCT"),
    "inner_product": MetricInfo(faiss="INNER_PRODUCT"),
    "canberra": MetricInfo(faiss="Canberra"),
    "braycurtis": MetricInfo(faiss="BrayCurtis"),
    "jensen_shannon": MetricInfo(aliases=("jensen-shannon",), faiss="JensenShannon"),
    "jaccard": MetricInfo(sparse_kernel="jaccard", faiss="Jaccard", largest=1, of_sets=True),
    "dice": MetricInfo(sparse_kernel="jaccard", faiss="Jaccard", largest=1, of_sets=True),
    "sokalsneath": MetricInfo(sparse_kernel="jaccard", faiss="Jaccard"),
    "bit_hamming": MetricInfo(packed_bits=True),
    "bit_jaccard": MetricInfo(correction=_from_log_jaccard, packed_bits=True, largest=1),
    "symmetric_kl": MetricInfo(aliases=("symmetric-kl",), from_umap_learn=True),
    "poincare": MetricInfo(from_umap_learn=True),
    "ll_dirichlet": MetricInfo(from_umap_learn=True),
    "softmax_hellinger": MetricInfo(from_umap_learn=True),
    # These serve only as an `output_metric`.
    "spherical_gaussian_energy": MetricInfo(columns=3),
    "diagonal_gaussian_energy": MetricInfo(columns=4),
    "gaussian_energy": MetricInfo(columns=5),
}
_ALIASES = {alias: name for name, info in METRICS.items() for alias in info.aliases}


def metric_info(metric: object) -> MetricInfo:
    """Look up a name or an alias. Anything else gets the defaults."""
    return (METRICS.get(_ALIASES.get(metric, metric)) if isinstance(metric, str) else None) or MetricInfo()


@dataclass(frozen=True)
class Metric:
    """A metric under its canonical name, or a function of two rows, with its further arguments."""

    name: MetricName
    kwds: dict[str, Any]
    allow_nan: bool = False
    allow_infinity: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        return umap_ext._new, ("Metric",), vars(self)  # as for `Space`

    @property
    def info(self) -> MetricInfo:
        return metric_info(self.name)

    @property
    def is_precomputed(self) -> bool:
        return self.name == "precomputed"

    def reduction(self, width: int) -> Reduction | None:
        """Check the arguments of a reducible metric, and return its reduction if they allow one."""
        reduction = self.info.reduction
        if reduction is not None and (unknown := self.kwds.keys() - self.info.keywords.keys()):
            raise ValueError(f"The {self.name} metric takes no {', '.join(sorted(unknown))} in metric_kwds")
        return reduction(str(self.name), self.kwds, width) if callable(reduction) else reduction


def resolve_metric(
    metric: object, metric_kwds: Mapping[str, Any] | None, ensure_all_finite: bool | str = True
) -> Metric:
    """`ensure_all_finite` counts only for a function."""
    kwds = copy.deepcopy(dict(metric_kwds or {}))
    if callable(metric):
        return Metric(metric, kwds, ensure_all_finite is not True, not ensure_all_finite)
    if not isinstance(metric, str):
        raise ValueError(f"metric must be a name or a function of two rows, not {metric!r}")
    for scipys, ours in (("V", "sigma"), ("VI", "vinv")):  # umap-learn goes by position, so it takes these
        if scipys in kwds and ours in metric_info(metric).keywords.keys() - kwds.keys():
            kwds[ours] = kwds.pop(scipys)
    by_power = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
    if metric == "minkowski" and set(kwds) <= {"p"} and kwds.get("p", 2) in by_power:
        return Metric(by_power[kwds.get("p", 2)], {})
    return Metric(_ALIASES.get(metric, metric), kwds, metric_info(metric).allows_nan)
