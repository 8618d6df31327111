"""Rows on disk and on Dask, on the synthetic clusters of `benchmarks.scaling` in float16.

python -m benchmarks.scale data disk --rows 10000000 --picture map.png
python -m benchmarks.scale data dask --rows 1000000 --workers 1 2
python -m benchmarks.scale data dask --rows 100000 --workers 2 --pynndescent

The rows are written into the folder once: 2.56 GB for ten million.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import euclidean_distances

from benchmarks.arguments import run
from benchmarks.memory import peak_private_memory
from benchmarks.scaling import N_NEIGHBORS, WIDTH, clustered_blocks
from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import timed
from umap_ext import UMAP, GeneralizedIndex, metrics, plot
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require
from umap_ext.scale import memory_needed, open_rows

RECALL_SAMPLE = 500
WARM_UP_ROWS = 70_000


def write_rows(folder: Path, count: int) -> Path:
    """Return the file of the rows. Beside it lie their labels, and a sample's true neighbours."""
    path = folder / f"clusters_{count}.npy"
    if path.with_suffix(".npz").exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    X, y, at = np.lib.format.open_memmap(path, "w+", np.float16, (count, WIDTH)), np.empty(count, np.uint8), 0
    for rows, labels in clustered_blocks(count):
        X[at : at + len(rows)], y[at : at + len(rows)] = rows, labels
        at += len(rows)
    X.flush()
    ids = np.random.default_rng(0).permutation(count)[:RECALL_SAMPLE]
    np.savez(path.with_suffix(".npz"), y=y, ids=ids, truth=_brute_force(X, ids))
    return path


def _brute_force(X: Array, ids: Array) -> Array:
    """By scikit-learn, so that a fault in our own search cannot pass for recall."""
    queries, found = X[ids].astype(np.float64), [np.empty((0, 2)) for _ in ids]
    radii = np.full(len(ids), np.inf)
    for at in range(0, len(X), 20_000):
        squares = euclidean_distances(queries, X[at : at + 20_000].astype(np.float64), squared=True)
        for query in np.flatnonzero(squares.min(axis=1) < radii):
            near = np.flatnonzero(squares[query] < radii[query])
            pairs = np.vstack([found[query], np.column_stack([squares[query, near], at + near])])
            found[query] = pairs[np.argsort(pairs[:, 0])[:N_NEIGHBORS]]
            radii[query] = found[query][-1, 0]
    return np.stack(found)[:, :, 1].astype(np.int32)


def fit_from_disk(path: Path, picture: Path | None) -> None:
    X, known = open_rows(path), np.load(path.with_suffix(".npz"))
    UMAP(n_epochs=1).fit(X[:WARM_UP_ROWS])
    started = time.process_time()
    model, megabytes = peak_private_memory(lambda: UMAP(random_state=0).fit(X))
    print_header("rows", *model.times, "CPU", "private MB", "formula MB", "recall")
    print_row(
        f"{len(X):,} x {WIDTH}",
        *map(duration, [*model.times.values(), time.process_time() - started]),
        f"{megabytes:.0f}",
        f"{memory_needed(X) / 1e6:.0f}",
        metrics.recall(model.index_.neighbor_graph.indices[known["ids"]], known["truth"]),
    )
    if picture:
        plot.embedding(model.embedding_, known["y"], legend=False)
        require("matplotlib.pyplot", "plot").savefig(picture, dpi=110, bbox_inches="tight")


def search_on_dask(path: Path, worker_counts: Sequence[int], with_peer: bool) -> None:
    distributed, known = require("distributed", "dask"), np.load(path.with_suffix(".npz"))
    X = open_rows(path, as_dask=True)
    searches: dict[str, Callable[[Any], Array]] = {"umap_ext": _ours}
    if with_peer:
        searches["PyNNDescent out_of_core"] = _pynndescent
    print_header("rows", "search", "workers", "time", "recall")
    for count in worker_counts:
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with distributed.Client(n_workers=count, **options):
            for name, search in searches.items():
                search(X[: WARM_UP_ROWS // 2])
                indices, seconds = timed(lambda: search(X))  # noqa: B023
                recall = metrics.recall(indices[known["ids"]], known["truth"])
                print_row(f"{len(X):,} x {WIDTH}", name, count, duration(seconds), recall)


def _ours(X: Any) -> Array:
    return GeneralizedIndex(X, N_NEIGHBORS, random_state=0).neighbor_graph.indices


def _pynndescent(X: Any) -> Array:
    """With its cheapest sound settings: lists no longer than asked for, and no trial run."""
    from pynndescent.out_of_core import build_knn_graph

    options = {"build_width": N_NEIGHBORS, "preflight_queries": 0, "n_jobs": 1, "random_state": 0}
    return build_knn_graph(X, N_NEIGHBORS, n_clusters=8, **options)[0].compute()


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("case", choices=["disk", "dask"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--picture", type=Path, help="disk: draw the map to this file")
    parser.add_argument("--workers", nargs="+", type=int, default=[1, 2], help="dask: of one thread each")
    parser.add_argument("--pynndescent", action="store_true", help="dask: also run its out_of_core")
    args = parser.parse_args(argv)
    path = write_rows(args.folder, args.rows)
    if args.case == "disk":
        fit_from_disk(path, args.picture)
    else:
        search_on_dask(path, args.workers, args.pynndescent)


if __name__ == "__main__":
    run(main)
