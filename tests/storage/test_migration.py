"""Pickles and joblib files that earlier releases wrote. They are never made again."""

import importlib
import pickle
import subprocess
import sys
import tarfile
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone

import umap_ext
from tests.storage import cases
from tests.storage.cases import NEW, RELATION, X, new_rows, our_modules, results

ARCHIVES = sorted(Path(__file__).parent.glob("version_*/pickles.tar.xz"))


def listed(archive):
    with tarfile.open(archive) as files:
        return [f"{archive.parent.name}/{Path(name).stem}" for name in files.getnames() if ".npz" in name]


FIXTURES = [name for archive in ARCHIVES for name in listed(archive)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    for archive in ARCHIVES:
        with tarfile.open(archive) as files:
            files.extractall(folder / archive.parent.name)
    return folder


def opened(folder, name):
    if "torch" in name:
        pytest.importorskip("torch")
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def assert_as_recorded(model, folder, name):
    found, expected = results(Path(name).name, model), np.load(folder / f"{name}.npz")
    assert set(found) == set(expected)
    for key, value in found.items():
        np.testing.assert_allclose(value, expected[key], rtol=0, atol=1e-3, err_msg=key)


@pytest.mark.parametrize("name", FIXTURES)
def test_it_opens_whole_and_pickles_again(folder, name):
    model = opened(folder, name)
    again = pickle.dumps(model)
    for each in (
        model,
        pickle.loads(again),
        *(joblib.load(folder / f"{name}.joblib", mode) for mode in (None, "r")),
    ):
        assert_as_recorded(each, folder, name)
    assert our_modules(again) == {"umap_ext"}


def can_be_saved_whole(name):
    others = "unfitted", "subclass", "/index", "/result", "/pipeline", "torch_attention", "frozen"
    return not any(word in name for word in others)


@pytest.mark.parametrize("name", [name for name in FIXTURES if can_be_saved_whole(name)])
def test_it_can_be_saved(folder, name, tmp_path):
    model = opened(folder, name)
    model.save(tmp_path / "model")
    code = {
        key: value
        for key, value in model.get_params(deep=False).items()
        if callable(value) or isinstance(value, umap_ext.Backend)
    }
    assert_as_recorded(umap_ext.load(tmp_path / "model", **code), folder, name)


@pytest.mark.parametrize("name", [name for name in FIXTURES if "/umap" in name or "/index" in name])
def test_it_can_be_updated_from_a_read_only_map(folder, name):
    if any(word in name for word in ("unfitted", "combined", "precomputed")):
        pytest.skip("it takes no rows")
    model, new = joblib.load(folder / f"{name}.joblib", "r"), new_rows(name)
    index = getattr(model, "index_", model)
    count, recall = len(index), index.recall
    index = getattr(model.update(new), "index_", model)
    assert len(index) == count + 10
    assert index.recall >= recall - 0.05
    np.testing.assert_array_equal(index.query(new, 1).indices[:, 0], count + np.arange(10))


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_aligned_maps_can_be_updated(folder, version):
    model = joblib.load(folder / version / "aligned.joblib", "r")
    before = np.array(model.embeddings_)
    model.update(X[:50], relations=RELATION)
    np.testing.assert_array_equal(model.embeddings_[:2], before)
    assert [mapper.n_neighbors for mapper in model.mappers_] == [6, 7, 8]
    assert model.dict_relations_ == [RELATION] * 2


def test_a_network_trains_further_and_keeps_its_landmarks(folder):
    model = opened(folder, "version_2/torch_landmarks")
    rounds = len(model.history_["loss"])
    assert len(model.fit(X + 0.1).history_["loss"]) > rounds  # with landmarks, fit is partial_fit
    assert len(model.remove_landmarks().fit(X).history_["loss"]) == rounds


@pytest.mark.parametrize("name", [name for name in FIXTURES if "unfitted" in name])
def test_an_unfitted_estimator_has_every_parameter(folder, name):
    model = opened(folder, name)
    assert not model.__sklearn_is_fitted__()
    assert repr(clone(model)) == repr(model) == repr(cases.CASES[Path(name).name]())
    assert vars(model).keys() <= model.get_params(deep=False).keys()


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_what_the_user_added_survives(folder, version):
    model = opened(folder, f"{version}/umap_frame_extras")
    assert (model.note, model.metadata_) == ({"by": "me"}, {"columns": ["a"]})
    assert list(model.transform(cases.FRAME[:2]).columns) == ["umap0", "umap1"]
    assert list(model.feature_names_in_) == list(cases.FRAME.columns)
    assert model.get_metadata_routing().fit.requests["ensure_all_finite"] == "finite"
    assert type(opened(folder, f"{version}/umap_subclass")) is cases.ScaledUMAP
    assert opened(folder, f"{version}/umap_labels").update(NEW, list("abcabcabca")).embedding_.shape == (
        130,
        2,
    )


@pytest.mark.parametrize(
    "opening", ["pickle.load(open(path + '.pickle', 'rb'))", "joblib.load(path + '.joblib')"]
)
def test_a_process_need_not_import_us_first(folder, opening):
    program = f"import sys, pickle, joblib; path = sys.argv[1]; print({opening}.embedding_.shape)"
    path = folder / "version_2" / "umap_some_labels"
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True) == "(120, 2)\n"


def test_the_hook_serves_no_other_name():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("umap_ext.labels.steering")
    with pytest.raises(ImportError):
        from umap_ext.estimator import STAGES  # noqa: F401
