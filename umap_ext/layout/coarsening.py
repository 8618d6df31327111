"""Merge strongly linked vertices, level by level, down to a graph small enough to lay out freely."""

from dataclasses import dataclass

import numpy as np

from umap_ext.layout.pulls import PULLS, csr_parts, prefetch_edges, pull_table
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, Rows
from umap_ext.runtime.devices import gpu_dispatch
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.matrices import square_matrix
from umap_ext.runtime.vectors import LANES, prefetch

SMALLEST = 200
LARGEST_GROUP = 4
SWEEPS = 4


@dataclass(frozen=True)
class Level:
    """A graph whose vertices stand for groups of rows. Weight inside a group is its self-loop."""

    edges: Csr
    parents: Ids  # each vertex's place in the next, coarser level; 0 at the top

    @classmethod
    def top(cls, edges: Csr) -> Level:
        return cls(edges, np.zeros(edges.shape[0], np.int32))


def coarsen(edges: Csr, rng: np.random.Generator) -> list[Level]:
    """Return the levels from the finest to the coarsest."""
    levels: list[Level] = []
    while (count := edges.shape[0]) > SMALLEST:
        labels = np.arange(count, dtype=np.int32)
        links = pull_table(edges, labels, 1, rng).neighbors[0]
        _gather(links, labels, np.ones(count, np.int32), np.zeros(count, np.int32))
        groups = Groups.of(labels).without_empty()
        if len(groups) > 0.8 * count:  # what is left is mostly separate parts
            break
        levels.append(Level(edges, groups.labels))
        edges = contract(edges, groups)
    return [*levels, Level.top(edges)]


@kernel
def _gather(links: Array, labels: Ids, sizes: Ids, votes: Ids) -> None:
    """Let each vertex in turn join the group that most of its links lead to, among those with room."""
    for _ in range(SWEEPS if len(labels) < 200_000 else SWEEPS // 2):
        for vertex in range(len(labels)):
            for pull in range(PULLS):
                prefetch(labels, links[min(vertex // LANES + 1, len(links) - 1), pull, vertex % LANES])
            own, best, most = links[vertex // LANES, :, vertex % LANES], labels[vertex], 0
            sizes[best] -= 1
            for pull in range(PULLS):
                label = np.uint32(labels[own[pull]])
                votes[label] += sizes[label] < LARGEST_GROUP
                best, most = (np.int32(label), votes[label]) if votes[label] > most else (best, most)
            for pull in range(PULLS):
                votes[np.uint32(labels[own[pull]])] = 0
            labels[vertex] = best
            sizes[best] += 1


@gpu_dispatch("coarsening")
def contract(edges: Csr, groups: Groups) -> Rows:
    parts = csr_parts(edges)
    ends = np.concatenate([[0], np.cumsum(np.diff(edges.indptr)[groups.members])])[groups.starts]

    def add_up(start: int, stop: int, sizes: Array) -> tuple[Ids, Floats]:
        most = min(ends[stop] - ends[start], (stop - start) * len(groups)) + 1
        out, sums = (np.empty(most, np.int32), np.empty(most, np.float32)), np.zeros(len(groups), np.float32)
        used = _sum_edges(
            start, stop, groups.members, groups.starts, groups.labels, *parts, sums, sizes, *out
        )
        return out[0][:used], out[1][:used]

    return square_matrix(add_up, len(groups), edges.nnz, 10 + 4 * edges.nnz / len(groups))


@kernel
def _sum_edges(
    start: int,
    stop: int,
    members: Ids,
    member_starts: Array,
    labels: Ids,
    starts: Array,
    columns: Array,
    weights: Floats,
    sums: Floats,
    sizes: Array,
    out_columns: Ids,
    out_weights: Floats,
) -> int:
    used = 0
    for group in range(start, stop):
        before = used
        for place in range(member_starts[group], member_starts[group + 1]):
            prefetch_edges(members, place, starts, columns, weights)
            vertex = members[place]
            for edge in range(starts[vertex], starts[vertex + 1]):
                label = np.uint32(labels[columns[edge]])
                out_columns[np.uint64(used)] = label
                used += sums[label] == 0
                sums[label] += max(weights[edge], np.float32(1e-30))
        for place in range(before, used):
            out_weights[place], sums[out_columns[place]] = sums[out_columns[place]], 0
        sizes[group] = used - before
    return used
