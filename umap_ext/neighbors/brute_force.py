"""Exact search: every query meets every row, a tile at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from umap_ext.data.lazy import DenseRows, StoredRows
from umap_ext.distances.encoding import Encoding
from umap_ext.distances.euclidean import pair_score, product_error, squared_norms
from umap_ext.distances.sparse import QUERY_BLOCK, ordering_scores
from umap_ext.runtime.arrays import Array, Csr, Floats, Ids, Rows
from umap_ext.runtime.jit import kernel
from umap_ext.runtime.threads import for_blocks, serial_blas, thread_count
from umap_ext.runtime.top_k import (
    EMPTY,
    empty_top_k,
    insert,
    insert_block,
    insert_run,
    key_distance,
    key_ids,
    lanes_within,
    make_key,
)
from umap_ext.runtime.vectors import LANES, lowest_bit


def exact_search(encoding: Encoding[Any], queries: StoredRows, rows: StoredRows, k: int) -> Ids:
    """Return at least the `k` nearest rows of each query. Both are encoded."""
    if sparse.issparse(queries) and sparse.issparse(rows):
        if (name := encoding.metric.info.sparse_kernel) is not None:
            return exact_sparse(queries, rows, k, name)
    elif encoding.geometry == "euclidean" and not (sparse.issparse(queries) or sparse.issparse(rows)):
        return exact_euclidean(queries, rows, k)

    def search_tile(keys: Array, block: Rows, start: int, stop: int) -> None:
        candidates = np.tile(np.arange(start, stop, dtype=np.int32), (len(keys), 1))
        insert_block(keys, encoding.scores(block, rows, candidates, None), start)

    return _search_in_tiles(search_tile, queries, rows.shape[0], k, 16)


def exact_sparse(queries: Csr, rows: Csr, k: int, kernel_name: str) -> Ids:
    """Sums round in float32, so a few more than `k` rows are returned, to be scored exactly."""

    def search_tile(keys: Array, block: Csr, start: int, stop: int) -> None:
        insert_block(keys, ordering_scores(kernel_name, block, rows, start, stop), start)

    return _search_in_tiles(search_tile, queries, rows.shape[0], k + 8, QUERY_BLOCK, 2**15)


@serial_blas
def exact_euclidean(queries: DenseRows, rows: DenseRows, k: int) -> Ids:
    """Return the `k` nearest rows of each query. The last digits of BLAS cannot change the answer."""

    def search_tile(keys: Array, block: Floats, start: int, stop: int) -> None:
        run = rows[start:stop]
        scratch = np.empty(len(run), np.float32), np.empty(keys.shape[1], np.int64)
        _insert_products(
            keys, k, block @ run.T, block, run, squared_norms(run), squared_norms(block), start, *scratch
        )

    # Few queries share out the rows instead, which are then read once.
    few = len(queries) <= 256 and len(rows) >= 4096
    query_block = 256 if few else min(256, max(32, -(-len(queries) // thread_count())))
    return _search_in_tiles(search_tile, queries, len(rows), k, query_block)


@kernel
def _insert_products(
    keys: Array,
    k: int,
    products: Floats,
    queries: Floats,
    rows: Floats,
    norms: Floats,
    own_norms: Floats,
    first_id: int,
    bounds: Floats,
    highest: Array,
) -> None:
    """Measure directly each row that its product, give or take the rounding error, cannot rule out."""
    error = np.float32(product_error(rows.shape[1]))
    for query in range(len(keys)):
        own, dots, best = own_norms[query], products[query], keys[query]
        limit = key_distance(best[k - 1])
        if best[k - 1] == EMPTY:
            for row in range(len(rows)):
                bounds[row] = (own + norms[row]) * (np.float32(1) + error) - dots[row] - dots[row]
            for place in range(len(highest)):
                highest[place] = EMPTY
            insert_run(highest, bounds, first_id)
            limit = key_distance(highest[k - 1])
        for row in range(len(rows)):
            bounds[row] = (own + norms[row]) * (np.float32(1) - error) - dots[row] - dots[row]
        for at in range(0, len(rows), LANES):
            lanes = lanes_within(bounds, at, limit)
            while lanes:
                row = at + lowest_bit(lanes)
                insert(best, make_key(pair_score(queries[query], rows[row], k < 0), first_id + row))
                limit = min(limit, key_distance(best[k - 1]))
                lanes &= lanes - 1


def _search_in_tiles(
    search_tile: Callable[[Array, Any, int, int], None],
    queries: StoredRows,
    row_count: int,
    k: int,
    query_block: int,
    row_block: int = 2048,
) -> Ids:
    """Share the queries out among the threads. With few queries the rows are shared out too."""
    query_count = queries.shape[0]
    query_blocks = -(-query_count // query_block)
    shares = max(1, min(thread_count() // query_blocks, row_count // row_block))
    keys = [empty_top_k(query_count, k) for _ in range(shares)]

    def meet(first: int, last: int) -> None:
        def task(number: int, _: int) -> None:
            block, share = divmod(number, shares)
            run = slice(block * query_block, (block + 1) * query_block)
            lists, some = keys[share][run], queries[run]
            stop = first + (last - first) * (share + 1) // shares
            for start in range(first + (last - first) * share // shares, stop, row_block):
                search_tile(lists, some, start, min(start + row_block, stop))

        for_blocks(task, query_blocks * shares, 1)

    for first in range(0, row_count, 64 * row_block):  # short tasks, so that Ctrl-C is seen
        meet(first, min(first + 64 * row_block, row_count))
    return key_ids((keys[0] if shares == 1 else np.sort(np.hstack(keys), axis=1))[:, :k])
