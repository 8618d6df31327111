import copy
import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from tests.samples import blobs
from umap_ext import UMAP, load
from umap_ext.data import rows as checks
from umap_ext.parameters import Parameters
from umap_ext.pipeline.fit import fit, update
from umap_ext.pipeline.transform import transform

ROWS, LABELS = blobs(330)
X, NEW, Y = ROWS[:300], ROWS[300:], LABELS[:300]
WITHOUT_THE_ESTIMATOR = """
import sys, numpy as np, umap_ext
from umap_ext.parameters import Parameters
from umap_ext.pipeline.fit import fit, update
from umap_ext.pipeline.transform import transform
rng = np.random.default_rng(0)
y = rng.integers(3, size=900)
X = rng.standard_normal((900, 40)) + 3 * y[:, None]
parameters = Parameters(nearest_neighbor_backend="partition")
fitted = fit(X, np.where(np.arange(900) % 2, y, -1), parameters)
transform(update(fitted, X[:9] + 1, None, parameters), X[:9] + 2, parameters)
umap_ext.embed_graph(umap_ext.fuzzy_graph(*umap_ext.GeneralizedIndex(X).neighbor_graph), X)
print(sorted({"sklearn", "umap", "pynndescent", "faiss", "torch"} & set(sys.modules)))
"""


def test_the_pipeline_loads_no_heavy_library():
    result = subprocess.run([sys.executable, "-c", WITHOUT_THE_ESTIMATOR], capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr


def test_an_update_leaves_the_record_that_it_was_given_as_it_was():
    parameters = Parameters(random_state=0)
    fitted = fit(X, Y, parameters)
    positions, graph, placed = (
        fitted.positions.copy(),
        fitted.graph.copy(),
        transform(fitted, NEW, parameters),
    )
    grown = update(fitted, NEW, None, parameters)
    np.testing.assert_array_equal(grown.positions, UMAP(random_state=0).fit(X, Y).update(NEW).embedding_)
    np.testing.assert_array_equal(fitted.positions, positions)
    np.testing.assert_array_equal(transform(fitted, NEW, parameters), placed)
    assert (fitted.graph != graph).nnz == 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        fitted.seed = 1


@pytest.mark.parametrize("method", ["fit", "fit_transform", "transform", "novelty", "update"])
def test_rows_are_checked_once(method):
    model, calls = UMAP(n_epochs=5).fit(X), []

    def count(frame, event, _):
        if event == "call" and frame.f_code is checks.check_unread.__code__:
            calls.append(frame.f_back.f_code.co_name)

    sys.setprofile(count)
    try:
        getattr(model, method)(NEW)
    finally:
        sys.setprofile(None)
    assert len(calls) == 1, calls


def test_new_rows_follow_a_map_that_the_user_has_set(tmp_path):
    model = UMAP(random_state=0).fit(X)
    untouched, placed = copy.copy(model), model.transform(NEW)
    model.embedding_ = model.embedding_ + np.array([100.0, 0])
    model.save(tmp_path / "model")
    np.testing.assert_allclose(load(tmp_path / "model").transform(NEW), np.add(placed, [100, 0]), atol=0.01)
    np.testing.assert_array_equal(untouched.transform(NEW), placed)
    with pytest.raises(ValueError, match="300 rows"):
        model.embedding_ = placed


def test_an_attribute_exists_only_if_the_fit_has_that_part():
    names = {"embedding_", "embedding_list_", "graph_", "index_", "recall_", "rad_orig_", "umato_hubs_"}

    def present(model):
        return {name for name in names if hasattr(model, name)}

    model = UMAP(n_epochs=[2, 5], output_dens=True)
    assert present(model) == set()
    with pytest.raises(NotFittedError):
        model.transform(X)
    assert present(model.fit(X)) == names - {"umato_hubs_"}
    assert present(model * model) == {"embedding_", "embedding_list_", "graph_"}
    assert present(model.set_params(transform_mode="graph").fit(X)) == {"graph_", "index_", "recall_"}
    with pytest.raises(ValueError, match="graph but no map"):
        model.set_params(transform_mode="embedding").transform(NEW)


def test_a_model_whose_graph_is_dropped_to_save_room_still_transforms():
    model = UMAP(random_state=0).fit(X)
    placed, model.graph_ = model.transform(NEW), None
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).transform(NEW), placed)
