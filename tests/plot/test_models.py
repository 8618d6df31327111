import ast
import importlib.metadata
import inspect
import webbrowser
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from umap_ext import UMAP, plot
from umap_ext.plot.colors import GREY
from umap_ext.plot.themes import GRADIENTS, THEMES

X = np.random.default_rng(0).normal(size=(120, 6)).astype(np.float32) * [9, 6, 4, 2, 1, 1]
LINE = SimpleNamespace(embedding_=np.c_[np.arange(4.0), np.arange(4.0)])
COLORS = ["#ff000080", "lime", "b"]
KEY = {11: "k", 10: "b", 2: "lime", -1: "#ff000080"}


@pytest.fixture(scope="module")
def model():
    return UMAP(n_neighbors=10, metric="cosine", random_state=0).fit(X)


def dot_colors(ax):
    """From left to right."""
    ax.figure.canvas.draw()
    dots = ax.collections[0]
    return np.broadcast_to(dots.get_facecolors(), (len(dots.get_offsets()), 4))[
        np.argsort(dots.get_offsets()[:, 0])
    ]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def pixel(ax, x, y):
    """The darkest value of each channel that is drawn near a place on the map."""
    ax.figure.canvas.draw()
    column, row = ax.transData.transform((x, y)).astype(int)
    drawn = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    return drawn[row - 2 : row + 3, column - 2 : column + 3, :3].min(axis=(0, 1)) / 255


def graph_of(positions, heads, tails, weights):
    edges = sparse.csr_matrix((weights, (heads, tails)), (len(positions),) * 2)
    return SimpleNamespace(embedding_=np.array(positions, float), graph_=edges + edges.T)


def nearest(rows, k, metric="euclidean"):
    return np.argsort(cdist(rows, rows, metric))[:, :k]


@pytest.mark.parametrize("key", [KEY, pd.Series(KEY), COLORS, pd.Series(COLORS)])
@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical])
def test_a_color_key_follows_the_sorted_labels_and_noise_is_one_of_them(key, kind):
    ax = plot.points(LINE, labels=kind([10, -1, 2, 10]), color_key=key)
    assert np.allclose(dot_colors(ax), [to_rgba(color) for color in ("b", "#ff000080", "lime", "b")])
    assert legend(ax) == ["-1", "2", "10"]


def test_labels_stay_text_and_missing_ones_are_grey():
    ax = plot.points(LINE, labels=["_b", None, r"$\bad{$", np.nan], color_key_cmap="gray")
    assert legend(ax) == [r"\$\bad{\$", "_b"]
    assert np.allclose(dot_colors(ax)[:, :3], [(1, 1, 1), GREY, (0, 0, 0), GREY])


@pytest.mark.parametrize(
    "labels",
    [
        *(pd.Series([2, None, 1, 2], list("dcba"), dtype) for dtype in ("Int64", "category")),
        np.ma.masked_equal([2, 7, 1, 2], 7),
    ],
)
def test_whole_labels_stay_whole_beside_a_missing_one(labels):
    ax = plot.points(LINE, labels=labels, color_key=["k", "w"])
    assert legend(ax) == ["1", "2"]
    assert np.allclose(dot_colors(ax)[:, :3], [(1, 1, 1), GREY, (0, 0, 0), (1, 1, 1)])


def test_values_span_the_subset_and_serve_a_colour_bar():
    ax = plot.points(LINE, values=[1, 900, np.nan, 3], subset_points=[True, False, True, True], cmap="gray")
    assert np.allclose(dot_colors(ax)[:, :3], [(0, 0, 0), GREY, (1, 1, 1)])
    assert plt.colorbar(ax.collections[0]).ax.get_ylim() == (1, 3)


def test_other_points_on_given_axes(model):
    given = plt.subplots()[1]
    ax = plot.points(model, [[5, 6], [np.nan, 0]], ["a", "b"], ax=given, alpha=0.25, show_legend=False)
    assert ax is given and ax.get_legend() is None
    assert ax.collections[0].get_offsets().tolist() == [[5, 6]] and dot_colors(ax)[0, 3] == 0.25
    assert ax.texts[0].get_text() == "UMAP: metric=cosine, n_neighbors=10, min_dist=0.1"
    assert not len(plot.points(LINE, values=range(4), subset_points=[False] * 4).collections[0].get_offsets())


@pytest.mark.parametrize("theme", THEMES)
def test_themes(model, theme):
    ax = plot.connectivity(model, show_points=True, theme=theme, background="red", width=300, height=200)
    light = theme in ("blue", "red", "green")
    assert ax.get_facecolor() == to_rgba("white" if light else "black")
    assert ax.texts[0].get_color() == ("black" if light else "white")
    assert ax.figure.canvas.get_width_height() == (300, 200)


@pytest.mark.parametrize("name", GRADIENTS)
def test_added_colour_maps_brighten_and_are_not_registered(name):
    colors = dot_colors(plot.points(LINE, values=range(4), cmap=name))
    assert (np.diff(colors[:, :3] @ [0.2, 0.7, 0.1]) > 0).all()
    assert np.allclose(
        dot_colors(plot.points(LINE, values=range(4), cmap=f"{name}_r"))[::-1], colors, atol=0.02
    )
    assert name not in matplotlib.colormaps


def test_many_rows_become_an_image_of_density_or_labels():
    Y = np.random.default_rng(0).random((120_000, 2))
    Y[20_000:, 0] += 2
    many = SimpleNamespace(embedding_=np.vstack([Y, [np.nan, np.nan]]))
    ax = plot.points(many, cmap="gray_r")
    assert not ax.collections and pixel(ax, 2.5, 0.5)[0] < pixel(ax, 0.5, 0.5)[0] - 0.2
    ax = plot.points(many, labels=many.embedding_[:, 0] > 2, color_key={False: "r", True: "b"}, alpha=0.5)
    assert np.allclose(pixel(ax, 2.5, 0.5), (0.5, 0.5, 1), atol=0.1)


def test_edges_join_their_rows_and_heavier_ones_are_darker():
    corners = [[0, 0], [4, 0], [0, 1], [4, 1], [np.nan, np.nan]]
    ax = plot.connectivity(graph_of(corners, [0, 2, 0], [1, 3, 4], [1, 0.1, 1]), width=200, height=300)
    assert pixel(ax, 2, 0)[0] < pixel(ax, 2, 1)[0] < pixel(ax, 2, 0.5)[0] == pixel(ax, 0, 0.5)[0] == 1


@pytest.mark.parametrize("most", [1000, 15])
def test_bundling_gathers_parallel_edges_and_keeps_their_ends(most, monkeypatch):
    monkeypatch.setattr("umap_ext.plot.edges.MAX_BUNDLED_EDGES", most)
    ends = [[x, y] for x in (0, 1) for y in np.linspace(0.47, 0.53, 20)] + [[0, 0], [1, 1]]
    parallel = graph_of(ends, np.arange(20), np.arange(20, 40), np.ones(20))

    def spread(bundling, column):
        return np.ptp(
            np.flatnonzero(plot.connectivity(parallel, bundling).images[0].get_array()[:, column, 3])
        )

    assert spread("hammer", 400) < spread(None, 400) / 4 and spread("hammer", 37) > spread(None, 37) / 2


@pytest.mark.parametrize("k", [1, 5, 25])
def test_neighborhood_is_the_jaccard_index_under_the_models_metric(model, k):
    pairs = zip(nearest(X, k, "cosine"), nearest(model.embedding_, k), strict=True)
    expected = [len({*a} & {*b}) / len({*a, *b}) for a, b in pairs]
    ax, found = plot.diagnostic(model, "neighborhood", k, return_diagnostics=True)
    assert np.allclose(found, expected) and len(ax.figure.axes) == 2
    plt.tight_layout()  # it fails on a constrained figure with a colour bar


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix])
def test_diagnostics_of_dense_and_sparse_rows(kind):
    rows = np.where(abs(X) > 1, X, 0)
    plain = SimpleNamespace(embedding_=X[:, :2], _raw_data=kind(rows), n_neighbors=8)
    found = plot.diagnostic(
        plain, "all", local_variance_threshold=0.9, return_diagnostics=True, plot_result=False
    )
    assert list(found) == ["pca", "ica", "vq", "local_dim", "neighborhood"] and not plt.get_fignums()
    shares = [PCA().fit(rows[ids]).explained_variance_ratio_.cumsum() for ids in nearest(rows, 8)]
    assert found["local_dim"].tolist() == [(each <= 0.9).sum() for each in shares]
    scores = np.linalg.svd(rows - rows.mean(axis=0))[0][:, :3]
    assert np.allclose(abs(np.corrcoef(found["pca"].T, scores.T)[:3, 3:]), np.eye(3), atol=1e-3)
    assert np.allclose(np.corrcoef(found["ica"].T), np.eye(3), atol=1e-3)
    assert np.allclose(dot_colors(plot.diagnostic(plain, "vq"))[:, :3], found["vq"][np.argsort(X[:, 0])])


def test_vq_is_darkest_in_the_channel_of_a_rows_own_cluster():
    groups = np.arange(120) % 3
    plain = SimpleNamespace(embedding_=X[:, :2], _raw_data=X + 1000 * np.eye(3, 6)[groups])
    colors = plot.diagnostic(plain, "vq", return_diagnostics=True, plot_result=False)
    assert (
        np.allclose(np.sort(colors), [0, 1, 1], atol=0.05)
        and len({*zip(colors.argmin(1), groups, strict=True)}) == 3
    )


def test_copies_under_unique_and_rows_of_two_columns():
    rows = np.vstack([X[:1].repeat(20, axis=0), X])[:, :2]
    for unique in (True, False):
        model = UMAP(unique=unique, random_state=0).fit(rows)
        ax, found = plot.diagnostic(model, "all", return_diagnostics=True)
        assert len(ax.figure.axes) == 7
        assert all(len(each) == 140 and np.isfinite(each).all() for each in found.values())
        assert (found["local_dim"][:21] == -1).all() and (found["pca"][:21] == found["pca"][0]).all()
        assert pixel(plot.connectivity(model), *model.embedding_[-1])[0] < 1


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (plot.points, {"umap_object": UMAP()}, "no embedding_"),
        (plot.points, {"points": X}, "2D embedding"),
        (plot.points, {"theme": "pink"}, "theme must be one of"),
        (plot.points, {"labels": [1, 2]}, "each of 4 rows"),
        (plot.points, {"labels": range(4), "values": range(4)}, "not both"),
        (plot.points, {"labels": list("abab"), "color_key": {"a": "r"}}, "these labels: b"),
        (plot.points, {"labels": list("abab"), "color_key": ["r"]}, "1 colours for 2 labels"),
        (plot.points, {"subset_points": [0, 1, 2, 3]}, "True or False"),
        (plot.points, {"labels": list("abab"), "color_key": "Spectral"}, "color_key_cmap"),
        (plot.points, {"labels": list("abab"), "color_key": plt.get_cmap("tab10")}, "color_key_cmap"),
        (plot.points, {"alpha": 2}, "alpha"),
        (plot.points, {"width": 0}, "width"),
        (plot.points, {"background": "nocolour"}, "nocolour"),
        (plot.connectivity, {}, "no graph_"),
        (plot.connectivity, {"edge_bundling": "nail"}, "edge_bundling"),
        (plot.diagnostic, {}, "_raw_data"),
        (plot.diagnostic, {"diagnostic_type": "svd"}, "diagnostic_type"),
        (plot.diagnostic, {"diagnostic_type": "neighborhood"}, "more than the 4 rows"),
    ],
)
def test_bad_input_is_named(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(**{"umap_object": LINE} | options)


def test_show(monkeypatch, tmp_path):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append("figure"))
    monkeypatch.setattr(webbrowser, "open", shown.append)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    plot.show(plot.points(LINE))
    plot.show(page := plot.interactive(LINE.embedding_))
    assert shown[0] == "figure" and Path.from_uri(shown[1]).read_text("utf-8") == page.to_html()
    plot.show(plot.aligned_maps([LINE.embedding_] * 2))
    assert shown[2] == "figure"
    with pytest.raises(ValueError, match="not a str"):
        plot.show("map")


def test_signatures_are_those_of_umap_plot():
    """Its source is parsed, since it cannot be imported without datashader."""
    source = importlib.metadata.distribution("umap-learn").locate_file("umap/plot.py").read_text("utf-8")
    theirs = {node.name: node.args for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
    for function in (plot.points, plot.connectivity, plot.diagnostic, plot.show):
        expected = theirs[function.__name__]
        assert list(inspect.signature(function).parameters) == [each.arg for each in expected.args]
        assert list(function.__defaults__ or ()) == [ast.literal_eval(each) for each in expected.defaults]
