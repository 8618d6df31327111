"""Each fact in the table of metrics, against the functions of PyNNDescent and umap-learn."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from umap_ext import UMAP, GeneralizedIndex
from umap_ext.distances import table
from umap_ext.distances.compiled import metric_function
from umap_ext.distances.reductions import Reduction
from umap_ext.distances.table import METRICS, Metric, MetricInfo, metric_info, resolve_metric

RNG = np.random.default_rng(0)
ONE, OTHER = RNG.random((2, 6), np.float32)


def having(fact):
    return [name for name, info in METRICS.items() if getattr(info, fact) != getattr(MetricInfo(), fact)]


def distance(name, one, other):
    function, arguments = metric_function(Metric(name, {}), len(one))
    return function(one, other, *arguments)


def test_no_name_stands_for_two_metrics():
    names = [(alias, name) for name, info in METRICS.items() for alias in (name, *info.aliases)]
    assert [resolve_metric(alias, {"p": 3}).name for alias, _ in names] == [name for _, name in names]
    assert metric_info("hamming") == metric_info(distance) == MetricInfo()


@pytest.mark.parametrize("name", having("scale_free"))
def test_scale_free(name):
    assert distance(name, 8 * ONE, OTHER) == pytest.approx(distance(name, ONE, OTHER), abs=1e-5)


@pytest.mark.parametrize("name", having("shift_free"))
def test_shift_free(name):
    assert distance(name, ONE + 2, OTHER + 2) == pytest.approx(distance(name, ONE, OTHER), abs=1e-5)


@pytest.mark.parametrize("name", having("largest"))
def test_rows_with_nothing_in_common_are_at_the_largest_distance(name):
    rows = np.array([[1, -1], [-1, 1]]) if METRICS[name].largest == 2 else np.eye(2)
    found = GeneralizedIndex(rows, 2, name).neighbor_graph.distances[0, 1]
    assert found == pytest.approx(METRICS[name].largest)


def test_one_row_adds_a_metric(monkeypatch):
    info = MetricInfo(reduction=Reduction(np.sqrt, np.log1p), sparse_kernel="euclidean")
    monkeypatch.setitem(table.METRICS, "log_euclidean", info)
    X = sparse.random(120, 60, 0.1, "csr", rng=0)
    expected = np.sort(cdist(*[np.log1p(X.toarray())] * 2))[:, :5]
    for rows in (X, X.toarray()):
        model = UMAP(5, metric="log_euclidean", n_epochs=0).fit(rows)
        np.testing.assert_allclose(model.index_.neighbor_graph.distances, expected, atol=1e-5)
