"""What the `umap-ext` command adds to the library's time, and its CSV reader against pandas.

    python -m benchmarks.commands data
    python -m benchmarks.commands data mnist

The command and the library each run in a fresh process, from a file to a .npy of positions.
The library's process loads a .npy file, whichever file the command reads.
"""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.arguments import default_cases, make_parser, run
from benchmarks.datasets import load
from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import best_of_two, in_fresh_process
from umap_ext.files.dataset import read_dataset
from umap_ext.files.options import Columns, Reading

COMMAND = "import sys; from umap_ext.cli.main import main; sys.exit(main())"
LIBRARY = """
import sys, numpy
from umap_ext import UMAP
model = UMAP(metric=sys.argv[3], random_state=0).fit(numpy.load(sys.argv[1]))
numpy.save(sys.argv[2], model.embedding_)
print(model.times["total"])
"""


def _table(X: np.ndarray) -> pa.Table:
    return pa.table({f"x{at}": values for at, values in enumerate(X.T)})


def _time_commands(X: np.ndarray, metric: str, folder: Path) -> None:
    np.save(rows := folder / "rows.npy", X)
    parquet.write_table(_table(X), columns := folder / "columns.parquet")
    vectors = folder / "vectors.parquet"
    parquet.write_table(pa.table({"x": pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])}), vectors)
    fit, library = best_of_two(partial(in_fresh_process, LIBRARY, rows, folder / "map.npy", metric))
    print_header("process", "time", "added")
    print_row("the library", f"{duration(library)}, of which the fit is {duration(float(fit))}", "")
    options = "-o", folder / "map.npy", "--metric", metric, "--random-state", 0
    for title, path in ((".npy", rows), ("Parquet columns", columns), ("Parquet vectors", vectors)):
        seconds = best_of_two(partial(in_fresh_process, COMMAND, "embed", path, *options))[1]
        print_row(f"`embed`, {title}", duration(seconds), f"{seconds - library:.2f} s")
    for flag in ("--version", "--help"):
        print_row(f"`{flag}`", duration(best_of_two(partial(in_fresh_process, COMMAND, flag))[1]), "")


def _time_csv(X: np.ndarray, path: Path) -> None:
    print_header("CSV", "size", "`pandas.read_csv`", "the command's reader", "speed-up")
    for title, values in (("as it is", X), ("scaled to fractions", X / np.float32(np.abs(X).max() * 1.01))):
        csv.write_csv(_table(values), path)
        theirs = best_of_two(partial(pd.read_csv, path))[1]
        data, ours = best_of_two(partial(read_dataset, path, Reading(), Columns(feature_columns=["*"])))
        np.testing.assert_allclose(data.X[-100:], values[-100:], 1e-6)
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        print_row(title, size, duration(theirs), duration(ours), f"**{theirs / ours:.1f}x**")


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, peers=())
    parser.add_argument("sets", nargs="*", help="the names of dense sets")
    parser.add_argument("--only", choices=["embed", "csv"])
    args = parser.parse_args(argv)
    for name in args.sets or [case.name for case in default_cases(args.folder, ["fashion_mnist"])]:
        data = load(args.folder, name)
        print(f"\n{Path(name).stem}: {data.X.shape[0]:,} x {data.X.shape[1]:,}")
        with tempfile.TemporaryDirectory() as scratch:
            if args.only != "csv":
                _time_commands(data.X, data.metric, Path(scratch))
            if args.only != "embed":
                _time_csv(data.X, Path(scratch, "rows.csv"))


if __name__ == "__main__":
    run(main)
