"""Choose a row's neighbours by class as well as by distance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from umap_ext.data.targets import UNLABELLED
from umap_ext.graph.labels.classifier import Classes, lists_of
from umap_ext.graph.labels.subsets import affordable, subset
from umap_ext.graph.memberships import memberships
from umap_ext.graph.supervision import LARGEST_PENALTY, PENALTY
from umap_ext.neighbors.contract import Neighbors, enforce
from umap_ext.neighbors.spaces.base import Space
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.devices import use_device
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.threads import for_blocks

SETBACK = 8.0  # at even weight, a row of another class seems further by this many of a row's sigmas
OUTNUMBERED = 0.3  # with this share of its neighbours in other classes, a row looks further in its own
SURE = 0.5  # the strength from which a row is offered to its class
ASKED_AT_ONCE = 512


@dataclass(frozen=True)
class Steering:
    """Fitted rows and new ones go through the same steps, and no row's result depends on its batch."""

    space: Space | None  # None if only the listed neighbours can be measured
    fitted: Classes
    odds: float  # of the target weight
    limit: float  # the disconnection distance
    seed: int

    def conflicts(self, classes: Classes, others: Ids) -> Floats:
        """Say how surely rows differ in class from fitted ones. The shapes broadcast."""
        codes, strengths = self.fitted.of(others)
        return (codes != classes.codes) * strengths * classes.strengths

    def damping(self, classes: Classes, others: Ids) -> Floats:
        """Return the factors on the weights of edges."""
        return np.exp(-min(PENALTY * self.odds, LARGEST_PENALTY) * self.conflicts(classes, others))

    def neighbors(self, rows: Rows | None, plain: Neighbors, classes: Classes) -> Neighbors:
        """Set back the `plain` neighbours of other classes, and let rows of the same class overtake them."""
        count, k = plain.indices.shape
        out, asking = Neighbors(plain.indices.copy(), plain.distances.copy()), np.empty(count, np.int32)

        def set_back(start: int, stop: int) -> None:
            (indices, distances), own = lists_of(out, slice(start, stop)), classes.of(slice(start, stop))
            linked = distances < np.inf
            conflicts = linked * self.conflicts(own.as_columns(), indices)
            outnumbered = conflicts.mean(axis=1) > OUTNUMBERED * own.strengths
            asking[start:stop] = np.where(outnumbered, own.codes, UNLABELLED)
            if len(mixed := np.flatnonzero(conflicts.any(axis=1))):
                near = distances[mixed]
                sigmas = np.minimum(
                    memberships(near, 1).sigmas, near.max(axis=1, where=linked[mixed], initial=0)
                )
                near += min(SETBACK * self.odds, LARGEST_PENALTY) * sigmas[:, None] * conflicts[mixed]
                indices[mixed], distances[mixed] = _nearest(indices[mixed], near, k)

        with use_device("cpu"):  # or a block's digits would depend on the thread that takes it
            for_blocks(set_back, count, 2**16 // k)
        if self.space is not None:
            self._search_classes(self.space, rows, Groups.of(asking, len(self._pools)), out)
        return out

    @cached_property
    def _pools(self) -> Groups:
        """The rows that each class offers. A large class offers a sample."""
        assert self.space is not None
        codes = np.where((self.fitted.strengths >= SURE) & ~self.space.undefined_rows, self.fitted.codes, -1)
        sizes = np.bincount(codes + 1)[codes + 1]
        drawn = np.random.default_rng(self.seed).random(len(codes)) * sizes < affordable(self.space)
        return Groups.of(np.where(drawn, codes, -1), int(self.fitted.codes.max()) + 1)

    def _search_classes(self, space: Space, rows: Rows, askers: Groups, lists: Neighbors) -> None:
        pools, k = self._pools, lists.indices.shape[1]
        tasks = [
            (code, askers.members[at : min(at + ASKED_AT_ONCE, askers.starts[code + 1])])
            for code in np.flatnonzero((askers.sizes > 0) & (pools.sizes > 1))
            for at in range(askers.starts[code], askers.starts[code + 1], ASKED_AT_ONCE)
        ]

        def search(number: int, _: int) -> None:
            code, asking = tasks[number]
            pool = pools.members[pools.starts[code] : pools.starts[code + 1]]
            among, queries, wanted = subset(space, pool), rows[asking], min(k, len(pool))
            places, far = enforce(among, queries, among.exact(queries, wanted), wanted)
            far[far >= self.limit] = np.inf
            indices, near = lists_of(lists, asking)
            near[pools.labels[indices] == code] = np.nan  # found again, so it goes last
            merged = _nearest(np.hstack([pool[places], indices]), np.hstack([far, near]), k)
            lists.indices[asking], lists.distances[asking] = merged

        for_blocks(search, len(tasks), 1)


def _nearest(indices: Ids, distances: Floats, k: int) -> tuple[Array, Array]:
    best = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(indices, best, axis=1), np.take_along_axis(distances, best, axis=1)
