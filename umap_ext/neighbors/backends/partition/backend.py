"""The `partition` backend: probe the nearest cells, then those that hold the neighbours' neighbours."""

from dataclasses import astuple
from functools import cached_property
from typing import Self

import numpy as np

from umap_ext.data.lazy import DenseRows, means_of
from umap_ext.neighbors import tuning
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.partition import descent, planning
from umap_ext.neighbors.backends.partition.inverted_lists import InvertedLists, encode
from umap_ext.neighbors.backends.partition.products import PANEL
from umap_ext.neighbors.backends.partition.projection import Projection, fit_projection
from umap_ext.neighbors.backends.partition.quantizer import coarse_quantizer, hierarchical_kmeans
from umap_ext.neighbors.backends.partition.search import Search
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.runtime.arrays import Array, Floats, Ids, aligned_full
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.top_k import empty_top_k
from umap_ext.storage.archive import State
from umap_ext.storage.checks import ids_below, shaped

MAX_WIDTH = 2**16  # beyond it most codes would round to zero
PLAN_KEYS = ("k", "shortlist", "near_probes", "rounds", "every_cell")  # the fields of `Plan`, in files


class PartitionBackend(Backend):
    name = "partition"
    needs_one_array = False
    rows: DenseRows
    projection: Projection | None
    cells: Groups
    plan: planning.Plan
    neighbor_cells: Array  # in the smallest type that holds them
    codes_suffice: bool  # or else the candidates lack neighbours from cells that were probed
    _building: Search

    def build(self, task: Task) -> None:
        count, width = task.space.rows.shape
        if task.space.geometry is None or width > MAX_WIDTH:
            raise ValueError(
                f"The partition backend needs at most {MAX_WIDTH:,} columns and a metric that reduces to "
                f"Euclidean or Manhattan distance, not {width:,} columns and {task.space.metric.name!r}"
            )
        rows, rng, sample = task.space.dense_rows, np.random.default_rng(task.seed), task.sample.ids
        narrower = [size for size in tuning.PROJECTED_WIDTHS if 3 * size < width and 8 * size <= count]
        for size in [*narrower, None]:
            self.projection, kept = fit_projection(rows, size, rng) if size else (None, 1.0)
            if kept < tuning.MIN_KEPT_VARIANCE:
                continue
            projected, errors = self._project(rows)
            cells = hierarchical_kmeans(projected, planning.cell_size(count, projected.shape[1], task.k), rng)
            self.cells, self.visit_order = cells, cells.members
            self._index = self._encode(projected, errors)
            trial = self._start(projected[sample], cells.labels[sample], planning.max_candidates(task))
            self.plan, self.codes_suffice = planning.first_plan(task, trial, cells)
            if self.codes_suffice:
                break
        self.rows, self.reconstruction_errors = rows, errors
        vars(self).pop("_aligned_neighbor_cells", None)  # those of an index that this one extends
        self._building = Search(*self._index, projected, cells, empty_top_k(count, self.plan.n_candidates))
        self._building.probe_nearest(self.plan.nprobe)

    def _project(self, rows: DenseRows) -> tuple[DenseRows, Floats | None]:
        return self.projection.apply(rows) if self.projection else (rows, None)

    def _encode(self, rows: DenseRows, errors: Floats | None) -> tuple[InvertedLists, InvertedLists]:
        centroids = means_of(self.cells, rows)
        # What a row loses in projection is partly shared with its neighbours, so only part of it is distance.
        penalties = None if errors is None else errors * tuning.RECONSTRUCTION_WEIGHT
        lists = encode(rows, self.cells.members, self.cells.sizes, centroids, penalties)
        return lists, coarse_quantizer(centroids, tuning.QUANTIZER_REACH)

    @cached_property
    def _index(self) -> tuple[InvertedLists, InvertedLists]:
        """The lists and the quantizer follow from the rows and their cells, so they can be made again."""
        return self._encode(*self._project(self.rows))

    @cached_property
    def _aligned_neighbor_cells(self) -> Ids:
        aligned = aligned_full(self.neighbor_cells.shape, 0, np.int32)
        return np.add(aligned, self.neighbor_cells, out=aligned)

    def prepare(self) -> None:
        self._index, self._aligned_neighbor_cells  # noqa: B018

    def release(self) -> None:
        for name in ("_index", "_aligned_neighbor_cells"):
            vars(self).pop(name, None)

    @property
    def cost(self) -> float:  # type: ignore[override]
        width = self.projection.basis.shape[1] if self.projection else self.rows.shape[1]
        return self.plan.probes(len(self.cells)) * planning.probe_cost(self.cells, width)

    def _start(self, queries: DenseRows, home: Ids, n_candidates: int) -> Search:
        return Search(*self._index, queries, Groups.of(home), empty_top_k(len(queries), n_candidates))

    def work_harder(self, task: Task) -> bool:
        search, plan = self._building, self.plan
        if plan.exhaustive or plan.nprobe >= len(self.cells):
            return False
        if search.reverse_neighbors.size:  # else they alone are the step, which costs less than a round
            neighbor_cells = descent.cells_of_neighbors(search.keys, self.cells.labels)
            if not planning.extend_plan(task, plan, search, neighbor_cells):
                return False
            search.probe_all() if plan.exhaustive else search.probe_next(neighbor_cells, *plan.rounds[-1])
            del neighbor_cells
        search.reverse_neighbors = descent.find_reverse_neighbors(search.keys, self.cells.members)
        return True

    def neighbors(self, task: Task, ids: Ids | None = None) -> Ids:
        search = self._building
        if ids is not None:
            return search.candidates(ids)
        del self._building, search.rows, search.visited  # the steps below need the room
        smallest = np.min_scalar_type(len(self.cells))
        self.neighbor_cells = descent.cells_of_neighbors(search.keys, self.cells.labels).astype(smallest)
        return search.candidates()

    def search(self, queries: Floats, k: int) -> Ids:
        rows, plan = self._project(queries)[0], self.plan

        def scaled(count: int) -> int:
            return int(np.ceil(count * max(1.0, k / plan.k)))

        # All centroids are ranked: those around a query's nearest may miss the cell of its neighbours.
        nearest = exact_euclidean(rows, self._index[0].centroids, min(scaled(plan.nprobe), len(self.cells)))
        search = self._start(rows, nearest[:, 0], scaled(plan.n_candidates))
        if plan.exhaustive:
            search.probe_all()
        else:
            search.probe_nearest(nearest.shape[1], nearest)
            # A query has no reverse neighbours, and may lie between cells. One more round makes up for that.
            for nprobe, min_count in [*plan.rounds, plan.rounds[-1] if plan.rounds else tuning.QUERY_ROUND]:
                search.probe_next(self._aligned_neighbor_cells, scaled(nprobe), min_count)
        return search.candidates()

    def to_plain(self) -> State:
        return {
            "plan": dict(zip(PLAN_KEYS, astuple(self.plan), strict=True)),
            "cell_of": self.cells.labels,
            "votes": self.neighbor_cells.astype(np.int32),
            "projection": self.projection and [self.projection.basis, self.projection.mean],
        }

    @classmethod
    def from_plain(cls, state: State, task: Task) -> Self:
        self, (count, width) = cls(), task.space.rows.shape
        self.plan, self.projection = planning.Plan(*(state["plan"][key] for key in PLAN_KEYS)), None
        if min(self.plan.k, self.plan.n_candidates, self.plan.nprobe) < 1:
            raise ValueError("the partition index has an empty plan")
        if state["projection"] is not None:
            basis, mean = state["projection"]
            basis = shaped(basis, np.float32, width, basis.shape[1] // PANEL * PANEL)
            self.projection = Projection(basis, shaped(mean, np.float32, width))
        cells = Groups.of(ids_below(state["cell_of"], count, count))
        neighbor_cells = ids_below(state["votes"], len(cells), count, descent.NEIGHBOR_CELLS)
        self.neighbor_cells = neighbor_cells.astype(np.min_scalar_type(len(cells)))
        self.rows, self.cells, self.visit_order = task.space.dense_rows, cells, cells.members
        return self
