"""A map to explore in a browser: one page that holds its data and plotly.js.

Users' text travels as JSON, and `page.js` shows it as text nodes. None of it reaches plotly, which
would read it as markup.
"""

import base64
import html
import json
import os
from collections.abc import Mapping, Set
from importlib import resources
from string import Template
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from umap_ext.metrics.checks import check_map
from umap_ext.plot.colors import BACKGROUND, Coloring, choose_coloring
from umap_ext.runtime.arrays import Array
from umap_ext.runtime.extras import require
from umap_ext.runtime.replacing import replacing

MAX_ROWS = 2_000_000
MAX_TEXT_LENGTH = 2000
MAX_CHARACTERS = 500_000_000  # Chromium's strings end at 2**29


class InteractiveMap:
    """The page that `interactive` makes. A notebook shows it as the value of a cell."""

    def __init__(self, data: str, title: str) -> None:
        self._data, self._title = data, title

    def to_html(self) -> str:
        """Return one page, which needs no other file and no network."""
        files = resources.files("umap_ext.plot")
        return Template((files / "page.html").read_text("utf-8")).substitute(
            title=html.escape(self._title),
            data=self._data,
            plotly=require("plotly.offline", "plot").get_plotlyjs(),
            script=(files / "page.js").read_text("utf-8"),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. A file already at `path` is replaced only once the new one is whole."""
        with replacing(path) as partial:
            partial.write_text(self.to_html(), "utf-8")

    def _repr_html_(self) -> str:
        # In a frame, the page's styles and scripts stay apart from those of the notebook.
        return (
            '<div><iframe sandbox="allow-scripts allow-downloads" style="width:100%;height:640px;border:0" '
            f'srcdoc="{html.escape(self.to_html())}"></iframe></div>'
        )


def interactive(
    positions_or_model: Any,
    labels: Any = None,
    hover: Any = None,
    title: str | None = None,
    *,
    values: Any = None,
    cmap: Any = "viridis",
    background: Any = None,
) -> InteractiveMap:
    """Make a map with pan, zoom, hover, search and a legend that filters, as one offline page.

    Parameters
    ----------
    positions_or_model : array-like of shape (n_samples, n_components), or a fitted model
        At most 2,000,000 rows. The page shows any two of the first ten columns. A single column
        is spread out at random heights.
    labels : array-like of shape (n_samples,), optional
        Names or numbers, coloured as by `embedding`. Rows with -1 or a missing value are grey.
    hover : sequence of n_samples texts, or a dict or DataFrame of such columns, optional
        Shown for the row under the pointer, and searched. The first 2,000 characters of each are kept.
    title : str, optional
    values : array-like of shape (n_samples,), optional
        Quantities to colour by, in place of `labels`. Rows with NaN are grey.
    cmap : str or Colormap, default="viridis"
        For `values`.
    background : array-like of shape (n_fitted, n_components), or a fitted model, optional
        A fitted map, drawn in light grey beneath the positions, its new rows. The legend can hide it.

    Returns
    -------
    InteractiveMap
        It has `save(path)` and `to_html()`, and a notebook shows it.

    Examples
    --------
    >>> from umap_ext import plot
    >>> page = plot.interactive([[0, 0], [1, 2]], ["cat", "dog"], hover=["Tom", "Rex"], title="Pets")
    >>> "<title>Pets</title>" in page.to_html()
    True
    """
    require("plotly", "plot")
    Y = _positions(positions_or_model)[:, :10]
    coloring, columns = (
        choose_coloring(len(Y), labels, values, cmap, background is not None),
        _columns(hover, len(Y)),
    )
    order = coloring.drawing_order()
    if background is not None:
        if (fitted := _positions(background)[:, :10]).shape[1] != Y.shape[1]:
            raise ValueError(f"background has {fitted.shape[1]} columns, but the positions have {Y.shape[1]}")
        order, Y = np.r_[len(Y) : len(Y) + len(fitted), order], np.vstack([Y, fitted])
    Y = Y - np.median(Y, axis=0)
    Y /= np.abs(Y).max() or 1  # so that float32 loses nothing that could be seen
    _check_size(sum(sum(map(len, texts)) for _, texts in columns))
    data = {
        "dimensions": [_base64(column, "<f4") for column in Y.T],
        "order": _base64(order, "<i4"),
        "columns": columns,
        **_colors(coloring),
    }
    # Without a "<", nothing in the data can end the element that holds it.
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")
    _check_size(len(text))
    return InteractiveMap(_encodable(text), _encodable("" if title is None else str(title)))


def _positions(source: Any) -> Array:
    if hasattr(type(source), "fit"):
        check_is_fitted(source, "embedding_")
        source = source.embedding_
    shape = np.shape(source)
    if shape and shape[0] > MAX_ROWS:
        raise ValueError(
            f"An interactive map holds at most {MAX_ROWS:,} rows, not {shape[0]:,}. "
            "Give it a sample, or draw them all with plot.embedding."
        )
    return check_map(np.reshape(source, (-1, 1)) if len(shape) == 1 else source, "positions")


def _check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise ValueError(
            f"The page would hold over {MAX_CHARACTERS:,} characters, which is more than a browser reads. "
            "Give hover fewer or shorter columns."
        )


def _base64(array: Array, dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _encodable(text: str) -> str:
    """Replace lone surrogates, which stand for undecodable bytes and have no UTF-8."""
    return text.encode("utf-8", "replace").decode()


def _hex(colors: Any) -> list[str]:
    return [f"#{bytes(color).hex()}" for color in np.round(255 * np.asarray(colors)).astype(np.uint8)]


def _colors(coloring: Coloring) -> dict[str, object]:
    """Give each row the number of its colour, or -1 for grey. Those of classes go by the legend."""
    described: dict[str, object] = {"grey": _hex([coloring.grey])[0], "background": _hex([BACKGROUND])[0]}
    if coloring.span:
        # A colour map has few colours, so rows share them.
        rgb = np.round(255 * coloring.colormap(np.where(coloring.known, coloring.values, 0))).astype(int)
        _, first, codes = np.unique(rgb @ [2**16, 2**8, 1], return_index=True, return_inverse=True)
        bar = {"span": coloring.span, "colors": _hex(coloring.colormap(np.linspace(*coloring.span, 16)))}
        described |= {"colors": _hex(rgb[first] / 255), "values": _base64(coloring.values, "<f8"), "bar": bar}
    else:
        codes, colors = coloring.values, coloring.colormap(np.arange(max(len(coloring.classes), 1)))
        described |= {"colors": _hex(colors), "classes": [_text(name) for name in coloring.classes]}
    return described | {"codes": _base64(np.where(coloring.known, codes, -1), "<i4")}


def _columns(hover: Any, count: int) -> list[tuple[str, list[str]]]:
    if hover is None:
        return []
    if hasattr(hover, "to_pydict"):  # an Arrow table
        hover = hover.to_pydict()
    elif hasattr(hover, "columns"):
        hover = {name: hover[name] for name in hover.columns}
    if isinstance(hover, Mapping):
        return [(_text(name), _texts(column, count, f"hover[{name!r}]")) for name, column in hover.items()]
    return [("", _texts(hover, count, "hover"))]


def _texts(column: Any, count: int, name: str) -> list[str]:
    if (
        isinstance(column, str | bytes | Set)
        or not hasattr(column, "__len__")
        or getattr(column, "ndim", 1) != 1
    ):
        raise ValueError(f"{name} must be a sequence with one value for each row")
    if len(column) != count:
        raise ValueError(f"There are {count} rows but {len(column)} values in {name}")
    return [_text(cell) for cell in (column.to_pylist() if hasattr(column, "to_pylist") else column)]


def _text(cell: object) -> str:
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    if not isinstance(cell, str | bytes) and text in ("None", "nan", "NaT", "<NA>", "--"):
        return ""  # as Python, numpy and pandas print a missing value
    return text if len(text) <= MAX_TEXT_LENGTH else text[:MAX_TEXT_LENGTH] + "…"
