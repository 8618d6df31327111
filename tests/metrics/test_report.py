import dataclasses

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from umap_ext import UMAP, metrics
from umap_ext.metrics import report as report_module

X, LABELS = (part[np.arange(220) % 200] for part in make_blobs(200, 20, random_state=0))
LABEL_SCORES = ["neighborhood_hit", "distance_consistency"]


def fit(rows=X, **options):
    return UMAP(random_state=0, n_epochs=30, **options).fit(rows)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (X, {"metric": "euclidean", "unique": True}),
        (sparse.random(220, 900, 0.1, rng=0), {"metric": "cosine"}),
    ],
)
def test_scores_use_the_fitted_rows_and_metric(rows, options):
    model = fit(rows, **options)
    report = model.report(LABELS)
    assert report.scores == metrics.projection_scores(
        rows, model.embedding_, LABELS, metric=options["metric"]
    )
    assert (report.n_rows, report.index, report.recall, report.times) == (220, "exact", 1, model.times)
    for shown in (str(report), report._repr_html_()):
        assert f"{report.scores['continuity']:.4f}" in shown and "layout" in shown and "every row" in shown


def test_large_data_is_sampled(monkeypatch):
    monkeypatch.setattr(report_module, "AFFORDABLE", 1)
    report = fit().report()
    assert len(report.scores.rows) == 200 and "+/-" in str(report) and "Pass labels" in str(report)


def test_models_that_hold_no_rows_get_the_label_scores():
    for model, note in [(fit() * fit(), "combined"), (fit(cdist(X, X), metric="precomputed"), "precomputed")]:
        assert list(model.report(LABELS).scores) == LABEL_SCORES
        assert note in str(model.report()) and note in model.report()._repr_html_()


def test_models_with_nothing_to_score():
    assert "no map" in str(fit(transform_mode="graph").report(LABELS))
    assert "too few rows" in str(fit(X[:2], n_neighbors=2).report())
    assert "use 2 neighbours" in str(fit(X[:5], n_neighbors=2).report())
    with pytest.raises(NotFittedError):
        UMAP().report()


def test_names_stay_text_in_html():
    page = dataclasses.replace(fit().report(), index="<b>mine</b>", metric="<lambda>")._repr_html_()
    assert "&lt;b&gt;mine" in page and "&lt;lambda&gt;" in page and "<b>" not in page
