"""The `study` command."""

import json
import shlex
from pathlib import Path

import pyarrow as pa

import umap_ext
from umap_ext import study
from umap_ext.cli import results
from umap_ext.cli.loading import InputFile, choose_metric
from umap_ext.cli.options import Input, MapOptions, Outputs, RunOptions, ScaleOptions, StudyOptions
from umap_ext.cli.terminal import say, working
from umap_ext.files.writing import TABLES, write_table
from umap_ext.study.columns import ACCURACY, Table, pandas
from umap_ext.study.grids import NAMED_GRIDS, Setting, check_grid


def run_study(source: Input, options: StudyOptions, scaling: ScaleOptions) -> None:
    pandas()  # if it is missing, say so before the work
    outputs = Outputs(options.output, options.plot)
    grid_file = None if options.grid in NAMED_GRIDS else Path(options.grid)
    results.check(outputs, [*source.paths, grid_file], {"--resume": options.resume}, TABLES)
    grid = options.grid if grid_file is None else _read_grid(grid_file)
    file = InputFile(source, metric := choose_metric(source, options.metric), scaling=scaling)
    labels, X = file.targets(), file.features()
    with working("Fitting each setting") as shown:
        fits = study.run(
            X,
            labels,
            grid,
            n_neighbors=options.n_neighbors or 15,
            repeats=options.repeats,
            path=options.resume,
            random_state=options.random_state,
            progress=shown,
            metric=metric,
            n_jobs=source.run.n_jobs,
            device=source.run.device,
        )
    if outputs.output:
        cells = dict(fits) | {name: fits[name].map(json.dumps) for name in ("parameters", "recall_histogram")}
        write_table(outputs.output, {name: pa.array(cells[name], from_pandas=True) for name in cells})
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


def _read_grid(path: Path) -> list[Setting]:
    try:
        return check_grid(json.loads(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise ValueError(
            f"--grid is short, published or a JSON list of settings, and {path} is not: {error}"
        ) from error


def _print_study(fits: Table) -> None:
    summary = study.summarize(fits)
    shown = ["n_neighbors", "setting", "neighbors", "total", "recall", "procrustes", "procrustes_baseline"]
    shown += [name for name in summary.dropna(axis=1, how="all") if name.startswith(ACCURACY)]
    table = summary[shown].rename(columns={"neighbors": "search (s)", "total": "fit (s)"})
    print(f"\n{table.to_string(index=False, float_format='{:.3f}'.format)}\n")
    for best in study.fastest(fits, (0.99, 0.95, 0.9)).itertuples():
        say(f"Fastest at recall {best.threshold:.2f}: {_as_options(best.parameters)}")


def _as_options(parameters: Setting) -> str:
    """Spell parameters as `embed` takes them."""
    words = []
    for name, value in parameters.items():
        text, flag = value if isinstance(value, str) else json.dumps(value), f"--{name.replace('_', '-')}"
        if name in MapOptions.__dataclass_fields__:
            words += [flag, text]
        elif name not in RunOptions.__dataclass_fields__:
            words += ["--param", f"{name}={text}"]
    return shlex.join(words)
