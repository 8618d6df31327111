"""Draw the edges of `ParametricUMAP`'s batches: on the CPU, a round of steps at a time."""

import numpy as np

from umap_ext.runtime.arrays import Array, Csr


class EdgeSampler:
    """Draw heads evenly from the `distinct` rows, and a tail for each by the weights of its edges."""

    def __init__(self, edges: Csr, distinct: Array, rng: np.random.Generator) -> None:
        edges = edges if len(distinct) == edges.shape[0] else edges[distinct][:, distinct]
        self.edges, self.distinct, self.rng = edges, distinct.astype(np.int64), rng
        self.totals = np.append(0, np.cumsum(edges.data, dtype=np.float64))
        self.degrees = np.diff(self.totals[edges.indptr])
        self.queue = np.zeros(0, np.int64)

    def heads(self, steps: int, size: int) -> Array:
        """Return (steps, size) indices into `distinct`. Every row has its turn before any has another."""
        passes = -((len(self.queue) - steps * size) // len(self.distinct))
        shuffles = [self.rng.permutation(len(self.distinct)) for _ in range(passes)]
        order = np.concatenate([self.queue, *shuffles])
        self.queue = order[steps * size :]
        return order[: steps * size].reshape(steps, size)

    def tails(self, heads: Array) -> Array:
        """A head without edges is its own tail."""
        if not self.edges.nnz:
            return heads
        starts, stops = self.edges.indptr[heads], self.edges.indptr[heads + 1]
        drawn = self.totals[starts] + self.rng.random(heads.shape) * self.degrees[heads]
        chosen = np.minimum(np.searchsorted(self.totals, drawn, side="right"), stops) - 1
        return np.where(stops > starts, self.edges.indices[chosen], heads)

    def weights(self, heads: Array) -> Array:
        """Weigh each head's attraction so that every edge counts in proportion to its own weight."""
        return (self.degrees[heads] / (self.degrees.mean() or 1)).astype(np.float32)
