"""Label propagation along neighbour lists. Memory and time do not grow with the number of classes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from umap_ext.data.targets import UNLABELLED
from umap_ext.graph.tuning import PROPAGATION_NEIGHBORS, PROPAGATION_STEPS
from umap_ext.neighbors.contract import Neighbors
from umap_ext.runtime.arrays import Floats, Ids
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import run_kernel

TOP_K = 3  # classes that a row keeps a score for. It is part of the file format


class ClassScores(NamedTuple):
    """Each row's top classes, best first. Scores that are `normalized` are class probabilities."""

    codes: Ids  # may be UNLABELLED where the score is 0
    scores: Floats

    @classmethod
    def one_hot(cls, codes: Ids) -> ClassScores:
        shape = len(codes), TOP_K
        out = cls(np.full(shape, UNLABELLED, np.int32), np.zeros(shape, np.float32))
        out.codes[:, 0], out.scores[:, 0] = codes, codes != UNLABELLED
        return out

    @classmethod
    def top(cls, table: Floats) -> ClassScores:
        """Keep the best of a score for every class. The table is overwritten."""
        out, rows = cls.one_hot(np.full(len(table), UNLABELLED)), np.arange(len(table))
        for rank in range(TOP_K):
            best = table.argmax(axis=1)
            out.codes[:, rank], out.scores[:, rank], table[rows, best] = best, table[rows, best], 0
        return out

    @classmethod
    def concatenate(cls, parts: Iterable[ClassScores]) -> ClassScores:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def normalized(self) -> ClassScores:
        totals = np.maximum(self.scores.sum(axis=1, keepdims=True), np.float32(1e-30))
        return ClassScores(self.codes, np.divide(self.scores, totals, dtype=np.float32))

    def dot(self, other: ClassScores) -> float:
        same = self.codes[:, :, None] == other.codes[:, None, :]
        return float(np.einsum("nij,ni,nj->", same, self.scores, other.scores))


def soft_vote(*weighted: tuple[float, ClassScores]) -> tuple[Ids, Floats]:
    """Add up weighted scores. Return each row's best class, and its margin over the second."""
    codes = np.hstack([part.codes for _, part in weighted])
    scores = np.hstack([np.float32(weight) * part.scores for weight, part in weighted])
    totals = sum((codes == codes[:, [at]]) * scores[:, [at]] for at in range(codes.shape[1]))
    best = np.take_along_axis(codes, np.argmax(totals, axis=1)[:, None], axis=1)
    return best[:, 0], np.max(totals, axis=1) - np.max(totals * (codes != best), axis=1)


def propagate(neighbors: Neighbors, codes: Ids, n_classes: int) -> ClassScores:
    """Average the labels over walks of every length up to a limit, which is higher for rarer labels.

    A row's scores sum to its label density: the share of labelled rows around it.
    """
    steps = int(np.clip(2 / max((codes != UNLABELLED).mean(), 1e-9) ** 0.5, *PROPAGATION_STEPS))
    scores, own = ClassScores.one_hot(codes), np.arange(len(codes), dtype=np.int32)
    for step in range(1, steps + 1):
        scores = neighbor_mean(neighbors, own, scores, n_classes, codes, 1 / (step + 1))
    return scores


def neighbor_mean(
    neighbors: Neighbors,
    own: Ids,
    scores: ClassScores,
    n_classes: int,
    labels: Ids | None = None,
    label_share: float = 0.0,
) -> ClassScores:
    """Average the scores of each row's neighbours, without the row numbered `own`, and mix in its label."""
    out = ClassScores(np.empty((len(own), TOP_K), np.int32), np.empty((len(own), TOP_K), np.float32))
    given = np.full(len(own), UNLABELLED, np.int32) if labels is None else labels

    def average(start: int, stop: int) -> None:
        scratch = np.zeros(n_classes + 1, np.float32), np.empty(PROPAGATION_NEIGHBORS * TOP_K + 2, np.int32)
        _neighbor_mean(start, stop, *neighbors, own, *scores, given, np.float32(label_share), *scratch, *out)

    run_kernel(average, len(own), 10 * PROPAGATION_NEIGHBORS + n_classes / 1000)
    return out


@kernel
def _neighbor_mean(
    start: int,
    stop: int,
    indices: Ids,
    distances: Floats,
    own: Ids,
    codes: Ids,
    scores: Floats,
    labels: Ids,
    label_share: np.float32,
    sums: Floats,
    seen: Ids,
    out_codes: Ids,
    out_scores: Floats,
) -> None:
    """`sums` has a place for UNLABELLED and then one for each class, so that no score needs a branch."""
    for row in range(start, stop):
        count, linked, total = 0, 0, np.float32(0)
        for place in range(min(indices.shape[1], PROPAGATION_NEIGHBORS)):
            other = indices[row, place]
            if other != own[row] and distances[row, place] < np.inf:
                linked += 1
                for rank in range(TOP_K):
                    slot, score = np.uint32(codes[other, rank] + 1), scores[other, rank]
                    seen[count] = slot
                    count += (sums[slot] == 0) & (score > 0)
                    sums[slot] += score
                    total += score
        scale = (1 - label_share) / max(linked, 1)
        if labels[row] != UNLABELLED:
            seen[count] = labels[row] + 1
            count += sums[labels[row] + 1] == 0
            sums[labels[row] + 1] += label_share / scale
            total += label_share / scale
        kept = np.float32(0)
        for rank in range(TOP_K):
            best, most = 0, np.float32(0)
            for place in range(count):
                score = sums[np.uint32(seen[place])]
                best, most = seen[place] if score > most else best, max(score, most)
            out_codes[row, rank], out_scores[row, rank], sums[best] = best - 1, most, 0
            kept += most
        for rank in range(TOP_K):  # the top classes share the scores of the rest
            out_scores[row, rank] *= scale * total / kept if kept > 0 else 0
        for place in range(count):
            sums[np.uint32(seen[place])] = 0
