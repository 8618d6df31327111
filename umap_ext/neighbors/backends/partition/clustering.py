"""Cut rows into cells of bounded size, by k-means that only ever compares a row with nearby centres."""

from dataclasses import dataclass

import numpy as np

from umap_ext.data.lazy import LazyRows, means_of
from umap_ext.neighbors.backends.partition.cells import Cells, code_cells, for_batches, scan
from umap_ext.neighbors.brute_force import exact_euclidean
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.top_k import empty_top_k, key_ids

BRANCHES = 64
SPLITTING_ROUNDS = 12
LLOYD_ROUNDS = 2


@dataclass(frozen=True)
class Router:
    """Ranks, for a row in some cell, the cells around that one."""

    around: Cells  # for each cell, the centres nearest to its own

    @classmethod
    def among(cls, centres: Floats, reach: int) -> Router:
        count = min(reach, len(centres))
        nearest = exact_euclidean(centres, centres, count)
        return cls(code_cells(centres, nearest.ravel(), np.full(len(nearest), count), centres))

    def route(self, rows: Rows, home: Groups, count: int) -> Ids:
        return _nearest_centres(rows, home.members, home.labels, self.around, count)


def _nearest_centres(rows: Rows, order: Ids, home: Ids, centres: Cells, count: int) -> Ids:
    def nearest(rows: Floats, order: Ids, home: Ids) -> Ids:
        keys = empty_top_k(len(rows), count)
        scan(rows, order, home[:, None], centres, keys, nearest_only=count == 1)
        return key_ids(keys[:, :count])

    if isinstance(rows, np.ndarray):
        return nearest(rows, order, home)
    out = np.full((len(rows), count), -1, np.int32)

    def fill(ids: Ids) -> None:
        out[ids] = nearest(rows[ids], np.arange(len(ids), dtype=np.int32), home[ids])

    for_batches(fill, order, rows.shape[1], 0)
    return out


def cluster(rows: Rows, size: int, rng: np.random.Generator) -> Groups:
    """Return cells of about `size` rows, and never more than three times that."""
    cells = _split_large(rows, Groups.of(np.zeros(len(rows), np.int32)), size, 3 * size // 2, rng)
    for _ in range(LLOYD_ROUNDS):
        nearest = Router.among(means_of(cells, rows), BRANCHES).route(rows, cells, 1)[:, 0]
        cells = Groups.of(nearest).without_empty()
    return _split_large(rows, cells, size, 3 * size, rng)


def _split_large(rows: Rows, cells: Groups, size: int, largest: int, rng: np.random.Generator) -> Groups:
    for _ in range(SPLITTING_ROUNDS):
        if cells.sizes.max() <= largest:
            return cells
        cells = _split_once(rows, cells, np.where(cells.sizes > largest, _parts(cells.sizes, size), 0), rng)
    # Rows that no centre separates, such as the corners of a simplex, are cut as they come.
    places = np.empty(len(rows), np.int64)
    places[cells.members] = np.arange(len(rows)) - np.repeat(cells.starts[:-1], cells.sizes)
    return Groups.of(cells.starts[cells.labels] + places // largest).without_empty()


def _parts(sizes: Array, size: int) -> Array:
    """Branch evenly over as few levels as reach the wanted size."""
    wanted = np.maximum(sizes / size, 2)
    return np.rint(wanted ** (1 / np.ceil(np.log(wanted) / np.log(BRANCHES)))).astype(np.int64)


def _split_once(rows: Rows, cells: Groups, parts: Array, rng: np.random.Generator) -> Groups:
    """Split each cell among `parts` random leaders, moved once to the mean of their followers."""
    parent = np.repeat(np.arange(len(parts)), parts)
    rank = np.arange(len(parent)) - (np.cumsum(parts) - parts)[parent]
    places = (rank + rng.random(len(parent))) * cells.sizes[parent] / parts[parent]
    centres = rows[cells.members[cells.starts[parent] + places.astype(np.int64)]]
    # A member is a safer origin than the mean, which one far row drags away from all the others.
    origins = rows[cells.members[cells.starts[:-1]]]
    moving = cells.members[np.repeat(parts > 0, cells.sizes)]
    # Late rounds split few cells, and then work on a copy of their rows alone.
    few = 4 * len(moving) < len(rows)
    taken: Ids | slice = moving if few else slice(None)
    some = rows if not few else rows.subset(moving) if isinstance(rows, LazyRows) else rows[moving]
    homes = cells.labels[taken]
    order = np.arange(len(moving), dtype=np.int32) if few else moving

    def followers() -> Ids:
        leaders = code_cells(centres, np.arange(len(centres), dtype=np.int32), parts, origins)
        return _nearest_centres(some, order, homes, leaders, 1)[:, 0]

    drawn = Groups.of(followers(), len(centres))
    centres = np.where(drawn.sizes[:, None] > 0, means_of(drawn, some), centres)
    # Numbering the parts in their parent's place keeps nearby cells together.
    chosen, labels = followers(), (np.cumsum(np.maximum(parts, 1)) - np.maximum(parts, 1))[cells.labels]
    labels[taken] += np.where(chosen >= 0, rank[chosen], 0)
    return Groups.of(labels).without_empty()
