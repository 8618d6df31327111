"""Subsets of the stored rows, small enough that every other row can be measured against them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from umap_ext.graph.tuning import CENTRE_BUDGET, MAX_CENTRES
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Ids
from umap_ext.runtime.groups import Groups


def take[Record: NamedTuple](record: Record, rows: Array | slice) -> Record:
    """Index every array of a named tuple, such as `Neighbors`."""
    return record._make(array[rows] for array in record)


def max_centres(space: Space) -> int:
    """The number falls as the data grow, but only to a floor, so the cost is at most linear in the rows."""
    floor = MAX_CENTRES // (2 if space.geometry == "euclidean" else 8)
    return int(np.clip(CENTRE_BUDGET / (pair_cost(space) * space.rows.shape[0]), floor, MAX_CENTRES))


def pair_cost(space: Space) -> float:
    """What it costs to measure two rows, as multiplications in a matrix product."""
    rows = space.rows
    values = (rows.nnz / rows.shape[0] if sparse.issparse(rows) else rows.shape[1]) + 32
    return values * (1 if space.geometry == "euclidean" else 5)  # other metrics cannot use that product


def shuffled_ranks(rows: Array, codes: Ids, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return labelled rows in a random order, and each one's place in that order among those of its class."""
    shuffled = rng.permutation(rows)
    groups, ranks = Groups.of(codes[shuffled], int(codes.max()) + 1), np.empty(len(shuffled), np.int64)
    ranks[groups.members] = np.arange(len(shuffled)) - np.repeat(groups.starts[:-1], groups.sizes)
    return shuffled, ranks
