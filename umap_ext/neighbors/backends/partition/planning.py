"""Decide how much probing is needed, by trying it on the rows whose true neighbours are known."""

from dataclasses import dataclass, field

import numpy as np

from umap_ext.neighbors.backends.base import Task
from umap_ext.neighbors.backends.partition.history import claim
from umap_ext.neighbors.backends.partition.search import BY_DISTANCE, Search
from umap_ext.runtime.arrays import Array, Ids, round_up
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.top_k import KEYS_PER_VECTOR, key_ids

MOST_NEAR_PROBES = 32
FEWEST_PROBES = 4
# Costs for one query, in byte products. They are fixed numbers, so that no clock decides a result.
PROBE_OVERHEAD, ROW_OVERHEAD, ROUND_OVERHEAD = 20_000, 24, 400_000
ROUND_COST = 1_300_000
AFFORDABLE = 15_000_000  # about what NN-descent spends on a row


@dataclass
class Plan:
    """The effort that the indexed rows needed. A query is given the same."""

    k: int
    shortlist: int  # candidates kept for a row
    near_probes: int
    rounds: list[list[int]] = field(default_factory=list)  # the most cells to probe, and their quorum
    every_cell: bool = False

    def probes(self, cell_count: int) -> int:
        return cell_count if self.every_cell else 1 + self.near_probes + sum(most for most, _ in self.rounds)


def probe_cost(cells: Groups, width: int) -> float:
    return PROBE_OVERHEAD + len(cells.labels) / len(cells) * (width + ROW_OVERHEAD)


def cell_size(count: int, width: int, k: int) -> int:
    """Products are cheap beside fetching a query, so wide rows and long lists call for larger cells."""
    return int(max(np.clip(np.sqrt(count) / 2, 128 if width > 32 else 96, 256), 2.5 * k))


def longest_shortlist(task: Task) -> int:
    """Manhattan neighbours are sought among Euclidean ones, so they need more."""
    return round_up((4 if task.space.geometry == "euclidean" else 12) * task.k + 16, KEYS_PER_VECTOR)


def _found_by_probe(wanted: Ids, probes: Ids) -> Array:
    """Count, for each query and probe, the true neighbours in that cell."""
    return (wanted[:, :, None] == probes[:, None, :]).sum(axis=1)


def first_plan(task: Task, trial: Search, cell_of: Ids) -> tuple[Plan, bool]:
    """Cut a generous trial down to what is needed. False means that the codes hide neighbours."""
    truth, allowed = task.sample.truth, 1 - task.goal
    found = _found_by_probe(cell_of[truth], trial.first_probes)
    enough = np.flatnonzero(np.cumsum(found.sum(axis=0)) >= truth.size * (1 - allowed / 3))
    # Where centres alone cannot find the neighbours, votes are the cheaper way to the rest.
    probes = min(trial.depth, max(FEWEST_PROBES, int(enough[0]) + 1) if len(enough) else 8)
    lengths = np.geomspace(task.k, trial.keys.shape[1], 12) + KEYS_PER_VECTOR - 0.5
    for length in np.unique(lengths.astype(int) // KEYS_PER_VECTOR * KEYS_PER_VECTOR).tolist():
        hidden = found.sum(axis=1) - task.sample.found(key_ids(trial.keys[:, :length]))
        if suffices := np.maximum(hidden, 0).sum() <= truth.size * allowed / 2.5:
            break
    return Plan(task.k, length, probes), bool(suffices)


def extend_plan(task: Task, plan: Plan, search: Search, votes: Ids) -> bool:
    """Add the step that finds most of the missing neighbours for its cost, if any finds some."""
    ids, wanted = task.sample.ids, search.home.labels[task.sample.truth]
    each = probe_cost(search.home, search.rows.shape[1])
    most = int(np.clip(ROUND_COST / each, 8, 40))
    unprobed = claim(search.of(ids).probed, wanted, wanted.shape[1])
    missing = _found_by_probe(wanted, unprobed).sum() / wanted.size
    to_find, options = max(missing - (1 - task.goal) / 3, 1e-9), []
    for quorum in (2, 1, BY_DISTANCE):
        probes = search.of(ids).claim_cells(votes, most, quorum)
        gains = np.cumsum(_found_by_probe(wanted, probes).sum(axis=0)) / wanted.size
        used = int(np.clip(np.searchsorted(gains, to_find) + 1, FEWEST_PROBES, most))
        cost = ROUND_OVERHEAD + each * np.count_nonzero(probes[:, :used] >= 0) / len(ids)
        options.append((min(gains[used - 1], to_find) / cost, used, quorum))
    rate, used, quorum = max(options)
    # Each round finds less than the last, so the rest would cost a good deal more than at this rate.
    whole = (each - PROBE_OVERHEAD * 0.7) * len(search.home)  # full groups of cached queries cost less
    plan.every_cell = bool(3 * to_find > rate * whole) and (
        whole <= AFFORDABLE or task.target_recall is not None
    )
    if rate and not plan.every_cell:
        plan.rounds.append([used, quorum])
    return plan.every_cell or bool(rate)
