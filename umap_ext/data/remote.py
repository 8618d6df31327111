"""Rows that stay in a Dask array, and the calls that run on its workers."""

import itertools
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from umap_ext.data.blocks import as_stated, in_scratch_file, row_blocks
from umap_ext.runtime.arrays import Array, Floats, Ids
from umap_ext.runtime.extras import require
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.threads import use_threads

if TYPE_CHECKING:
    from dask.delayed import Delayed


class SourceChangedError(RuntimeError):
    """The rows that a model reads in place are no longer those that it was fitted on."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"This model reads its fitted rows where X keeps them, and {cause}. Put them back, or fit again. "
            "A model that was saved and loaded holds its own rows."
        )


def delayed(function: Callable[..., Any], *arguments: Any, results: int | None = None) -> Delayed:
    """Return a lazy call, which keeps to one thread: Dask runs a task on each of a worker's threads."""
    call = require("dask", "dask").delayed(_on_one_thread, nout=results)
    return call(function, *arguments, dask_key_name=f"{function.__name__.strip('_')}-{uuid.uuid4().hex}")


def _on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    with use_threads(1):
        return function(*arguments)


def computed(tasks: list[Delayed]) -> tuple[Any, ...]:
    return require("dask", "dask").compute(*tasks)


def persisted(tasks: list[Delayed]) -> list[Delayed]:
    """Keep results on the workers. The scheduler remembers how each was made, in case its worker dies."""
    return list(require("dask", "dask").persist(*tasks))


class RemoteSource:
    """The rows behind a `LazyRows`. They come to this machine only if a search or a save needs them."""

    def __init__(self, array: Any) -> None:
        # The search reads the array several times, so the workers hold it until `release`.
        self.array, self._unpersisted = array.persist(), array
        self.shape, self.dtype = array.shape, np.dtype(array.dtype).newbyteorder("=")
        self._lock = threading.Lock()
        self._fetched: Array | None = None

    def release(self) -> None:
        self.array = self._unpersisted

    def blocks(self) -> list[tuple[Delayed, int, int]]:
        """Return each run of whole rows as a lazy value, with its start and its stop."""
        array = self.array.rechunk({1: -1})
        runs = itertools.pairwise(np.cumsum([0, *array.chunks[0]]).tolist())
        pairs = zip(array.to_delayed().ravel(), runs, strict=True)
        return [
            (delayed(as_stated, block, (stop - start, self.shape[1]), self.dtype), start, stop)
            for block, (start, stop) in pairs
            if start < stop
        ]

    def holding(self, ids: Ids) -> Iterator[tuple[Delayed, slice, Ids]]:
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

    def _read(self) -> Iterator[Array]:
        try:
            yield from row_blocks(self.array)
        except Exception as error:
            raise SourceChangedError(f"that Dask array can no longer be computed ({error!r})") from error

    def add_up(self, encode: Callable[[Array], Floats], ids: Ids, labels: Ids, out: Array) -> None:
        """Add the encoded rows with these sorted `ids` to the lines of `out` that their labels name."""
        held = self.holding(ids)
        for used, part in computed(
            [delayed(_sums, encode, block, at, labels[run]) for block, run, at in held]
        ):
            out[used] += part


def _sums(encode: Callable[[Array], Floats], block: Array, ids: Ids, labels: Ids) -> tuple[Ids, Array]:
    used, numbers = np.unique(labels, return_inverse=True)
    groups = Groups.of(numbers)
    return used, groups.means(encode(block[ids])) * groups.sizes[:, None]
