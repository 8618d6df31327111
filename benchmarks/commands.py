"""What the `umap-ext` command adds to the library's time, and its CSV reader against pandas.

    python -m benchmarks.commands data
    python -m benchmarks.commands data mnist

The command and the library each run in a fresh process, from a file to a .npy of positions.
The library's process loads a .npy file, whichever file the command reads.
Each figure is the best of several rounds, in each of which every contender takes a turn.
"""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.arguments import default_cases, make_parser, run
from benchmarks.datasets import load
from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import in_fresh_process, timed
from umap_ext.files.dataset import read_dataset
from umap_ext.files.options import ColumnOptions, ReadOptions

COMMAND = "import sys; from umap_ext.cli.main import main; sys.exit(main())"
LIBRARY = """
import sys, numpy
from umap_ext import UMAP
model = UMAP(metric=sys.argv[3], random_state=0).fit(numpy.load(sys.argv[1]))
numpy.save(sys.argv[2], model.embedding_)
"""


def _best_times(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    times = [[timed(call)[1] for call in calls.values()] for _ in range(rounds)]
    return dict(zip(calls, np.min(times, axis=0).tolist(), strict=True))


def _table(X: np.ndarray) -> pa.Table:
    return pa.table({f"x{at}": values for at, values in enumerate(X.T)})


def _time_commands(X: np.ndarray, metric: str, folder: Path, rounds: int) -> None:
    np.save(rows := folder / "rows.npy", X)
    parquet.write_table(_table(X), columns := folder / "columns.parquet")
    vectors = folder / "vectors.parquet"
    parquet.write_table(pa.table({"x": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])}), vectors)
    options = "-o", folder / "map.npy", "--metric", metric, "--random-state", 0
    command = partial(in_fresh_process, COMMAND)
    calls = {"the library, on .npy": partial(in_fresh_process, LIBRARY, rows, folder / "map.npy", metric)}
    for title, path in ((".npy", rows), ("Parquet columns", columns), ("Parquet vectors", vectors)):
        calls[f"`embed`, {title}"] = partial(command, "embed", path, *options)
    calls |= {f"`{flag}`": partial(command, flag) for flag in ("--version", "--help")}
    print_header("process", "time")
    for title, seconds in _best_times(calls, rounds).items():
        print_row(title, duration(seconds))


def _time_csv(X: np.ndarray, path: Path, rounds: int) -> None:
    print_header("CSV", "size", "`pandas.read_csv`", "the command's reader", "speed-up")
    read = partial(read_dataset, path, ReadOptions(), ColumnOptions(feature_columns=["*"]))
    for title, values in (("as it is", X), ("scaled to fractions", X / np.float32(np.abs(X).max() * 1.01))):
        csv.write_csv(_table(values), path)
        np.testing.assert_allclose(np.asarray(read().X)[-100:], values[-100:], 1e-6)
        theirs, ours = _best_times({"pandas": partial(pd.read_csv, path), "ours": read}, rounds).values()
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        print_row(title, size, duration(theirs), duration(ours), f"**{theirs / ours:.1f}x**")


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, peers=())
    parser.add_argument("sets", nargs="*", help="the names of dense sets")
    parser.add_argument("--only", choices=["embed", "csv"])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args(argv)
    for name in args.sets or [case.name for case in default_cases(args.folder, ["fashion_mnist"])]:
        data = load(args.folder, name)
        print(f"\n{Path(name).stem}: {data.X.shape[0]:,} x {data.X.shape[1]:,}")
        with tempfile.TemporaryDirectory() as scratch:
            if args.only != "csv":
                _time_commands(data.dense, data.metric, Path(scratch), args.rounds)
            if args.only != "embed":
                _time_csv(data.dense, Path(scratch, "rows.csv"), args.rounds)


if __name__ == "__main__":
    run(main)
