"""Votes for classes, spread along neighbour lists. Memory and time do not grow with the number of classes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from umap_ext.data.targets import UNLABELLED
from umap_ext.neighbors.contract import Neighbors
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import run_kernel

KEPT = 3  # classes that a row keeps votes for
VOTERS = 15  # nearest neighbours that it listens to
FEWEST_ROUNDS, MOST_ROUNDS = 4, 24


class Votes(NamedTuple):
    """Each row's leading classes, best first."""

    codes: Ids  # may be UNLABELLED where the mass is 0
    masses: Floats

    @classmethod
    def for_one(cls, codes: Ids) -> Votes:
        shape = len(codes), KEPT
        votes = cls(np.full(shape, UNLABELLED, np.int32), np.zeros(shape, np.float32))
        votes.codes[:, 0], votes.masses[:, 0] = codes, codes != UNLABELLED
        return votes

    @classmethod
    def joined(cls, parts: Iterable[Votes]) -> Votes:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def of(self, rows: Array) -> Votes:
        return Votes(self.codes[rows], self.masses[rows])

    def as_shares(self) -> Votes:
        totals = np.maximum(self.masses.sum(axis=1, keepdims=True), np.float32(1e-30))
        return Votes(self.codes, np.divide(self.masses, totals, dtype=np.float32))

    def agreement(self, other: Votes) -> float:
        """Return the inner product of two tables of votes."""
        same = self.codes[:, :, None] == other.codes[:, None, :]
        return float(np.einsum("nij,ni,nj->", same, self.masses, other.masses))


def leading(table: Floats) -> Votes:
    """Keep the best of a score for every class. The table is used up."""
    votes, rows = Votes.for_one(np.full(len(table), UNLABELLED)), np.arange(len(table))
    for rank in range(KEPT):
        best = table.argmax(axis=1)
        votes.codes[:, rank], votes.masses[:, rank], table[rows, best] = best, table[rows, best], 0
    return votes


def decide(*sources: tuple[float, Votes]) -> tuple[Ids, Floats]:
    """Add up weighted votes. Return each row's best class, and its lead over the second."""
    codes = np.hstack([votes.codes for _, votes in sources])
    masses = np.hstack([np.float32(weight) * votes.masses for weight, votes in sources])
    totals = sum((codes == codes[:, [at]]) * masses[:, [at]] for at in range(codes.shape[1]))
    best = np.take_along_axis(codes, np.argmax(totals, axis=1)[:, None], axis=1)
    return best[:, 0], np.max(totals, axis=1) - np.max(totals * (codes != best), axis=1)


def spread(neighbors: Neighbors, codes: Ids, class_count: int) -> Votes:
    """Return what each row tells those that list it. Its masses sum to the share of labelled rows around it.

    The rarer the labels, the further they travel.
    """
    rounds = int(np.clip(2 / max((codes != UNLABELLED).mean(), 1e-9) ** 0.5, FEWEST_ROUNDS, MOST_ROUNDS))
    votes, own = Votes.for_one(codes), np.arange(len(codes), dtype=np.int32)
    for done in range(1, rounds + 1):  # the result is the mean over walks of every length up to `rounds`
        votes = _gathered(neighbors, own, votes, class_count, codes, 1 / (done + 1))
    return votes


def poll(neighbors: Neighbors, own: Ids, votes: Votes, class_count: int) -> Votes:
    """Average the votes of some rows' neighbours, other than the row numbered `own`."""
    return _gathered(neighbors, own, votes, class_count, np.full(len(own), UNLABELLED, np.int32), 0.0)


def _gathered(neighbors: Neighbors, own: Ids, votes: Votes, classes: int, labels: Ids, share: float) -> Votes:
    out = Votes(np.empty((len(own), KEPT), np.int32), np.empty((len(own), KEPT), np.float32))

    def gather(start: int, stop: int) -> None:
        scratch = np.zeros(classes + 1, np.float32), np.empty(VOTERS * KEPT + 2, np.int32)
        _gather(start, stop, *neighbors, own, *votes, labels, np.float32(share), *scratch, *out)

    run_kernel(gather, len(own), 10 * VOTERS + classes / 1000)
    return out


@kernel
def _gather(
    start: int,
    stop: int,
    indices: Ids,
    distances: Floats,
    own: Ids,
    codes: Ids,
    masses: Floats,
    labels: Ids,
    label_share: np.float32,
    tally: Floats,
    seen: Ids,
    out_codes: Ids,
    out_masses: Floats,
) -> None:
    """`tally` has a place for UNLABELLED and then one for each class, so that no vote needs a branch."""
    for row in range(start, stop):
        count, voters, total = 0, 0, np.float32(0)
        for place in range(min(indices.shape[1], VOTERS)):
            other = indices[row, place]
            if other != own[row] and distances[row, place] < np.inf:
                voters += 1
                for rank in range(KEPT):
                    slot, mass = np.uint32(codes[other, rank] + 1), masses[other, rank]
                    seen[count] = slot
                    count += (tally[slot] == 0) & (mass > 0)
                    tally[slot] += mass
                    total += mass
        scale = (1 - label_share) / max(voters, 1)
        if labels[row] != UNLABELLED:
            seen[count] = labels[row] + 1
            count += tally[labels[row] + 1] == 0
            tally[labels[row] + 1] += label_share / scale
            total += label_share / scale
        kept = np.float32(0)
        for rank in range(KEPT):
            best, most = 0, np.float32(0)
            for place in range(count):
                mass = tally[np.uint32(seen[place])]
                best, most = seen[place] if mass > most else best, max(mass, most)
            out_codes[row, rank], out_masses[row, rank], tally[best] = best - 1, most, 0
            kept += most
        for rank in range(KEPT):  # the leaders inherit the votes of the rest
            out_masses[row, rank] *= scale * total / kept if kept > 0 else 0
        for place in range(count):
            tally[np.uint32(seen[place])] = 0
