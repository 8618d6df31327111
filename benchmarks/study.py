"""The index study, with one fit of each setting, on a grid cut to run in 15 minutes on two cores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.arguments import Case, default_cases, make_parser, run
from benchmarks.datasets import load, split
from benchmarks.tables import duration, print_header, print_row
from umap_ext import study
from umap_ext.study.columns import Table
from umap_ext.study.grids import BASELINE, FACTORY

# Small sets come first, so that a fit which is repeated because it compiled is a short one.
SETS = ("coil20", "pbmc_facs", "shuttle", "word_vectors", "mnist", "fashion_mnist")
CASES = [f"{name}:{k}" for name in SETS for k in (25, 75)]
SAMPLED_ROWS = {"word_vectors": 20_000}
TOO_SLOW = "HNSW32"
THRESHOLDS = (0.99, 0.95, 0.9)


def run_case(folder: Path, case: Case, peers: Sequence[str]) -> Table:
    data = load(folder, case.name)
    if rows := SAMPLED_ROWS.get(Path(case.name).stem):
        data = split(data, rows, 0)[0]
    grid = [
        setting
        for setting in study.short_grid(*data.X.shape)
        if setting.get(FACTORY) != TOO_SLOW
        and (FACTORY not in setting or "faiss" in peers)
        and (BASELINE not in setting.values() or BASELINE in peers)
    ]
    options: dict[str, Any] = {"n_neighbors": case.n_neighbors, "n_components": case.n_components}
    results = study.run(data.X, data.y, grid, repeats=1, progress=False, metric=data.metric, **options)
    results.attrs["title"] = f"{case}, {data.X.shape[0]:,} rows"
    return results


def print_settings(results: Table) -> None:
    columns = [
        "neighbours",
        "whole fit",
        "recall",
        "Procrustes",
        "same, by seed alone",
        "k-NN accuracy, k=100",
    ]
    print_header(results.attrs["title"], *columns)
    for fit in results.to_dict("records"):
        if np.isnan(fit["recall"]):
            print_row(fit["setting"], fit["error"], *[""] * (len(columns) - 1))
            continue
        name = fit["setting"] + (f" ({fit['backend']})" if fit["family"] == "auto" else "")
        measures = (
            fit["recall"],
            fit["procrustes"],
            fit["procrustes_baseline"],
            fit.get("knn_accuracy_100", ""),
        )
        print_row(name, duration(fit["neighbors"]), duration(fit["total"]), *measures)


def winners(results: Table, thresholds: Sequence[float]) -> list[str]:
    """Name the fastest setting at each recall, with its speed-up over PyNNDescent if that ran."""
    cells = dict.fromkeys(thresholds, "none")
    for best in study.fastest(results, thresholds).itertuples():
        cells[best.threshold] = best.setting + ("" if np.isnan(best.speedup) else f", {best.speedup:.1f}x")
    return list(cells.values())


def faiss_verdict(results: Table) -> str:
    """Compare the fastest Faiss setting that reaches the lowest threshold with PyNNDescent."""
    baseline = results.loc[results["family"] == BASELINE, "total"].min()
    is_faiss = [FACTORY in parameters for parameters in results["parameters"]]
    best = study.fastest(results[is_faiss], THRESHOLDS[-1:])
    if np.isnan(baseline) or not any(is_faiss):
        return ""
    if best.empty:
        return "loses: recall too low"
    ratio = best["seconds"].item() / baseline
    return f"loses: {ratio:.1f}x slower" if ratio > 1 else f"wins: {1 / ratio:.1f}x faster"


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser(__doc__, peers=("faiss", BASELINE))
    parser.add_argument("cases", nargs="*", type=Case.parse, help="NAME[:N_NEIGHBORS[:N_COMPONENTS]]")
    args, studies = parser.parse_args(argv), []
    for case in args.cases or default_cases(args.folder, CASES):
        studies.append(run_case(args.folder, case, args.peers))
        print_settings(studies[-1])
    columns = [f"fastest at recall {threshold}" for threshold in THRESHOLDS]
    print_header("whole fit, against PyNNDescent", *columns, f"Faiss at recall {THRESHOLDS[-1]}")
    for results in studies:
        print_row(results.attrs["title"], *winners(results, THRESHOLDS), faiss_verdict(results))


if __name__ == "__main__":
    run(main)
