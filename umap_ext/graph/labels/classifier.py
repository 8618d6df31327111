"""A semi-supervised classifier: kernel ridge regression blended with label propagation."""

import math
from typing import NamedTuple

import numpy as np

from umap_ext.data.lazy import StoredRows
from umap_ext.data.targets import UNLABELLED
from umap_ext.graph import tuning
from umap_ext.graph.labels.propagation import ClassScores, neighbor_mean, propagate, soft_vote
from umap_ext.graph.labels.ridge import BLOCK, KernelRidge, Predictor, fit_ridge
from umap_ext.graph.labels.subsets import max_centres, shuffled_ranks, take
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.threads import for_blocks


class Classes(NamedTuple):
    codes: Ids
    confidence: Floats  # 1 for a given label, 0 where nothing is known

    @classmethod
    def given(cls, codes: Ids) -> Classes:
        return cls(codes.copy(), (codes != UNLABELLED).astype(np.float32))


class Classifier(NamedTuple):
    """Its methods take rows by their `neighbors`, and by their `own` numbers among the fitted ones, or -1."""

    ridge: KernelRidge | None
    propagated: ClassScores  # for each fitted row
    pseudo_labels: ClassScores  # each fitted row's label, or else the ridge's best class
    propagation_weight: float  # in the blend, from 0 to 1
    shortcut_probability: float  # a class that propagation finds this probable wins without the ridge
    mean_density: Floats  # of the labels around the labelled rows of each class
    reliability: float  # from 0, if its validation accuracy is no better than chance, to 1

    def ridge_probabilities(
        self, predict: Predictor, rows: StoredRows, ids: Ids, neighbors: Neighbors, own: Ids
    ) -> ClassScores:
        """Apply the ridge's `predictor` to `rows[ids]`, but for those that propagation is sure of."""
        out = neighbor_mean(neighbors, own, self.propagated, len(self.mean_density)).normalized()
        uncertain = np.flatnonzero(out.scores[:, 0] < self.shortcut_probability)

        def apply(start: int, stop: int) -> None:
            block = uncertain[start:stop]
            out.codes[block], out.scores[block] = predict(rows[ids[block]])

        for_blocks(apply, len(uncertain), BLOCK)
        return out

    def predict(self, neighbors: Neighbors, own: Ids, by_ridge: ClassScores | None) -> Classes:
        weight, n_classes = self.propagation_weight, len(self.mean_density)
        propagated = neighbor_mean(neighbors, own, self.propagated, n_classes)
        if by_ridge is None:
            codes, margins = soft_vote((1, propagated.normalized()))
        else:
            # Pseudo-labels have seen the validation labels, so they take propagation's weight untested.
            pseudo, each = neighbor_mean(neighbors, own, self.pseudo_labels, n_classes), weight / (1 + weight)
            codes, margins = soft_vote(
                (1 - 2 * each, by_ridge), (each, propagated.normalized()), (each, pseudo)
            )
        # The more the neighbours know, the more a narrow margin is left for the layout to decide.
        full, tie = np.interp(weight, [0, 0.4], tuning.FULL_MARGINS), tuning.TIE_CONFIDENCE * (1 - weight)
        confidence = self.reliability * np.interp(margins, [0, full], [tie, 1])
        # A row with few labels around it may belong to a class that has none.
        density = propagated.scores.sum(axis=1) / self.mean_density[codes]
        confidence *= np.interp(density, tuning.DENSITY_RAMP, [0, 1])
        return Classes(codes, confidence.astype(np.float32))


def fit_predict(
    space: Space | None, neighbors: Neighbors, codes: Ids, seed: int
) -> tuple[Classifier, Classes]:
    """Fit a classifier, and fill in the missing labels. Without a `space` there is only propagation."""
    classifier, classes = _fit(space, neighbors, codes, seed), Classes.given(codes)
    unknown, by_ridge = np.flatnonzero(codes == UNLABELLED).astype(np.int32), None
    if space is not None and classifier.ridge is not None and len(unknown):
        ridge, blocks = classifier.ridge.predictor(space), np.array_split(unknown, 1 + len(unknown) // 2**18)
        by_ridge = ClassScores.concatenate(
            classifier.ridge_probabilities(ridge, space.rows, block, take(neighbors, block), block)
            for block in blocks
        )
        pseudo = classifier.pseudo_labels
        pseudo.codes[unknown, 0], pseudo.scores[unknown, 0] = by_ridge.codes[:, 0], 1

    def predict(start: int, stop: int) -> None:
        block, part = unknown[start:stop], by_ridge and take(by_ridge, slice(start, stop))
        classes.codes[block], classes.confidence[block] = classifier.predict(
            take(neighbors, block), block, part
        )

    for_blocks(predict, len(unknown), 4096)
    return classifier, classes


def _fit(space: Space | None, neighbors: Neighbors, codes: Ids, seed: int) -> Classifier:
    """Every choice is made on validation rows, whose own labels are held out."""
    rng, n_classes = np.random.default_rng(seed), int(codes.max()) + 1
    labelled = np.flatnonzero(codes != UNLABELLED).astype(np.int32)
    sizes = np.bincount(codes[labelled], minlength=n_classes)
    centres = _sample(labelled, codes, tuning.VALIDATION_ROWS if space is None else max_centres(space), rng)
    validation, fitted = centres[-tuning.VALIDATION_ROWS :], None
    if space is not None and n_classes * tuning.CENTRES_PER_CLASS <= max_centres(space):
        if len(centres) >= 2 * len(validation):
            centres = np.append(_hard_examples(space, labelled, validation, codes, rng), validation)
        fitted = fit_ridge(space, centres, codes[centres], n_classes, len(validation))
    places = np.flatnonzero(sizes[codes[validation]] > 1)  # a class's only label cannot be predicted
    places, by_propagation = _cross_validate(neighbors, codes, validation, places, n_classes)
    truth, ridge, weight, blend = codes[validation[places]], None, 1.0, [(1.0, by_propagation)]
    if fitted is not None:
        ridge, by_ridge = fitted[0], fitted[0].probabilities(fitted[1][places])
        weight = _blend_weight(by_propagation, by_ridge, ClassScores.one_hot(truth))
        blend = [(1 - weight, by_ridge), (weight, by_propagation)]
    predicted, propagated = soft_vote(*blend)[0], propagate(neighbors, codes, n_classes)
    reliability = _reliability(predicted, truth, n_classes)
    densities = neighbor_mean(take(neighbors, labelled), labelled, propagated, n_classes).scores.sum(axis=1)
    # One row's worth of the mean over all classes steadies that of a class with few labels.
    means = (np.bincount(codes[labelled], densities, n_classes) + densities.mean() + 1e-12) / (sizes + 1)
    ridge, pseudo = ridge if reliability and weight < 1 else None, ClassScores.one_hot(codes)
    shortcut = _shortcut_probability(by_propagation, predicted)
    return Classifier(ridge, propagated, pseudo, weight, shortcut, means.astype(np.float32), reliability)


def _hard_examples(space: Space, labelled: Ids, known: Ids, codes: Ids, rng: np.random.Generator) -> Ids:
    """Return other labelled rows that a ridge on those `known` gets wrong, or only just right."""
    most = max_centres(space)
    others = _sample(np.setdiff1d(labelled, known), codes, 2 * most, rng)
    if small := fit_ridge(space, known, codes[known], int(codes.max()) + 1, 1):
        others = others[small[0].margins(space, others, codes[others]) < tuning.HARD_MARGIN]
    return _sample(others, codes, most - len(known), rng)


def _sample(labelled: Ids, codes: Ids, count: int, rng: np.random.Generator) -> Ids:
    """Draw labelled rows in a random order, making sure of a few from every class."""
    shuffled, ranks = shuffled_ranks(labelled, codes, rng)
    first = ranks < count // (4 * (int(codes.max()) + 1))
    return rng.permutation(np.concatenate([shuffled[first], shuffled[~first]])[:count])


def _cross_validate(
    neighbors: Neighbors, codes: Ids, validation: Ids, places: Array, n_classes: int
) -> tuple[Array, ClassScores]:
    """Propagate without the labels of `validation[places]`, a fold at a time. Also return the places used."""
    size = math.ceil(np.count_nonzero(codes != UNLABELLED) / tuning.FOLDS)
    folds = min(math.ceil(tuning.FOLD_LABELS / size), max(tuning.FOLD_BUDGET // len(codes), 1), tuning.FOLDS)
    places = places[: folds * size]
    places = places[np.argsort(codes[validation[places]], kind="stable")]  # so the folds are stratified
    parts = [places[fold::folds] for fold in range(folds)]

    def hold_out(rows: Ids) -> ClassScores:
        shown = codes.copy()
        shown[rows] = UNLABELLED
        return neighbor_mean(take(neighbors, rows), rows, propagate(neighbors, shown, n_classes), n_classes)

    held_out = ClassScores.concatenate(hold_out(validation[part]) for part in parts)
    return np.concatenate(parts), held_out.normalized()


def _blend_weight(one: ClassScores, other: ClassScores, truth: ClassScores) -> float:
    """Weigh `one` for the least Brier score, which is far steadier than accuracy. A half is the prior."""
    gain = one.dot(truth) - other.dot(truth) - one.dot(other) + other.dot(other)
    length = one.dot(one) - 2 * one.dot(other) + other.dot(other)
    return float(np.clip((gain + 0.5) / (length + 1), 0, 1))


def _shortcut_probability(propagated: ClassScores, predicted: Ids) -> float:
    """Return the least propagated probability that the ridge hardly ever overruled, or 2 for none."""
    overruled = propagated.scores[propagated.codes[:, 0] != predicted, 0]
    allowed = tuning.SHORTCUT_ERRORS * len(predicted)
    safe = [level for level in tuning.SHORTCUT_LEVELS if np.count_nonzero(overruled >= level) <= allowed]
    return safe[0] if safe and allowed >= 1 else 2.0


def _reliability(predicted: Ids, truth: Ids, n_classes: int) -> float:
    """Scale Cohen's kappa, less twice the standard error that it has by chance."""
    if not len(truth):
        return 0.0
    priors = np.append(np.bincount(truth, minlength=n_classes) / len(truth), 0)  # the last is UNLABELLED's
    chance = priors[predicted].mean()
    gain = (predicted == truth).mean() - chance - 2 * np.sqrt(chance * (1 - chance) / len(truth))
    return float(np.clip(gain / max(1 - chance, 1e-9) / tuning.FULL_KAPPA, 0, 1))
