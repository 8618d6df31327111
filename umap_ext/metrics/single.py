"""Each projection score alone, doing only the work that it needs."""

from typing import Any

from umap_ext.metrics.projection import projection_scores


def _single(name: str, X: Any, Y: Any, per_row: bool, **options: Any) -> Any:
    scores = projection_scores(X, Y, only=[name], **options)
    return scores.per_row[name] if per_row else scores[name]


def trustworthiness(X: Any, Y: Any, k: int = 7, *, per_row: bool = False, **options: Any) -> Any:
    """Return 1 if each row's `k` map neighbours are its neighbours in the data, less as they rank further.

    `per_row=True` returns each row's value. The other arguments are those of `projection_scores`.

    Examples
    --------
    >>> from umap_ext import metrics
    >>> round(metrics.trustworthiness([[0], [1], [3], [7]], [[0], [1], [7], [3]], k=1), 3)
    0.625
    """
    return _single("trustworthiness", X, Y, per_row, k=k, **options)


def continuity(X: Any, Y: Any, k: int = 7, *, per_row: bool = False, **options: Any) -> Any:
    """Return 1 if each row's `k` data neighbours are its neighbours on the map, less as they rank further.

    `per_row=True` returns each row's value. The other arguments are those of `projection_scores`.

    Examples
    --------
    >>> from umap_ext import metrics
    >>> round(metrics.continuity([[0], [1], [3], [7]], [[0], [1], [7], [3]], k=1), 3)
    0.625
    """
    return _single("continuity", X, Y, per_row, k=k, **options)


def true_neighbors(X: Any, Y: Any, k: int = 7, *, per_row: bool = False, **options: Any) -> Any:
    """Return the share of each row's `k` map neighbours that are among its `k` data neighbours.

    `per_row=True` returns each row's value. The other arguments are those of `projection_scores`.

    Examples
    --------
    >>> from umap_ext import metrics
    >>> round(metrics.true_neighbors([[0], [1], [3], [7]], [[0], [1], [7], [3]], k=1), 3)
    0.5
    """
    return _single("true_neighbors", X, Y, per_row, k=k, **options)


def neighborhood_hit(Y: Any, labels: Any, k: int = 7, *, per_row: bool = False, **options: Any) -> Any:
    """Return the share of each row's `k` map neighbours that have its label.

    `per_row=True` returns each row's value. The other arguments are those of `projection_scores`.

    Examples
    --------
    >>> from umap_ext import metrics
    >>> round(metrics.neighborhood_hit([[0], [1], [3], [7]], ["a", "a", "b", "b"], k=1), 3)
    0.75
    """
    return _single("neighborhood_hit", None, Y, per_row, labels=labels, k=k, **options)


def distance_consistency(Y: Any, labels: Any, *, per_row: bool = False, **options: Any) -> Any:
    """Return the share of rows whose nearest class centroid on the map is their own.

    `per_row=True` returns each row's value. The other arguments are those of `projection_scores`.

    Examples
    --------
    >>> from umap_ext import metrics
    >>> round(metrics.distance_consistency([[0], [1], [2], [9]], ["a", "a", "b", "b"]), 3)
    0.75
    """
    return _single("distance_consistency", None, Y, per_row, labels=labels, **options)


def scale_normalized_stress(X: Any, Y: Any, *, per_row: bool = False, **options: Any) -> Any:
    """Return the relative squared error of the map's distances, at the scale that makes it least.

    `per_row=True` returns each row's value. The other arguments are those of `projection_scores`.

    Examples
    --------
    >>> from umap_ext import metrics
    >>> round(metrics.scale_normalized_stress([[0], [1], [3]], [[0], [10], [30]]), 3)
    0.0
    """
    return _single("scale_normalized_stress", X, Y, per_row, **options)


def pearson_correlation(X: Any, Y: Any, **options: Any) -> float:
    """Return the correlation between the distances of all pairs in the data and on the map.

    The arguments are those of `projection_scores`.

    Examples
    --------
    >>> from umap_ext import metrics
    >>> round(metrics.pearson_correlation([[0], [1], [3]], [[0], [10], [30]]), 3)
    1.0
    """
    return _single("pearson_correlation", X, Y, False, **options)


def local_procrustes(X: Any, Y: Any, k: int = 7, *, per_row: bool = False, **options: Any) -> Any:
    """Return the relative squared error left when each row's `k` data neighbours are rotated onto the data.

    Nothing is rescaled, so it compares only maps of one size.

    `per_row=True` returns each row's value. The other arguments are those of `projection_scores`.

    Examples
    --------
    >>> from umap_ext import metrics
    >>> round(metrics.local_procrustes([[0], [1], [3], [7], [9]], [[0], [2], [6], [14], [18]], k=2), 3)
    1.0
    """
    return _single("local_procrustes", X, Y, per_row, k=k, **options)
