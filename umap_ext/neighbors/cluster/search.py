"""Cut the rows into shards, search each on a worker, and let rows near a border search across it.

Only ids, distances, the shards' centres and a sample for measuring recall come to the client. The
result depends on the rows and the seed, not on the chunks or the workers.
"""

from typing import TYPE_CHECKING

import numpy as np

from umap_ext.data.blocks import CACHE_VALUES, Chunked
from umap_ext.data.hashing import hash_rows
from umap_ext.data.lazy import LazyRows
from umap_ext.data.remote import RemoteSource, computed, delayed, persisted
from umap_ext.data.repeats import find_repeats
from umap_ext.data.rows import reading_blocks_of
from umap_ext.distances.dense import DenseEncoding
from umap_ext.distances.table import Metric
from umap_ext.neighbors.backends.base import Task
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.neighbors.cluster import shards
from umap_ext.neighbors.contract import Neighbors, best_of, finished
from umap_ext.neighbors.options import IndexOptions
from umap_ext.neighbors.recall import Recall
from umap_ext.neighbors.refinement import allowed_misses, refine
from umap_ext.neighbors.space import Space
from umap_ext.neighbors.tuning import BORDER_SHARE, FREE_PROBES, SHARD_ROW_COST
from umap_ext.runtime.arrays import Array, Floats, Ids

if TYPE_CHECKING:
    from dask.delayed import Delayed


def remote_space(X: Chunked, metric: Metric) -> Space:
    """Check the rows and find the repeated ones, from two hashes of each."""
    source = RemoteSource(X)
    encoding = DenseEncoding.fit(source.array, metric)
    with reading_blocks_of(source.array):
        parts = computed([delayed(_scan, encoding, block) for block, _, _ in source.blocks()])
    hashes, checks, undefined = map(np.concatenate, zip(*parts, strict=True))
    repeats = find_repeats(checks[:, None], hashes)
    return Space.of_hashed(encoding, LazyRows(source, encoding), repeats, undefined)


def _scan(encoding: DenseEncoding, block: Array) -> tuple[Array, ...]:
    parts = []
    for at in range(0, len(block), step := CACHE_VALUES // encoding.width + 1):
        rows = encoding.encode(block[at : at + step])
        rows += 0  # -0.0 becomes 0.0
        parts.append((hash_rows(rows), hash_rows(rows.view(np.uint8)), encoding.undefined(rows)))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def shard_count(count: int, k: int) -> int:
    """More shards keep more workers busy, but have more borders."""
    return int(max(np.sqrt(count) / 64, min(8, count // max(1024, 16 * k)), 1))


def search_on_cluster(task: Task, options: IndexOptions) -> tuple[Neighbors, Recall]:
    """Return the graph of a space made by `remote_space`, and its recall on a sample."""
    rows, k, rng = task.space.rows, task.k, np.random.default_rng(task.seed)
    assert isinstance(rows, LazyRows)
    count, wanted = len(rows), shard_count(len(rows), k)
    training, ids = (
        np.sort(rng.choice(count, min(size, count), replace=False))
        for size in (512 * wanted, 256 if task.target_recall is None else 1024)
    )
    centres, queries = computed(
        [delayed(shards.find_centres, _encoded(rows, training), wanted, task.seed), _encoded(rows, ids)]
    )
    built = persisted(_build(rows, centres, options, task))
    exact = computed([delayed(shards.search_exactly, shard, queries, k) for shard in built])
    scores = np.stack([found.distances for found in exact], axis=1)  # sample x shard x k
    radii = np.sort(scores.reshape(len(ids), -1), axis=1)[:, k - 1 : k]
    homes = exact_euclidean(queries, centres, 1)[:, 0]
    at_home, manhattan = scores[np.arange(len(ids)), homes, -1], task.space.geometry == "manhattan"
    to_borders = shards.border_distances(queries, at_home, manhattan, centres, homes)
    limit = _probe_limit(to_borders, (scores <= radii[:, None]).sum(axis=2), (1 - task.goal) * k * len(ids))
    graph = Neighbors(np.empty((count, k), np.int32), np.empty((count, k), np.float32))
    merged = list(computed(_across_borders(built, centres, limit, k)))
    while merged:
        own, lists = merged.pop()
        graph.indices[own], graph.distances[own] = lists

    def search_exactly(outliers: Ids) -> None:
        encoded = _encoded(rows, outliers)
        found = computed([delayed(shards.search_exactly, shard, encoded, k) for shard in built])
        candidates, scores = (np.hstack(tables) for tables in zip(*found, strict=True))
        graph.indices[outliers], graph.distances[outliers] = best_of(candidates, scores, k, outliers)

    recall = Recall.of((graph.distances[ids] <= radii).mean(axis=1), count)
    if k > 1:  # a row may lie in another shard than its neighbours
        refine(
            graph, search_exactly, task.space.exact_cost / SHARD_ROW_COST, allowed_misses(task.goal, recall)
        )
    return finished(task.space, graph, self_first=True), recall


def _encoded(rows: LazyRows, ids: Array) -> Delayed:
    held = rows.remote.holding(rows.in_source(ids))
    parts = [delayed(shards.encode_rows, rows.encoding, block, places) for block, _, places in held]
    return delayed(np.concatenate, parts)


def _build(rows: LazyRows, centres: Floats, options: IndexOptions, task: Task) -> list[Delayed]:
    split, encoding = [], rows.encoding
    for block, start, stop in rows.remote.blocks():
        first, last = start, stop
        if rows.kept is not None:
            first, last = np.searchsorted(rows.kept, [start, stop]).tolist()
        if first < last:
            kept = (
                None if rows.kept is None or last - first == stop - start else rows.kept[first:last] - start
            )
            split.append(delayed(shards.split, encoding, block, kept, first, centres, results=len(centres)))
    return [
        delayed(shards.build, encoding, options, task.k, task.seed, *parts)
        for parts in zip(*split, strict=True)
    ]


def _probe_limit(border_distances: Floats, held: Array, allowed: float) -> float:
    """Return the border distance up to which a row probes a shard. `held` counts true neighbours."""
    foreign = np.isfinite(border_distances)
    order = np.argsort(-border_distances[foreign])
    falling, missed = border_distances[foreign][order], np.cumsum(held[foreign][order])
    needed = falling[missed > BORDER_SHARE * allowed].max(initial=0)
    affordable = falling[::-1][int(FREE_PROBES * len(held)) :].min(initial=1)
    return 1.0 if allowed == 0 else min(max(float(needed), float(affordable)), 1)


def _across_borders(built: list[Delayed], centres: Floats, limit: float, k: int) -> list[Delayed]:
    plans = persisted(
        [delayed(shards.plan_probes, shard, centres, at, limit) for at, shard in enumerate(built)]
    )
    counts, merged = computed([delayed(shards.count_probes, plan) for plan in plans]), []
    for shard, plan, sizes in zip(built, plans, counts, strict=True):
        updates = [
            delayed(shards.probe, built[other], delayed(shards.queries_for, shard, plan, other), k)
            for other in np.flatnonzero(sizes).tolist()
        ]
        merged.append(delayed(shards.merge, shard, *updates))
    return merged
