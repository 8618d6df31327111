"""Each of the command's readers against its library's own call, in CPU time on one thread.

    python -m benchmarks.readers
    python -m benchmarks.readers --rows 500000 --only jsonl vec

The files hold random numbers. The library's call gives its own table, and the reader gives checked features.
"""

import argparse
import gzip
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path

import anndata
import flowio
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.json
import scanpy
from pyarrow import csv, parquet
from scipy import io, sparse

from benchmarks.tables import duration, print_header, print_row
from umap_ext.files.dataset import read_dataset
from umap_ext.files.options import ColumnOptions, ReadOptions
from umap_ext.runtime.threads import use_threads

LIBRARIES: dict[str, tuple[str, Callable[[Path], object]]] = {
    "csv": ("pandas.read_csv", pd.read_csv),
    "transposed.csv": ("pandas.read_csv", partial(pd.read_csv, index_col=0)),
    "parquet": ("pyarrow.parquet.read_table", parquet.read_table),
    "jsonl": ("pyarrow.json.read_json", pa.json.read_json),
    "vec": ("pandas.read_csv", partial(pd.read_csv, sep=" ", skiprows=1, header=None, quoting=3)),
    "xlsx": ("pandas.read_excel", partial(pd.read_excel, engine="calamine")),
    "h5ad": ("anndata.read_h5ad", anndata.read_h5ad),
    "h5": ("scanpy.io.read_10x_h5", scanpy.io.read_10x_h5),
    "mtx.gz": ("scipy.io.mmread", partial(io.mmread, spmatrix=True)),
    "fcs": ("flowio.FlowData", lambda path: flowio.FlowData(str(path)).as_array()),
}


def write(kind: str, path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    X, names = rng.normal(size=(rows, 100)).round(5), [f"row{at}" for at in range(rows)]
    table = pa.table({"name": names} | {f"x{at}": values for at, values in enumerate(X.T)})
    genes = np.arange(200) * 100 + rng.integers(100, size=(rows, 200), dtype=np.int32)
    counts = sparse.csr_matrix(
        (1 + rng.poisson(1, genes.size), genes.ravel(), np.arange(rows + 1) * 200), (rows, 20_000), np.int32
    )
    match kind:
        case "csv":
            csv.write_csv(table, path)
        case "transposed.csv":
            pd.DataFrame(rng.poisson(1, (2000, rows // 10))).add_prefix("cell").add_prefix(
                "gene", axis=0
            ).to_csv(path)
        case "parquet":
            parquet.write_table(table, path)
        case "jsonl":
            path.write_text(
                "".join(json.dumps({"id": names[at], "v": X[at].tolist()}) + "\n" for at in range(rows))
            )
        case "vec":
            with path.open("wb") as file:
                file.write(f"{rows} 100\n".encode())
                csv.write_csv(
                    table, file, csv.WriteOptions(include_header=False, delimiter=" ", quoting_style="none")
                )
        case "xlsx":
            sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
            for row in [table.column_names[1:], *X[: rows // 10].tolist()]:
                sheet.append(row)
            book.save(path)
        case "h5ad":
            anndata.AnnData(counts).write_h5ad(path)
        case "h5":
            parts = {name: getattr(counts, name) for name in ("data", "indices", "indptr")}
            symbols = [f"g{at}" for at in range(20_000)]
            texts = {"barcodes": names, "genes": symbols, "gene_names": symbols}
            with h5py.File(path, "w") as store:
                store.create_group("GRCh38").update(parts | {"shape": counts.shape[::-1]})
                store["GRCh38"].update({name: np.array(cells, "S") for name, cells in texts.items()})
        case "mtx.gz":
            io.mmwrite(text := BytesIO(), counts)
            path.write_bytes(gzip.compress(text.getvalue(), 1))
        case "fcs":
            with path.open("wb") as file:
                flowio.create_fcs(file, X.ravel().tolist(), table.column_names[1:26])


def cpu_time(call: Callable[[], object]) -> float:
    started = time.process_time()
    call()
    return time.process_time() - started


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--folder", type=Path, help="keeps the files, for the next run")
    args = parser.parse_args(argv)
    pa.set_cpu_count(1)
    print_header("file", "size", "the library's call", "its time", "the command's reader")
    with tempfile.TemporaryDirectory() as scratch, use_threads(1):
        for kind in args.only:
            if not (path := Path(args.folder or scratch, f"{args.rows}.{kind}")).exists():
                write(kind, path, args.rows)
            name, theirs = LIBRARIES[kind]
            ours = partial(read_dataset, path, ReadOptions(transpose="transposed" in kind), ColumnOptions())
            times = np.min([[cpu_time(partial(theirs, path)), cpu_time(ours)] for _ in range(3)], axis=0)
            print_row(kind, f"{path.stat().st_size / 1e6:.0f} MB", f"`{name}`", *map(duration, times))


if __name__ == "__main__":
    main()
