import numpy as np
import pandas as pd
import pytest

from tests.study.samples import RESULTS
from umap_ext import plot


def test_the_frontier_leaves_out_a_setting_that_is_beaten():
    ax = plot.recall_vs_time(RESULTS, stage="total")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[1, 0.7], [2, 0.92], [4, 0.98], [10, 1]])
    assert sum(len(points.get_offsets()) for points in ax.collections) == 5
    assert [text.get_text() for text in ax.get_legend().texts] == [
        "frontier",
        "HNSW",
        "IVF",
        "exact",
        "pynndescent",
    ]


def test_procrustes_stands_beside_its_baseline():
    ax = plot.procrustes_vs_recall(RESULTS)
    np.testing.assert_allclose(ax.patches[0].get_bbox().intervaly, [0.1, 0.3])
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [[0.92, 0.18], [0.7, 0.4]])


def test_recall_histogram():
    ax = plot.recall_histogram({"$\\bad{$": [0, 0.3, 0.7, 0.9, 1]})
    assert [bar.get_height() for bar in ax.patches] == [0.2, 0, 0, 0.2, 0, 0, 0, 0.2, 0, 0.4]
    assert len(plot.recall_histogram(RESULTS).containers) == 5
    assert plot.recall_histogram(pd.Series([1.0])).patches[-1].get_height() == 1


def test_stage_times_add_up():
    ax = plot.stage_times(RESULTS)
    assert [bar.get_x() + bar.get_width() for bar in ax.containers[-1]] == [1, 2, 3, 4, 10]
    assert ax.get_yticklabels()[0].get_text() == "HNSW4"
    assert len(plot.stage_times({"$\\bad{$": RESULTS.iloc[0].to_dict()}).patches) == 4


@pytest.mark.parametrize(
    ("draw", "given", "message"),
    [
        (plot.recall_vs_time, pd.concat([RESULTS, RESULTS.assign(n_neighbors=75)]), "one n_neighbors"),
        (plot.procrustes_vs_recall, RESULTS.tail(1), "no setting that worked"),
        (plot.recall_histogram, [50], "from 0 to 1"),
        (plot.stage_times, {"total": 1}, "seconds for neighbors"),
    ],
)
def test_bad_input(draw, given, message):
    with pytest.raises(ValueError, match=message):
        draw(given)
