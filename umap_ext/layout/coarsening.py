"""Coarsen a graph by size-constrained label propagation, until it is small enough to lay out freely."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from umap_ext.layout.sampling import csr_parts, prefetch_edges, sample_edges
from umap_ext.layout.tuning import COARSEST_SIZE, MAX_CLUSTER_SIZE, POSITIVE_SAMPLES
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids
from umap_ext.runtime.devices import gpu_dispatch
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.matrices import square_matrix
from umap_ext.runtime.vectors import LANES, prefetch


class Level(NamedTuple):
    """A graph whose vertices stand for clusters of rows. Weight inside a cluster is its self-loop."""

    edges: Csr
    parents: Ids  # each vertex's number in the next, coarser level; unused in the coarsest


def coarsen(edges: Csr, rng: np.random.Generator) -> list[Level]:
    """Return the levels from the finest to the coarsest."""
    levels: list[Level] = []
    while (count := edges.shape[0]) > COARSEST_SIZE:
        labels = np.arange(count, dtype=np.int32)
        links, shares = sample_edges(edges, labels, 1, rng)
        # A component that has become one vertex is done, and must not hold up the others.
        if (linked := np.count_nonzero(shares)) <= COARSEST_SIZE:
            break
        sizes = np.ones(count, np.int32)
        _propagate_labels(links[0], labels, sizes, np.zeros(count, np.int32))
        if count - np.count_nonzero(sizes) < linked / 5:
            hubs = links[0, :, POSITIVE_SAMPLES // 2].ravel()[:count].astype(np.int32)
            _match_two_hop(labels, np.where((sizes[labels] == 1) & (shares[:count] > 0), hubs, -1))
        groups = Groups.of(labels).without_empty()
        if count - len(groups) < linked / 20:
            break
        levels.append(Level(edges, groups.labels))
        edges = contract(edges, groups)
    return [*levels, Level(edges, np.zeros(0, np.int32))]


def ancestors(levels: list[Level]) -> Ids:
    """Return, for each vertex of the first level, the one of the last into which it was merged."""
    found = np.arange(levels[-1].edges.shape[0], dtype=np.int32)
    for level in reversed(levels[:-1]):
        found = found.take(level.parents)
    return found


def effective_degrees(edges: Csr) -> Array:
    """Return how many others each vertex is linked to, weak links counting for little."""
    between = sparse.triu(edges, 1) + sparse.tril(edges, -1)
    totals, roots = (np.asarray(m.sum(axis=1), np.float64).ravel() for m in (between, between.sqrt()))
    return roots**2 / np.maximum(totals, 1e-300)


def _match_two_hop(labels: Ids, hubs: Ids) -> None:
    """Cluster the vertices that have the same hub, as a star's leaves do. A hub of -1 is none."""
    leaves = Groups.of(hubs, len(labels))
    places = np.arange(len(leaves.members))
    ranks = places - leaves.starts[hubs[leaves.members]]
    labels[leaves.members] = labels[leaves.members[places - ranks % MAX_CLUSTER_SIZE]]


@kernel
def _propagate_labels(links: Array, labels: Ids, sizes: Ids, votes: Ids) -> None:
    """Let each vertex in turn join the cluster that most of its links lead to, among those not yet full."""
    for _ in range(2):
        for vertex in range(len(labels)):
            for link in range(POSITIVE_SAMPLES):
                prefetch(labels, links[min(vertex // LANES + 1, len(links) - 1), link, vertex % LANES])
            own, best, most = links[vertex // LANES, :, vertex % LANES], labels[vertex], 0
            sizes[best] -= 1
            for link in range(POSITIVE_SAMPLES):
                label = np.uint32(labels[own[link]])
                votes[label] += sizes[label] < MAX_CLUSTER_SIZE
                best, most = (np.int32(label), votes[label]) if votes[label] > most else (best, most)
            for link in range(POSITIVE_SAMPLES):
                votes[np.uint32(labels[own[link]])] = 0
            labels[vertex] = best
            sizes[best] += 1


@gpu_dispatch("coarsening")
def contract(edges: Csr, groups: Groups) -> Csr:
    """Return the graph of the groups, in which the weights between their members are summed."""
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
