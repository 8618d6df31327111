"""What this release pickles and saves."""

import copy
import pickle

import cloudpickle
import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tests.storage import cases
from tests.storage.cases import CASES, FRAME, NEW, RELATION, X, largest_gap, our_modules, results
from umap_ext import UMAP, AlignedUMAP, KNeighborsTransformer, load
from umap_ext.storage.archive import read_tree, write_tree

# PyNNDescent is slow to compile, and the others need a release before this one.
NAMES = [name for name in CASES if "pynndescent" not in name and "in_place" not in name]
ESTIMATORS = ["umap_labels", "aligned", "neighbors", "torch_mlp", "torch_anchored"]
COPIERS = {
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "protocol 0": lambda model: pickle.loads(pickle.dumps(model, 0)),
    "cloudpickle": lambda model: pickle.loads(cloudpickle.dumps(model)),
    "deepcopy": copy.deepcopy,
    "copy": copy.copy,
}
every_copier = pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)


def made(name):
    if name.startswith("torch"):
        pytest.importorskip("torch")
    return CASES[name]()


def assert_same(name, copied, model):
    assert type(copied) is type(model)
    found = results(name, copied)
    for key, expected in results(name, model).items():
        np.testing.assert_allclose(found[key], expected, rtol=0, atol=1e-5 * ("device" in name))


@pytest.mark.parametrize("name", NAMES)
def test_a_pickle_names_no_inner_module(name):
    model = made(name)
    results(name, model)  # so that all that is computed lazily is there
    pickled = pickle.dumps(model)
    assert our_modules(pickled) == {"umap_ext"}
    assert_same(name, pickle.loads(pickled), model)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_what_the_user_added_survives_every_kind_of_copy(name):
    model = made(name)
    model.note, model.metadata_, model.itself = {"by": "me"}, {"columns": ["a"]}, [model]
    for way, copier in COPIERS.items():
        copied = copier(model)
        assert_same(name, copied, model)
        assert (copied.note, copied.metadata_) == ({"by": "me"}, {"columns": ["a"]})
        assert copied.itself[0] is (model if way == "copy" else copied)
        assert copied.get_params().keys() == model.get_params().keys()
    assert repr(clone(model)) == repr(model)
    assert not clone(model).__sklearn_is_fitted__()


@every_copier
@pytest.mark.parametrize("fitted", [False, True])
def test_set_output_and_metadata_requests_survive(copier, fitted):
    model = copier(cases.with_extras(UMAP(8).fit(FRAME) if fitted else UMAP(8)))
    with sklearn.config_context(enable_metadata_routing=True):
        assert model.get_metadata_routing().fit.requests["ensure_all_finite"] == "finite"
    assert list((model if fitted else model.fit(FRAME)).transform(FRAME[:2]).columns) == ["umap0", "umap1"]


@pytest.mark.parametrize("copier", [COPIERS["cloudpickle"], copy.deepcopy, copy.copy])
def test_a_subclass_with_parameters_of_its_own_survives(copier, tmp_path):
    class Narrow(UMAP):
        def __init__(self, factor=2.0):
            super().__init__(8, metric="cosine", random_state=0)
            self.factor = factor

    model = Narrow(3.0).fit(X)
    copied = copier(model)
    assert (copied.get_params(), copied.metric) == ({"factor": 3.0}, "cosine")
    assert_same("umap", copied, model)
    with pytest.raises(TypeError, match="would load as a plain UMAP"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize("name", ["umap", "aligned"])
def test_a_copy_is_updated_alone(name):
    model = made(name)
    before = results(name, model)
    copy.copy(model).update(X[:50] + 1, **{"relations": RELATION} if name == "aligned" else {})
    np.testing.assert_equal(results(name, model), before)


def test_a_subclass_that_does_not_keep_its_arguments_is_copied():
    class Narrow(UMAP):
        def __init__(self, k=5):
            super().__init__(n_neighbors=k)

    assert copy.deepcopy(Narrow(7)).n_neighbors == 7


@every_copier
def test_a_type_among_the_parameters_survives(copier):
    assert copier(UMAP(metric_kwds={"dtype": np.float32})).metric_kwds == {"dtype": np.float32}


class OwnBits(np.random.PCG64):
    pass


@pytest.mark.parametrize("bits", [np.random.Philox, OwnBits])
def test_a_generator_goes_on_where_it_was(bits):
    model = UMAP(8, random_state=np.random.Generator(bits(0))).fit(X)
    assert pickle.loads(pickle.dumps(model)).random_state.random() == model.random_state.random()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_newer_format_is_refused(name, tmp_path):
    model = made(name)
    make, arguments, state = model.__reduce_ex__(5)
    state["umap_ext"].update(version=99, written_by="9.0")
    with pytest.raises(ValueError, match=r"pickle is in format 99, from umap_ext 9\.0.*upgrade"):
        make(*arguments).__setstate__(state)
    model.save(path := tmp_path / "model")
    write_tree(read_tree(path) | {"version": 99}, path)
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        load(path)


def test_a_pickle_of_a_newer_class_is_refused():
    with pytest.raises(ValueError, match=r"'Newer'.*upgrade"):
        pickle.loads(pickle.dumps(UMAP(), 0).replace(b"VUMAP", b"VNewer"))


@pytest.mark.parametrize("kind", [UMAP, AlignedUMAP, KNeighborsTransformer])
def test_only_a_fitted_estimator_is_saved(kind, tmp_path):
    with pytest.raises(NotFittedError):
        kind().save(tmp_path / "model")


def test_a_transformer_is_saved_with_its_columns_and_without_its_code(tmp_path):
    model = KNeighborsTransformer(4, metric=largest_gap).fit(FRAME[:120])
    model.save(path := tmp_path / "model")
    with pytest.raises(ValueError, match=r"metric=\.\.\."):
        load(path)
    assert_same("neighbors_frame", loaded := load(path, metric=largest_gap), model)
    with pytest.raises(ValueError, match="feature names should match"):
        loaded.transform(FRAME.add_prefix("other"))


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"n_neighbors": [6, 7, 8], "min_dist": np.array([0.1, 0.2, 0.3])}, []),
        ({"metric": largest_gap}, ["metric"]),
        ({"metric": ["cosine", largest_gap, "l1"]}, ["metric"]),
    ],
)
def test_aligned_maps_are_saved_and_then_updated(options, code, tmp_path):
    model = cases.aligned(**options)
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", **{name: options[name] for name in code})
    for each in model, loaded:
        each.update(X[:50], relations={})
    assert_same("aligned", loaded, model)
    assert loaded.dict_relations_ == [RELATION, {}]
    assert [each.get_params() for each in loaded.mappers_] == [each.get_params() for each in model.mappers_]


def test_code_that_one_slice_has_is_asked_for_by_its_number(tmp_path):
    model = cases.aligned().update(X[:50], relations={}, metric=largest_gap)
    model.save(path := tmp_path / "model")
    with pytest.raises(ValueError, match=r"with metric_2=\.\.\.$"):
        load(path)
    load(path, metric_2=largest_gap).save(path)
    loaded = load(path, metric_2=largest_gap)
    assert (loaded.metric, loaded.mappers_[2].metric) == ("euclidean", largest_gap)
    np.testing.assert_array_equal(loaded.mappers_[2].transform(NEW), model.mappers_[2].transform(NEW))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tree: tree["relations"][0].fill(50), "50 and 50 rows"),
        (lambda tree: tree["embeddings"].__setitem__(0, np.ones((3, 2))), "belongs"),
    ],
)
def test_inconsistent_aligned_maps_are_refused(change, cause, tmp_path):
    cases.aligned().save(path := tmp_path / "model")
    change(tree := read_tree(path))
    write_tree(tree, path)
    with pytest.raises(ValueError, match=cause):
        load(path)
