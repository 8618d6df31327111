"""The themes of `umap.plot`, and our own colour maps under the names that it adds to matplotlib's."""

from typing import Any, NamedTuple

from umap_ext.plot.colors import GREY
from umap_ext.runtime.extras import require


class Theme(NamedTuple):
    cmap: Any
    color_key_cmap: Any
    background: Any
    edge_cmap: Any = None


THEMES = {
    "blue": Theme("Blues", "tab20", "white", "gray_r"),
    "red": Theme("Reds", "tab20b", "white", "gray_r"),
    "green": Theme("Greens", "tab20c", "white", "gray_r"),
    "fire": Theme("fire", "rainbow", "black", "fire"),
    "viridis": Theme("viridis", "Spectral", "black", "gray"),
    "inferno": Theme("inferno", "Spectral", "black", "gray"),
    "darkblue": Theme("darkblue", "rainbow", "black", "darkred"),
    "darkred": Theme("darkred", "rainbow", "black", "darkblue"),
    "darkgreen": Theme("darkgreen", "rainbow", "black", "darkpurple"),
}
# These are never registered: importing `umap.plot` fails if its names are taken.
GRADIENTS = {
    "fire": ("#000000", "#480000", "#980400", "#e81400", "#ff7800", "#ffc810", "#ffffe8"),
    "darkblue": ("#000050", "#1010d0", "#3070ff", "#38c0ff", "#b0fff8"),
    "darkgreen": ("#001808", "#085008", "#209010", "#38d018", "#d8ff20"),
    "darkred": ("#101010", "#701008", "#c81808", "#ff5008", "#ffa810"),
    "darkpurple": ("#000850", "#1818d0", "#a820ff", "#f880ff", "#ffe8ff"),
}


def choose_theme(name: str | None, otherwise: Theme) -> Theme:
    if name is not None and name not in THEMES:
        raise ValueError(f"theme must be one of {', '.join(THEMES)}, not {name!r}")
    return otherwise if name is None else THEMES[name]


def colormap(cmap: Any) -> Any:
    """Return matplotlib's Colormap for a name, or the given one. NaN is grey."""
    matplotlib = require("matplotlib", "plot")
    if isinstance(cmap, str) and cmap not in matplotlib.colormaps and cmap.removesuffix("_r") in GRADIENTS:
        colors = GRADIENTS[cmap.removesuffix("_r")][:: -1 if cmap.endswith("_r") else 1]
        cmap = matplotlib.colors.LinearSegmentedColormap.from_list(cmap, colors)
    return matplotlib.colormaps.get_cmap(cmap).with_extremes(bad=GREY)
