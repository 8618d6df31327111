"""Supervised neighbours: those that are nearest once a difference in class counts as distance."""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from umap_ext.data.lazy import StoredRows
from umap_ext.data.targets import UNLABELLED
from umap_ext.graph.labels.classifier import Classes
from umap_ext.graph.labels.subsets import max_centres, take
from umap_ext.graph.memberships import memberships
from umap_ext.graph.supervision import MAX_PENALTY
from umap_ext.graph.tuning import DISTANCE_PENALTY, EDGE_PENALTY, SEARCH_CONFIDENCE, SEARCH_SHARE
from umap_ext.neighbors.contract import Neighbors, enforce
from umap_ext.neighbors.index import GeneralizedIndex
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.devices import use_device
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.threads import for_blocks

QUERY_BLOCK = 512


@dataclass(frozen=True, eq=False, repr=False)
class SupervisedNeighbors:
    """Fitted rows and new ones go through the same steps, and no row's result depends on its batch."""

    index: GeneralizedIndex
    measurable: bool  # whether it can measure any two vertices, or only their neighbour lists are known
    classes: Classes  # of the fitted rows
    weight_ratio: float  # the weight of the labels over that of the data
    limit: float  # the disconnection distance
    seed: int

    @property
    def space(self) -> Space | None:
        return self.index.space if self.measurable else None

    def _mismatch(self, classes: Classes, others: Ids) -> Floats:
        """Say how confidently each row differs in class from each fitted row in its line of `others`."""
        codes, confidence = take(self.classes, others)
        return (codes != classes.codes[:, None]) * confidence * classes.confidence[:, None]

    def edge_factors(self, classes: Classes, others: Ids) -> Floats:
        """Return the label penalty on those edges, as factors on their weights."""
        return np.exp(-min(EDGE_PENALTY * self.weight_ratio, MAX_PENALTY) * self._mismatch(classes, others))

    def search(self, rows: StoredRows | None, unsupervised: Neighbors, classes: Classes) -> Neighbors:
        """Penalise the neighbours in other classes, and let rows of the same class overtake them."""
        (count, k), penalty = (
            unsupervised.indices.shape,
            min(DISTANCE_PENALTY * self.weight_ratio, MAX_PENALTY),
        )
        out, searched = copy.deepcopy(unsupervised), np.empty(count, np.int32)

        def penalise(start: int, stop: int) -> None:
            (indices, distances), own = take(out, slice(start, stop)), take(classes, slice(start, stop))
            linked = distances < np.inf
            mismatch = linked * self._mismatch(own, indices)
            outnumbered = mismatch.mean(axis=1) > SEARCH_SHARE * own.confidence
            searched[start:stop] = np.where(outnumbered, own.codes, UNLABELLED)
            if len(mixed := np.flatnonzero(mismatch.any(axis=1))):
                near = distances[mixed]
                furthest = near.max(axis=1, where=linked[mixed], initial=0)
                sigmas = np.minimum(memberships(near, 1).sigmas, furthest)
                near += penalty * sigmas[:, None] * mismatch[mixed]
                indices[mixed], distances[mixed] = _nearest(indices[mixed], near, k)

        with use_device("cpu"):  # or a block's digits would depend on the thread that takes it
            for_blocks(penalise, count, 2**16 // k)
        if self.space is not None and rows is not None:
            self._search_classes(self.space, rows, Groups.of(searched, len(self._candidates)), out)
        return out

    @cached_property
    def _candidates(self) -> Groups:
        """The rows that a search of each class scans: a sample, if the class is large."""
        (codes, confidence), space = self.classes, self.index.space
        codes = np.where((confidence >= SEARCH_CONFIDENCE) & ~space.undefined_rows, codes, UNLABELLED)
        sizes = np.bincount(codes + 1)[codes + 1]
        drawn = np.random.default_rng(self.seed).random(len(codes)) * sizes < max_centres(space)
        return Groups.of(np.where(drawn, codes, UNLABELLED), int(self.classes.codes.max()) + 1)

    def _search_classes(self, space: Space, rows: StoredRows, by_class: Groups, lists: Neighbors) -> None:
        candidates, k = self._candidates, lists.indices.shape[1]
        tasks = [
            (code, by_class.members[at : min(at + QUERY_BLOCK, by_class.starts[code + 1])])
            for code in np.flatnonzero((by_class.sizes > 0) & (candidates.sizes > 1))
            for at in range(by_class.starts[code], by_class.starts[code + 1], QUERY_BLOCK)
        ]

        def search(number: int, _: int) -> None:
            code, block = tasks[number]
            ids = candidates.members[candidates.starts[code] : candidates.starts[code + 1]]
            among, queries, wanted = space.subset(ids), rows[block], min(k, len(ids))
            places, far = enforce(among, queries, among.exact(queries, wanted), wanted)
            far[far >= self.limit] = np.inf
            indices, near = take(lists, block)
            near[candidates.labels[indices] == code] = np.nan  # found again, so it goes last
            merged = _nearest(np.hstack([ids[places], indices]), np.hstack([far, near]), k)
            lists.indices[block], lists.distances[block] = merged

        for_blocks(search, len(tasks), 1)


def _nearest(indices: Ids, distances: Floats, k: int) -> tuple[Array, Array]:
    best = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(indices, best, axis=1), np.take_along_axis(distances, best, axis=1)
