"""What the workers do. A shard is the rows nearest to one centre, with an index of their own."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from umap_ext.distances.dense import DenseEncoding
from umap_ext.distances.euclidean import score_candidates
from umap_ext.neighbors.autotune import build_first_good
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.backends.partition.quantizer import hierarchical_kmeans
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.neighbors.choice import backends_to_try, named_backend
from umap_ext.neighbors.contract import Neighbors, completed, rank
from umap_ext.neighbors.options import IndexOptions
from umap_ext.neighbors.refinement import search_graph
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.progress import Stopwatch

STEP = 2**13  # rows that are widened, or measured against all centres, at once


class Part(NamedTuple):
    ids: Ids
    rows: Array


class Updates(NamedTuple):
    """Rows of another shard that are nearer to some of a shard's rows than the last on their lists."""

    places: Ids
    ids: Ids
    scores: Floats


@dataclass
class Shard:
    ids: Ids  # rising, so that ties fall as they do on one machine
    encoding: DenseEncoding
    rows: Floats
    backend: Backend | None  # None if it has no rows
    graph: Neighbors  # ids among all rows, with scores; a short list ends in -1 at infinity

    def __sizeof__(self) -> int:
        return int(1.5 * self.rows.nbytes + 4 * self.graph.indices.nbytes)  # for Dask's spilling

    @property
    def space(self) -> Space:
        return Space.of_distinct(self.encoding, self.rows)

    def listed(self, found: Neighbors, k: int) -> Neighbors:
        padding = (0, 0), (0, k - found.indices.shape[1])
        return Neighbors(
            np.pad(self.ids[found.indices], padding, constant_values=-1),
            np.pad(found.distances, padding, constant_values=np.inf),
        )


def encode_rows(encoding: DenseEncoding, block: Array, places: Ids) -> Floats:
    return encoding.encode(block[places])


def find_centres(sample: Floats, count: int, seed: int) -> Floats:
    return hierarchical_kmeans(sample, -(-len(sample) // count), np.random.default_rng(seed)).means(sample)


def split(
    encoding: DenseEncoding, block: Array, kept: Ids | None, first: int, centres: Floats
) -> tuple[Part, ...]:
    """Split up the distinct rows of a block, in the type in which they came."""
    places: Array = np.arange(len(block)) if kept is None else kept
    runs = np.array_split(places, len(places) // STEP + 1)
    nearest = [exact_euclidean(encoding.encode(block[run]), centres, 1)[:, 0] for run in runs]
    groups = Groups.of(np.concatenate(nearest), len(centres))
    return tuple(
        Part(first + own, block[places[own]]) for own in np.split(groups.members, groups.starts[1:-1])
    )


def build(encoding: DenseEncoding, options: IndexOptions, k: int, seed: int, *parts: Part) -> Shard:
    ids, rows = map(np.concatenate, zip(*parts, strict=True))
    no_graph = Neighbors(np.empty((0, k), np.int32), np.empty((0, k), np.float32))
    shard = Shard(ids, encoding, rows := encoding.encode(rows), None, no_graph)
    if len(ids):
        # A quarter of the misses that a stated target allows are left to the borders.
        target = options.target_recall and 1 - 0.75 * (1 - options.target_recall)
        task = Task(shard.space, min(k, len(ids)), seed, target)
        backends = backends_to_try(named_backend(options), options, task)
        shard.backend = backend = build_first_good(backends, task, Stopwatch())
        shard.graph = shard.listed(search_graph(task, backend), k)
    return shard


def search_exactly(shard: Shard, queries: Floats, k: int) -> Neighbors:
    if (count := min(k, len(shard.ids))) == 0:
        return Neighbors(np.full((len(queries), k), -1, np.int32), np.full((len(queries), k), np.inf, "f4"))
    return shard.listed(rank(shard.space, queries, shard.space.exact(queries, count), count), k)


def border_distances(rows: Floats, radii: Floats, manhattan: bool, centres: Floats, homes: Ids) -> Floats:
    """Return each row's distance to the border with every shard, over the radius of its list.

    From 1 on, that shard holds none of its neighbours. For its own shard it is infinite.
    """

    def to_centres(rows: Floats) -> Floats:
        everyone = np.tile(np.arange(len(centres), dtype=np.int32), (len(rows), 1))
        return score_candidates(rows, centres, everyone, None, False)

    squares, own = to_centres(rows), (np.arange(len(rows)), homes)
    with np.errstate(all="ignore"):
        gaps = np.sqrt(to_centres(centres))[homes] * (radii if manhattan else np.sqrt(radii))[:, None]
        ratios = np.nan_to_num((squares - squares[own][:, None]) / (2 * gaps))
    ratios[own] = np.inf
    return ratios


def plan_probes(shard: Shard, centres: Floats, number: int, limit: float) -> list[Ids]:
    """Return, for each shard, the rows of this one that must search it too."""
    near = np.empty((len(centres), len(shard.ids)), bool)
    for at in range(0, len(shard.ids), STEP):
        rows, radii = shard.rows[at : at + STEP], shard.graph.distances[at : at + STEP, -1]
        homes, manhattan = np.full(len(rows), number), shard.encoding.reduction.manhattan
        near[:, at : at + STEP] = (border_distances(rows, radii, manhattan, centres, homes) <= limit).T
    return [np.flatnonzero(line).astype(np.int32) for line in near]


def count_probes(plan: list[Ids]) -> list[int]:
    return [len(places) for places in plan]


def queries_for(shard: Shard, plan: list[Ids], number: int) -> tuple[Ids, Floats, Floats]:
    places = plan[number]
    return places, shard.rows[places], shard.graph.distances[places, -1]


def probe(shard: Shard, queries: tuple[Ids, Floats, Floats], k: int) -> Updates:
    places, rows, radii = queries
    if shard.backend is None:
        return Updates(places[:0], places[:0], radii[:0])
    k = min(k, len(shard.ids))
    found = completed(shard.space, rows, shard.backend.search(rows, k), k)
    nearer = (found.distances <= radii[:, None]).nonzero()
    return Updates(places[nearer[0]], shard.ids[found.indices[nearer]], found.distances[nearer])


def merge(shard: Shard, *updates: Updates) -> tuple[Ids, Neighbors]:
    ids, scores = shard.graph.indices.copy(), shard.graph.distances.copy()
    for update in updates:
        _insert_updates(*update, ids, scores)
    return shard.ids, Neighbors(ids, scores)


@kernel
def _insert_updates(places: Ids, found: Ids, found_scores: Floats, ids: Ids, scores: Floats) -> None:
    for number in range(len(places)):
        line, listed = scores[places[number]], ids[places[number]]
        score, row = found_scores[number], found[number]
        for at in range(1, len(line)):  # a row stays its own first neighbour
            if score < line[at] or (score == line[at] and np.uint32(row) < np.uint32(listed[at])):
                line[at], score = score, line[at]
                listed[at], row = row, listed[at]
