"""Rows that stay as the user gave them, and take a space's stored form only while they are read."""

import dataclasses
import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from umap_ext.data.blocks import BLOCK_VALUES, ScratchMap, mapping_of
from umap_ext.data.repeats import hash_rows
from umap_ext.neighbors.spaces.euclidean import score_candidates
from umap_ext.neighbors.spaces.gathering import can_gather, gather, score_gathered
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows, aligned_full
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import for_blocks, thread_count

if TYPE_CHECKING:
    from umap_ext.neighbors.spaces.dense import DenseSpace

IN_CACHE = 2**18  # values


class SourceChangedError(RuntimeError):
    """The rows that a model reads in place are no longer those that it was fitted on."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"This model reads its fitted rows where X keeps them, and {cause}. Put them back, or fit again. "
            "A model that was saved and loaded holds its own rows."
        )


@dataclass(eq=False)
class PlacedRows:
    """Stands for a float32 array. A slice or an array of ids reads rows; `np.asarray` reads them all."""

    source: Any  # an array, a memory map, or a `RemoteSource`
    form: DenseSpace  # it holds no rows
    kept: Ids | None = None  # the row of `source` behind each row here, unless that is all of them
    hashes: Array | None = None  # of each row here. Given if `source` is not ours, to check every read
    file_size: int = 0
    spilled: bool = False  # `source` is the scratch copy of an array in memory
    lent: Array | None = None  # that array, which is read instead while the index is built

    dtype, ndim = np.dtype(np.float32), 2

    @classmethod
    def of(cls, source: Any, form: DenseSpace) -> PlacedRows:
        mapping = mapping_of(source)
        return cls(source, form, file_size=0 if mapping is None else mapping.size())

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.form.centre)

    @property
    def size(self) -> int:
        return len(self) * self.shape[1]

    @property
    def in_memory(self) -> bool:
        """Whether the rows are known to fit in memory."""
        return self.spilled or (isinstance(self.source, np.ndarray) and mapping_of(self.source) is None)

    @property
    def is_ours(self) -> bool:
        return self.in_memory or isinstance(mapping_of(self.source), ScratchMap)

    def __len__(self) -> int:
        return int(self.source.shape[0] if self.kept is None else len(self.kept))

    def __getitem__(self, key: slice | Array) -> Floats:
        ids = self._ids(key)
        return self._placed(self._array(), self.in_source(ids), ids)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        out = np.empty(self.shape, dtype or np.float32)

        def fill(start: int, stop: int) -> None:
            out[start:stop] = self[start:stop]

        for_blocks(fill, len(self), IN_CACHE // self.shape[1])
        return out

    def subset(self, ids: Ids) -> PlacedRows:
        hashes = None if self.hashes is None else self.hashes[ids]
        return dataclasses.replace(self, kept=self.in_source(ids), hashes=hashes)

    def given(self, key: slice | Array) -> Array:
        """Return rows in the type in which they came."""
        ids = self._ids(key)
        block = np.ascontiguousarray(self._array()[self.in_source(ids)])
        if self.hashes is not None:
            self._placed(block, np.arange(len(ids), dtype=np.int32), ids)
        return block

    def given_blocks(self) -> Iterator[Array]:
        step = max(BLOCK_VALUES // self.shape[1], 1)
        return (self.given(slice(at, at + step)) for at in range(0, len(self), step))

    def scores(self, queries: Rows, candidates: Ids, order: Ids | None) -> Floats:
        out, manhattan = np.empty(candidates.shape, np.float32), self.form.reduction.manhattan
        direct = self.hashes is None and self._plain is not None and can_gather(self.source)

        def score(start: int, stop: int) -> None:
            ids = slice(start, stop) if order is None else order[start:stop]
            wanted = candidates[ids]
            if direct:
                assert self._plain is not None
                wanted = wanted if self.kept is None else self.kept[wanted]
                out[ids] = score_gathered(queries[ids], self._array(), wanted, *self._plain, manhattan)
            else:  # nearby queries share candidates, and each is read once, in the order of the file
                used, places = _distinct(np.maximum(wanted, 0))
                out[ids] = score_candidates(queries[ids], self[used], places, None, manhattan)

        values = IN_CACHE if direct else 2 * BLOCK_VALUES // candidates.shape[1]
        for_blocks(score, len(out), min(values // self.shape[1], 4096, -(-len(out) // thread_count())))
        return out

    def locate(self, groups: Groups) -> Floats:
        """Return the means of a few scattered rows, without bringing the others nearer."""
        if not isinstance(self.source, np.ndarray):
            return self.source.means(self, groups)
        mapping = mapping_of(self.source)
        if not (isinstance(mapping, ScratchMap) and hasattr(mapping, "madvise")):
            return self.means(groups)
        # Each row that is touched maps the pages around it too, and they would add up to the whole file.
        return self.means(groups, 16, lambda: mapping.madvise(mmap.MADV_DONTNEED))

    def means(self, groups: Groups, step: int = 0, after_step: Callable[[], None] = lambda: None) -> Floats:
        """Return exactly what `groups.means` gives for the rows as one array."""
        out = aligned_full((len(groups), self.shape[1]), 0, np.float32)
        step = step or IN_CACHE // self.shape[1] + 1
        shares = (1 / np.maximum(groups.sizes, 1)).astype(np.float32)

        def average(start: int, stop: int) -> None:
            first, last = groups.starts[[start, stop]]
            labels = np.repeat(
                np.arange(start, stop, dtype=np.int32), np.diff(groups.starts[start : stop + 1])
            )
            for at in range(0, last - first, step):
                members = groups.members[first:last][at : at + step]
                _add_shares(self[members], labels[at : at + step], shares, out)
                after_step()

        for_blocks(average, len(groups), 4 * step * len(groups) // max(len(groups.members), 1))
        return out

    @cached_property
    def _plain(self) -> tuple[Floats, float] | None:
        """The centre and the scale, if float32 arithmetic with them gives the stored form exactly."""
        how, centre, scale = self.form.reduction, self.form.centre, self.form.scale
        if how.transform or how.unit_length or not 1e-15 < scale < 1e15 or np.abs(centre).max() > 1e30:
            return None
        return (centre.astype(np.float32), scale) if (centre.astype(np.float32) == centre).all() else None

    def _ids(self, key: slice | Array) -> Ids:
        if isinstance(key, slice):
            return np.arange(*key.indices(len(self)), dtype=np.int32)
        ids = np.asarray(key)
        if (
            ids.ndim != 1
            or ids.dtype.kind not in "iu"
            or (len(ids) and not 0 <= ids.min() <= ids.max() < len(self))
        ):
            raise IndexError(f"Rows are read by a slice, or by a list of ids from 0 to {len(self) - 1}")
        return np.require(ids, np.int32, ["C", "W"])

    def in_source(self, ids: Ids) -> Ids:
        return ids if self.kept is None else self.kept[ids]

    def _array(self) -> Array:
        if self.lent is not None:
            return self.lent
        if not isinstance(self.source, np.ndarray):
            return self.source.fetched()
        # Touching a page beyond the end of a file would kill the process.
        if (mapping := mapping_of(self.source)) and mapping.size() < self.file_size:
            raise SourceChangedError("that file has been cut short")
        return self.source

    def _placed(self, array: Array, at: Ids, ids: Ids) -> Floats:
        try:
            if not can_gather(array):
                rows = self.form.prepare(array[at])
            elif self._plain is None:
                rows = self.form.prepare(gather(array, at, np.zeros(array.shape[1], np.float32), 1))
            else:
                rows = gather(array, at, *self._plain)
        except ValueError as error:
            if self.hashes is None:
                raise
            raise self._changed("they have changed") from error
        if self.hashes is not None and len(changed := np.flatnonzero(hash_rows(rows) != self.hashes[ids])):
            raise self._changed(f"row {self.in_source(ids)[changed[0]]} has changed")
        return rows

    def _changed(self, cause: str) -> SourceChangedError:
        if not isinstance(self.source, np.ndarray):
            self.source.forget()
        return SourceChangedError(cause)


def means_of(groups: Groups, rows: Rows) -> Floats:
    return rows.means(groups) if isinstance(rows, PlacedRows) else groups.means(rows)


def _distinct(ids: Ids) -> tuple[Ids, Ids]:
    """Like `np.unique` with its inverse, at a fifth of the cost."""
    pairs = (ids.ravel().astype(np.int64) << 32) | np.arange(ids.size)
    pairs.sort()
    used, places = np.empty(ids.size, np.int32), np.empty(ids.size, np.int32)
    return used[: _number_runs(pairs, used, places)], places.reshape(ids.shape)


@kernel
def _number_runs(pairs: Array, used: Ids, places: Ids) -> int:
    count, last = 0, -1
    for pair in pairs:
        count += pair >> 32 != last
        used[count - 1] = last = pair >> 32
        places[pair & 0xFFFFFFFF] = count - 1
    return count


@kernel
def _add_shares(rows: Floats, labels: Ids, shares: Floats, out: Floats) -> None:
    for number in range(len(rows)):
        row, mean, share = rows[number], out[labels[number]], shares[labels[number]]
        for column in range(len(row)):
            mean[column] += row[column] * share
