"""Figures, axes and legends that all the plots share. matplotlib is optional, so it is imported to draw."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require

if TYPE_CHECKING:
    import matplotlib.artist
    import matplotlib.axes
    import matplotlib.container

type Axes = matplotlib.axes.Axes
type Artist = matplotlib.artist.Artist
type Handle = Artist | matplotlib.container.Container

MAP_SIZE = 7.5, 6.5  # inches


def subplots(rows: int, columns: int, size: tuple[float, float], **options: Any) -> Array:
    """Return a grid of axes on a new figure."""
    pyplot = require("matplotlib.pyplot", "plot")
    return pyplot.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)[1]


def ensure_axes(ax: Axes | None, size: tuple[float, float] = (8, 4.5)) -> Axes:
    return subplots(1, 1, size).item() if ax is None else ax


def escape_math(text: object) -> str:
    """Keep matplotlib from reading a user's dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def scatter(ax: Axes, points: Array, **style: Any) -> None:
    """Draw rows of a map. Many of them become an image within a vector file, to keep that small."""
    ax.scatter(points[:, 0], points[:, 1], linewidths=0, rasterized=len(points) > 5000, **style)


def style_map(ax: Axes, title: str | None) -> None:
    ax.set(aspect="equal", xticks=[], yticks=[])
    if title is not None:
        ax.set_title(escape_math(title))


def add_legend(ax: Axes, handles: Sequence[Handle], names: Sequence[object]) -> None:
    """Put a legend beside the axes, where it hides nothing."""
    short = [name if len(name) <= 48 else name[:45] + "..." for name in map(str, names)]
    plain_legend(ax, handles, short, bbox_to_anchor=(1, 1), loc="upper left", frameon=False, fontsize="small")


def plain_legend(ax: Axes, handles: Sequence[Handle], names: Sequence[object], **style: Any) -> Artist:
    """Names are set afterwards, as matplotlib may drop one that starts with an underscore."""
    legend = ax.legend(handles, ["name"] * len(handles), **style)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(escape_math(name))
    return legend
