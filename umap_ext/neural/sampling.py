"""Draw a training's batches. Ids are drawn on the CPU, a round of steps at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from umap_ext.neural.scaling import row_blocks
from umap_ext.runtime.arrays import Array, Rows

MOST_HELD = 2**28  # values, which is 1 GiB


class Table:
    """Rows as a network takes them: held on the device if they fit, or else read for each batch."""

    def __init__(self, rows: Rows, read: Callable[[Rows], Tensor], width: int, block: int) -> None:
        self.rows, self.read, self.held = rows, read, None
        if rows.shape[0] * width <= MOST_HELD:
            self.held = torch.cat([read(part) for part in row_blocks(rows, block)])

    def __getitem__(self, ids: "Ids") -> Tensor:
        return (
            self.read(self.rows[ids.on_host])
            if self.held is None
            else self.held.index_select(0, ids.on_device)
        )


class Ids(NamedTuple):
    """The same row numbers in both places, so that neither has to wait for the other."""

    on_host: Array
    on_device: Tensor

    @classmethod
    def of_steps(cls, ids: Array, device: torch.device) -> list["Ids"]:
        return [cls(*both) for both in zip(ids, torch.tensor(ids, device=device), strict=True)]


class EdgeSampler:
    """Draw heads evenly from the `distinct` rows, and a tail for each by the weights of its edges."""

    def __init__(self, edges: Rows, distinct: Array, rng: np.random.Generator) -> None:
        edges = edges if len(distinct) == edges.shape[0] else edges[distinct][:, distinct]
        self.edges, self.distinct, self.rng = edges, distinct.astype(np.int64), rng
        self.totals = np.append(0, np.cumsum(edges.data, dtype=np.float64))
        self.strengths = np.diff(self.totals[edges.indptr])
        self.waiting = np.zeros(0, np.int64)

    def heads(self, steps: int, size: int) -> Array:
        """Return (steps, size) places in `distinct`. Every row has its turn before any has another."""
        passes = -((len(self.waiting) - steps * size) // len(self.distinct))
        order = np.concatenate(
            [self.waiting, *(self.rng.permutation(len(self.distinct)) for _ in range(passes))]
        )
        self.waiting = order[steps * size :]
        return order[: steps * size].reshape(steps, size)

    def tails(self, heads: Array) -> Array:
        """A head without edges is its own tail."""
        if not self.edges.nnz:
            return heads
        starts, stops = self.edges.indptr[heads], self.edges.indptr[heads + 1]
        drawn = self.totals[starts] + self.rng.random(heads.shape) * self.strengths[heads]
        chosen = np.minimum(np.searchsorted(self.totals, drawn, side="right"), stops) - 1
        return np.where(stops > starts, self.edges.indices[chosen], heads)

    def weights(self, heads: Array) -> Array:
        """Weigh each head's pull so that every edge counts in proportion to its own weight."""
        return (self.strengths[heads] / (self.strengths.mean() or 1)).astype(np.float32)
