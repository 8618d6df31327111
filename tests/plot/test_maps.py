import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

from umap_ext import plot
from umap_ext.plot.colors import GREY, palette

Y = np.random.default_rng(0).normal(size=(60, 2))


def legend_colors(ax):
    legend = ax.get_legend()
    return {
        t.get_text(): tuple(dot.get_color())
        for t, dot in zip(legend.texts, legend.legend_handles, strict=True)
    }


def color_at(ax, point):
    """The colour on the screen at a place on the map."""
    ax.figure.canvas.draw()
    across, up = ax.transData.transform(point).astype(int)
    return np.asarray(ax.figure.canvas.buffer_rgba())[-1 - up, across, :3] / 255


def test_dots_have_the_colors_of_the_legend():
    _, given = plt.subplots()
    assert plot.embedding([[0, 0], [1, 2], [3, 1]], ["dog", None, "cat"], ax=given, point_size=80) is given
    colors = legend_colors(given)
    assert list(colors) == ["cat", "dog", "unlabelled"] and len(set(colors.values())) == 3
    for point, name in [((0, 0), "dog"), ((1, 2), "unlabelled"), ((3, 1), "cat")]:
        np.testing.assert_allclose(color_at(given, point), colors[name], atol=0.01)


def test_a_million_rows_become_an_image_that_keeps_a_lone_row():
    random = np.random.default_rng(0)
    labels = np.sort(random.integers(3, size=10**6))
    rows = np.array([[0, 0], [9, 2], [9, 2]])[labels] + random.uniform(-1, 1, (10**6, 2))
    rows[0] = 4, 7
    ax = plot.embedding(rows, labels)
    assert not ax.collections
    np.testing.assert_allclose(color_at(ax, (0, 0)), palette(3)[0], atol=0.25)  # density fades it
    np.testing.assert_allclose(color_at(ax, (4, 4)), 1)
    image = ax.images[0].get_array()
    filled = image[image[:, :, 3] > 0]
    assert filled[-1, 3] >= 0.29 and (image[len(image) // 2 :, :, 3] > 0).sum() == 1
    # Two classes that lie on each other show equally, although one comes last.
    shares = [np.isclose(filled[:, :3], color).all(axis=1).mean() for color in palette(3)]
    assert shares == pytest.approx([0.5, 0.25, 0.25], abs=0.04)


@pytest.mark.parametrize("copies", [1, 40_000])
def test_values_span_the_color_map_and_nan_is_grey(copies):
    rows, values = np.repeat([[0, 0], [1, 2], [3, 1]], copies, 0), np.repeat([5, np.nan, 7], copies)
    ax = plot.embedding(rows, values=values, cmap="magma")
    if copies == 1:
        colors = ax.collections[0].get_facecolors()
    else:
        colors = (image := ax.images[0].get_array())[image[:, :, 3] > 0]
    expected = [GREY, plt.get_cmap("magma")(0.0)[:3], plt.get_cmap("magma")(1.0)[:3]]
    np.testing.assert_allclose(sorted(colors[:, :3].tolist()), sorted(expected), atol=1e-6)
    assert ax.figure.axes[1].get_ylim() == (5, 7)


@pytest.mark.parametrize("count", [1, 100_001])
def test_rows_on_one_point_with_one_value(count):
    ax = plot.embedding(np.ones((count, 3)), values=np.zeros(count))
    assert ax.get_xlim()[0] < 1 < ax.get_xlim()[1]


def test_text_stays_text():
    ax = plot.embedding(Y[:3], ["$\\nosuch{$", "_hidden", 4], title="$x^$")
    assert [name.replace("\\$", "$") for name in legend_colors(ax)] == ["$\\nosuch{$", "_hidden", "4"]


def test_many_classes_get_colors_but_no_legend():
    ax = plot.embedding(Y, np.arange(60))
    assert ax.get_legend() is None and len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 60
    assert plot.embedding(Y, np.full(60, -1)).get_legend().texts[0].get_text() == "unlabelled"


def test_aligned_maps_undo_a_mirror_image():
    first, second = plot.aligned_maps([Y, 3 * Y[:, ::-1] + 5], np.arange(60) % 2)
    np.testing.assert_allclose(
        first.collections[0].get_offsets(), second.collections[0].get_offsets(), atol=1e-9
    )
    assert first.get_xlim() == second.get_xlim() and first.get_legend() is None and second.get_legend()
    with pytest.raises(ValueError, match="1 maps but 2 axes"):
        plot.aligned_maps([Y], axes=[first, second])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Y": Y[:, :1]}, "one column"),
        ({"Y": Y * np.nan}, "Y contains NaN"),
        ({"labels": [1]}, "60 rows but 1 labels"),
        ({"values": [1]}, "each of 60 rows"),
        ({"values": ["a"] * 60}, "pass them as labels"),
        ({"values": [np.nan] * 60}, "no finite number"),
        ({"labels": [1] * 60, "values": [1] * 60}, "not both"),
    ],
)
def test_bad_input_leaves_no_figure(change, message):
    with pytest.raises(ValueError, match=message):
        plot.embedding(**{"Y": Y, **change})
    assert not plt.get_fignums()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        plot.embedding(Y)
