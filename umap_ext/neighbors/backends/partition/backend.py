"""The `partition` backend: cluster, probe the nearest cells, then probe the cells that neighbours vote for."""

from dataclasses import dataclass
from functools import cached_property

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
EVERY_CELL = -1  # as a number of probes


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
    cells: Cells
    k: int
    shortlist: int  # candidates kept for a row
    near_probes: int
    rounds: list[list[int]]  # for each round of voting, the most cells probed and the fewest votes
    votes: Ids
    _building: tuple[Search, Groups]

    def build(self, task: Task) -> None:
        rows = task.space.rows
        if task.space.geometry is None or rows.shape[1] > MAX_WIDTH:
            raise ValueError(
                f"The partition backend needs at most {MAX_WIDTH:,} columns and a metric that reduces to "
                f"Euclidean or Manhattan distance, such as cosine; got {rows.shape[1]:,} and {task.space.metric.name!r}"
            )
        self.k, self.rounds, rng = task.k, [], np.random.default_rng(task.seed)
        widths = [width for width in PROJECTED_WIDTHS if 3 * width < rows.shape[1] and 8 * width <= len(rows)]
        for width in [*widths, None]:
            self.projection, kept = fit_projection(rows, width, rng) if width else (None, 1.0)
            if kept >= KEPT_VARIANCE and self._index(task, rng):
                break

    def _index(self, task: Task, rng: np.random.Generator) -> bool:
        """Build the cells and probe the nearest, unless the projection proves to hide neighbours."""
        rows, lost = self.projection.apply(task.space.rows) if self.projection else (task.space.rows, None)
        size = int(max(np.clip(np.sqrt(len(rows)) / 2, 128, 256) if rows.shape[1] > 32 else 96, 2.5 * task.k))
        groups = cluster(rows, size, rng)
        centres = groups.means(rows)
        self.cells = code_cells(
            rows, groups.members, groups.sizes, centres, None if lost is None else lost * LOST_WEIGHT
        )
        vars(self).pop("_router", None)
        if not self._calibrate(task, rows[task.sample.ids], groups) and self.projection:
            return False
        self._building = self._probe_near(rows, groups, self.near_probes, self.shortlist), groups
        return True

    @cached_property
    def _router(self) -> Router:
        return Router(self.cells.origins, ROUTER_REACH)

    def _calibrate(self, task: Task, queries: Floats, groups: Groups) -> bool:
        """Set the probes and shortlist that the sampled rows need. Say whether such a shortlist exists."""
        truth, allowed = task.sample.truth, 1 - task.goal
        home = Groups.of(groups.labels[task.sample.ids], len(groups))
        longest = round_up((4 if task.space.geometry == "euclidean" else 12) * task.k + 16, KEYS_PER_VECTOR)
        most = min(len(groups), 24)
        search = self._probe_near(queries, home, most, longest)
        hits = groups.labels[truth][:, :, None] == search.probed[:, None, :]
        covered = np.cumsum(hits.sum(axis=(0, 1))) / truth.size
        # Where centres alone cannot find the neighbours, votes are the cheaper way to the rest.
        enough = np.flatnonzero(covered >= 1 - allowed / 3)
        self.near_probes = min(most, max(4, int(enough[0]) + 1) if len(enough) else 8)
        reachable = hits.any(axis=2).sum(axis=1)
        for self.shortlist in range(round_up(task.k, KEYS_PER_VECTOR), longest + 1, KEYS_PER_VECTOR):
            found = task.sample.found(listed_ids(search.keys[:, : self.shortlist]))
            if np.maximum(reachable - found, 0).sum() <= truth.size * allowed / 2.5:
                return True
        return False

    def _probe_near(self, rows: Floats, home: Groups, count: int, shortlist: int) -> Search:
        own, near = home.labels[:, None], self._router.route(rows, home, count)
        near[near == own] = -1
        search = Search(rows, home.members, empty_shortlists(len(rows), shortlist), np.hstack([own, near]))
        for probes in (own, near):  # the home cell first, which sets a tight limit for the others
            scan(rows, search.order, probes, self.cells, search.keys)
        return search

    def _probe(self, search: Search, probes: Ids) -> None:
        scan(search.rows, search.order, probes, self.cells, search.keys)
        search.probed = np.hstack([search.probed, probes])

    def _elect(self, search: Search, count: int, quorum: int) -> Ids:
        return elect(
            search.keys, search.order, self.votes, search.probed, len(self.cells.origins), count, quorum
        )

    def _sweep(self, search: Search) -> None:
        search.keys = empty_shortlists(*search.keys.shape)
        for cells in np.array_split(
            np.arange(len(self.cells.origins), dtype=np.int32), len(self.cells.origins) // 16 + 1
        ):
            scan(search.rows, search.order, np.tile(cells, (len(search.rows), 1)), self.cells, search.keys)

    def work_harder(self, task: Task) -> bool:
        search, groups = self._building
        if self.near_probes >= len(groups) or [EVERY_CELL, 0] in self.rounds:
            return False
        self.votes = ballots(search.keys, groups.labels)
        count = 8 if len(self.rounds) < 2 else 12
        for quorum in range(self.rounds[-1][1] if self.rounds else 2, 0, -1):
            probes = self._elect(search, count, quorum)
            if np.count_nonzero(probes >= 0) >= len(probes) * (2 if quorum > 1 else 0.25):
                self.rounds.append([count, quorum])
                self._probe(search, probes)
                return True
        if task.target_recall is None and len(groups) > 256:
            return False
        self.rounds.append([EVERY_CELL, 0])
        self._sweep(search)
        return True

    def neighbors(self, task: Task, ids: Ids | None = None) -> Ids:
        search, groups = self._building
        if ids is not None:
            return listed_ids(search.keys[ids])
        self.votes, self.visit_order = ballots(search.keys, groups.labels), groups.members
        del self._building
        return listed_ids(search.keys)

    def search(self, queries: Floats, k: int) -> Ids:
        rows = self.projection.apply(queries)[0] if self.projection else queries
        home = Groups.of(exact_euclidean(rows, self.cells.origins, 1)[:, 0], len(self.cells.origins))
        more = max(1.0, k / self.k)
        probes = min(int(np.ceil(self.near_probes * more)), ROUTER_REACH)
        search = self._probe_near(rows, home, probes, int(np.ceil(self.shortlist * more)))
        if [EVERY_CELL, 0] in self.rounds:
            self._sweep(search)
        else:
            # One round at least: a new row may lie between cells in a way that no indexed row did.
            for count, quorum in self.rounds or [[4, 4]]:
                self._probe(search, self._elect(search, int(np.ceil(count * more)), quorum))
        return listed_ids(search.keys)

    def prepare(self) -> None:
        self._router.around  # noqa: B018
