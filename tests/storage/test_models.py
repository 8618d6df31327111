import errno
import io
import os
import pickle
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from tests.samples import TreeBackend, blobs
from umap_ext import UMAP, GeneralizedIndex, load
from umap_ext.storage import archive
from umap_ext.storage.archive import read_tree, write_tree

X, LABELS = blobs(700)
WIDE = blobs(1500, 400)[0]
SPARSE = sparse.random(700, 300, 0.05, "csr", rng=0)
FRAME = pd.DataFrame(X).add_prefix("column")
KEPT_FOR_GOOD = sorted(Path(__file__).parent.glob("version_*/*.umap"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.umap"
    UMAP(nearest_neighbor_backend="partition", random_state=0).fit(X[:100]).save(path)
    return path


def assert_same_model(loaded, model, new):
    assert set(vars(loaded)) == set(vars(model))
    np.testing.assert_array_equal(loaded.embedding_, model.embedding_)
    assert (loaded.graph_ != model.graph_).nnz == 0
    np.testing.assert_array_equal(loaded.transform(new), model.transform(new))
    np.testing.assert_array_equal(loaded.novelty(new), model.novelty(new))
    np.testing.assert_array_equal(loaded.index_.neighbor_graph, model.index_.neighbor_graph)


def test_every_backend_comes_back_by_file_pickle_and_joblib(backend, tmp_path):
    model = UMAP(random_state=0, **backend).fit(X[:600], LABELS[:600].astype(str))
    model.save(tmp_path / "model")
    joblib.dump(model, tmp_path / "dump")
    code = backend if isinstance(backend.get("nearest_neighbor_backend"), TreeBackend) else {}
    copies = (
        load(tmp_path / "model", **code),
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "dump", "r"),
    )
    for loaded in copies:
        assert_same_model(loaded, model, X[600:])
    new = X[600:], LABELS[600:].astype(str)
    np.testing.assert_array_equal(copies[0].update(*new).embedding_, model.update(*new).embedding_)


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"nearest_neighbor_backend": "partition"}, WIDE),
        ({"metric": "cosine", "n_epochs": [5, 20]}, SPARSE),
        ({"metric": "jaccard"}, SPARSE),
        ({"metric": "mahalanobis", "metric_kwds": {"vinv": np.eye(20) + 0.1}}, X),
        ({"metric": "chebyshev", "random_state": np.random.default_rng(0), "unique": True}, np.round(X / 4)),
        ({"metric": "haversine", "random_state": np.random.RandomState(0)}, X[:, :2] / 20),
        ({"metric": "precomputed"}, cdist(X, X[:600])),
        ({"precomputed_knn": GeneralizedIndex(X[:600]).neighbor_graph, "init": X[:600, :2]}, X),
        ({}, FRAME),
    ],
)
def test_every_kind_of_model_comes_back(options, rows, tmp_path):
    model = UMAP(**options).set_output(transform="pandas").fit(rows[:-100])
    model.save(tmp_path / "model")
    for loaded in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_same_model(loaded, model, rows[-100:])


def test_a_combined_model_comes_back(tmp_path):
    model = UMAP().fit(X[:, :5]) * UMAP().fit(X[:, 5:])
    model.save(tmp_path / "model")
    np.testing.assert_array_equal((load(tmp_path / "model") + model).embedding_, (model + model).embedding_)


def test_a_metric_function_must_be_given_again(tmp_path):
    def gap(x, y):
        return np.abs(x - y).max()

    model = UMAP(metric=gap).fit(X[:600])
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"metric=\.\.\."):
        load(tmp_path / "model")
    assert_same_model(load(tmp_path / "model", metric=gap), model, X[600:])


@pytest.mark.parametrize("path", KEPT_FOR_GOOD, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_of_every_released_format_still_open(path):
    expected, model = np.load(path.with_suffix(".npz")), load(path)
    np.testing.assert_array_equal(model.embedding_, expected["embedding"])
    np.testing.assert_allclose(model.transform(expected["new"]), expected["placed"], atol=1e-3)


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_any_cut_or_changed_byte_is_noticed(saved, where, cut):
    content, damaged = bytearray(saved.read_bytes()), saved.with_name("damaged")
    at = int(where * len(content))
    content[at] ^= 1
    damaged.write_bytes(content[:at] if cut else content)
    with pytest.raises(ValueError, match=r"truncated or has been altered|not a umap_ext model"):
        load(damaged)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tree: tree.update(version=99), "upgrade umap_ext"),
        (lambda tree: tree.pop("index"), "whole model"),
        (lambda tree: tree.update(estimator="plot"), "does not have"),
        (lambda tree: tree["index"]["backend"]["votes"].fill(10**6), "leaves the range"),
        (lambda tree: tree["index"]["space"].update(rows=np.ones((100, 3), "f")), "belongs"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(saved, tmp_path, change, cause):
    tree = read_tree(saved)
    change(tree)
    write_tree(tree, tmp_path / "changed")
    with pytest.raises(ValueError, match=cause):
        load(tmp_path / "changed")


def test_a_pickle_inside_the_file_is_not_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    array = io.BytesIO()
    np.save(array, np.array([Marker()], object))
    with open(tmp_path / "model", "w+b") as file:
        with zipfile.ZipFile(file, "w") as members:
            members.comment = bytes(64)
            members.writestr("tree.json", '{"array": 0}')
            members.writestr("0.npy", array.getvalue())
        file.write(archive._digest(file))
    with pytest.raises(ValueError, match="allow_pickle"):
        load(tmp_path / "model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(saved, tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    path = tmp_path / "model"
    path.write_bytes(saved.read_bytes())
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        UMAP().fit(X).save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == saved.read_bytes()


def test_saving_over_a_private_file_keeps_it_private(saved, tmp_path):
    path = tmp_path / "model"
    path.touch(0o600)
    load(saved).save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_model_fitted_on_a_gpu_opens_on_the_cpu_without_torch(saved, tmp_path, monkeypatch):
    model = load(saved).set_params(device="cuda:99")
    model.metadata_ = {"columns": ["a", "b"]}
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="is absent"):
        load(tmp_path / "model", device="cuda:99")
    monkeypatch.setitem(sys.modules, "torch", None)  # importing it now fails
    loaded = load(tmp_path / "model")
    monkeypatch.undo()
    assert (loaded.device, loaded.metadata_) == ("cpu", model.metadata_)
    np.testing.assert_array_equal(loaded.transform(X[600:]), load(saved).transform(X[600:]))
