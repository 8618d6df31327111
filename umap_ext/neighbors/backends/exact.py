"""Brute force as a backend."""

from typing import Self

from umap_ext.data.lazy import StoredRows
from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.runtime.arrays import Ids
from umap_ext.storage.archive import State


class ExactBackend(Backend):
    name = "exact"
    needs_dense_rows = needs_one_array = refinable = False

    def build(self, task: Task) -> None:
        self.space = task.space

    def search(self, queries: StoredRows, k: int) -> Ids:
        return self.space.exact(queries, k)

    def to_plain(self) -> State:
        return {}

    @classmethod
    def from_plain(cls, state: State, task: Task) -> Self:
        (backend := cls()).build(task)
        return backend
