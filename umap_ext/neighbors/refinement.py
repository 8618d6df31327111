"""The second search: search again, harder, for outliers, whose neighbours a backend may have missed.

Autotuning sees only a sample's mean recall. That hides the few rows which have missed their whole cluster,
and the small regions that differ from the rest. Lists hold scores here, and improve in place.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from umap_ext.data.lazy import StoredRows
from umap_ext.neighbors import tuning
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.contract import Neighbors, completed, rank
from umap_ext.neighbors.outliers import SCORED_NEIGHBORS, OutlierLimits, outlier_scores
from umap_ext.neighbors.recall import Recall
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Ids, Rows

MAX_CANDIDATES = 4096
MIN_BATCH = 8  # rows that are worth a search


@dataclass
class Searcher:
    space: Space
    backend: Backend
    queries: StoredRows
    own: Ids  # the indexed row that each query equals, or -1
    lists: Neighbors

    @property
    def exact_cost(self) -> float:
        """In searches by the backend."""
        return self.space.exact_cost / self.backend.cost

    def wider_counts(self, asked: int) -> list[int]:
        """Return ever more candidates to ask for, while that costs less than exact search."""
        k, most = self.lists.indices.shape[1], min(self.space.rows.shape[0], MAX_CANDIDATES)
        # Time rises half as fast as the effort, but faster for long lists, which also need less.
        efforts = [effort for effort in self.backend.efforts if effort <= 2 * self.exact_cost]
        counts = [int(effort * np.clip(SCORED_NEIGHBORS, k / 2, k)) for effort in efforts]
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
    errors, backend.reconstruction_errors = backend.reconstruction_errors, None  # no query needs them
    for asked in searcher.wider_counts(task.k)[:1]:
        scores = [] if errors is None else [errors / np.maximum(graph.distances[:, -1], 1e-30, dtype=float)]
        missed = refine(graph, partial(searcher.search, asked=asked), 0, allowed, *scores)
    # Some rows no effort of an index will serve.
    missed += refine(graph, searcher.search, searcher.exact_cost, allowed, missed)
    backend.hard_rows = own[missed > tuning.POOR_ROW * allowed]
    return graph


def allowed_misses(goal: float, recall: Recall) -> float:
    """What many rows miss is for autotuning to mend, so a poor list is worse than most of the sample's."""
    return max(1 - goal, (1 - recall.low) / tuning.POOR_QUERY)


def refine(
    graph: Neighbors, search: Callable[[Ids], None], cost: float, allowed: float, *other_scores: Array
) -> Array:
    """`search` for outliers, at `cost` times a row's first search. Return the share that each had missed.

    The rows that are highest in each score are taken in batches of doubling size, while that is worth it.
    The rows that a poor list gains are searched too, so a whole region is mended from one of its rows.
    """
    count, scores = len(graph.indices), [*outlier_scores(graph), *other_scores]
    missed, searched, far_off = np.zeros(count, np.float32), np.zeros(count, bool), np.zeros(count, bool)
    cost = max(cost, tuning.MIN_SEARCH_COST) / count
    start, stop, gained = 0, max(int(tuning.FIRST_BUDGET / cost), MIN_BATCH), np.zeros(0, np.int32)
    left = max(int(tuning.TOTAL_BUDGET / cost), len(scores) * stop)
    while (scores or len(gained) >= MIN_BATCH) and left:
        batches = [_highest(score, stop)[start:] for score in scores]
        ids = np.unique(np.concatenate([gained, *batches]))
        ids = ids[~searched[ids]][:left]
        before, left = graph.distances[ids], left - len(ids)
        if len(ids):
            search(ids)
        searched[ids], missed[ids] = True, _missed(before, graph.distances[ids])
        far_off[ids] = np.abs(graph.distances[ids, 1]) < before[:, 1] / 2  # it had missed its cluster
        gained = _lacking_reverse_edges(graph, ids[missed[ids] > tuning.POOR_ROW * allowed])
        gained = gained[~searched[gained]]
        scores = [
            score
            for score, batch in zip(scores, batches, strict=True)
            if (far_off[batch].mean() * tuning.CLUSTER_BUDGET > stop * cost and stop < count)
            or (missed[batch].mean() > tuning.POOR_BATCH * allowed and stop * cost < tuning.RECALL_BUDGET)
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


def _lacking_reverse_edges(graph: Neighbors, ids: Ids) -> Ids:
    """Return the neighbours of `ids` whose own lists should hold those rows, and do not."""
    lines, places = np.nonzero(graph.distances[ids] < graph.distances[graph.indices[ids], -1])
    neighbors, count = graph.indices[ids[lines], places].astype(np.int64), len(graph.indices)
    distinct = np.unique(neighbors)
    mutual = np.isin(neighbors * count + ids[lines], distinct[:, None] * count + graph.indices[distinct])
    return np.unique(neighbors[~mutual]).astype(np.int32)


def search_queries(
    task: Task, backend: Backend, limits: OutlierLimits, queries: Rows, own: Ids, k: int, asked: int
) -> Neighbors:
    """Return `k` neighbours, of `asked` candidates or more. No query affects another.

    An outlier, or a query near hard rows, is searched harder until its list changes little.
    """
    space, scored = task.space, limits.n_neighbors
    lists = completed(space, queries, backend.search(queries, max(asked, scored)), max(k, scored), own)

    def outliers(ids: Ids | slice) -> tuple[Array, Array]:
        distances = space.to_distances(lists.distances[ids, :scored].copy())
        return limits.exceeded(Neighbors(lists.indices[ids, :scored].copy(), distances), own[ids])

    hard = np.isin(lists.indices[:, :scored], backend.hard_rows).sum(axis=1)
    ids = np.flatnonzero((hard > 1) | outliers(slice(None))[0]).astype(np.int32)
    searcher = Searcher(space, backend, queries, own, lists)
    for count in searcher.wider_counts(asked) + [0] * (searcher.exact_cost <= tuning.MAX_EXACT_QUERY_COST):
        if len(ids):
            before = lists.distances[ids]
            searcher.search(ids, count)
            changed = _missed(before, lists.distances[ids]) > tuning.POOR_QUERY * (1 - task.goal)
            ids = ids[changed | outliers(ids)[1]]
    return Neighbors(np.ascontiguousarray(lists.indices[:, :k]), np.ascontiguousarray(lists.distances[:, :k]))
