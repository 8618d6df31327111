"""Brute force."""

from umap_ext.neighbors.backends.base import Backend, Task
from umap_ext.neighbors.spaces.base import Space
from umap_ext.runtime.arrays import Ids, Rows


class ExactBackend(Backend):
    name = "exact"
    needs_dense_rows = needs_one_array = refinable = False
    space: Space

    def build(self, task: Task) -> None:
        self.space = task.space

    def search(self, queries: Rows, k: int) -> Ids:
        return self.space.exact(queries, k)
