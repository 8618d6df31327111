import copy
import inspect
import pickle
import pickletools
import warnings

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from tests.samples import blobs
from umap_ext import Backend, GeneralizedIndex, KNeighborsTransformer
from umap_ext.neighbors.options import IndexOptions

X, NEW = np.split(blobs(320)[0], [300])


class Keeper(Backend):
    """Holds on to all that it is given."""

    needs_one_array = needs_dense_rows = False

    def build(self, task):
        self.task, self.parts = task, {"space": task.space, "rows": task.space.rows}
        self.metric, self.sampled = task.space.metric, len(task.sample.ids)

    def search(self, queries, k):
        assert self.task.space is self.parts["space"] and self.metric == self.task.space.metric
        assert self.parts["rows"].shape == self.task.space.rows.shape
        return self.task.space.exact(queries, k)


class Subclass(GeneralizedIndex):
    pass


def reopened(index):
    """Return a copy by way of a pickle, which must name nothing inside the package."""
    data = pickle.dumps(index)
    texts = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    assert not [text for text in texts if "umap_ext." in text]
    return pickle.loads(data)


def test_a_pickle_names_no_internal_module(backend):
    index = GeneralizedIndex(X, random_state=0, **backend)
    np.testing.assert_array_equal(reopened(index).query(NEW), index.query(NEW))


@pytest.mark.parametrize("form", ["copied", "in place", "sparse"])
def test_nor_does_that_of_a_backend_that_keeps_its_task(form, monkeypatch):
    rows = X.astype(np.float16)
    if form == "in place":
        monkeypatch.setattr("umap_ext.data.in_place.ALWAYS_COPIED", 0)
    elif form == "sparse":
        rows = sparse.random(300, X.shape[1], 0.1, "csr", rng=0)
    index = GeneralizedIndex(rows, 5, nearest_neighbor_backend=Keeper())
    expected = np.sort(cdist(NEW, rows.toarray() if form == "sparse" else rows))[:, :5]
    for other in (reopened(index), copy.deepcopy(index)):
        np.testing.assert_allclose(other.query(NEW).distances, expected, rtol=1e-4)


def test_a_subclass_comes_back_with_its_options():
    index = reopened(Subclass(X, 7, "minkowski", {"p": 1}, target_recall=0.9, n_jobs=1))
    assert (type(index), index.n_neighbors, index.target_recall, index.n_jobs) == (Subclass, 7, 0.9, 1)
    expected = np.sort(cdist(NEW, np.vstack([X, NEW]), "cityblock"))[:, :7]
    np.testing.assert_allclose(index.update(NEW).neighbor_graph.distances[300:], expected, rtol=1e-4)


def test_the_signatures_come_from_one_record():
    options = list(inspect.signature(IndexOptions).parameters)
    assert list(inspect.signature(GeneralizedIndex).parameters) == ["X", *options]
    assert KNeighborsTransformer().get_params().keys() == {"mode", *options}
    assert options[:3] == ["n_neighbors", "metric", "metric_kwds"]


def test_a_warning_points_at_the_callers_line():
    class Poor(Keeper):
        def search(self, queries, k):
            return np.tile(np.arange(k + 1), (len(queries), 1))

    with warnings.catch_warnings(record=True, action="always") as caught:
        GeneralizedIndex(blobs(600)[0], nearest_neighbor_backend=Poor(), target_recall=0.9).update(NEW)
    assert [warning.filename for warning in caught] == [__file__] * 2
