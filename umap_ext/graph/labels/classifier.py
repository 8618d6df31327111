"""Predict a row's class from the labelled rows, and say how far the prediction should be followed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from umap_ext.data.targets import UNLABELLED
from umap_ext.graph.labels.ridge import BLOCK, Ridge, fit_ridge
from umap_ext.graph.labels.subsets import affordable, shuffled_ranks
from umap_ext.graph.labels.votes import Votes, decide, poll, spread
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.spaces.base import Space
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.threads import for_blocks

MOST_TRIED = 1024  # labelled rows on which the classifier is tried
EASY_MARGIN = 0.5  # a row whose class leads by this much in a small ridge would add little to a larger one
FOLDS, ENOUGH_TRIED, ROWS_IN_ALL_FOLDS = 4, 500, 2_000_000
ROWS_FOR_A_CLASS = 8  # with more classes than the centres can hold at this rate, only the neighbours vote
LEVELS, OVERRULED = (0.7, 0.8, 0.9, 0.97), 0.002  # see `_settled_from`
FULL_SKILL = 0.3  # Cohen's kappa from which predictions count in full
CLEAR_MARGINS, LEAST_SURE = (0.1, 0.8), 0.5
# Labels around a row, over what is usual for its class: below the first it belongs to no known class.
STRANGE, FAMILIAR = 0.25, 0.5


class Classes(NamedTuple):
    codes: Ids
    strengths: Floats  # 1 for a given label, 0 where nothing is known

    def of(self, rows: Array | slice) -> Classes:
        return Classes(self.codes[rows], self.strengths[rows])

    def as_columns(self) -> Classes:
        return Classes(self.codes[:, None], self.strengths[:, None])


class Classifier(NamedTuple):
    """A blend of kernel ridge regression on a row and the votes of its neighbours."""

    ridge: Ridge | None
    labels_around: Votes  # for each fitted row
    guesses: Votes  # each fitted row's label, or else the ridge's best class
    neighbor_share: float
    settled_from: float  # a class with this share of the labels around a row wins without the ridge
    usual_masses: Floats  # of the labels around the labelled rows of each class
    skill: float  # from 0, for labels that the rows do not predict, to 1

    def ask_ridge(
        self, vote: Callable[[Rows], Votes], rows: Rows, ids: Ids, neighbors: Neighbors, own: Ids
    ) -> Votes:
        """Return the ridge's votes for `rows[ids]`, or the neighbours' where those settle the class."""
        votes = poll(neighbors, own, self.labels_around, len(self.usual_masses)).as_shares()
        doubtful = np.flatnonzero(votes.masses[:, 0] < self.settled_from)

        def ask(start: int, stop: int) -> None:
            block = doubtful[start:stop]
            votes.codes[block], votes.masses[block] = vote(rows[ids[block]])

        for_blocks(ask, len(doubtful), BLOCK)
        return votes

    def predict(self, neighbors: Neighbors, own: Ids, by_ridge: Votes | None) -> Classes:
        """`own` gives the rows' numbers among the fitted ones, or -1."""
        heard = poll(neighbors, own, self.labels_around, len(self.usual_masses))
        if by_ridge is None:
            codes, margins = decide((1, heard.as_shares()))
        else:
            # The neighbours' guesses cannot be tried fairly, as they have learnt from the label left out.
            # They get the weight that the neighbours' labels earned.
            guessed = poll(neighbors, own, self.guesses, len(self.usual_masses))
            each = self.neighbor_share / (1 + self.neighbor_share)
            codes, margins = decide((1 - 2 * each, by_ridge), (each, heard.as_shares()), (each, guessed))
        familiarity = heard.masses.sum(axis=1) / self.usual_masses[codes]
        # The more the neighbours know, the more of a close call is left to their pulls.
        clear = np.interp(self.neighbor_share, [0, 0.4], CLEAR_MARGINS)
        least = LEAST_SURE * (1 - self.neighbor_share)
        strengths = self.skill * np.interp(margins, [0, clear], [least, 1])
        strengths *= np.interp(familiarity, [STRANGE, FAMILIAR], [0, 1])
        return Classes(codes, strengths.astype(np.float32))


def given_classes(codes: Ids) -> Classes:
    return Classes(codes.copy(), (codes != UNLABELLED).astype(np.float32))


def classify(space: Space | None, neighbors: Neighbors, codes: Ids, seed: int) -> tuple[Classifier, Classes]:
    """Fit a classifier, and fill in the missing labels. Without a `space` only the neighbours vote."""
    classifier, classes = _fit(space, neighbors, codes, seed), given_classes(codes)
    unknown, by_ridge = np.flatnonzero(codes == UNLABELLED).astype(np.int32), None
    if space is not None and classifier.ridge is not None and len(unknown):
        vote, blocks = classifier.ridge.voter(space), np.array_split(unknown, 1 + len(unknown) // 2**18)
        by_ridge = Votes.joined(
            classifier.ask_ridge(vote, space.rows, block, lists_of(neighbors, block), block)
            for block in blocks
        )
        classifier.guesses.codes[unknown, 0], classifier.guesses.masses[unknown, 0] = by_ridge.codes[:, 0], 1

    def predict(start: int, stop: int) -> None:
        block, votes = unknown[start:stop], by_ridge and by_ridge.of(np.arange(start, stop))
        found = classifier.predict(lists_of(neighbors, block), block, votes)
        classes.codes[block], classes.strengths[block] = found

    for_blocks(predict, len(unknown), 4096)
    return classifier, classes


def lists_of(neighbors: Neighbors, rows: Array | slice) -> Neighbors:
    return Neighbors(neighbors.indices[rows], neighbors.distances[rows])


def _fit(space: Space | None, neighbors: Neighbors, codes: Ids, seed: int) -> Classifier:
    """Every choice is made on labelled rows whose own label is left out."""
    rng, class_count = np.random.default_rng(seed), int(codes.max()) + 1
    labelled = np.flatnonzero(codes != UNLABELLED).astype(np.int32)
    sizes = np.bincount(codes[labelled], minlength=class_count)
    sample = _sample(labelled, codes, MOST_TRIED if space is None else affordable(space), rng)
    tried, fitted = sample[-MOST_TRIED:], None
    if space is not None and class_count * ROWS_FOR_A_CLASS <= affordable(space):
        if len(sample) >= 2 * len(tried):
            sample = np.append(_hard_rows(space, labelled, tried, codes, rng), tried)
        fitted = fit_ridge(space, sample, codes[sample], class_count, len(tried))
    places = np.flatnonzero(sizes[codes[tried]] > 1)  # a class's only label cannot be predicted
    places, heard = _left_out_votes(neighbors, codes, tried, places, class_count)
    truth, ridge, share, sources = codes[tried[places]], None, 1.0, [(1.0, heard)]
    if fitted is not None:
        ridge, by_ridge = fitted[0], fitted[1].of(places)
        share = _best_share(heard, by_ridge, Votes.for_one(truth))
        sources = [(1 - share, by_ridge), (share, heard)]
    predicted, around = decide(*sources)[0], spread(neighbors, codes, class_count)
    skill, settled = _skill(predicted, truth, class_count), _settled_from(heard, predicted)
    masses = poll(lists_of(neighbors, labelled), labelled, around, class_count).masses.sum(axis=1)
    # One row's worth of the mean over all classes steadies that of a class with few labels.
    usual = (np.bincount(codes[labelled], masses, class_count) + masses.mean() + 1e-12) / (sizes + 1)
    ridge = ridge if skill and share < 1 else None
    return Classifier(ridge, around, Votes.for_one(codes), share, settled, usual.astype(np.float32), skill)


def _hard_rows(space: Space, labelled: Ids, known: Ids, codes: Ids, rng: np.random.Generator) -> Ids:
    """Return other labelled rows that a ridge on those `known` gets wrong, or only just right."""
    most = affordable(space)
    others = _sample(np.setdiff1d(labelled, known), codes, 2 * most, rng)
    if small := fit_ridge(space, known, codes[known], int(codes.max()) + 1, 1):
        others = others[small[0].margins(space, others, codes[others]) < EASY_MARGIN]
    return _sample(others, codes, most - len(known), rng)


def _sample(labelled: Ids, codes: Ids, count: int, rng: np.random.Generator) -> Ids:
    """Draw labelled rows in a random order, making sure of a few from every class."""
    shuffled, ranks = shuffled_ranks(labelled, codes, rng)
    first = ranks < count // (4 * (int(codes.max()) + 1))
    return rng.permutation(np.concatenate([shuffled[first], shuffled[~first]])[:count])


def _left_out_votes(
    neighbors: Neighbors, codes: Ids, tried: Ids, places: Array, class_count: int
) -> tuple[Array, Votes]:
    """Hide the labels of `tried[places]`, a fold at a time. Return the places reached, and their votes."""
    size = -(-int(np.count_nonzero(codes != UNLABELLED)) // FOLDS)
    folds = min(-(-ENOUGH_TRIED // size), max(ROWS_IN_ALL_FOLDS // len(codes), 1), FOLDS)
    places = places[: folds * size]
    places = places[np.argsort(codes[tried[places]], kind="stable")]  # so each fold takes part of a class
    parts = [places[fold::folds] for fold in range(folds)]

    def hear(rows: Ids) -> Votes:
        shown = codes.copy()
        shown[rows] = UNLABELLED
        return poll(lists_of(neighbors, rows), rows, spread(neighbors, shown, class_count), class_count)

    return np.concatenate(parts), Votes.joined(hear(tried[part]) for part in parts).as_shares()


def _best_share(heard: Votes, own: Votes, truth: Votes) -> float:
    """Minimise the blend's squared error, which is far steadier than accuracy. A half is the prior."""
    gain = heard.agreement(truth) - own.agreement(truth) - heard.agreement(own) + own.agreement(own)
    length = heard.agreement(heard) - 2 * heard.agreement(own) + own.agreement(own)
    return float(np.clip((gain + 0.5) / (length + 1), 0, 1))


def _settled_from(heard: Votes, predicted: Ids) -> float:
    """Return the least share of the labels around a row that the ridge was hardly ever seen to overrule."""
    overruled = heard.masses[heard.codes[:, 0] != predicted, 0]
    fair = [level for level in LEVELS if np.count_nonzero(overruled >= level) <= OVERRULED * len(predicted)]
    return fair[0] if fair and len(predicted) * OVERRULED >= 1 else 2.0


def _skill(predicted: Ids, truth: Ids, class_count: int) -> float:
    """Scale Cohen's kappa, less twice the standard error that it has by chance."""
    if not len(truth):
        return 0.0
    shares = np.append(np.bincount(truth, minlength=class_count) / len(truth), 0)  # the last is UNLABELLED's
    chance = shares[predicted].mean()
    lead = (predicted == truth).mean() - chance - 2 * np.sqrt(chance * (1 - chance) / len(truth))
    return float(np.clip(lead / max(1 - chance, 1e-9) / FULL_SKILL, 0, 1))
