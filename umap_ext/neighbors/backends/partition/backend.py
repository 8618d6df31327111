"""The `partition` backend: cluster, probe the nearest cells, then probe those that neighbours vote for."""

from dataclasses import dataclass, field

import numpy as np

from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.partition.cells import Cells, code_cells, scan
from umap_ext.neighbors.backends.partition.clustering import Router, cluster
from umap_ext.neighbors.backends.partition.projection import Projection, fit_projection
from umap_ext.neighbors.backends.partition.voting import ballots, elect
from umap_ext.neighbors.shortlists import KEYS_PER_VECTOR, empty_shortlists, listed_ids
from umap_ext.neighbors.spaces.euclidean import exact_euclidean
from umap_ext.runtime.arrays import Array, Floats, Ids, round_up
from umap_ext.runtime.groups import Groups

MAX_WIDTH = 2**16  # beyond it a sum of byte products could overflow
PROJECTED_WIDTHS = (128, 512)
KEPT_VARIANCE = 0.8
# What a row loses in projection is partly shared with its neighbours; half of it predicts distances best.
LOST_WEIGHT = np.float32(0.5)
ROUTER_REACH = 128
MOST_NEAR_PROBES = 24
FEW_CELLS = 256  # up to this many, probing them all is a cheap last resort


@dataclass
class Plan:
    """The effort that the indexed rows needed. A query is given the same."""

    k: int
    shortlist: int  # candidates kept for a row
    near_probes: int
    rounds: list[list[int]] = field(default_factory=list)  # of voting: the most cells, the fewest votes
    every_cell: bool = False


@dataclass
class Search:
    """Queries on their way through the rounds."""

    rows: Floats
    order: Ids
    keys: Array
    probed: Ids


class PartitionBackend(Backend):
    name = "partition"
    projection: Projection | None
    groups: Groups
    cells: Cells
    router: Router
    plan: Plan
    votes: Ids
    _building: Search

    def build(self, task: Task) -> None:
        rows, rng = task.space.rows, np.random.default_rng(task.seed)
        count, width = rows.shape
        if task.space.geometry is None or width > MAX_WIDTH:
            raise ValueError(
                f"The partition backend needs at most {MAX_WIDTH:,} columns, and a metric that reduces to "
                f"Euclidean or Manhattan distance, like cosine; not {width:,}, {task.space.metric.name!r}"
            )
        narrower = [size for size in PROJECTED_WIDTHS if 3 * size < width and 8 * size <= count]
        for size in [*narrower, None]:
            self.projection, kept = fit_projection(rows, size, rng) if size else (None, 1.0)
            if kept < KEPT_VARIANCE:
                continue
            projected, lost = self.project(rows)
            self.fill_cells(projected, lost, cluster(projected, _cell_size(*projected.shape, task.k), rng))
            if self._make_plan(task, projected[task.sample.ids]):
                break
        self._building = self._probe_near(projected, self.groups, self.plan.near_probes, self.plan.shortlist)

    def project(self, rows: Floats) -> tuple[Floats, Floats | None]:
        return self.projection.apply(rows) if self.projection else (rows, None)

    def fill_cells(self, rows: Floats, lost: Floats | None, groups: Groups) -> None:
        centres, penalties = groups.means(rows), None if lost is None else lost * LOST_WEIGHT
        self.cells = code_cells(rows, groups.members, groups.sizes, centres, penalties)
        self.groups, self.router, self.visit_order = (
            groups,
            Router.among(centres, ROUTER_REACH),
            groups.members,
        )

    def _make_plan(self, task: Task, queries: Floats) -> bool:
        """Set the probes and shortlist that the sampled rows need. False means that codes hide neighbours."""
        truth, allowed, cell_of = task.sample.truth, 1 - task.goal, self.groups.labels
        longest = round_up((4 if task.space.geometry == "euclidean" else 12) * task.k + 16, KEYS_PER_VECTOR)
        most = min(len(self.groups), MOST_NEAR_PROBES)
        search = self._probe_near(queries, Groups.of(cell_of[task.sample.ids]), most, longest)
        hits = cell_of[truth][:, :, None] == search.probed[:, None, :]
        enough = np.flatnonzero(np.cumsum(hits.sum(axis=(0, 1))) >= truth.size * (1 - allowed / 3))
        # Where centres alone cannot find the neighbours, votes are the cheaper way to the rest.
        probes, reachable = min(most, max(4, int(enough[0]) + 1) if len(enough) else 8), hits.sum(axis=(1, 2))
        lengths = np.geomspace(task.k, longest, 12) + KEYS_PER_VECTOR - 0.5
        for length in np.unique(lengths.astype(int) // KEYS_PER_VECTOR * KEYS_PER_VECTOR).tolist():
            self.plan = Plan(task.k, length, probes)
            found = task.sample.found(listed_ids(search.keys[:, :length]))
            if np.maximum(reachable - found, 0).sum() <= truth.size * allowed / 2.5:
                return True
        return False

    def _probe_near(self, rows: Floats, home: Groups, count: int, shortlist: int) -> Search:
        own, near = home.labels[:, None], self.router.route(rows, home, count)
        near[near == own] = -1
        search = Search(rows, home.members, empty_shortlists(len(rows), shortlist), np.hstack([own, near]))
        for probes in (own, near):  # the home cell first, which sets a tight limit for the others
            scan(rows, search.order, probes, self.cells, search.keys)
        return search

    def _elect(self, search: Search, count: int, quorum: int) -> Ids:
        return elect(search.keys, search.order, self.votes, search.probed, len(self.groups), count, quorum)

    def _probe(self, search: Search, probes: Ids) -> None:
        scan(search.rows, search.order, probes, self.cells, search.keys)
        search.probed = np.hstack([search.probed, probes])

    def _probe_every_cell(self, search: Search) -> None:
        search.keys = empty_shortlists(*search.keys.shape)
        for cells in np.array_split(np.arange(len(self.groups), dtype=np.int32), len(self.groups) // 16 + 1):
            scan(search.rows, search.order, np.tile(cells, (len(search.rows), 1)), self.cells, search.keys)

    def work_harder(self, task: Task) -> bool:
        search, plan = self._building, self.plan
        if plan.every_cell or plan.near_probes >= len(self.groups):
            return False
        self.votes, count = ballots(search.keys, self.groups.labels), 8 if len(plan.rounds) < 2 else 12
        for quorum in range(plan.rounds[-1][1] if plan.rounds else 2, 0, -1):
            probes = self._elect(search, count, quorum)
            if np.count_nonzero(probes >= 0) >= len(probes) * (2 if quorum > 1 else 0.25):
                plan.rounds.append([count, quorum])
                self._probe(search, probes)
                return True
        plan.every_cell = task.target_recall is not None or len(self.groups) <= FEW_CELLS
        if plan.every_cell:
            self._probe_every_cell(search)
        return plan.every_cell

    def neighbors(self, task: Task, ids: Ids | None = None) -> Ids:
        keys = self._building.keys
        if ids is not None:
            return listed_ids(keys[ids])
        del self._building
        self.votes = ballots(keys, self.groups.labels)
        return listed_ids(keys)

    def search(self, queries: Floats, k: int) -> Ids:
        rows, plan = self.project(queries)[0], self.plan
        home, more = Groups.of(exact_euclidean(rows, self.cells.origins, 1)[:, 0]), max(1.0, k / plan.k)
        probes = min(int(np.ceil(plan.near_probes * more)), ROUTER_REACH)
        search = self._probe_near(rows, home, probes, int(np.ceil(plan.shortlist * more)))
        if plan.every_cell:
            self._probe_every_cell(search)
        else:
            # One round at least: a new row may lie between cells in a way that no indexed row did.
            for count, quorum in plan.rounds or [[4, 4]]:
                self._probe(search, self._elect(search, int(np.ceil(count * more)), quorum))
        return listed_ids(search.keys)


def _cell_size(count: int, width: int, k: int) -> int:
    """Products are cheap beside fetching a query, so wide rows and long lists call for larger cells."""
    return int(max(np.clip(np.sqrt(count) / 2, 128, 256) if width > 32 else 96, 2.5 * k))
