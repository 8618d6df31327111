"""Rows gathered by an integer label."""

from dataclasses import dataclass

import numpy as np

from umap_ext.runtime.arrays import Array, Floats, Ids, aligned_full
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import run_kernel
from umap_ext.runtime.vectors import LANES, prefetch


@dataclass(frozen=True)
class Groups:
    """Group `g` is `members[starts[g]:starts[g + 1]]`, in rising order. Label -1 is in no group."""

    labels: Ids
    members: Ids
    starts: Array

    @classmethod
    def of(cls, labels: Array, count: int | None = None) -> Groups:
        labels = np.ascontiguousarray(labels, np.int32)
        starts = np.zeros((int(labels.max()) + 1 if count is None else count) + 2, np.int64)
        members = np.empty(len(labels), np.int32)
        _counting_sort(labels, starts, members)
        return cls(labels, members[: starts[-1]], starts[:-1])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Array:
        return np.diff(self.starts)

    def without_empty(self) -> Groups:
        """Renumber the groups that have members. Every row must be in one."""
        used = self.sizes > 0
        numbers = np.cumsum(used, dtype=np.int32) - 1
        return Groups(numbers[self.labels], self.members, self.starts[np.append(used, True)])

    def means(self, rows: Floats) -> Floats:
        out = aligned_full((len(self), rows.shape[1]), 0, np.float32)
        cost = (1 + len(self.members) / len(self)) * (3 + rows.shape[1] / 4)
        run_kernel(_average, len(self), cost, self.members, self.starts, rows, out)
        return out


@kernel
def _counting_sort(labels: Ids, starts: Array, members: Ids) -> None:
    for label in labels:
        if label >= 0:
            starts[label + 2] += 1
    for label in range(2, len(starts)):
        starts[label] += starts[label - 1]
    for row in range(len(labels)):
        if labels[row] >= 0:
            members[starts[labels[row] + 1]] = row
            starts[labels[row] + 1] += 1


@kernel
def _average(start: int, stop: int, members: Ids, starts: Array, rows: Floats, out: Floats) -> None:
    for group in range(start, stop):
        mean, share = out[group], np.float32(1 / max(starts[group + 1] - starts[group], 1))
        for place in range(starts[group], starts[group + 1]):
            row, later = rows[members[place]], rows[members[min(place + 6, len(members) - 1)]]
            for at in range(0, min(len(row), 512), LANES):
                prefetch(later, at)
            for column in range(len(row)):
                mean[column] += row[column] * share
