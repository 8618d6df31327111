"""The protocol that every neighbour backend follows, ours and users' own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import umap_ext
from umap_ext.neighbors.recall import RecallSample
from umap_ext.neighbors.space import Space
from umap_ext.runtime.arrays import Array, Floats, Ids

DEFAULT_RECALL = 0.95


@dataclass(frozen=True)
class Task:
    """What a backend is asked to index.

    Attributes
    ----------
    space : Space
        `space.rows` holds the distinct rows, and queries arrive in the same form. If
        `space.geometry` is "euclidean", Euclidean search over them serves the user's metric.
        Otherwise `space.metric` names it.
    k : int
        Neighbours wanted for each row, the row itself included.
    seed : int
        For every random choice.
    target_recall : float or None
        What the user asked for, if anything.
    """

    space: Space
    k: int
    seed: int
    target_recall: float | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name != "sample"}
        return umap_ext._new, ("Task",), state  # as for `Space`

    @property
    def goal(self) -> float:
        return DEFAULT_RECALL if self.target_recall is None else self.target_recall

    @cached_property
    def sample(self) -> RecallSample:
        """Rows whose true neighbours are known. A stated target is checked on more of them."""
        return RecallSample.draw(self.space, self.k, 128 if self.target_recall is None else 1024, self.seed)

    def enlarge_sample(self) -> bool:
        if small := len(self.sample.ids) < min(512, self.space.rows.shape[0]):
            vars(self)["sample"] = RecallSample.draw(self.space, self.k, 512, self.seed)
        return small


class Backend(ABC):
    """A neighbour index. It only proposes candidates; they are measured and ordered afterwards.

    A subclass needs `build` and `search`. Candidates are row numbers of `space.rows`, in any order
    and any number; -1 fills a gap.

    Examples
    --------
    >>> from scipy.spatial import KDTree
    >>> from umap_ext import Backend, GeneralizedIndex
    >>> class Tree(Backend):
    ...     def build(self, task):
    ...         self.tree = KDTree(task.space.rows)
    ...     def search(self, queries, k):
    ...         return self.tree.query(queries, range(1, k + 1))[1]
    >>> GeneralizedIndex([[0], [1], [3]], 2, nearest_neighbor_backend=Tree()).neighbor_graph.indices.tolist()
    [[0, 1], [1, 0], [2, 1]]
    """

    # An order of the rows in which neighbours come together. It speeds up measuring the candidates.
    visit_order: Ids | None = None
    # Set it to False to be given sparse rows as a CSR matrix.
    needs_dense_rows = True
    # Set it to False if `space.rows` is only read as `rows[a:b]` or `rows[ids]`. It may then stay on disk.
    needs_one_array = True
    # False leaves it out of a saved model, which then builds the automatic backend at its first search.
    saved = True
    # Set it to False if `search` is exact, or must not be asked to work harder for some rows.
    refinable = True
    # Multiples of the neighbours wanted, which `search` is asked for in turn if a list may be poor.
    efforts: tuple[int, ...] = (4, 16)
    # The time of a query, in multiplications of an exact search. It decides when to turn to that.
    cost = 1e7
    # If it compresses the rows, the squared reconstruction error of each.
    reconstruction_errors: Floats | None = None
    # Rows that it turned out to serve badly. Queries near them are searched harder.
    hard_rows: Ids = np.zeros(0, np.int32)

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def build(self, task: Task) -> None:
        """Index `task.space.rows`."""

    @abstractmethod
    def search(self, queries: Any, k: int) -> Array:
        """Propose at least `k` candidates for each query, whatever else is in its batch."""

    def neighbors(self, task: Task, ids: Ids | None = None) -> Array:
        """Propose candidates for the indexed rows `ids`. One call, after tuning, asks for all rows."""
        return self.search(task.space.rows if ids is None else task.space.rows[ids], task.k)

    def work_harder(self, task: Task) -> bool:
        """Raise the effort by one step, or return False if no step is left."""
        return False

    def extend(self, task: Task, known: int) -> None:
        """Add the rows after the first `known`. `self` is a shallow copy: replace, never alter."""
        self.build(task)

    def prepare(self) -> None:  # noqa: B027
        """Do now whatever the first search would have to do."""

    def release(self) -> None:  # noqa: B027
        """Free what only searches need and `prepare` can make again. It is called when the rows are many."""
