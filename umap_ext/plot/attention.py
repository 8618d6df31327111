"""The two views of a `NeuralProjection`'s attention. Neither holds all n x n weights."""

from typing import TYPE_CHECKING, Any

import numpy as np

from umap_ext.plot.canvas import Axes, literal, own_axes, palette, pyplot
from umap_ext.plot.colors import GREY, choose_coloring
from umap_ext.plot.maps import MOST_DOTS
from umap_ext.runtime.arrays import Array

if TYPE_CHECKING:
    from umap_ext.neural.neural_projection.estimator import NeuralProjection

DECADES, BINS_IN_DECADE = 8, 10
GREY_DOT, LARGEST_DOT, RING = 6, 160, 320  # areas in square points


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
    blocks, heads, bins = (
        _checked(model).iter_attention(X, rows),
        model.attention_heads_,
        DECADES * BINS_IN_DECADE,
    )
    shape = len(heads), max(heads)
    if axes is not None and np.size(axes) != np.prod(shape):
        raise ValueError(f"There are {shape[0]} layers of up to {shape[1]} heads, but {np.size(axes)} axes")
    counts, keys = np.zeros((*shape, bins), np.int64), 1
    for layer, _, attended, weights in blocks:
        keys = attended.shape[1]
        places = (np.log10(np.maximum(weights, 10.0**-DECADES)) + DECADES) * BINS_IN_DECADE
        for head, place in enumerate(np.minimum(places.astype(np.intp), bins - 1)):
            counts[layer, head] += np.bincount(place.ravel(), minlength=bins)
    if axes is None:
        size = 2.2 * shape[1] + 1, 1.8 * shape[0] + 0.6
        axes = pyplot().subplots(*shape, figsize=size, sharex=True, sharey=True, layout="constrained")[1]
    axes, edges = np.reshape(axes, shape), np.logspace(-DECADES, 0, bins + 1)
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
    ax: Axes = None,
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
    paid, anchored = _checked(model).attention_weights(X, row, layer, head), model.attends_to_training_rows_
    if model.embedding_.shape[1] < 2:
        raise ValueError("The projection has one column, and a picture of a map needs two")
    others = (model.embedding_ if anchored else np.asarray(model.transform(X)))[:, :2]
    here = (model.attention_weights(X, row) @ others)[0] if anchored else others[row]
    if anchored and labels is not None and len(labels) != len(others):
        raise ValueError(f"labels must be those of the {len(others)} training rows, which are the ones drawn")
    coloring, weights = choose_coloring(len(others), labels, None, "viridis"), paid.toarray()[0]
    # A PAT divides a large input into groups, and n is then the size of the row's group.
    even = (1 - 1e-6) / (len(others) if anchored else paid.nnz)
    heeded = weights >= even
    shown, rest = np.flatnonzero(heeded), np.flatnonzero(~heeded)
    shown = shown[np.argsort(-weights[shown])]
    ax = own_axes(ax, (7.5, 6.5))
    grey = others[rest[:: len(rest) // MOST_DOTS + 1]]
    ax.scatter(*grey.T, s=GREY_DOT, color=GREY, linewidths=0, rasterized=len(grey) > 5000)
    colors = np.where(coloring.known[shown, None], coloring.paint(coloring.values[shown]), GREY)
    # Many attended rows get smaller dots, so that they do not hide the map.
    largest = LARGEST_DOT / max(len(shown) / 50, 1) ** 0.5
    sizes = GREY_DOT + largest * (weights[shown] - even) / (weights.max() - even)
    ax.scatter(*others[shown].T, s=sizes, c=colors, alpha=0.8, linewidths=0)
    ax.scatter(*here, s=RING, facecolors="none", edgecolors="black", linewidths=1.5)
    name = f"row {row}, layer {layer % len(model.attention_heads_)}" + (
        "" if head is None else f", head {head}"
    )
    ax.set(aspect="equal", xticks=[], yticks=[], title=name if title is None else literal(title))
    if anchored if zoom is None else zoom:
        radius = 1.5 * np.abs(others[shown] - here).max()
        radius = max(radius, 0.05 * np.ptp(others, axis=0).max()) or 1
        ax.set(xlim=(here[0] - radius, here[0] + radius), ylim=(here[1] - radius, here[1] + radius))
    coloring.explain(ax)
    return ax


def _checked(model: Any) -> NeuralProjection:
    if not hasattr(model, "iter_attention"):
        raise TypeError(f"model must be a NeuralProjection, not a {type(model).__name__}")
    return model
