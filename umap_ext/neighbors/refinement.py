"""Search again, harder, for the rows that a backend may have served badly.

Tuning sees only a sample's mean recall. That hides the few rows which are stranded far from their
neighbours, and the small regions that differ from the rest. Lists hold scores here, and improve in place.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.contract import Neighbors, completed, rank
from umap_ext.neighbors.outliers import COMPARED, OutlierLimits, outlier_scores
from umap_ext.neighbors.recall import Recall
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Ids, Rows

MOST_ASKED = 4096
AFFORDABLE = 256  # ordinary searches that an exact one may cost, to be a query's last resort
# Multiples of the misses that the goal allows: for one row, for one query, and for a band of rows.
POOR_LIST, POOR_QUERY, POOR_BAND = 5, 3, 2
STRANDED = 0.5  # a row was stranded if its least score falls to this share
STRANDED_WORTH = 8  # whole searches that a band of nothing but stranded rows is worth
FEWEST = 8  # rows that are worth a search
# Costs, in multiples of the whole search's: of a first band, the last that low recall calls for, and all.
FIRST_BAND, LAST_BAND, MOST_SPENT = 0.003, 0.02, 2
LEAST_PRICE = 2.5  # of searching again for a row, over that of its first search

type Search = Callable[[Ids], None]  # improves the lists of these rows


@dataclass
class Searcher:
    space: Space
    backend: Backend
    queries: Rows
    own: Ids  # the indexed row that each query equals, or -1
    lists: Neighbors

    @property
    def exact_price(self) -> float:
        return self.space.exact_cost / self.backend.cost

    def wider_counts(self, asked: int) -> list[int]:
        """Return ever more candidates to ask for, while that costs less than exact search."""
        k, most = self.lists.indices.shape[1], min(self.space.rows.shape[0], MOST_ASKED)
        # Time rises half as fast as the effort, but faster for long lists, which also need less.
        efforts = [effort for effort in self.backend.efforts if effort <= 2 * self.exact_price]
        counts = [int(effort * np.clip(COMPARED, k / 2, k)) for effort in efforts]
        return [count for count in counts if asked < count <= most]

    def search(self, ids: Ids, asked: int = 0) -> None:
        """Ask the backend for so many candidates, or else search exactly."""
        (indices, scores), k = self.lists, self.lists.indices.shape[1]
        size = self.space.batch_size(k + asked)
        for part in (ids[start : start + size] for start in range(0, len(ids), size)):
            some = self.queries[part]
            more = self.backend.search(some, asked) if asked else self.space.exact(some, k)
            candidates = np.hstack([indices[part], more])
            indices[part], scores[part] = rank(self.space, some, candidates, k, self.own[part])


def search_graph(task: Task, backend: Backend) -> Neighbors:
    """Return each indexed row's neighbours, and note the backend's `hard_rows`."""
    space, count = task.space, task.space.rows.shape[0]
    own = np.arange(count, dtype=np.int32)
    graph = completed(space, space.rows, backend.neighbors(task), task.k, own, backend.visit_order)
    if not backend.refinable or count == 1:
        return graph
    allowed = allowed_misses(task.goal, task.sample.measure(graph.indices[task.sample.ids]))
    searcher, missed = Searcher(space, backend, space.rows, own, graph), np.zeros(count, np.float32)
    lost = (
        []
        if backend.lost is None
        else [backend.lost / np.maximum(graph.distances[:, -1], 1e-30, dtype=float)]
    )
    for asked in searcher.wider_counts(task.k)[:1]:
        missed = refine(graph, partial(searcher.search, asked=asked), LEAST_PRICE, allowed, *lost)
    # Some rows no effort of an index will serve.
    missed += refine(graph, searcher.search, searcher.exact_price, allowed, missed)
    backend.hard_rows = own[missed > POOR_LIST * allowed]
    return graph


def allowed_misses(goal: float, recall: Recall) -> float:
    """What many rows miss is for tuning to mend, so a poor list is worse than nearly all of the sample's."""
    return max(1 - goal, (1 - recall.low) / POOR_QUERY)


def refine(graph: Neighbors, search: Search, price: float, allowed: float, *other_doubts: Array) -> Array:
    """Search for doubtful rows, at `price` times their first cost. Return the share that each had missed.

    The rows that are highest in each doubt are taken in bands of doubling size, while that is worth its cost.
    A poor list also casts doubt on the rows that it gains, so a whole region is mended from one of its rows.
    """
    count, doubts = len(graph.indices), [*outlier_scores(graph), *other_doubts]
    missed, searched, stranded = np.zeros(count, np.float32), np.zeros(count, bool), np.zeros(count, bool)
    cost = max(price, LEAST_PRICE) / count
    start, stop, suspects = 0, max(int(FIRST_BAND / cost), FEWEST), np.zeros(0, np.int32)
    left = max(int(MOST_SPENT / cost), len(doubts) * stop)
    while (doubts or len(suspects) >= FEWEST) and left:
        bands = [_highest(doubt, stop)[start:] for doubt in doubts]
        ids = np.unique(np.concatenate([suspects, *bands]))
        ids = ids[~searched[ids]][:left]
        before, left = graph.distances[ids], left - len(ids)
        if len(ids):
            search(ids)
        searched[ids], missed[ids] = True, _missed(before, graph.distances[ids])
        stranded[ids] = np.abs(graph.distances[ids, 1]) < STRANDED * before[:, 1]
        suspects = _not_listing_back(graph, ids[missed[ids] > POOR_LIST * allowed])
        suspects = suspects[~searched[suspects]]
        doubts = [
            doubt
            for doubt, band in zip(doubts, bands, strict=True)
            if (stranded[band].mean() * STRANDED_WORTH > stop * cost and stop < count)
            or (missed[band].mean() > POOR_BAND * allowed and stop * cost < LAST_BAND)
        ]
        start, stop = stop, 2 * stop
    return missed


def _missed(before: Array, after: Array) -> Array:
    # A row's own 0 may exceed its other scores, and is no miss.
    return (before > np.maximum(after, after[:, -1:])).mean(axis=1)


def _highest(values: Array, count: int) -> Ids:
    """Return the places of the `count` highest values, from the highest down."""
    places = np.flatnonzero(values >= np.partition(values, first := max(len(values) - count, 0))[first])
    return places[np.argsort(-values[places], kind="stable")[:count]].astype(np.int32)


def _not_listing_back(graph: Neighbors, ids: Ids) -> Ids:
    """Return the neighbours of `ids` whose own lists should hold those rows, and do not."""
    lines, places = np.nonzero(graph.distances[ids] < graph.distances[graph.indices[ids], -1])
    neighbors, count = graph.indices[ids[lines], places].astype(np.int64), len(graph.indices)
    distinct = np.unique(neighbors)
    returned = np.isin(neighbors * count + ids[lines], distinct[:, None] * count + graph.indices[distinct])
    return np.unique(neighbors[~returned]).astype(np.int32)


def search_queries(
    task: Task, backend: Backend, limits: OutlierLimits, queries: Rows, own: Ids, k: int, asked: int
) -> Neighbors:
    """Return `k` neighbours, of `asked` candidates or more. No query affects another.

    One that is unusual, or near hard rows, is searched harder until its list changes little.
    """
    space, compared = task.space, limits.compared
    lists = completed(space, queries, backend.search(queries, max(asked, compared)), max(k, compared), own)

    def nearest(ids: Ids | slice) -> tuple[Neighbors, Ids]:
        distances = space.finish(lists.distances[ids, :compared].copy())
        return Neighbors(lists.indices[ids, :compared].copy(), distances), own[ids]

    hard = np.isin(lists.indices[:, :compared], backend.hard_rows).sum(axis=1)
    ids = np.flatnonzero((hard > 1) | limits.unusual(*nearest(slice(None)))).astype(np.int32)
    searcher = Searcher(space, backend, queries, own, lists)
    for count in searcher.wider_counts(asked) + [0] * (searcher.exact_price <= AFFORDABLE):
        if len(ids):
            before = lists.distances[ids]
            searcher.search(ids, count)
            changed = _missed(before, lists.distances[ids]) > POOR_QUERY * (1 - task.goal)
            ids = ids[changed | (hard[ids] > compared / 2) | limits.beyond_all(*nearest(ids))]
    return Neighbors(np.ascontiguousarray(lists.indices[:, :k]), np.ascontiguousarray(lists.distances[:, :k]))
