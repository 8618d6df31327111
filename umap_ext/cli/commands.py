"""The commands and their arguments. Each imports its work when it runs, so that --help answers at once."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from umap_ext import __version__
from umap_ext.cli.groups import with_groups
from umap_ext.cli.options import (
    Input,
    MapOptions,
    Outputs,
    RunOptions,
    ScaleOptions,
    ScoreOptions,
    StudyOptions,
)

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
    """Reduce a file of numbers or texts to a UMAP embedding: umap-ext embed data.csv --html map.html"""


@app.command()
@with_groups
def embed(
    outputs: Outputs,
    options: MapOptions,
    scaling: ScaleOptions,
    source: Input,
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
    """Embed the rows of a file."""
    from umap_ext.cli.embedding import embed

    embed(source, outputs, options, scaling, save_model, scheduler)


@app.command()
@with_groups
def transform(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From embed --save-model, or model.save.")],
    outputs: Outputs,
    source: Input,
) -> None:
    """Project new rows onto a saved embedding. Columns are matched by name."""
    from umap_ext.cli.new_rows import transform

    transform(model, source, outputs)


@app.command()
@with_groups
def update(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From embed --save-model, or model.save.")],
    outputs: Outputs,
    source: Input,
    save_model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The updated model. It may be MODEL.", rich_help_panel=Outputs.__doc__
        ),
    ] = None,
) -> None:
    """Add a new batch of rows to a saved embedding, which keeps its layout."""
    from umap_ext.cli.new_rows import update

    update(model, source, outputs, save_model)


@app.command()
@with_groups
def score(
    options: ScoreOptions,
    scaling: ScaleOptions,
    source: Input,
    positions: Annotated[
        Path, typer.Argument(metavar="MAP", help="A position for each row, as embed writes.")
    ],
) -> None:
    """Score how faithful an embedding is to its data: trustworthiness, continuity, stress and more."""
    from umap_ext.cli.score import score

    score(source, positions, options, scaling)


@app.command()
@with_groups
def study(options: StudyOptions, scaling: ScaleOptions, source: Input) -> None:
    """Benchmark nearest-neighbour indexes on your data, by time and recall."""
    from umap_ext.cli.study import run_study

    run_study(source, options, scaling)


@app.command()
@with_groups
def demo(outputs: Outputs) -> None:
    """Embed handwritten digits, which need no download. With no output named, it writes demo.png."""
    from umap_ext.cli.demo import embed_digits

    embed_digits(outputs)


@app.command("run", context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True})
def run_python(
    arguments: Annotated[
        list[str], typer.Argument(help="As for python: a script, or -m and a module, and then its arguments.")
    ],
) -> None:
    """Run a Python program in which `import umap` gives umap_ext, in its worker processes too."""
    folders = str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
    if sys.platform == "win32":  # there the shell would not wait for a process that replaces this one
        raise typer.Exit(subprocess.call([sys.executable, *arguments], env=environment))
    os.execve(sys.executable, [sys.executable, *arguments], environment)
