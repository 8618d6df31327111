"""The commands and their arguments. Each imports its work when it runs, so that --help answers at once."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from umap_ext import __version__
from umap_ext.cli.groups import with_groups
from umap_ext.cli.options import MapOptions, Outputs, RunOptions
from umap_ext.files.options import ColumnOptions, ReadOptions

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Input = Annotated[
    Path,
    typer.Argument(
        metavar="INPUT",
        help=".csv or .tsv (also compressed), .parquet, .npy, .npz, .h5ad, or a folder of Parquet or Zarr.",
    ),
]
Metric = Annotated[
    str | None, typer.Option(help="Any of UMAP's. By default euclidean, and cosine for texts.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"umap-ext {__version__}")
        raise typer.Exit


@app.callback()
def umap_ext(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Turn a file of numbers or texts into a UMAP map: umap-ext embed data.csv --html map.html"""


@app.command()
@with_groups
def embed(
    source: Input,
    outputs: Outputs,
    columns: ColumnOptions,
    options: MapOptions,
    reading: ReadOptions,
    run: RunOptions,
    save_model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model, for transform.", rich_help_panel=Outputs.__doc__),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="A Dask cluster whose workers can read INPUT.",
            rich_help_panel=RunOptions.__doc__,
        ),
    ] = None,
) -> None:
    """Map the rows of a file."""
    from umap_ext.cli import mapping

    mapping.embed(source, outputs, columns, options, reading, run, save_model, scheduler)


@app.command()
@with_groups
def transform(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From embed --save-model, or model.save.")],
    source: Input,
    outputs: Outputs,
    columns: ColumnOptions,
    reading: ReadOptions,
    run: RunOptions,
) -> None:
    """Place new rows on a saved map. Columns are matched by name."""
    from umap_ext.cli import mapping

    mapping.transform(model, source, outputs, columns, reading, run)


@app.command()
@with_groups
def score(
    source: Input,
    positions: Annotated[
        Path, typer.Argument(metavar="MAP", help="A position for each row, as embed writes.")
    ],
    columns: ColumnOptions,
    reading: ReadOptions,
    run: RunOptions,
    metric: Metric = None,
    k: Annotated[int, typer.Option("--k", "-k", min=1, help="The size of a neighbourhood.")] = 7,
    sample_size: Annotated[
        int, typer.Option(min=2, help="Score at most this many rows, each against all.")
    ] = 10_000,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the scores, as JSON.")] = False,
) -> None:
    """Score how faithful a map is to its data."""
    from umap_ext.cli import measuring

    measuring.score(source, positions, columns, reading, run, metric, k, sample_size, as_json)


@app.command()
@with_groups
def study(
    source: Input,
    columns: ColumnOptions,
    reading: ReadOptions,
    run: RunOptions,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="A row for each fit: .csv or .parquet."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A picture of recall against time.")
    ] = None,
    grid: Annotated[
        str, typer.Option(help="short, published, or a JSON file with a list of settings.")
    ] = "short",
    metric: Metric = None,
    n_neighbors: Annotated[list[int] | None, typer.Option(help="By default 15. It may be repeated.")] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Fits of each setting.")] = 3,
    random_state: Annotated[int, typer.Option(min=0)] = 0,
    resume: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Takes each result as it comes; run again to go on.")
    ] = None,
) -> None:
    """Compare neighbour indexes on your data, by time and recall."""
    from umap_ext.cli import measuring

    settings = {"n_neighbors": n_neighbors or [15], "repeats": repeats, "random_state": random_state}
    measuring.study(source, columns, reading, run, Outputs(output, plot), grid, metric, resume, settings)


@app.command()
@with_groups
def demo(outputs: Outputs) -> None:
    """Map handwritten digits, which need no download. With no output named, it writes demo.png."""
    from umap_ext.cli.demo import map_digits

    map_digits(outputs if any(outputs.by_flag().values()) else replace(outputs, plot=Path("demo.png")))
