"""scanpy's `pp.neighbors` and `tl.umap` beside ours, on 50 principal components.

python -m benchmarks.cells data
python -m benchmarks.cells data mnist 500000

A case is a data set, of which 50,000 rows are taken, or a number of synthetic rows. Times are warm, with
scanpy's defaults and all cores. Agreement is the adjusted Rand index of Leiden clusters with those of a
stock run that has another seed.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import scanpy as sc
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from benchmarks.arguments import make_parser, run
from benchmarks.datasets import load
from benchmarks.scaling import clustered_rows
from benchmarks.tables import duration, print_header, print_row
from benchmarks.timing import timed
from umap_ext import scanpy as ours
from umap_ext.metrics import trustworthiness
from umap_ext.runtime.arrays import Array

type Step = Callable[..., Any]

WARM_UP_ROWS = 10_000  # scanpy searches fewer than 8,192 exactly, and would compile nothing
CONTENDERS: dict[str, tuple[Step, Step]] = {
    "scanpy": (sc.pp.neighbors, sc.tl.umap),
    "umap_ext": (ours.neighbors, ours.umap),
}


def components(folder: Path, case: str) -> Array:
    X: Any = clustered_rows(int(case)).X if case.isdecimal() else load(folder, case).X
    rows = X if case.isdecimal() else X[np.random.default_rng(0).permutation(X.shape[0])[:50_000]]
    return PCA(50, random_state=0).fit_transform(rows.astype(np.float32))


def clusters(adata: anndata.AnnData) -> Array:
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2, directed=False)
    return adata.obs["leiden"].to_numpy()


def compare(case: str, X: Array, names: list[str]) -> None:
    sc.pp.neighbors(reference := anndata.AnnData(X), random_state=1)
    expected, totals = clusters(reference), []
    for name in names:
        for rows in (X[:WARM_UP_ROWS], X):
            adata = anndata.AnnData(rows)
            seconds = [timed(partial(step, adata))[1] for step in CONTENDERS[name]]
        totals.append(sum(seconds))
        trust = trustworthiness(X, adata.obsm["X_umap"], 15, sample_size=2000)
        ratio = f"**{totals[0] / totals[1]:.1f}x**" if len(totals) > 1 else ""
        agreement = adjusted_rand_score(expected, clusters(adata))
        print_row(f"{case}, {len(X):,} rows", name, *map(duration, seconds), ratio, agreement, trust)


def main() -> None:
    parser = make_parser(__doc__, ["scanpy"])
    parser.add_argument("cases", nargs="*", default=["mnist", "500000"])
    arguments, sc.settings.n_jobs = parser.parse_args(), -1
    print_header("case", "contender", "neighbors", "umap", "speed-up", "agreement", "trustworthiness")
    for case in arguments.cases:
        compare(case, components(arguments.folder, case), [*arguments.peers, "umap_ext"])


if __name__ == "__main__":
    run(main)
