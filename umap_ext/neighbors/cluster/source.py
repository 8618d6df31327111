"""A dense space whose rows stay in a Dask array."""

import itertools
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from umap_ext.data.blocks import as_stated, in_scratch_file, row_blocks
from umap_ext.data.repeats import find_repeats, hash_rows
from umap_ext.data.rows import NonFiniteError, reject_non_finite
from umap_ext.neighbors.spaces.base import Metric
from umap_ext.neighbors.spaces.dense import DenseSpace
from umap_ext.neighbors.spaces.placed import IN_CACHE, PlacedRows, SourceChangedError
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.extras import require
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.threads import use_threads


def task(function: Callable[..., Any], *arguments: Any, results: int | None = None) -> Any:
    """Return a lazy call, which keeps to one thread: Dask runs a task on each of a worker's threads."""
    call = require("dask", "dask").delayed(_on_one_thread, nout=results)
    return call(function, *arguments, dask_key_name=f"{function.__name__.strip('_')}-{uuid.uuid4().hex}")


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    with use_threads(1):
        return function(*arguments)


def computed(tasks: list[Any]) -> tuple[Any, ...]:
    return require("dask", "dask").compute(*tasks)


def persisted(tasks: list[Any]) -> list[Any]:
    """Keep results on the workers. The scheduler remembers how each was made, in case its worker dies."""
    return list(require("dask", "dask").persist(*tasks))


class RemoteSource:
    """The rows behind a `PlacedRows`. They come to this machine only if a search or a save needs them."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, array.shape, np.dtype(array.dtype).newbyteorder("=")
        self._lock = threading.Lock()
        self._fetched: Array | None = None

    def blocks(self) -> list[tuple[Any, int, int]]:
        """Return each run of whole rows as a lazy value, with its start and its stop."""
        array = self.array.rechunk({1: -1})
        runs = itertools.pairwise(np.cumsum([0, *array.chunks[0]]).tolist())
        pairs = zip(array.to_delayed().ravel(), runs, strict=True)
        return [
            (task(as_stated, block, (stop - start, self.shape[1]), self.dtype), start, stop)
            for block, (start, stop) in pairs
            if start < stop
        ]

    def holding(self, ids: Ids) -> Iterator[tuple[Any, slice, Ids]]:
        """Yield each block that holds some of the sorted `ids`: with their run, and their places in it."""
        for block, start, stop in self.blocks():
            if len(here := ids[run := slice(*np.searchsorted(ids, [start, stop]))]):
                yield block, run, here - start

    def fetched(self) -> Array:
        with self._lock:
            if (rows := self._fetched) is None:
                rows = self._fetched = in_scratch_file(self._read(), self.shape, self.dtype)
            return rows

    def forget(self) -> None:
        """The next search fetches the rows again, as the user may have put them back."""
        self._fetched = None

    def _read(self) -> Any:
        try:
            yield from row_blocks(self.array)
        except Exception as error:
            raise SourceChangedError(f"that Dask array can no longer be computed ({error!r})") from error

    def means(self, rows: PlacedRows, groups: Groups) -> Floats:
        """Average on the workers."""
        labels = np.repeat(np.arange(len(groups), dtype=np.int32), groups.sizes)
        order = np.argsort(groups.members)
        held, labels = self.holding(rows.in_source(groups.members[order])), labels[order]
        parts = [task(_group_sums, rows.form, block, places, labels[run]) for block, run, places in held]
        sums = np.zeros((len(groups), rows.shape[1]))
        for used, part in computed(parts):
            sums[used] += part
        return (sums / np.maximum(groups.sizes, 1)[:, None]).astype(np.float32)


def _group_sums(form: DenseSpace, block: Array, ids: Ids, labels: Ids) -> tuple[Ids, Array]:
    used, numbers = np.unique(labels, return_inverse=True)
    groups = Groups.of(numbers)
    return used, groups.means(form.prepare(block[ids])) * groups.sizes[:, None]


def remote_space(X: Any, metric: Metric) -> DenseSpace:
    """Check the rows and find the repeated ones, from two hashes of each."""
    source, form = RemoteSource(X), DenseSpace.around(X, metric)
    try:
        parts = computed([task(_survey, form, block) for block, _, _ in source.blocks()])
    except NonFiniteError:
        reject_non_finite(X)  # names the row by its number in the whole
        raise
    hashes, checks, undefined = map(np.concatenate, zip(*parts, strict=True))
    return form.over(PlacedRows(source, form), find_repeats(checks[:, None], hashes), undefined)


def _survey(form: DenseSpace, block: Array) -> tuple[Array, ...]:
    parts = []
    for at in range(0, len(block), step := IN_CACHE // form.width + 1):
        rows = form.prepare(block[at : at + step])
        rows += 0  # -0.0 becomes 0.0
        parts.append((hash_rows(rows), hash_rows(rows.view(np.uint8)), form.undefined(rows)))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))
