"""The two views of a `NeuralProjection`'s attention. Neither holds all n x n weights."""

from typing import TYPE_CHECKING, Any

import numpy as np

from umap_ext.plot.axes import MAP_SIZE, Axes, ensure_axes, scatter, style_map, subplots
from umap_ext.plot.colors import GREY, choose_coloring, palette
from umap_ext.plot.maps import MAX_SCATTER_POINTS
from umap_ext.runtime.arrays import Array

if TYPE_CHECKING:
    from umap_ext.neural.neural_projection.estimator import NeuralProjection


def attention_histograms(model: NeuralProjection, X: Any, rows: Any = None, axes: Any = None) -> Array:
    """Draw the global view: a histogram of the weights of each layer and head, on logarithmic scales.

    The dashed line marks even attention. Weights below 1e-8 are counted in the first bin.

    Parameters
    ----------
    model : fitted NeuralProjection
        Of any architecture but "nnp".
    X : array-like or sparse matrix of shape (n_samples, n_features)
    rows : sequence of int, optional
        Count only the attention that these rows of `X` pay.
    axes : array of matplotlib Axes of shape (layers, most heads), optional
        By default, those of a new figure.

    Returns
    -------
    ndarray of matplotlib Axes of shape (layers, most heads)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import NeuralProjection, plot
    >>> X = load_iris().data
    >>> model = NeuralProjection(n_epochs=2).fit(X[::2], X[::2, 2:])
    >>> plot.attention_histograms(model, X[1::2])[0, 1].get_title()
    'layer 0, head 1'
    """
    blocks, heads = _checked(model).iter_attention(X, rows), model.attention_heads_
    decades, bins = 8, 80
    shape = len(heads), max(heads)
    if axes is not None and np.size(axes) != np.prod(shape):
        raise ValueError(f"There are {shape[0]} layers of up to {shape[1]} heads, but {np.size(axes)} axes")
    counts, keys = np.zeros((*shape, bins), np.int64), 1
    for layer, _, attended, weights in blocks:
        keys = attended.shape[1]
        places = (np.log10(np.maximum(weights, 10.0**-decades)) + decades) * (bins // decades)
        for head, place in enumerate(np.minimum(places.astype(np.intp), bins - 1)):
            counts[layer, head] += np.bincount(place.ravel(), minlength=bins)
    if axes is None:
        size = 2.2 * shape[1] + 1, 1.8 * shape[0] + 0.6
        axes = subplots(*shape, size, sharex=True, sharey=True)
    axes, edges = np.reshape(axes, shape), np.logspace(-decades, 0, bins + 1)
    for (layer, head), ax in np.ndenumerate(axes):
        if head >= heads[layer]:
            ax.set_axis_off()
            continue
        ax.stairs(counts[layer, head], edges, fill=True, color=palette(len(heads))[layer])
        ax.axvline(1 / keys, color="black", linestyle="--", linewidth=0.8)
        ax.set(xscale="log", yscale="log", ylim=(0.5, 2 * counts.max()), ylabel=None if head else "count")
        ax.set_title(f"layer {layer}, head {head}", fontsize="medium")
        ax.minorticks_off()
        if head >= max(heads[layer + 1 :], default=0):  # the lowest panel of its column
            ax.set_xlabel("weight")
            ax.tick_params(labelbottom=True)
    return axes


def attention_map(
    model: NeuralProjection,
    X: Any,
    row: int,
    labels: Any = None,
    ax: Axes | None = None,
    *,
    layer: int = -1,
    head: int | None = None,
    zoom: bool | None = None,
    title: str | None = None,
) -> Axes:
    """Draw the local view: one row circled, and the n others sized by the attention that it pays them.

    A row that gets less than 1/n is grey. For a PAT the others are the rows of `X`; for "anchored"
    they are the training rows.

    Parameters
    ----------
    model : fitted NeuralProjection
        Of any architecture but "nnp".
    X : array-like or sparse matrix of shape (n_samples, n_features)
    row : int
        Its number in `X`.
    labels : array-like, optional
        To colour the others by, so for "anchored" those of the training rows.
    ax : matplotlib Axes, optional
    layer : int, default=-1
    head : int, optional
        By default, the mean of the layer's heads.
    zoom : bool, optional
        Show only the part of the map that gets attention. By default, for "anchored".
    title : str, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from umap_ext import NeuralProjection, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = NeuralProjection(n_epochs=2).fit(X[::2], X[::2, 2:])
    >>> plot.attention_map(model, X[1::2], 40, y[::2]).get_title()
    'row 40, layer 2'
    """
    if np.ndim(row) or row is None:
        raise ValueError(f"row must be the number of one row of X, not {row!r}")
    attention = _checked(model).attention_weights(X, row, layer, head)
    anchored = model.attends_to_training_rows_
    if model.embedding_.shape[1] < 2:
        raise ValueError("The projection has one column, and a picture of a map needs two")
    others = (model.embedding_ if anchored else np.asarray(model.transform(X)))[:, :2]
    here = (model.attention_weights(X, row) @ others)[0] if anchored else others[row]
    if anchored and labels is not None and len(labels) != len(others):
        raise ValueError(f"labels must be those of the {len(others)} training rows, which are the ones drawn")
    coloring, weights = choose_coloring(len(others), labels, None, "viridis"), attention.toarray()[0]
    # A PAT divides a large input into groups, and n is then the size of the row's group.
    even = (1 - 1e-6) / (len(others) if anchored else attention.nnz)
    shown, rest = np.flatnonzero(weights >= even), np.flatnonzero(weights < even)
    shown = shown[np.argsort(-weights[shown])]
    ax = ensure_axes(ax, MAP_SIZE)
    smallest, largest = 6, 160 / max(len(shown) / 50, 1) ** 0.5  # areas; many large dots would hide the map
    scatter(ax, others[rest[:: len(rest) // MAX_SCATTER_POINTS + 1]], s=smallest, color=GREY)
    sizes = smallest + largest * (weights[shown] - even) / (weights.max() - even)
    scatter(ax, others[shown], s=sizes, c=coloring.colors(shown), alpha=0.8)
    ax.scatter(here[0], here[1], s=320, facecolors="none", edgecolors="black", linewidths=1.5)
    name = f"row {row}, layer {layer % len(model.attention_heads_)}{'' if head is None else f', head {head}'}"
    style_map(ax, name if title is None else title)
    if anchored if zoom is None else zoom:
        radius = 1.5 * np.abs(others[shown] - here).max()
        radius = max(radius, 0.05 * np.ptp(others, axis=0).max()) or 1
        ax.set(xlim=(here[0] - radius, here[0] + radius), ylim=(here[1] - radius, here[1] + radius))
    coloring.draw_legend(ax)
    return ax


def _checked(model: Any) -> NeuralProjection:
    if not hasattr(model, "iter_attention"):
        raise TypeError(f"model must be a NeuralProjection, not a {type(model).__name__}")
    return model
