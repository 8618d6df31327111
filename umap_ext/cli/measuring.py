"""The `score` and `study` commands."""

import contextlib
import json
import math
import shlex
import sys
from pathlib import Path
from typing import Any

import pyarrow as pa

import umap_ext
from umap_ext.cli import results
from umap_ext.cli.loading import InputFile, check_metric, default_metric
from umap_ext.cli.options import MapOptions, Outputs, RunOptions
from umap_ext.cli.terminal import say, working
from umap_ext.files.options import ColumnOptions, ReadOptions
from umap_ext.files.positions import read_positions
from umap_ext.files.writing import TABLES, write_table
from umap_ext.metrics.report import score_text
from umap_ext.runtime.extras import require

NAMED_GRIDS = ("short", "published")


def _source(
    path: Path, columns: ColumnOptions, reading: ReadOptions, run: RunOptions, metric: str
) -> InputFile:
    if columns.text_column:
        check_metric(metric)
    return InputFile(path, reading, columns, run, allow_missing=metric == "nan_euclidean")


def score(
    path: Path,
    map_path: Path,
    columns: ColumnOptions,
    reading: ReadOptions,
    run: RunOptions,
    metric: str | None,
    k: int,
    sample_size: int,
    as_json: bool,
) -> None:
    metric = metric or default_metric(columns)
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        source = _source(path, columns, reading, run, metric)
        Y, labels = read_positions(map_path, source.data), source.targets()
        if 2 * k >= len(Y):
            raise ValueError(f"--k {k} must be less than half the number of rows, which is {len(Y)}")
        X = source.embed_texts()
    with working("Scoring"):
        scores = umap_ext.metrics.projection_scores(
            X, Y, labels, k, metric=metric, sample_size=sample_size, n_jobs=run.n_jobs
        )
    if as_json:
        print(json.dumps({name: value if math.isfinite(value) else None for name, value in scores.items()}))
        return
    rows = "every row" if len(scores.rows) == len(Y) else f"a sample of {len(scores.rows):,} rows"
    say(f"Scores with {k} neighbours, the {metric} metric and {rows}:")
    print("\n".join(f"  {name:<25}{score_text(name, scores)}" for name in scores))


def study(
    path: Path,
    columns: ColumnOptions,
    reading: ReadOptions,
    run: RunOptions,
    outputs: Outputs,
    grid: str,
    metric: str | None,
    journal: Path | None,
    settings: dict[str, Any],
) -> None:
    require("pandas", "study")
    grid_file = None if grid in NAMED_GRIDS else Path(grid)
    results.check(outputs, [path, columns.metadata, grid_file], {"--resume": journal}, TABLES)
    candidates, metric = (
        grid if grid_file is None else _read_grid(grid_file),
        metric or default_metric(columns),
    )
    source = _source(path, columns, reading, run, metric)
    labels, X = source.targets(), source.embed_texts()
    shared: dict[str, Any] = {"metric": metric, "n_jobs": run.n_jobs, "device": run.device}
    with working("Fitting each setting") as shown:
        fits = umap_ext.study.run(X, labels, candidates, path=journal, progress=shown, **settings, **shared)
    if outputs.output:
        plain = fits.assign(
            **{name: fits[name].map(json.dumps) for name in ("parameters", "recall_histogram")}
        )
        write_table(
            outputs.output, {name: pa.array(cells, from_pandas=True) for name, cells in plain.items()}
        )
        say(f"Saved {outputs.output}")
    failed = fits.dropna(subset="error").drop_duplicates("setting")
    say(*(f"{fit.setting} failed: {fit.error}" for fit in failed.itertuples()))
    if fits["recall"].isna().all():
        raise ValueError("Every setting of the grid failed")
    _print_study(fits)
    if outputs.plot:
        by_size = fits.dropna(subset="recall").groupby("n_neighbors")
        figure = results.new_figure(8, 4.5 * len(by_size))
        for (size, part), ax in zip(by_size, figure.subplots(len(by_size), squeeze=False)[:, 0], strict=True):
            umap_ext.plot.recall_vs_time(part, ax).set_title(f"{size} neighbours")
        results.save_figure(figure, outputs.plot)


def _read_grid(path: Path) -> Any:
    from umap_ext.study.grids import resolve_grid

    try:
        return resolve_grid(json.loads(path.read_bytes()), (0, 0))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"--grid is short, published or a JSON list of settings, and {path} is not: {error}"
        ) from error


def _print_study(fits: Any) -> None:
    summary = umap_ext.study.summarize(fits)
    shown = ["n_neighbors", "setting", "neighbors", "total", "recall", "procrustes", "procrustes_baseline"]
    shown += [name for name in summary.dropna(axis=1, how="all") if name.startswith("knn_accuracy")]
    table = summary[shown].rename(columns={"neighbors": "search (s)", "total": "fit (s)"})
    print(f"\n{table.to_string(index=False, float_format='{:.3f}'.format)}\n")
    for best in umap_ext.study.fastest(fits, (0.99, 0.95, 0.9)).itertuples():
        say(f"Fastest at recall {best.threshold:.2f}: {_as_options(best.parameters)}")


def _as_options(parameters: dict[str, Any]) -> str:
    """Spell parameters as `embed` takes them."""
    words = []
    for name, value in parameters.items():
        text, flag = value if isinstance(value, str) else json.dumps(value), f"--{name.replace('_', '-')}"
        if name in MapOptions.__dataclass_fields__:
            words += [flag, text]
        elif name not in RunOptions.__dataclass_fields__:
            words += ["--param", f"{name}={text}"]
    return shlex.join(words)
