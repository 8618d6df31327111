import dataclasses

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from umap_ext import UMAP, load, metrics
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


@pytest.mark.filterwarnings("ignore:y has no effect")
def test_scores_on_labels_that_shaped_the_map_say_so(tmp_path):
    def guided(y, **options):
        return UMAP(random_state=0, n_epochs=30, **options).fit(X, y)

    shown = np.arange(220) % 2 == 0
    half = guided(np.where(shown, LABELS, -1))
    (fit() * half).save(tmp_path / "model")
    for model, seen in [
        (guided(LABELS), 220),
        (guided(LABELS, target_metric="l2"), 220),
        (half, 110),
        (load(tmp_path / "model") + fit(), 110),
    ]:
        report = model.report(LABELS)
        assert all(
            f"shaped this map, for {seen} of the 220" in text for text in (str(report), report._repr_html_())
        )
    assert "shaped" not in str(half.report(np.where(shown, -1, LABELS)))
    for model in fit(), fit() * fit(), guided(LABELS, target_weight=0), guided(np.arange(220) % 4):
        assert "shaped" not in str(model.report(LABELS))
