"""Tell similarities and connectivities from distances, on a sample of a precomputed matrix.

Without a diagonal to go by, a matrix is refused only on strong evidence that its larger values
join the rows that are alike.
"""

from collections.abc import Callable
from typing import NoReturn

import numpy as np
from scipy import sparse

from umap_ext.runtime.arrays import Array, Rows

Lookup = Callable[[Array, Array], Array]  # from two flat lists of rows to their values, inf if none

SAMPLE = 96  # rows
LISTED = 12  # neighbours of each sampled row of a sparse matrix
MIN_ROWS = 20  # rows that can show a pattern
SIGNIFICANT = 6  # standard errors
ROUNDING = 1e-3


def reject_similarities(X: Rows) -> None:
    """Raise ValueError if a square matrix, dense or CSR, does not hold distances."""
    ids = _sample(X.shape[0])
    if not sparse.issparse(X):
        values = _finite(X[np.ix_(ids, ids)])
        _check_diagonal(values.diagonal(), *_off_diagonal(values))
        _check_zeros(X, ids, values)
        _check_order(values)
        return
    rows = X[ids]
    entries = rows.tocoo()
    apart, diagonal = entries.col != ids[entries.row], _finite(X[ids, ids]).ravel()
    _check_diagonal(diagonal, entries.row[apart], _finite(entries.data[apart]))
    if X.nnz and (X.data == 1).all():
        _refuse(
            "every stored value is 1, as in a connectivity matrix", "If they are, store the zero diagonal"
        )
    numbered = sparse.csr_array((np.arange(1, len(X.data) + 1), X.indices, X.indptr), X.shape)

    def between(ones: Array, others: Array) -> Array:
        places = np.minimum(numbered[ones, others], len(X.data))  # a pair stored twice adds its numbers up
        return np.where(places > 0, X.data[places - 1], np.inf)

    if rows.nnz > 0.9 * len(ids) * (X.shape[1] - 1):
        _check_order(_finite(between(np.repeat(ids, len(ids)), np.tile(ids, len(ids)))).reshape(len(ids), -1))
    else:
        _check_lists(entries.row[apart], entries.col[apart], entries.data[apart], between)


def reject_similar_queries(X: Rows, landmarks: Array, to_landmarks: Lookup, between: Lookup) -> None:
    """Likewise for rows of distances to fitted rows, whose own distances the two functions give."""
    if X.shape[0] < MIN_ROWS:
        return
    rows = X[_sample(X.shape[0])]
    if sparse.issparse(rows):
        entries = rows.tocoo()
        if entries.nnz > 1 and (entries.data == 1).all():
            fitted = _finite(between(entries.col[:-1][:4096], entries.col[1:][:4096]))
            if (fitted % 1 > 0).any() and not (fitted == 1).any():
                _refuse("every stored value is 1, as in a connectivity matrix")
        _check_lists(entries.row, entries.col, entries.data, between)
    elif len(landmarks) >= MIN_ROWS:
        own, places = _finite(rows[:, landmarks]), np.arange(len(landmarks))
        nearest, farthest = (to_landmarks(ids[:, None], places) for ids in (rows.argmin(1), rows.argmax(1)))
        if not (np.isfinite(own).all() and max(nearest.max(), farthest.max()) < 1e30):
            return
        # With the factor 2, squared and cosine distances keep the triangle inequality too.
        detour = 2 * (np.minimum(own, nearest) + rows.min(1)[:, None]) + ROUNDING * nearest.max()
        broken = (np.maximum(own, nearest) > detour).any(axis=1)
        if (broken & (_correlations(own, farthest) < -0.5)).mean() > 0.5:
            _refuse("a row's largest value is for the fitted row that it is most like")


def _refuse(sign: str, otherwise: str = "") -> NoReturn:
    raise ValueError(
        f"A precomputed matrix must hold distances, but this one holds similarities or connectivities: "
        f"{sign}. Pass distances, such as 1 - similarity, kneighbors_graph(mode='distance') or "
        f"scanpy's obsp['distances'].{otherwise and f' {otherwise}.'}"
    )


def _sample(count: int) -> Array:
    return np.sort(np.random.default_rng(0).choice(count, min(count, SAMPLE), replace=False))


def _finite(values: Array) -> Array:
    """An infinite distance, which also serves to leave a pair out, becomes NaN and fails every comparison."""
    values = np.asarray(values, np.float64)
    return np.where(np.abs(values) < 1e30, values, np.nan)


def _off_diagonal(values: Array) -> tuple[Array, Array]:
    lines, columns = np.nonzero(~np.eye(len(values), dtype=bool))
    return lines, values[lines, columns]


def _check_diagonal(diagonal: Array, lines: Array, values: Array) -> None:
    lines, values = lines[known := ~np.isnan(values)], values[known]
    if len(values):
        own = diagonal[lines]
        # The absolute floor is for rows that are all equal, whose distances are nothing but rounding.
        floor = max(ROUNDING * np.abs(values).mean(), 1e-5 * (np.abs(values).max() < 1e-5))
        if ((own >= values) & (own > floor)).mean() > 0.25:
            _refuse("its diagonal is as large as its other values, where a row is at distance 0 from itself")


def _check_zeros(X: Array, ids: Array, values: Array) -> None:
    """Rows at distance 0 are about as far as each other from any third, here the farthest from one."""
    if (zero := values == 0).sum() <= len(ids) + values.size / 4 or len(ids) < MIN_ROWS:
        return
    far = _finite(X[np.ix_(ids, [np.nan_to_num(_finite(X[row])).argmax() for row in ids])])
    if (zero & ((far.diagonal()[:, None] > 2 * far.T) | ~zero.T)).mean() > 0.4:
        raise ValueError(
            "A precomputed matrix must hold distances, but this one has 0 between most rows that differ, as "
            "similarities, connectivities or half a matrix do. If 0 means no neighbour, pass the distances "
            "as a sparse matrix."
        )


def _check_order(values: Array) -> None:
    """Among similarities, a row ranks highest those rows that rank all others as it does."""
    if (count := len(values)) < MIN_ROWS:
        return
    ranks = _ranks(np.where(np.eye(count, dtype=bool), np.nan, values))
    np.fill_diagonal(ranks, 0)
    for axis in (1, 0):  # a row that is far from all others says nothing
        ranks -= ranks.sum(axis=axis, keepdims=True) / (count - 1)
        np.fill_diagonal(ranks, 0)
    agreement, spread = (ranks * (ranks @ ranks.T)).sum(), (ranks**2).sum()
    if agreement <= SIGNIFICANT * np.sqrt(6 * (spread / count) ** 3) + 1:  # as for independent values
        return
    # Path lengths in a bipartite graph agree likewise, but they keep the triangle inequality.
    shares = np.nanmax(values) <= 1 + ROUNDING and len(np.unique(values)) > MIN_ROWS
    if shares or any(
        (values > (1 + ROUNDING) * (detour[:, None] + values[at])).any() for at, detour in enumerate(values.T)
    ):
        _refuse("its larger values join the rows that are alike")


def _check_lists(lines: Array, columns: Array, values: Array, between: Lookup) -> None:
    """Among distances, a row's nearer neighbours are the ones that are joined to more of its others."""
    order = np.lexsort((values, lines))
    sizes = np.bincount(lines)
    starts, sizes = (np.cumsum(sizes) - sizes)[sizes >= 3, None], sizes[sizes >= 3, None]
    if len(sizes) < MIN_ROWS:
        return
    picked = order[starts + np.rint(np.linspace(0, 1, LISTED) * (sizes - 1)).astype(int)]
    near, own = columns[picked], _finite(values[picked])
    left, right = np.broadcast_arrays(near[:, :, None], near[:, None, :])
    third = _finite(between(left.ravel(), right.ravel())).reshape(left.shape)
    joined = (((third >= 0) | (third.mT >= 0)) & (left != right)).sum(axis=2)
    agreement = _correlations(_ranks(own), joined)
    mean, error = agreement.mean(), agreement.std() / np.sqrt(len(agreement))
    shares, broken = not (own > 1 + ROUNDING).any(), third > (1 + ROUNDING) * (own[:, :, None] + own[:, None])
    # Rows that share nothing with others fill their lists with the same few, at the largest distance.
    shares = shares and len(np.unique(near[:, -1])) > len(near) / 3
    if shares and ((own[:, 0] <= 0.5) & (own[:, -1] > 1 - ROUNDING)).mean() > 0.6 and mean > -2 * error:
        _refuse("the values of a row rise to exactly 1, as the weights of a fuzzy graph do")
    tied = (own[:, 1:] == own[:, -1:]).mean() > 0.3
    if mean > max(SIGNIFICANT * error, 0.15) and ((shares and not tied) or broken.any()):
        _refuse("its larger values join the rows that share more neighbours")


def _ranks(values: Array) -> Array:
    """Rank each line of a small table, with NaN last. Ties share their mean rank."""
    values = np.where(np.isnan(values), np.inf, values)
    own, others = values[:, :, None], values[:, None, :]
    return ((others < own).sum(axis=2) + (others <= own).sum(axis=2) + 1) / 2


def _correlations(one: Array, other: Array) -> Array:
    """Correlate two tables line by line. A constant line gives 0."""
    one, other = (table - table.mean(axis=1, keepdims=True, dtype=np.float64) for table in (one, other))
    scale = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return (one * other).sum(axis=1) / np.where(scale > 0, scale, 1)
