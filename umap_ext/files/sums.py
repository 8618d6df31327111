"""Check by arithmetic whether rows hold the sums, or the means, of the runs of rows beside them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from umap_ext.runtime.arrays import Array

ROUNDED, EXACT = 1e-2, 1e-3  # relative errors: of figures as a spreadsheet shows them, and as it holds them
MOST_LEVELS, LONG_RUN = 8, 4
MOST_LONE_ROWS = 32


class Check(NamedTuple):
    holds: Array  # for each of the rows
    addends: int  # the non-zero cells that were added to another, which tells a sum from a copy or a chance


def check_sums(X: Array, rows: Array, may_be_mean: Array, tolerance: float, share: float) -> Check:
    """Compare each of the `rows` with the others up to the next of them, in a `share` of the columns.

    A row that holds is then passed over, so that the total above it in rank is found in the next round.
    """
    own, data = X[rows], X.copy()
    data[rows] = np.nan
    filled = np.isfinite(data)
    data[~filled] = 0
    parts = [data, data != 0, filled]
    # Only the totals between the rows matter. Each running total starts at 0 and ends with the whole.
    running = np.cumsum([np.add.reduceat(part, np.r_[0, rows], dtype=np.float64) for part in parts], axis=1)
    running = np.pad(running, ((0, 0), (1, 0), (0, 0)))
    spread = np.ma.masked_array(data, ~filled).std(axis=0).filled(0) if may_be_mean.any() else 0
    holds, addends = np.zeros(len(rows), bool), 0
    for _ in range(MOST_LEVELS):
        left = np.flatnonzero(~holds)
        runs = np.diff(running[:, np.r_[0, left + 1, len(rows) + 1]], axis=1)
        values, means = own[left], may_be_mean[left]
        for sums, nonzero, counts in (runs[:, :-1], runs[:, 1:]):
            margin = tolerance * np.abs(values)
            telling = np.isfinite(values) & ((values != 0) | (nonzero > 0))
            is_sum = telling & (np.abs(sums - values) <= margin)
            is_mean = telling & (
                np.abs(sums / np.maximum(counts, 1) - values) < np.minimum(margin, spread / 20)
            )
            # Small counts often equal the sum of a row or two, so such a match needs most of the columns.
            long = (is_sum & (nonzero >= LONG_RUN)).sum(axis=1) >= share * telling.sum(axis=1)
            as_sum = long | (2 * is_sum.sum(axis=1) > telling.sum(axis=1))
            as_mean = means & (2 * is_mean.sum(axis=1) > (telling & (spread > 0)).sum(axis=1))
            hits = np.where(as_mean[:, None], is_mean, is_sum)
            found = (as_sum | as_mean) & counts.any(axis=1) & np.isfinite(values).any(axis=1)
            addends += int((nonzero - 1)[hits & (found & ~holds[left])[:, None]].sum())
            holds[left[found]] = True
        if holds.all() or not holds[left].any():
            break
    return Check(holds, addends)


def possible_sums(X: Array) -> Iterator[Array]:
    """Yield sets of rows that could be sums, although nothing marks them."""
    last = len(X) - 1
    usable = [column for column in X.T if column.min() >= 0 and column.max() < np.inf]
    if usable:
        column = max(usable, key=lambda values: len(np.unique(values[:256])))
        for grand in (0, 1):
            if len(rows := _leading_sums(column, grand)):
                yield rows
            if len(rows := _leading_sums(column[::-1], grand)):
                yield last - rows[::-1]
    whole = X.sum(axis=0, where=np.isfinite(X))
    yield from (np.array([row]) for row in (last, 0) if np.isclose(whole, 2 * X[row], EXACT).any())


def _leading_sums(column: Array, start: int) -> Array:
    """Cut the column into runs that each follow their sum, but for a grand total at either end."""
    running, rows, at = np.cumsum(column), [*range(start)], start
    while at < len(column) - 1:
        wanted = running[at] + column[at]
        end = int(running.searchsorted(wanted + 1e-6 * column[at], "right")) - 1
        if end == at or wanted - running[end] > EXACT * column[at]:
            return np.empty(0, int)
        rows.append(at)
        if (at := end + 1) - start == 2 * (len(rows) - start) > 2 * MOST_LONE_ROWS:  # equal rows, not sums
            return np.empty(0, int)
    return np.array([*rows, *range(at, len(column))], int)
