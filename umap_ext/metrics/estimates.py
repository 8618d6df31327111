"""From what was gathered for each row to a score, with its standard error."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from umap_ext.runtime.arrays import Array


class Estimate(NamedTuple):
    value: float
    error: float  # as if the rows were drawn from an infinite population
    per_row: Array | None


def mean_of(per_row: Array) -> Estimate:
    """Average the rows for which the score is defined."""
    values = per_row[~np.isnan(per_row)]
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
    return Estimate(float(values.mean()) if len(values) else np.nan, float(error), per_row)


def rank_score(excess: Array, count: int) -> Estimate:
    """Trustworthiness or continuity, from how far ranks exceed k."""
    k = excess.shape[1]
    return mean_of(1 - 2 * excess.sum(axis=1) / (k * (2 * count - 3 * k - 1)))


def stress(moments: Array) -> Estimate:
    """Each row's value is its part of the error, scaled so that the mean is the score."""

    def errors(rows: Array, means: Array) -> Array:
        scale = np.where(means[3] > 0, means[4] / means[3], 0)
        return np.maximum(rows[2] - 2 * scale * rows[4] + scale**2 * rows[3], 0) / means[2]

    with np.errstate(divide="ignore", invalid="ignore"):
        per_row = errors(moments.T, moments.mean(axis=0))
        return _jackknife(lambda means: errors(means, means), moments)._replace(per_row=per_row)


def correlation(moments: Array, count: int) -> Estimate:
    def pearson(means: Array) -> Array:
        variances = means[2:4] - means[:2] ** 2
        variances[variances <= 1e-10 * means[2:4]] = np.nan  # mere rounding error
        return np.clip((means[4] - means[0] * means[1]) / np.sqrt(variances).prod(axis=0), -1, 1)

    return _jackknife(pearson, moments / (count - 1))


def _jackknife(score: Callable[[Array], Array], moments: Array) -> Estimate:
    """Score the mean moments, and take the error from leaving out each row in turn."""
    others = len(moments) - 1
    without_each = score((moments.sum(axis=0) - moments).T / others)
    return Estimate(float(score(moments.mean(axis=0))), float(without_each.std() * np.sqrt(others)), None)
