"""Dense rows that stay as the user gave them, and are encoded only while they are read."""

import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from umap_ext.data.blocks import BLOCK_VALUES, CACHE_VALUES, ScratchMap, mapping_of
from umap_ext.data.gather import can_gather, gather
from umap_ext.data.hashing import hash_rows
from umap_ext.data.remote import RemoteSource, SourceChangedError
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, aligned_full
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import for_blocks

type DenseRows = Array | LazyRows
type StoredRows = Array | Csr | LazyRows  # each has `shape`, and gives `Rows` for a slice or an array of ids


class Encoder(Protocol):
    """What `LazyRows` needs of a `DenseEncoding`."""

    @property
    def encoded_width(self) -> int: ...
    @property
    def affine(self) -> tuple[Floats, np.float32] | None: ...
    def encode(self, X: Array) -> Floats: ...


@dataclass(eq=False)
class LazyRows:
    """Stands for a float32 array. A slice or an array of ids reads rows; `np.asarray` reads them all."""

    source: Array | RemoteSource  # the array may be a memory map
    encoding: Encoder
    kept: Ids | None = None  # the row of `source` behind each row here, unless that is all of them
    hashes: Array | None = None  # of each row here. Given if `source` is the user's, to check every read
    file_size: int = 0
    spilled: bool = False  # `source` is the scratch copy of an array in memory
    borrowed: Array | None = None  # that array, which is read instead while the index is built

    dtype, ndim = np.dtype(np.float32), 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.encoding.encoded_width

    @property
    def size(self) -> int:
        return len(self) * self.shape[1]

    @property
    def in_memory(self) -> bool:
        """Whether the rows are known to fit in memory."""
        return self.spilled or (isinstance(self.source, np.ndarray) and mapping_of(self.source) is None)

    @property
    def remote(self) -> RemoteSource:
        assert isinstance(self.source, RemoteSource)
        return self.source

    @property
    def owns_source(self) -> bool:
        return self.in_memory or isinstance(mapping_of(self.source), ScratchMap)

    def __len__(self) -> int:
        return int(self.source.shape[0] if self.kept is None else len(self.kept))

    def __getitem__(self, key: slice | Array) -> Floats:
        ids = self._ids(key)
        return self._encoded(self.array(), self.in_source(ids), ids)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        out = np.empty(self.shape, dtype or np.float32)

        def fill(start: int, stop: int) -> None:
            out[start:stop] = self[start:stop]

        for_blocks(fill, len(self), CACHE_VALUES // self.shape[1])
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def release(self) -> None:
        self.borrowed = None
        if isinstance(self.source, RemoteSource):
            self.source.release()

    def original(self, key: slice | Array) -> Array:
        """Return rows in the type in which they came."""
        ids = self._ids(key)
        block = np.ascontiguousarray(self.array()[self.in_source(ids)])
        if self.hashes is not None:
            self._encoded(block, np.arange(len(ids), dtype=np.int32), ids)
        return block

    def original_blocks(self) -> Iterator[Array]:
        step = max(BLOCK_VALUES // self.shape[1], 1)
        return (self.original(slice(at, at + step)) for at in range(0, len(self), step))

    def scattered_means(self, groups: Groups) -> Floats:
        """Return the means of a few scattered rows, without bringing the others into memory."""
        if isinstance(self.source, RemoteSource):
            labels = np.repeat(np.arange(len(groups), dtype=np.int32), groups.sizes)
            order, sums = np.argsort(groups.members), np.zeros((len(groups), self.shape[1]))
            self.source.add_up(
                self.encoding.encode, self.in_source(groups.members[order]), labels[order], sums
            )
            return (sums / np.maximum(groups.sizes, 1)[:, None]).astype(np.float32)
        mapping = mapping_of(self.source)
        if not (isinstance(mapping, ScratchMap) and hasattr(mapping, "madvise")):
            return self.means(groups)
        # Each row that is touched maps the pages around it too, and they would add up to the whole file.
        return self.means(groups, 16, lambda: mapping.madvise(mmap.MADV_DONTNEED))

    def means(self, groups: Groups, step: int = 0, after_step: Callable[[], None] = lambda: None) -> Floats:
        """Return exactly what `groups.means` gives for the rows as one array."""
        out = aligned_full((len(groups), self.shape[1]), 0, np.float32)
        step = step or CACHE_VALUES // self.shape[1] + 1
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

    def array(self) -> Array:
        if self.borrowed is not None:
            return self.borrowed
        if isinstance(self.source, RemoteSource):
            return self.source.fetched()
        # Touching a page beyond the end of a file would kill the process.
        if (mapping := mapping_of(self.source)) and mapping.size() < self.file_size:
            raise SourceChangedError("that file has been cut short")
        return self.source

    def _encoded(self, array: Array, at: Ids, ids: Ids) -> Floats:
        try:
            if not can_gather(array):
                rows = self.encoding.encode(array[at])
            elif self.encoding.affine is None:
                rows = self.encoding.encode(
                    gather(array, at, np.zeros(array.shape[1], np.float32), np.float32(1))
                )
            else:
                rows = gather(array, at, *self.encoding.affine)
        except ValueError as error:
            if self.hashes is None:
                raise
            raise self._changed("they have changed") from error
        if self.hashes is not None and len(changed := np.flatnonzero(hash_rows(rows) != self.hashes[ids])):
            raise self._changed(f"row {self.in_source(ids)[changed[0]]} has changed")
        return rows

    def _changed(self, cause: str) -> SourceChangedError:
        if isinstance(self.source, RemoteSource):
            self.source.forget()
        return SourceChangedError(cause)


def means_of(groups: Groups, rows: DenseRows) -> Floats:
    return rows.means(groups) if isinstance(rows, LazyRows) else groups.means(rows)


@kernel
def _add_shares(rows: Floats, labels: Ids, shares: Floats, out: Floats) -> None:
    for number in range(len(rows)):
        row, mean, share = rows[number], out[labels[number]], shares[labels[number]]
        for column in range(len(row)):
            mean[column] += row[column] * share
