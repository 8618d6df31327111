"""Test whether the rows predict their labels, so that a map shows no classes that the data lack.

A row is scored for each class without its own label. A contrast is the gap in such a score between two
sets of rows, in standard deviations (Cohen's d).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from umap_ext.data.targets import UNLABELLED
from umap_ext.graph.labels.ridge import left_out_scores
from umap_ext.graph.labels.subsets import pair_cost, shuffled_ranks
from umap_ext.graph.labels.votes import VOTERS
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.spaces.base import Space
from umap_ext.runtime.arrays import Array, Ids, Rows

SCORED_IN_A_CLASS = 1024
RIDGE_ROWS = (256, 1024)  # between these, twice as many as are in doubt
RIDGE_WORK = 5e8  # multiplications, which leave fewer rows if they are wide
RUN, DOUBTED_SHARE = 8, 16  # the ridge takes a class's rows in runs, and more runs of a class in doubt
MOST_STEPS, USUAL_STEPS = 32, 8  # of a walk to a labelled row
FAINT, FULL, CLEAR, LARGEST = 0.25, 0.75, 1.0, 3.0  # contrasts. Two classes at FULL are 65% predictable
PROOF, PROOF_AMONG_MANY, DISPROOF = 3.0, 5.0, 2.0  # standard errors


class Verdict(NamedTuple):
    places: Ids  # for each class: itself, a larger one that the rows do not tell from it, or UNLABELLED
    trust: float  # in the classes that are left, from 0 to 1


class Contrast(NamedTuple):
    size: Array
    information: Array  # n m / (n + m), for sets of n and m rows

    @property
    def error(self) -> Array:
        """Twice the usual variance, as a row that helps to score another is also scored by it."""
        return np.sqrt(2 / np.maximum(self.information, 1e-9))

    @property
    def is_shown(self) -> Array:
        return self.size > np.maximum(PROOF * self.error, FAINT)

    def is_absent(self, bound: float) -> Array:
        """Too few labels show neither this nor the opposite."""
        return ~self.is_shown & (np.maximum(self.size, 0) + DISPROOF * self.error < bound)


@dataclass(frozen=True)
class Trial:
    """Labelled rows, and their scores for each class."""

    codes: Ids
    scores: Rows

    def regrouped(self, places: Ids) -> Trial:
        kept = places[self.codes] != UNLABELLED
        return Trial(places[self.codes[kept]], self.scores[kept] @ _indicators(places, len(places)))

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes, minlength=self.scores.shape[1])

    @cached_property
    def _sums(self) -> tuple[Rows, Rows]:
        """Of the scores and of their squares: by the rows' class, and by the class that is scored."""
        members = _indicators(self.codes, len(self.sizes)).T.tocsr()
        return members @ self.scores, members @ self.scores.multiply(self.scores)

    def against_rest(self) -> Contrast:
        rest = [np.asarray(sums.sum(axis=0)).ravel() - sums.diagonal() for sums in self._sums]
        return self._against(np.arange(len(self.sizes)), len(self.codes) - self.sizes, *rest)

    def between(self, ones: Array, others: Array) -> Contrast:
        """Take the larger of the contrasts in the two classes' scores."""
        forth, back = (
            self._against(
                own, self.sizes[rest], *(np.asarray(sums[rest, own]).ravel() for sums in self._sums)
            )
            for own, rest in ((ones, others), (others, ones))
        )
        return Contrast(np.maximum(forth.size, back.size), forth.information)

    def confused(self, bound: float) -> tuple[Array, Array]:
        """Return the pairs of classes that score for each other, among which no contrast is seen."""
        ones, others = sparse.triu(self._sums[0] + self._sums[0].T, 1).nonzero()
        absent = self.between(ones, others).is_absent(bound) if len(ones) else np.zeros(0, bool)
        return ones[absent], others[absent]

    def lead(self) -> float:
        """Return the least that the classes' mean contrast can be."""
        (sizes, weights), count = self.against_rest(), np.count_nonzero(self.sizes)
        if count < 2:
            return 0.0
        # Each class is also in the others' rest, so one of the contrasts tells nothing new.
        mean = Contrast(np.average(sizes, weights=weights), weights.sum() * (count - 1) / count)
        return float(mean.size - PROOF * mean.error)

    def shows_a_class(self) -> bool:
        each = self.against_rest()
        return self.lead() > 0 or bool((each.size > np.maximum(PROOF_AMONG_MANY * each.error, FULL)).any())

    def _against(self, classes: Array, counts: Array, sums: Array, squares: Array) -> Contrast:
        """Contrast the rows of `classes` with `counts` other rows, whose scores have these sums."""
        own = self.sizes[classes]
        sizes = np.maximum([own, counts], 1)
        means = np.array([self._sums[0].diagonal()[classes], sums]) / sizes
        variances = np.array([self._sums[1].diagonal()[classes], squares]) / sizes - means**2
        size = (means[0] - means[1]) / np.sqrt(np.maximum(variances.mean(axis=0), 1e-12))
        return Contrast(np.clip(size, -LARGEST, LARGEST), own * counts / sizes.sum(axis=0))


def judge(space: Space | None, neighbors: Neighbors, codes: Ids, seed: int) -> Verdict:
    """Ask the neighbours, which is cheap. What they doubt, a ridge on the rows of `space` may still show."""
    rng, count = np.random.default_rng(seed), int(codes.max()) + 1
    rows, ranks = shuffled_ranks(np.flatnonzero(codes != UNLABELLED), codes, rng)
    trials = [_by_neighbors(neighbors, codes, rows[ranks < SCORED_IN_A_CLASS], rng)]
    # Among unlabelled rows, a walk strays far and understates a contrast, and a lost class costs more.
    bound = FULL + (CLEAR - FULL) * len(rows) / len(codes)
    verdict = _verdict(trials, bound)
    doubted = (verdict.places != np.arange(count)) | (verdict.trust < 1)
    if space is None or not doubted.any():
        return verdict
    doubted = np.isin(verdict.places, verdict.places[doubted])[codes[rows]]
    turns = (ranks // RUN + rng.random(count)[codes[rows]]) * np.where(doubted, 1, DOUBTED_SHARE)
    wanted = min(2 * int(doubted.sum()), int(np.sqrt(RIDGE_WORK / pair_cost(space))))
    taken = np.argsort(turns, kind="stable")[: np.clip(wanted, *RIDGE_ROWS)]
    rows = rng.permutation(rows[taken]).astype(np.int32)
    present, among = np.unique(codes[rows], return_inverse=True)
    if (scores := left_out_scores(space, rows, among.astype(np.int32), len(present))) is None:
        return verdict
    trials.append(Trial(codes[rows], sparse.csr_matrix(scores) @ _indicators(present, count)))
    return _verdict(trials, bound)


def _verdict(trials: list[Trial], bound: float) -> Verdict:
    """The first trial may find a contrast to be under `bound`, and any other may show it."""
    sizes = trials[0].sizes
    places = np.arange(len(sizes), dtype=np.int32)
    # This comes first, as classes that are joined or kept for their scores would seem better than chance.
    if not any(trial.shows_a_class() for trial in trials):
        return Verdict(np.full_like(places, UNLABELLED), 0.0)
    joined = trials
    while len((pairs := _alike(joined, bound))[0]):
        places = _leaders(*pairs, joined[0].sizes)[places]
        joined = [trial.regrouped(places) for trial in trials]
    absent = joined[0].against_rest().is_absent(bound)
    for trial in joined[1:]:
        absent &= ~trial.against_rest().is_shown
    if absent.any():
        places[absent[places]] = UNLABELLED
        joined = [trial.regrouped(places) for trial in trials]
    return Verdict(places, float(np.clip(max(trial.lead() for trial in joined) / FULL, 0, 1)))


def _alike(trials: list[Trial], bound: float) -> tuple[Array, Array]:
    ones, others = trials[0].confused(bound)
    for trial in trials[1:] if len(ones) else ():
        unshown = ~trial.between(ones, others).is_shown
        ones, others = ones[unshown], others[unshown]
    return ones, others


def _leaders(ones: Array, others: Array, sizes: Array) -> Ids:
    """Join each class to the largest that is like it, unless that joins another: likeness must not chain."""
    order = np.argsort(-sizes, kind="stable").astype(np.int32)
    ranks, best = np.argsort(order), np.arange(len(sizes))
    np.minimum.at(best, np.maximum(ranks[ones], ranks[others]), np.minimum(ranks[ones], ranks[others]))
    return order[np.where(best[best] == best, best, np.arange(len(sizes)))][ranks]


def _by_neighbors(neighbors: Neighbors, codes: Ids, rows: Array, rng: np.random.Generator) -> Trial:
    """Walk from each row, through each of its neighbours, to another labelled row. A copy does not count."""
    indices, distances = neighbors.indices[:, 1:VOTERS], neighbors.distances[:, 1:VOTERS]
    width, repeats = indices.shape[1], -(-len(codes) // (USUAL_STEPS * np.count_nonzero(codes != UNLABELLED)))
    walkers, turns = np.divmod(np.tile(np.arange(len(rows) * width), repeats), width)
    at, ends = rows[walkers], []
    for _ in range(MOST_STEPS):
        steps, at = distances[at, turns], indices[at, turns]
        linked, found = steps < np.inf, codes[at]
        arrived = (found != UNLABELLED) & (at != rows[walkers]) & (steps > 0)
        ends.append((walkers[linked & arrived], found[linked & arrived]))
        walkers, at = walkers[linked & ~arrived], at[linked & ~arrived]
        turns = rng.integers(width, size=len(at))
    walkers, found = map(np.concatenate, zip(*ends, strict=True))
    arrivals = np.bincount(walkers, minlength=len(rows))
    scores = sparse.csr_matrix((1 / arrivals[walkers], (walkers, found)), (len(rows), int(codes.max()) + 1))
    return Trial(codes[rows[arrivals > 0]], scores[arrivals > 0])


def _indicators(codes: Array, count: int) -> Rows:
    known = np.flatnonzero(codes != UNLABELLED)
    return sparse.csr_matrix((np.ones(len(known)), (known, codes[known])), (len(codes), count))
