"""Cut the rows into shards, search each on a worker, and let rows near a border search across it.

Only ids, distances, the shards' centres and a sample for measuring recall come to the client. The
result depends on the rows and the seed, not on the chunks or the workers.
"""

from typing import Any

import numpy as np

from umap_ext.neighbors.backends.base import Task
from umap_ext.neighbors.choice import SearchOptions
from umap_ext.neighbors.cluster import shards
from umap_ext.neighbors.cluster.source import computed, persisted, task
from umap_ext.neighbors.contract import Neighbors, best_of, finished
from umap_ext.neighbors.recall import Recall
from umap_ext.neighbors.refinement import allowed_misses, refine
from umap_ext.neighbors.spaces.euclidean import exact_euclidean
from umap_ext.neighbors.spaces.placed import PlacedRows
from umap_ext.runtime.arrays import Array, Floats, Ids

SAMPLED_FOR_A_SHARD = 512
ROW_COST = 2e6  # of the whole search, as in `Backend.cost`
# Of the misses that the goal allows, the share that may lie across borders.
BORDER_SHARE = 1 / 8
CHEAP_VISITS = 0.25  # for a row. They are made even if recall does not need them, so that no border shows


def shard_count(count: int, k: int) -> int:
    """More shards keep more workers busy, but have more borders."""
    return int(max(np.sqrt(count) / 64, min(8, count // max(1024, 16 * k)), 1))


def search_on_cluster(job: Task, options: SearchOptions) -> tuple[Neighbors, Recall]:
    """Return the graph of a space made by `remote_space`, and its recall on a sample."""
    rows, k, rng = job.space.rows, job.k, np.random.default_rng(job.seed)
    count, wanted = len(rows), shard_count(len(rows), k)
    leaders, ids = (
        np.sort(rng.choice(count, min(size, count), replace=False))
        for size in (SAMPLED_FOR_A_SHARD * wanted, 256 if job.target_recall is None else 1024)
    )
    centres, queries = computed(
        [task(shards.find_centres, _picked(rows, leaders), wanted, job.seed), _picked(rows, ids)]
    )
    built = persisted(_build(rows, centres, options, job))
    exact = computed([task(shards.examine, shard, queries, k) for shard in built])
    scores = np.stack([found.distances for found in exact], axis=1)  # sample x shard x k
    radii = np.sort(scores.reshape(len(ids), -1), axis=1)[:, k - 1 : k]
    homes = exact_euclidean(queries, centres, 1)[:, 0]
    at_home, manhattan = scores[np.arange(len(ids)), homes, -1], rows.form.reduction.manhattan
    remoteness = shards.remoteness(queries, at_home, manhattan, centres, homes)
    reach = _reach(remoteness, (scores <= radii[:, None]).sum(axis=2), (1 - job.goal) * k * len(ids))
    graph = Neighbors(np.empty((count, k), np.int32), np.empty((count, k), np.float32))
    merged = list(computed(_across_borders(built, centres, reach, k)))
    while merged:
        own, lists = merged.pop()
        graph.indices[own], graph.distances[own] = lists

    def search_exactly(suspects: Ids) -> None:
        picked = _picked(rows, suspects)
        found = computed([task(shards.examine, shard, picked, k) for shard in built])
        candidates, scores = (np.hstack(tables) for tables in zip(*found, strict=True))
        graph.indices[suspects], graph.distances[suspects] = best_of(candidates, scores, k, suspects)

    recall = Recall.of((graph.distances[ids] <= radii).mean(axis=1), count)
    if k > 1:  # a row may be stranded in another shard than its neighbours
        refine(graph, search_exactly, job.space.exact_cost / ROW_COST, allowed_misses(job.goal, recall))
    return finished(job.space, graph, self_first=True), recall


def _picked(rows: PlacedRows, ids: Array) -> Any:
    held = rows.source.holding(rows.in_source(ids))
    return task(shards.stack, *(task(shards.pick, rows.form, block, places) for block, _, places in held))


def _build(rows: PlacedRows, centres: Floats, options: SearchOptions, job: Task) -> list[Any]:
    dealt = []
    for block, start, stop in rows.source.blocks():
        first, last = (
            (start, stop) if rows.kept is None else np.searchsorted(rows.kept, [start, stop]).tolist()
        )
        if first < last:
            kept = None if last - first == stop - start else rows.in_source(np.arange(first, last)) - start
            dealt.append(task(shards.split, rows.form, block, kept, first, centres, results=len(centres)))
    return [
        task(shards.build, rows.form, options, job.k, job.seed, *parts) for parts in zip(*dealt, strict=True)
    ]


def _reach(remoteness: Floats, held: Array, allowed: float) -> float:
    """Return how remote a shard a row must search, from the sample's true neighbours that each holds."""
    abroad = np.isfinite(remoteness)
    order = np.argsort(-remoteness[abroad])
    falling, missed = remoteness[abroad][order], np.cumsum(held[abroad][order])
    needed = falling[missed > BORDER_SHARE * allowed].max(initial=0)
    affordable = falling[::-1][int(CHEAP_VISITS * len(held)) :].min(initial=1)
    return 1.0 if allowed == 0 else min(max(float(needed), float(affordable)), 1)


def _across_borders(built: list[Any], centres: Floats, reach: float, k: int) -> list[Any]:
    plans = persisted([task(shards.plan_visits, shard, centres, at, reach) for at, shard in enumerate(built)])
    counts, merged = computed([task(shards.count_visits, plan) for plan in plans]), []
    for shard, plan, visitors in zip(built, plans, counts, strict=True):
        offers = [
            task(shards.visit, built[host], task(shards.depart, shard, plan, host), k)
            for host in np.flatnonzero(visitors).tolist()
        ]
        merged.append(task(shards.merge, shard, *offers))
    return merged
