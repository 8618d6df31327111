"""Check the outputs of a map before the work, and write them after it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from umap_ext.cli.options import Outputs
from umap_ext.cli.terminal import say, working
from umap_ext.files.contents import Column, as_text
from umap_ext.files.writing import MAPS, check_ending, check_outputs, write_map
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require
from umap_ext.runtime.replacing import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp", ".eps", ".tif", ".tiff")


@dataclass(frozen=True)
class Annotations:
    """All that is shown with the positions."""

    title: str
    carried: Mapping[str, Column]
    labels: Array | None = None
    values: Array | None = None
    hover: Collection[str] = ()


def check(
    outputs: Outputs,
    inputs: Collection[Path | None],
    further: Mapping[str, Path | None] | None = None,
    endings: Collection[str] = MAPS,
) -> None:
    check_outputs({**outputs.by_flag(), **(further or {})}, inputs)
    check_ending("--output", outputs.output, endings)
    check_ending("--plot", outputs.plot, PICTURES)
    check_ending("--html", outputs.html, (".html", ".htm"))
    if outputs.plot or outputs.html:
        require("matplotlib", "plot")
    if outputs.html:
        require("plotly", "plot")


def check_shape(outputs: Outputs, rows: int, dimensions: int) -> None:
    if outputs.plot and dimensions < 2:
        raise ValueError("--plot needs a map of at least two dimensions")
    if outputs.html:
        from umap_ext.plot.interactive import MAX_ROWS

        if rows > MAX_ROWS:
            raise ValueError(f"--html holds at most {MAX_ROWS:,} rows, not {rows:,}. Use --plot")


def new_figure(width: float, height: float) -> Figure:
    return require("matplotlib.figure", "plot").Figure((width, height), dpi=120, layout="constrained")


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower())
    say(f"Saved {path}")


def write(outputs: Outputs, positions: Array, shown: Annotations) -> None:
    if outputs.output:
        with working(f"Writing {outputs.output}"):
            write_map(outputs.output, positions, shown.carried)
        say(f"Saved {outputs.output}")
    title = shown.title if outputs.title is None else outputs.title
    if outputs.plot:
        from umap_ext.plot.axes import MAP_SIZE
        from umap_ext.plot.maps import embedding

        figure = new_figure(*MAP_SIZE)
        embedding(positions, shown.labels, shown.values, figure.subplots(), title=title)
        save_figure(figure, outputs.plot)
    if outputs.html:
        from umap_ext.plot.interactive import interactive

        with working(f"Writing {outputs.html}"):
            hover = {name: as_text(shown.carried[name]).fill_null("").to_pylist() for name in shown.hover}
            interactive(positions, shown.labels, hover or None, title, values=shown.values).save(outputs.html)
        say(f"Saved {outputs.html}")
