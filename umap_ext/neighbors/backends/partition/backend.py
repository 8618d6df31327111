"""The `partition` backend: cluster, probe the nearest cells, then probe those that neighbours vote for."""

from functools import cached_property
from typing import Self

import numpy as np

from umap_ext.data.lazy import means_of
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.partition import planning
from umap_ext.neighbors.backends.partition.batches import BatchedSearch
from umap_ext.neighbors.backends.partition.cells import Cells, code_cells
from umap_ext.neighbors.backends.partition.clustering import Router, cluster
from umap_ext.neighbors.backends.partition.products import PANEL
from umap_ext.neighbors.backends.partition.projection import Projection, fit_projection
from umap_ext.neighbors.backends.partition.search import ROUTER_REACH, Search, candidates_in
from umap_ext.neighbors.backends.partition.voting import BALLOT, ballots, find_suitors
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows, aligned_empty
from umap_ext.runtime.groups import Groups
from umap_ext.storage.archive import State
from umap_ext.storage.checks import ids_below, shaped

MAX_WIDTH = 2**16  # beyond it most codes would round to zero
PROJECTED_WIDTHS = (128, 512)
KEPT_VARIANCE = 0.8
# What a row loses in projection is partly shared with its neighbours; half of it predicts distances best.
LOST_WEIGHT = np.float32(0.5)
# A query gets this round if the plan has none: it may lie between cells in a way that no indexed row did.
LEAST_ROUND = [4, 4]
MANY_ROWS = 2**19  # from here on, memory is worth some time


class PartitionBackend(Backend):
    name = "partition"
    projection: Projection | None
    needs_one_array = False
    rows: Rows
    groups: Groups
    plan: planning.Plan
    narrow_votes: Array  # in the smallest type that holds them
    codes_suffice: bool  # or else the shortlists lose neighbours from cells that were probed
    _building: Search

    def build(self, task: Task) -> None:
        rows, rng = task.space.rows, np.random.default_rng(task.seed)
        count, width = rows.shape
        if task.space.geometry is None or width > MAX_WIDTH:
            raise ValueError(
                f"The partition backend needs at most {MAX_WIDTH:,} columns and a metric that reduces to "
                f"Euclidean or Manhattan distance, not {width:,} columns and {task.space.metric.name!r}"
            )
        narrower = [size for size in PROJECTED_WIDTHS if 3 * size < width and 8 * size <= count]
        for size in [*narrower, None]:
            self.projection, kept = fit_projection(rows, size, rng) if size else (None, 1.0)
            if kept < KEPT_VARIANCE:
                continue
            projected, lost = self.project(rows)
            groups = cluster(projected, planning.cell_size(count, projected.shape[1], task.k), rng)
            ids = task.sample.ids
            self.groups, self.visit_order = groups, groups.members
            self._coded = self._code(projected, lost)
            generous = min(len(groups), planning.MOST_NEAR_PROBES), planning.longest_shortlist(task)
            trial = self._start(projected[ids], Groups.of(groups.labels[ids]), *generous)
            self.plan, self.codes_suffice = planning.first_plan(task, trial, groups.labels)
            if self.codes_suffice:
                break
        self.rows, self.lost = rows, lost
        vars(self).pop("votes", None)  # those of an index that this one extends
        self._building = self._start(projected, groups, self.plan.near_probes, self.plan.shortlist)

    def project(self, rows: Rows) -> tuple[Rows, Floats | None]:
        return self.projection.apply(rows) if self.projection else (rows, None)

    def _code(self, rows: Rows, lost: Floats | None) -> tuple[Cells, Router]:
        centres, penalties = means_of(self.groups, rows), None if lost is None else lost * LOST_WEIGHT
        cells = code_cells(rows, self.groups.members, self.groups.sizes, centres, penalties)
        return cells, Router.among(centres, ROUTER_REACH)

    @cached_property
    def _coded(self) -> tuple[Cells, Router]:
        """They follow from the rows and their groups, so they can be dropped and made again."""
        return self._code(*self.project(self.rows))

    @cached_property
    def votes(self) -> Ids:
        votes = aligned_empty(self.narrow_votes.shape, np.int32)
        votes[:] = self.narrow_votes
        return votes

    def prepare(self) -> None:
        self._coded, self.votes  # noqa: B018

    def release(self) -> None:
        for name in ("_coded", "votes"):
            vars(self).pop(name, None)

    @property
    def cost(self) -> float:  # type: ignore[override]
        width = self.projection.basis.shape[1] if self.projection else self.rows.shape[1]
        return self.plan.probes(len(self.groups)) * planning.probe_cost(self.groups, width)

    def _start(self, rows: Rows, home: Groups, probes: int, shortlist: int) -> Search:
        kind = Search if isinstance(rows, np.ndarray) and len(rows) <= MANY_ROWS else BatchedSearch
        return kind.start(*self._coded, rows, home, probes, shortlist)

    def work_harder(self, task: Task) -> bool:
        search, plan = self._building, self.plan
        if plan.every_cell or plan.near_probes >= len(self.groups):
            return False
        if not search.suitors.size:  # they are worth looking at before any round
            search.suitors = find_suitors(search.keys, self.groups.members)
            return True
        votes = ballots(search.keys, self.groups.labels)
        if not planning.extend_plan(task, plan, search, votes):
            return False
        if plan.every_cell:
            search.probe_every_cell()
        else:
            search.probe(votes, *plan.rounds[-1])
        del votes
        search.suitors = find_suitors(search.keys, self.groups.members)
        return True

    def neighbors(self, task: Task, ids: Ids | None = None) -> Ids:
        search = self._building
        if ids is not None:
            return search.candidates(ids)
        keys, suitors = search.keys, search.suitors
        del self._building, search
        self.narrow_votes = ballots(keys, self.groups.labels).astype(np.min_scalar_type(len(self.groups)))
        return candidates_in(keys, suitors)

    def search(self, queries: Floats, k: int) -> Ids:
        rows, plan = self.project(queries)[0], self.plan

        def more(count: int) -> int:
            return int(np.ceil(count * max(1.0, k / plan.k)))

        # All centres are ranked: those around a row's own may miss the cell of its neighbours.
        near = exact_euclidean(rows, self._coded[0].origins, min(more(plan.near_probes), len(self.groups)))
        search = Search.probing(*self._coded, rows, Groups.of(near[:, 0]), near, more(plan.shortlist))
        if plan.every_cell:
            search.probe_every_cell()
        else:
            # No indexed row lists a query, so it has no suitors. The last round again makes up for that.
            for count, quorum in [*plan.rounds, plan.rounds[-1] if plan.rounds else LEAST_ROUND]:
                search.probe(self.votes, more(count), quorum)
        return search.candidates()

    def to_plain(self) -> State:
        """The codes follow from the rows, so they are made again rather than stored."""
        return {
            "plan": vars(self.plan),
            "cell_of": self.groups.labels,
            "votes": self.narrow_votes.astype(np.int32),
            "projection": self.projection and [self.projection.basis, self.projection.mean],
        }

    @classmethod
    def from_plain(cls, state: State, task: Task) -> Self:
        self, (count, width) = cls(), task.space.rows.shape
        self.plan, self.projection = planning.Plan(**state["plan"]), None
        if min(self.plan.k, self.plan.shortlist, self.plan.near_probes) < 1:
            raise ValueError("the partition index has an empty plan")
        if state["projection"] is not None:
            basis, mean = state["projection"]
            basis = shaped(basis, np.float32, width, basis.shape[1] // PANEL * PANEL)
            self.projection = Projection(basis, shaped(mean, np.float32, width))
        groups = Groups.of(ids_below(state["cell_of"], count, count))
        votes = ids_below(state["votes"], len(groups), count, BALLOT)
        self.narrow_votes = votes.astype(np.min_scalar_type(len(groups)))
        self.rows, self.groups, self.visit_order = task.space.rows, groups, groups.members
        return self
