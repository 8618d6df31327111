"""Axes, colours and legends that all the plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require

type Axes = Any  # matplotlib is optional, so it is imported only to draw
LONGEST_LABEL = 48


def pyplot() -> Any:
    return require("matplotlib.pyplot", "plot")


def own_axes(ax: Axes, size: tuple[float, float] = (8, 4.5)) -> Axes:
    return pyplot().subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def palette(count: int) -> Array:
    """Return `count` RGB colours that are as easy to tell apart as that number allows."""
    maps = require("matplotlib", "plot").colormaps
    if count <= 20:
        colors = maps["tab20"](np.r_[0:20:2, 1:20:2])[:, :3]
        colors[17] = 0.1, 0.1, 0.3  # in place of a light grey, which would pass for unlabelled
        return colors[:count]
    # Steps of the golden ratio put classes with neighbouring numbers far apart in colour.
    return maps["turbo"](np.arange(count) * 0.618034 % 1)[:, :3]


def literal(text: Any) -> str:
    """Keep matplotlib from reading a user's dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[Any]) -> None:
    """Put a legend beside the axes, where it hides nothing."""
    # Names are set afterwards, as matplotlib may drop one that starts with an underscore.
    legend = ax.legend(
        handles,
        ["name"] * len(handles),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
    )
    for text, name in zip(legend.get_texts(), map(str, names), strict=True):
        text.set_text(literal(name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 3] + "..."))
