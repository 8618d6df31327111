"""Check the outputs of a map before the work, and write them after it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from umap_ext.cli.options import Input, Outputs
from umap_ext.cli.terminal import say, working
from umap_ext.files.contents import Column, as_text
from umap_ext.files.options import listed
from umap_ext.files.single_cell import copy_h5ad
from umap_ext.files.writing import MAPS, check_ending, check_outputs, write_map
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require
from umap_ext.runtime.replacing import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp", ".eps", ".tif", ".tiff")
MAX_BACKGROUND = 500_000  # rows of the fitted map in a page


@dataclass(frozen=True)
class Annotations:
    """All that is shown with the positions."""

    title: str
    carried: Mapping[str, Column]
    labels: Array | None = None
    values: Array | None = None
    hover: Collection[str] = ()
    source: Path | None = None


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


def check_copy(outputs: Outputs, source: Input | None) -> None:
    is_h5ad = source is not None and source.path.suffix.lower() == ".h5ad" and not source.reading.transpose
    if outputs.output and outputs.output.suffix.lower() == ".h5ad" and not is_h5ad:
        raise ValueError(
            "An .h5ad output is a copy of the input, so it needs an .h5ad input and no --transpose"
        )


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


def write(
    outputs: Outputs, positions: Array, shown: Annotations, fitted: Array | None = None, joined: bool = False
) -> None:
    """`fitted` is a map that the rows are drawn over. If they have `joined` it, --output holds it too."""
    if outputs.output:
        with working(f"Writing {outputs.output}"):
            notes = _write_output(outputs.output, positions, shown, fitted if joined else None)
        say(f"Saved {outputs.output}", *notes)
    title = shown.title if outputs.title is None else outputs.title
    if outputs.plot:
        from umap_ext.plot.axes import MAP_SIZE
        from umap_ext.plot.maps import embedding

        figure = new_figure(*MAP_SIZE)
        embedding(positions, shown.labels, shown.values, figure.subplots(), title=title, background=fitted)
        save_figure(figure, outputs.plot)
    if outputs.html:
        from umap_ext.plot.interactive import interactive

        with working(f"Writing {outputs.html}"):
            hover = {name: as_text(shown.carried[name]).fill_null("").to_pylist() for name in shown.hover}
            if fitted is not None:  # it only gives context, so a sample will do
                fitted = fitted[:: len(fitted) // MAX_BACKGROUND + 1]
            page = interactive(
                positions, shown.labels, hover or None, title, values=shown.values, background=fitted
            )
            page.save(outputs.html)
        say(f"Saved {outputs.html}")


def _write_output(path: Path, positions: Array, shown: Annotations, earlier: Array | None) -> list[str]:
    """Return what the user should know of the file."""
    if path.suffix.lower() == ".h5ad" and shown.source:
        with replacing(path) as partial:
            replaced = copy_h5ad(shown.source, partial, positions)
        return ['The map is its obsm["X_umap"]' + (", in place of the input's" if replaced else "")]
    carried = dict(shown.carried)
    if earlier is not None:
        blanks = pa.array(
            np.r_[np.zeros(len(earlier), int), : len(positions)],
            mask=np.r_[: len(earlier) + len(positions)] < len(earlier),
        )
        carried = {
            "input_new" if name == "new" else name: column.take(blanks) for name, column in carried.items()
        }
        carried["new"], positions = blanks.is_valid(), np.vstack([earlier, positions])
    if not (escaped := write_map(path, positions, carried)):
        return []
    return [
        f"Text in {listed(escaped)} that a spreadsheet would run gained an apostrophe in front, so it "
        "no longer equals the input's. A .parquet output keeps it unchanged"
    ]
