"""The record that joins the distinct rows of an index with their metric."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

import umap_ext
from umap_ext.data.blocks import CACHE_VALUES
from umap_ext.data.hashing import hash_rows
from umap_ext.data.in_place import extended
from umap_ext.data.lazy import DenseRows, LazyRows, StoredRows
from umap_ext.data.repeats import Repeats, find_repeats, keep_rows
from umap_ext.data.rows import (
    as_dense,
    check_dense_size,
    reading_blocks_of,
    reject_non_finite,
    stack_rows,
)
from umap_ext.distances.choice import ENCODINGS
from umap_ext.distances.dense import LARGEST, DenseEncoding
from umap_ext.distances.encoding import Encoding
from umap_ext.distances.table import Metric
from umap_ext.neighbors.brute_force import exact_search
from umap_ext.runtime.arrays import Array, Floats, Ids, Rows
from umap_ext.runtime.groups import Groups
from umap_ext.runtime.threads import for_blocks
from umap_ext.storage.archive import State, StreamedRows
from umap_ext.storage.checks import ids_below, shaped

QUERY_VALUES = 2**25  # queries are encoded and searched in batches of about this many values


@dataclass(frozen=True, eq=False, repr=False)
class Space:
    """A metric space: distinct rows, encoded for their metric. Its methods hand work on to the parts."""

    encoding: Encoding[Any]
    rows: StoredRows
    repeats: Repeats  # from the rows that were given to these
    undefined_rows: Array  # those that the metric cannot compare
    residue: Rows | None = None  # what `restore` needs that `rows` has lost

    @classmethod
    def of(cls, encoding: Encoding[Any], X: Rows) -> Space:
        """Encode the rows of `X`, and keep each once."""
        return _deduplicated(encoding, encoding.encode(X), encoding.residue(X))

    @classmethod
    def of_lazy(cls, encoding: DenseEncoding, rows: LazyRows, inverse: Ids | None = None) -> Space:
        """Check and hash rows that are read in place. Given an `inverse`, they are known to be distinct."""
        source, hashes, undefined = rows.array(), np.empty(len(rows), np.uint64), np.empty(len(rows), bool)

        def scan(start: int, stop: int) -> None:
            block = rows[start:stop]
            if source.dtype.kind == "f" and not -LARGEST < block.min() <= block.max() < LARGEST:
                encoding.encode(source[start:stop])  # names the cause
            hashes[start:stop], undefined[start:stop] = hash_rows(block), encoding.undefined(block)

        with reading_blocks_of(source):
            for_blocks(scan, len(rows), CACHE_VALUES // encoding.width)
        repeats = find_repeats(rows, hashes) if inverse is None else Repeats(inverse, hashes)
        return cls.of_hashed(encoding, rows, repeats, undefined)

    @classmethod
    def of_hashed(cls, encoding: DenseEncoding, rows: LazyRows, repeats: Repeats, undefined: Array) -> Space:
        if len(repeats.hashes) < len(rows):
            rows, undefined = replace(rows, kept=repeats.first), undefined[repeats.first]
        rows = rows if rows.owns_source else replace(rows, hashes=repeats.hashes)
        return Space(encoding, rows, repeats, undefined)

    @classmethod
    def of_distinct(cls, encoding: Encoding[Any], rows: Rows) -> Space:
        """Hold rows that are encoded and distinct already, to score and search them alone."""
        repeats = Repeats(np.arange(count := rows.shape[0], dtype=np.int32), np.zeros(count, np.uint64))
        return Space(encoding, rows, repeats, encoding.undefined(rows))

    def with_rows(self, X: Rows) -> Self:
        """Return this space with the rows of `X` added. Rows that it held keep their numbers."""
        encoding, rows = self.encoding, self.rows
        if isinstance(rows, LazyRows):
            assert isinstance(encoding, DenseEncoding)
            reject_non_finite(X)
            both = Space.of_lazy(encoding, extended(rows, as_dense(X)))
        else:
            if sparse.issparse(X) and not sparse.issparse(rows):
                check_dense_size(rows.shape[0] + X.shape[0], X.shape[1])
            rows, residue = stack_rows(rows, encoding.encode(X)), encoding.residue(X)
            if residue is not None and self.residue is not None:
                residue = stack_rows(self.residue, residue)
            both = _deduplicated(encoding, rows, residue)
        return replace(replace(self, **vars(both)), repeats=both.repeats.after(self.repeats))

    def subset(self, ids: Ids) -> Space:
        """Return a space that can score and search these rows alone. It is in memory, wherever they were."""
        return self.of_distinct(self.encoding, self.rows[ids])

    def as_one_array(self) -> Self:
        """Return this space with all its rows encoded in memory."""
        if not isinstance(self.rows, LazyRows):
            return self
        X = self.rows.original(slice(None))
        return replace(self, rows=self.encoding.encode(X), residue=self.encoding.residue(X))

    def release(self) -> None:
        """End the building: the caller's array may change from now on."""
        if isinstance(self.rows, LazyRows):
            self.rows.release()

    @property
    def metric(self) -> Metric:
        return self.encoding.metric

    @property
    def geometry(self) -> str | None:
        return self.encoding.geometry

    @property
    def dense_rows(self) -> DenseRows:
        """`rows`, for a caller that has asked for dense ones."""
        assert not sparse.issparse(self.rows)
        return self.rows

    @property
    def on_disk(self) -> bool:
        """Whether the rows may be too many for memory."""
        return isinstance(self.rows, LazyRows) and not self.rows.in_memory

    @property
    def exact_cost(self) -> float:
        """The time of an exact search for one query, in multiplications of a matrix product."""
        if not sparse.issparse(rows := self.rows):
            return rows.shape[0] * (rows.shape[1] + 128)  # selecting among the distances costs too
        return rows.nnz * (32 if self.metric.info.sparse_kernel is None else 1) + 1  # a function merges rows

    def batch_size(self, k: int) -> int:
        """Return how many queries to encode and search at once, for `k` candidates each."""
        width = min(self.rows.shape[1], 4096) if sparse.issparse(self.rows) else self.rows.shape[1]
        return max(QUERY_VALUES // (width + 8 * k), min(256, QUERY_VALUES // width), 1)

    def prepare(self, X: Rows) -> Rows:
        """Check the values of queries, and return them in the form of `rows`."""
        return self.encoding.encode(X)

    def restore(self, ids: Ids) -> Array:
        """Return stored rows as the user gave them, but dense."""
        return self.encoding.decode(self.rows, self.residue, ids)

    def find(self, queries: Rows) -> Ids:
        """Return the stored row that each query equals, or -1."""
        return self.repeats.find(self.rows, queries)

    def scores(self, queries: StoredRows, candidates: Ids, order: Ids | None = None) -> Floats:
        return self.encoding.scores(queries, self.rows, candidates, order)

    def to_distances(self, scores: Floats) -> Floats:
        return self.encoding.to_distances(scores)

    def exact(self, queries: StoredRows, k: int) -> Ids:
        return exact_search(self.encoding, queries, self.rows, k)

    def between(self, ids: Ids, others: Ids) -> Floats:
        """Return the distance from each of the stored rows `ids` to its own line of `others`."""
        return self.to_distances(self.scores(self.rows[ids], others))

    def to_landmarks(self, ids: Ids) -> Floats:
        return self.between(ids, np.tile(landmarks(self.rows.shape[0]), (len(ids), 1)))

    def locate(self, groups: Groups) -> Floats:
        """Return coordinates for each group of rows: its mean, or its mean distances to a few landmarks."""
        if isinstance(self.rows, LazyRows):
            return self.rows.scattered_means(groups)
        if isinstance(self.rows, np.ndarray) and self.geometry:
            return groups.means(self.rows)
        numbered = Groups(groups.labels, np.arange(len(groups.members), dtype=np.int32), groups.starts)
        distances = self.to_landmarks(groups.members)
        usable = distances < 1e30
        return numbered.means(np.where(usable, distances, 2 * distances.max(where=usable, initial=0)))

    def to_plain(self) -> State:
        metric, rows = self.metric, self.rows
        state: State = {"metric": metric.name, "kwds": metric.kwds, "allow_nan": metric.allow_nan}
        state["allow_infinity"] = metric.allow_infinity
        state |= self.encoding.to_plain() | {"residue": self.residue, "inverse": self.repeats.inverse}
        if not isinstance(rows, LazyRows):
            return state | {"rows": rows}
        shape = len(rows), self.encoding.width
        streamed = StreamedRows(rows.original_blocks, shape, rows.source.dtype, rows.in_memory)
        return state | {"kind": "as given", "rows": streamed}

    @classmethod
    def from_plain(cls, state: State, width: int) -> Space:
        metric, rows, inverse = saved_metric(state), state["rows"], saved_inverse(state)
        if state["kind"] == "as given":
            if rows.shape[1:] != (width,) or rows.dtype.kind not in "buif":
                raise ValueError(
                    f"an array is {rows.dtype} {rows.shape} where rows of {width} numbers belong"
                )
            dense = DenseEncoding.from_plain(state, metric, width)
            return cls.of_lazy(dense, LazyRows(np.asarray(rows), dense), inverse)
        encoding = ENCODINGS[state["kind"]].from_plain(state, metric, width)
        rows = shaped(rows, np.uint8 if metric.info.packed_bits else np.float32, None, encoding.encoded_width)
        repeats = Repeats(inverse, hash_rows(rows))
        return Space(encoding, rows, repeats, encoding.undefined(rows), state["residue"])

    def __reduce__(self) -> tuple[Any, ...]:
        """A user's backend may keep its space, and a pickle must name none of our modules."""
        return umap_ext._new, ("Space",), self.to_plain() | {"width": self.encoding.width}

    def __setstate__(self, state: State) -> None:
        vars(self).update(vars(self.from_plain(state, state["width"])))


def _deduplicated(encoding: Encoding[Any], rows: Rows, residue: Rows | None) -> Space:
    if (repeats := find_repeats(rows)).any:
        rows, residue = keep_rows(rows, repeats.first), None if residue is None else residue[repeats.first]
    return Space(encoding, rows, repeats, encoding.undefined(rows), residue)


def landmarks(count: int) -> Ids:
    return np.random.default_rng(0).choice(count, min(count, 48), replace=False).astype(np.int32)


def saved_metric(state: State) -> Metric:
    return Metric(state["metric"], state["kwds"], state["allow_nan"], state.get("allow_infinity", False))


def saved_inverse(state: State) -> Ids:
    inverse = ids_below(state["inverse"], count := state["rows"].shape[0], None)
    if np.count_nonzero(np.diff(np.maximum.accumulate(inverse), prepend=-1)) != count:
        raise ValueError("the distinct rows are not numbered in order of appearance")
    return inverse
