"""Decide how much probing is needed, by trying it on the rows whose true neighbours are known."""

from dataclasses import dataclass, field

import numpy as np

from umap_ext.neighbors import tuning
from umap_ext.neighbors.backends.base import Task
from umap_ext.neighbors.backends.partition.descent import unvisited
from umap_ext.neighbors.backends.partition.inverted_lists import batch_of
from umap_ext.neighbors.backends.partition.search import BY_DISTANCE, Search
from umap_ext.runtime.arrays import Array, Ids, round_up
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.top_k import KEYS_PER_VECTOR, key_ids


@dataclass
class Plan:
    """The effort that the indexed rows needed. A query is given the same."""

    k: int
    n_candidates: int  # kept for re-ranking
    nprobe: int  # of the first round, by the nearest centroids
    rounds: list[list[int]] = field(default_factory=list)  # the `nprobe` and `min_count` of each further one
    exhaustive: bool = False

    def probes(self, cell_count: int) -> int:
        return cell_count if self.exhaustive else 1 + self.nprobe + sum(nprobe for nprobe, _ in self.rounds)


def probe_cost(cells: Groups, width: int) -> float:
    return tuning.PROBE_COST + len(cells.labels) / len(cells) * (width + tuning.ROW_COST)


def cell_size(count: int, width: int, k: int) -> int:
    """Products are cheap beside fetching a query, so wide rows and long lists call for larger cells."""
    return int(max(np.clip(np.sqrt(count) / 2, 128 if width > 32 else 96, 256), 2.5 * k))


def max_candidates(task: Task) -> int:
    """Manhattan neighbours are sought among Euclidean ones, so they need more."""
    return round_up((4 if task.space.geometry == "euclidean" else 12) * task.k + 16, KEYS_PER_VECTOR)


def _found_by_probe(wanted: Ids, probes: Ids) -> Array:
    """Count, for each query and probe, the true neighbours in that cell."""
    return (wanted[:, :, None] == probes[:, None, :]).sum(axis=1)


def first_plan(task: Task, trial: Search, cells: Groups) -> tuple[Plan, bool]:
    """Search the sample generously, and keep what is needed. False means that the codes hide neighbours."""
    truth, allowed, most = task.sample.truth, 1 - task.goal, min(len(cells), tuning.MAX_NPROBE)
    ids, own = np.arange(len(truth), dtype=np.int32), trial.home.labels[:, None]
    trial.probe_nearest(most, near := trial.nearest_cells(ids, batch_of(trial.rows, ids), most))
    found = _found_by_probe(cells.labels[truth], np.hstack([own, np.where(near == own, -1, near)]))
    enough = np.flatnonzero(np.cumsum(found.sum(axis=0)) >= truth.size * (1 - allowed / 3))
    # Where centroids alone cannot find the neighbours, descent is the cheaper way to the rest.
    nprobe = min(most, max(tuning.MIN_NPROBE, int(enough[0]) + 1) if len(enough) else 8)
    lengths = np.geomspace(task.k, trial.keys.shape[1], 12) + KEYS_PER_VECTOR - 0.5
    for length in np.unique(lengths.astype(int) // KEYS_PER_VECTOR * KEYS_PER_VECTOR).tolist():
        hidden = found.sum(axis=1) - task.sample.found(key_ids(trial.keys[:, :length]))
        if suffices := np.maximum(hidden, 0).sum() <= truth.size * allowed / 2.5:
            break
    return Plan(task.k, length, nprobe), bool(suffices)


def extend_plan(task: Task, plan: Plan, search: Search, neighbor_cells: Ids) -> bool:
    """Add the step that finds most of the missing neighbours for its cost, if any finds some."""
    ids, wanted = task.sample.ids, search.home.labels[task.sample.truth]
    each = probe_cost(search.home, search.rows.shape[1])
    most = int(np.clip(tuning.ROUND_BUDGET / each, 8, 40))
    missing = _found_by_probe(wanted, unvisited(search.visited_by(ids), wanted, task.k)).sum() / wanted.size
    to_find, options = max(missing - (1 - task.goal) / 3, 1e-9), []
    for min_count in (2, 1, BY_DISTANCE):
        probes = search.next_cells(ids, batch_of(search.rows, ids), neighbor_cells, most, min_count)
        gains = np.cumsum(_found_by_probe(wanted, probes).sum(axis=0)) / wanted.size
        nprobe = int(np.clip(np.searchsorted(gains, to_find) + 1, tuning.MIN_NPROBE, most))
        cost = tuning.ROUND_COST + each * np.count_nonzero(probes[:, :nprobe] >= 0) / len(ids)
        options.append((min(gains[nprobe - 1], to_find) / cost, nprobe, min_count))
    rate, nprobe, min_count = max(options)
    whole = (each - tuning.PROBE_COST * 0.7) * len(search.home)  # full tiles of cached queries cost less
    affordable = whole <= tuning.MAX_EXHAUSTIVE_COST or task.target_recall is not None
    # Each round finds less than the last, so the rest would cost a good deal more than at this rate.
    plan.exhaustive = affordable and bool(3 * to_find > rate * whole)
    if rate and not plan.exhaustive:
        plan.rounds.append([nprobe, min_count])
    return plan.exhaustive or bool(rate)
