import numpy as np
import pytest
from scipy.stats import poisson

from umap_ext import UMAP
from umap_ext.upstream.distances import discrete_distances

HIERARCHY = [{"cat": 0, "lion": 1, "oak": 2}, {"cat": "beast", "lion": "beast", "oak": "tree"}]


def from_first(metric, classes, **kwds):
    codes = np.arange(len(classes))
    return discrete_distances(metric, kwds, classes, codes, 0 * codes, codes)


def test_ordinal():
    np.testing.assert_allclose(from_first("ordinal", [1.0, 2.0, 5.0]), [0, 0.5, 2])
    np.testing.assert_allclose(from_first("ordinal", [1.0, 2.0, 5.0], support_size=4), [0, 0.25, 1])


def test_count():
    sums = np.array([-poisson.logpmf(np.arange(1, top), 4).sum() for top in (1, 3, 8)])
    np.testing.assert_allclose(from_first("count", [1.0, 3.0, 8.0]), 2 * sums / sums[-1])
    np.testing.assert_allclose(from_first("count", [1.0, 3.0, 8.0], normalisation=1), sums)


@pytest.mark.parametrize("metric", ["string", "myers"])
def test_edit_distance(metric):
    words = ["kitténs", "sitténg", "kittén", ""]
    np.testing.assert_allclose(from_first(metric, words, normalisation=2, max_distance=9), [0, 1, 0.5, 3.5])


def test_hierarchy():
    found = from_first("hierarchical_categorical", ["cat", "lion", "oak"], cat_hierarchy=HIERARCHY)
    np.testing.assert_allclose(found, [0, 0.5, 1])


@pytest.mark.parametrize(("metric", "only"), [("ordinal", 2.0), ("count", 0.0), ("string", "")])
def test_one_class(metric, only):
    assert from_first(metric, [only]).tolist() == [0]


@pytest.mark.parametrize(
    ("metric", "classes", "kwds", "message"),
    [
        ("count", [-1.0, 2.0], {}, "whole numbers from 0"),
        ("count", [0.5, 2.0], {}, "whole numbers from 0"),
        ("string", [1, 2], {}, "needs strings"),
        ("ordinal", [1.0, 2.0], {"scale": 2}, "takes no scale"),
        ("ordinal", [1.0, 2.0], {"support_size": 0}, "positive number"),
        ("hierarchical_categorical", ["cat"], {}, "needs cat_hierarchy"),
        ("hierarchical_categorical", ["elm"], {"cat_hierarchy": HIERARCHY}, "no group for the label 'elm'"),
    ],
)
def test_bad_targets(metric, classes, kwds, message):
    with pytest.raises(ValueError, match=message):
        from_first(metric, classes, **kwds)


@pytest.mark.parametrize("metric", ["ordinal", "count", "string", "myers"])
def test_targets_weaken_the_edges_between_classes(metric):
    X, side = np.random.default_rng(0).normal(size=(100, 3)), np.arange(100) % 2
    y = np.array(["left", "right"])[side] if metric in ("string", "myers") else 3 * side
    X[:, 0] += 2 * side
    edges = UMAP(target_metric=metric, transform_mode="graph").fit_transform(X, y).tocoo()
    assert np.average(side[edges.row] == side[edges.col], weights=edges.data) > 0.98
