"""Search again, harder, for the rows that a backend may have served badly.

Tuning sees only a sample's mean recall. That hides the few rows which are stranded far from their
neighbours, and the small regions that differ from the rest. Lists hold scores here, and improve in place.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.contract import Neighbors, completed, rank
from umap_ext.neighbors.outliers import COMPARED, OutlierLimits, outlier_scores
from umap_ext.neighbors.spaces.base import Space
from umap_ext.runtime.arrays import Array, Ids, Rows

EFFORTS = (4, 16)  # multiples of the neighbours wanted, which a backend is asked for in turn
MOST_ASKED = 4096
AFFORDABLE = 256  # ordinary searches that an exact one may cost, to be a query's last resort
# Multiples of the misses that the goal allows: for one row, for one query, and for a band of rows.
POOR_LIST, POOR_QUERY, POOR_BAND = 5, 3, 2
STRANDED = 0.6  # a row was stranded if a place in its list gets a score below this share of its former one
# Shares of the rows: the first band, the last one that low recall calls for, and all that are searched again.
FIRST_BAND, LAST_BAND, MOST_REFINED = 0.002, 0.015, 0.2
SMALLEST_BAND = 8
FIRST_EXACT, MOST_EXACT = 0.005, 4  # exact searches by their cost, in multiples of the whole search's

type Search = Callable[[Ids], None]  # improves the lists of these rows


@dataclass
class Searcher:
    space: Space
    backend: Backend
    queries: Rows
    own: Ids  # the indexed row that each query equals, or -1
    lists: Neighbors
    tolerance: float  # a list that gains a larger share has not converged

    def search(self, ids: Ids, effort: int | None = None) -> None:
        """Search for some of the queries, exactly if no `effort` is given."""
        (indices, scores), k = self.lists, self.lists.indices.shape[1]
        size = self.space.batch_size(k * (effort or 1))
        for part in (ids[start : start + size] for start in range(0, len(ids), size)):
            some = self.queries[part]
            more = self.backend.search(some, effort * k) if effort else self.space.exact(some, k)
            indices[part], scores[part] = rank(
                self.space, some, np.hstack([indices[part], more]), k, self.own[part]
            )

    def converge(self, ids: Ids, doubted: Callable[[Ids], Array | bool] = lambda ids: False) -> None:
        """Raise the effort for each query until its list changes little, and is not `doubted`."""
        exact = self.space.exact_cost / self.backend.cost
        most = min(self.space.rows.shape[0], MOST_ASKED) / self.lists.indices.shape[1]
        efforts = [effort for effort in EFFORTS if effort <= min(most, 2 * exact)]  # time rises half as fast
        for effort in [*efforts, None] if exact <= AFFORDABLE else efforts:
            if len(ids):
                before = self.lists.distances[ids]
                self.search(ids, effort)
                ids = ids[(_missed(before, self.lists.distances[ids]) > self.tolerance) | doubted(ids)]


def search_graph(task: Task, backend: Backend) -> Neighbors:
    """Return each indexed row's neighbours, and note the backend's `hard_rows`."""
    space, own = task.space, np.arange(task.space.rows.shape[0], dtype=np.int32)
    graph = completed(space, space.rows, backend.neighbors(task), task.k, own, backend.visit_order)
    if backend.refinable and task.k > 1:
        # What most rows miss too is for tuning to mend.
        allowed = 1 - min(task.goal, task.sample.measure(graph.indices[task.sample.ids]).mean)
        searcher, doubts = (
            Searcher(space, backend, space.rows, own, graph, POOR_LIST * allowed),
            list(outlier_scores(graph)),
        )
        if backend.lost is not None:
            doubts.append(backend.lost / np.maximum(graph.distances[:, -1], 1e-30, dtype=np.float64))
        hard = _refine(
            graph, searcher.converge, allowed, doubts, FIRST_BAND * len(own), MOST_REFINED * len(own)
        )
        hard |= refine_exactly(graph, searcher.search, allowed, backend.cost / space.exact_cost)
        backend.hard_rows = own[hard]
    return graph


def refine_exactly(graph: Neighbors, search: Search, allowed: float, cheapness: float) -> Array:
    """Look for what no effort of an index finds. `cheapness` is its cost over that of exact search."""
    first, most = min(FIRST_EXACT * cheapness, FIRST_BAND), min(MOST_EXACT * cheapness, MOST_REFINED)
    count = len(graph.indices)
    return _refine(graph, search, allowed, list(outlier_scores(graph)), first * count, most * count)


def _refine(
    graph: Neighbors, search: Search, allowed: float, doubts: list[Array], first: float, most: float
) -> Array:
    """Search for up to about `most` rows, and mark those whose lists were poor.

    The rows that are highest in each of the `doubts` are taken in bands of doubling size, while that helps.
    A poor list also casts doubt on the rows that it gains, so a whole region is mended from one of its rows.
    """
    count, start, stop = len(graph.indices), 0, max(int(first), SMALLEST_BAND)
    missed, stranded, suspects = (
        np.full(count, np.nan, np.float32),
        np.zeros(count, bool),
        np.zeros(0, np.int32),
    )
    while (doubts or len(suspects)) and most > 0:
        bands = [_highest(doubt, stop)[start:] for doubt in doubts]
        ids = np.unique(np.concatenate([suspects, *bands]))
        before = graph.distances[ids := ids[np.isnan(missed[ids])]]
        if len(ids):
            search(ids)
        missed[ids] = _missed(before, graph.distances[ids])
        stranded[ids] = (np.abs(graph.distances[ids]) < STRANDED * before).any(axis=1)
        suspects = _not_listing_back(graph, ids[missed[ids] > POOR_LIST * allowed])
        doubts = [
            doubt
            for doubt, band in zip(doubts, bands, strict=True)
            if (stranded[band].mean() > 0.01 and stop < count)
            or (missed[band].mean() > POOR_BAND * allowed and stop < LAST_BAND * count)
        ]
        start, stop, most = stop, 2 * stop, most - len(ids)
    return missed > POOR_LIST * allowed


def _missed(before: Array, after: Array) -> Array:
    return (before > after[:, -1:]).mean(axis=1)


def _highest(values: Array, count: int) -> Ids:
    """Return the places of the `count` highest values, from the highest down."""
    places = np.flatnonzero(values >= np.partition(values, first := max(len(values) - count, 0))[first])
    return places[np.argsort(-values[places], kind="stable")[:count]].astype(np.int32)


def _not_listing_back(graph: Neighbors, ids: Ids) -> Ids:
    """Return the neighbours of `ids` whose own lists should hold those rows, and do not."""
    lines, places = np.nonzero(graph.distances[ids] < graph.distances[graph.indices[ids], -1])
    neighbors, count = graph.indices[ids[lines], places], len(graph.indices)
    lists = np.unique(neighbors)
    listed = lists[:, None].astype(np.int64) * count + graph.indices[lists]
    return neighbors[~np.isin(neighbors.astype(np.int64) * count + ids[lines], listed)]


def search_queries(
    task: Task, backend: Backend, limits: OutlierLimits, queries: Rows, own: Ids, k: int, asked: int
) -> Neighbors:
    """Return `k` neighbours, of `asked` candidates or more. No query affects another."""
    space, compared = task.space, min(task.k, COMPARED)
    lists = completed(space, queries, backend.search(queries, max(asked, compared)), max(k, compared), own)

    def nearest(ids: Ids) -> tuple[Neighbors, Ids]:
        return Neighbors(lists.indices[ids, :compared], space.finish(lists.distances[ids, :compared])), own[
            ids
        ]

    def doubted(ids: Ids) -> Array:
        return (hard[ids] > compared / 2) | limits.beyond_all(*nearest(ids))

    ids = np.arange(len(own), dtype=np.int32)
    hard = np.isin(lists.indices[:, :compared], backend.hard_rows).sum(axis=1)
    searcher = Searcher(space, backend, queries, own, lists, POOR_QUERY * (1 - task.goal))
    searcher.converge(ids[(hard > 1) | limits.unusual(*nearest(ids))], doubted)
    return Neighbors(np.ascontiguousarray(lists.indices[:, :k]), np.ascontiguousarray(lists.distances[:, :k]))
