"""Test whether the rows predict their labels, so that a map shows no classes that the data lack.

Each labelled row is scored for every class with its own label held out. The effect size (Cohen's d) of such
a score between two sets of rows gets a z-test, and an equivalence test that can rule an effect out.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from umap_ext.data.targets import UNLABELLED
from umap_ext.graph import tuning
from umap_ext.graph.labels.ridge import fit_ridge
from umap_ext.graph.labels.subsets import pair_cost, shuffled_ranks
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Csr, Ids

MAX_EFFECT = 3.0  # scores without variance would give an infinite one


class Predictability(NamedTuple):
    class_map: Ids  # for each class: itself, a larger one that the rows do not tell from it, or UNLABELLED
    confidence: float  # in the classes that are left, from 0 to 1


class Effect(NamedTuple):
    size: Array
    effective_n: Array  # n m / (n + m), for sets of n and m rows

    @property
    def error(self) -> Array:
        """Twice the usual variance, as a row that helps to score another is also scored by it."""
        return np.sqrt(2 / np.maximum(self.effective_n, 1e-9))

    @property
    def is_significant(self) -> Array:
        return self.size > tuning.SIGNIFICANT_Z * self.error

    def is_below(self, bound: float) -> Array:
        """With too few labels, an effect is neither this nor significant."""
        return ~self.is_significant & (np.maximum(self.size, 0) + tuning.EQUIVALENT_Z * self.error < bound)


@dataclass(frozen=True)
class HeldOutScores:
    """The labels of some rows, and their scores for each class."""

    codes: Ids
    scores: Csr

    def relabelled(self, class_map: Ids) -> HeldOutScores:
        codes, merge = class_map[self.codes], _one_hot(class_map, len(class_map))
        return HeldOutScores(codes[codes != UNLABELLED], self.scores[codes != UNLABELLED] @ merge)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes, minlength=self.scores.shape[1])

    @cached_property
    def _sums(self) -> tuple[Csr, Csr]:
        """Of the scores and of their squares: by the rows' class, and by the class that is scored."""
        members = _one_hot(self.codes, len(self.sizes)).T.tocsr()
        return members @ self.scores, members @ self.scores.power(2)

    def one_vs_rest(self) -> Effect:
        rest = [np.ravel(sums.sum(axis=0)) - sums.diagonal() for sums in self._sums]
        return self._effect(np.arange(len(self.sizes)), len(self.codes) - self.sizes, *rest)

    def one_vs_one(self, ones: Array, others: Array) -> Effect:
        """Take the larger of the effects in the two classes' scores."""
        forth, back = (
            self._effect(own, self.sizes[rest], *(np.ravel(sums[rest, own]) for sums in self._sums))
            for own, rest in ((ones, others), (others, ones))
        )
        return Effect(np.maximum(forth.size, back.size), forth.effective_n)

    def confused_pairs(self) -> tuple[Array, Array]:
        """Return the pairs of classes of which either scores for the other."""
        return sparse.triu(self._sums[0] + self._sums[0].T, 1).nonzero()

    def lower_bound(self) -> float:
        """Return the lower confidence bound of the classes' mean effect."""
        (sizes, weights), count = self.one_vs_rest(), np.count_nonzero(self.sizes)
        if count < 2:
            return 0.0
        # Each class is also in the others' rest, which costs one degree of freedom.
        mean = Effect(np.average(sizes, weights=weights), weights.sum() * (count - 1) / count)
        return float(mean.size - tuning.SIGNIFICANT_Z * mean.error)

    def beats_chance(self) -> bool:
        each = self.one_vs_rest()
        stands_out = each.size > np.maximum(tuning.ONE_CLASS_Z * each.error, tuning.FULL_EFFECT)
        return self.lower_bound() > 0 or bool(stands_out.any())

    def _effect(self, classes: Array, counts: Array, sums: Array, squares: Array) -> Effect:
        """Compare the rows of `classes` with `counts` other rows, whose scores have these sums."""
        own = self.sizes[classes]
        sizes = np.maximum([own, counts], 1)
        means = np.array([self._sums[0].diagonal()[classes], sums]) / sizes
        variances = np.array([self._sums[1].diagonal()[classes], squares]) / sizes - means**2
        size = (means[0] - means[1]) / np.sqrt(np.maximum(variances.mean(axis=0), 1e-12))
        return Effect(np.clip(size, -MAX_EFFECT, MAX_EFFECT), own * counts / sizes.sum(axis=0))


def predictability(space: Space | None, neighbors: Neighbors, codes: Ids, seed: int) -> Predictability:
    """Score by random walks, which is cheap. A class that they miss, a ridge on `space` may still show."""
    rng, count = np.random.default_rng(seed), int(codes.max()) + 1
    rows, ranks = shuffled_ranks(np.flatnonzero(codes != UNLABELLED), codes, rng)
    by_walks = _random_walks(neighbors, codes, rows[ranks < tuning.TEST_ROWS], rng)
    # Among unlabelled rows, a walk strays far and understates an effect, and a lost class costs more.
    bound = tuning.FULL_EFFECT + (tuning.EQUIVALENT_EFFECT - tuning.FULL_EFFECT) * len(rows) / len(codes)
    result = _test([by_walks], bound)
    suspect = (result.class_map != np.arange(count)) | (result.confidence < 1)
    if space is None or not suspect.any():
        return result
    suspect = np.isin(result.class_map, result.class_map[suspect])[codes[rows]]
    # The classes take turns to give the ridge a few rows each, and suspect ones get more turns.
    turns = ranks // tuning.CENTRES_PER_CLASS + rng.random(count)[codes[rows]]
    turns[~suspect] *= tuning.SUSPECT_SHARE
    wanted = min(2 * int(suspect.sum()), int(np.sqrt(tuning.TEST_BUDGET / pair_cost(space))))
    taken = np.argsort(turns, kind="stable")[: np.clip(wanted, tuning.TEST_ROWS // 4, tuning.TEST_ROWS)]
    rows = rng.permutation(rows[taken]).astype(np.int32)
    present, renumbered = np.unique(codes[rows], return_inverse=True)
    if (fitted := fit_ridge(space, rows, renumbered, len(present), len(rows))) is None:
        return result
    by_ridge = HeldOutScores(codes[rows], sparse.csr_matrix(fitted[1]) @ _one_hot(present, count))
    return _test([by_walks, by_ridge], bound)


def _test(scores: list[HeldOutScores], bound: float) -> Predictability:
    """Only the first scores can find an effect to be under `bound`, but any can find it significant."""
    class_map = np.arange(len(scores[0].sizes), dtype=np.int32)
    # This comes first, as classes that are merged or kept for their scores would seem better than chance.
    if not any(part.beats_chance() for part in scores):
        return Predictability(np.full_like(class_map, UNLABELLED), 0.0)
    merged = scores
    while len((pairs := _equivalent_pairs(merged, bound))[0]):
        class_map = _merge_into_largest(*pairs, merged[0].sizes)[class_map]
        merged = [part.relabelled(class_map) for part in scores]
    scattered = merged[0].one_vs_rest().is_below(bound)
    for part in merged[1:]:
        scattered &= ~part.one_vs_rest().is_significant
    if scattered.any():
        class_map[scattered[class_map]] = UNLABELLED
        merged = [part.relabelled(class_map) for part in scores]
    effect = max(part.lower_bound() for part in merged)
    return Predictability(class_map, float(np.clip(effect / tuning.FULL_EFFECT, 0, 1)))


def _equivalent_pairs(scores: list[HeldOutScores], bound: float) -> tuple[Array, Array]:
    ones, others = scores[0].confused_pairs()
    for part in scores:
        if len(ones):
            effect = part.one_vs_one(ones, others)
            equivalent = effect.is_below(bound) if part is scores[0] else ~effect.is_significant
            ones, others = ones[equivalent], others[equivalent]
    return ones, others


def _merge_into_largest(ones: Array, others: Array, sizes: Array) -> Ids:
    """Map each class to the largest equivalent one, unless that merges too: equivalence must not chain."""
    order = np.argsort(-sizes, kind="stable").astype(np.int32)
    ranks, best = np.argsort(order), np.arange(len(sizes))
    np.minimum.at(best, np.maximum(ranks[ones], ranks[others]), np.minimum(ranks[ones], ranks[others]))
    return order[np.where(best[best] == best, best, np.arange(len(sizes)))][ranks]


def _random_walks(neighbors: Neighbors, codes: Ids, rows: Array, rng: np.random.Generator) -> HeldOutScores:
    """Walk from each row, through each of its neighbours, to another labelled row. A copy does not count."""
    others = slice(1, tuning.PROPAGATION_NEIGHBORS)
    indices, distances = neighbors.indices[:, others], neighbors.distances[:, others]
    # The rarer the labels, the fewer walks arrive, so more of them start.
    width, labelled = indices.shape[1], np.count_nonzero(codes != UNLABELLED)
    repeats = math.ceil(4 * len(codes) / (tuning.WALK_STEPS * labelled))
    walkers, turns = np.divmod(np.tile(np.arange(len(rows) * width), repeats), width)
    at, ends = rows[walkers], []
    for _ in range(tuning.WALK_STEPS):
        steps, at = distances[at, turns], indices[at, turns]
        linked, found = steps < np.inf, codes[at]
        arrived = (found != UNLABELLED) & (at != rows[walkers]) & (steps > 0)
        ends.append((walkers[linked & arrived], found[linked & arrived]))
        walkers, at = walkers[linked & ~arrived], at[linked & ~arrived]
        turns = rng.integers(width, size=len(at))
    walkers, found = map(np.concatenate, zip(*ends, strict=True))
    arrivals = np.bincount(walkers, minlength=len(rows))
    scores = sparse.csr_matrix((1 / arrivals[walkers], (walkers, found)), (len(rows), int(codes.max()) + 1))
    return HeldOutScores(codes[rows[arrivals > 0]], scores[arrivals > 0])


def _one_hot(codes: Array, count: int) -> Csr:
    known = np.flatnonzero(codes != UNLABELLED)
    return sparse.csr_matrix((np.ones(len(known)), (known, codes[known])), (len(codes), count))
