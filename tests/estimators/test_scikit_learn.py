import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.samples import blobs
from umap_ext import UMAP

COLUMNS = list("abcde")


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([UMAP(n_epochs=20), UMAP(5, metric="precomputed", n_epochs=20)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_pipeline_in_a_parallel_grid_search(digits):
    pipeline = make_pipeline(UMAP(random_state=0), KNeighborsClassifier())
    search = GridSearchCV(pipeline, {"umap__n_neighbors": [10, 20]}, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(*digits).best_score_ > 0.88


@pytest.mark.parametrize(
    ("output", "frame"),
    [
        ("pandas", lambda X: pd.DataFrame(X, columns=COLUMNS)),
        ("polars", lambda X: pl.DataFrame(X, schema=COLUMNS)),
    ],
)
def test_frames_in_and_out(output, frame):
    X = blobs(200, 5)[0]
    model = UMAP(random_state=0).set_output(transform=output)
    positions = model.fit_transform(frame(X))
    assert type(positions) is type(frame(X))
    assert list(positions.columns) == ["umap0", "umap1"]
    np.testing.assert_array_equal(positions.to_numpy(), UMAP(random_state=0).fit_transform(X))
    for method in (model.transform, model.update, model.novelty):
        with pytest.raises(ValueError, match="same order"):
            method(frame(X)[COLUMNS[::-1]])
