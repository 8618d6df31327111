import copy
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.manifold import trustworthiness

from umap_ext import UMAP, AlignedUMAP

SHARED = {row + 50: row for row in range(100)}


@pytest.fixture(scope="module")
def slices(digits):
    return [digits[0][start : start + 150] for start in (0, 50, 100)]


@pytest.fixture(scope="module")
def model(slices):
    return AlignedUMAP(random_state=0).fit(slices, relations=[SHARED, SHARED])


def drift(before, after):
    """How far shared rows move, in radii of the map."""
    return np.linalg.norm(before[50:] - after[:100], axis=1).mean() / np.linalg.norm(before.std(axis=0))


def two_maps(slices, y=None, **params):
    return AlignedUMAP(random_state=0, **params).fit_transform(slices[:2], y, relations=[SHARED])


def test_parameters_are_umap_learns_in_its_order():
    import umap

    theirs, ours = (
        [(p.name, p.default) for p in inspect.signature(kind).parameters.values()]
        for kind in (umap.AlignedUMAP, AlignedUMAP)
    )
    assert ours[: len(theirs)] == theirs


def test_maps_are_good_and_aligned(model, slices):
    assert min(map(trustworthiness, slices, model.embeddings_, strict=True)) > 0.96
    assert max(map(drift, model.embeddings_, model.embeddings_[1:], strict=False)) < 0.15
    assert [type(mapper) for mapper in model.mappers_] == [UMAP] * model.n_models_


def test_regularisation_pulls_related_rows_together(slices):
    loose, usual, tight = (drift(*two_maps(slices, alignment_regularisation=pull)) for pull in (0, 0.01, 0.3))
    assert tight < usual / 2 < loose / 4


def test_window_reaches_past_an_unlike_slice(slices):
    X, same = slices[0], {row: row for row in range(150)}
    noise = np.random.default_rng(0).normal(size=X.shape)

    def gap(window):
        model = AlignedUMAP(alignment_window_size=window, alignment_regularisation=0.1, random_state=0)
        first, _, last = model.fit_transform([X, noise, X], relations=[same, same])
        return np.linalg.norm(first - last, axis=1).mean()

    assert gap(2) < gap(1) / 2


@pytest.mark.parametrize(
    "params",
    [
        {"n_components": 5},
        {"n_components": 20},
        {"n_epochs": [30, 300]},
        {"min_dist": [0.0, 0.5]},
        {"spread": 100.0, "min_dist": 10.0},
        {"alignment_regularisation": 1e4},
    ],
    ids=str,
)
def test_maps_stay_good_and_aligned(slices, params):
    maps = two_maps(slices, **params)
    assert min(map(trustworthiness, slices[:2], maps, strict=True)) > 0.96
    assert drift(*maps) < 0.2


def test_a_cluster_splits_while_the_others_stay():
    rng, kinds = np.random.default_rng(0), np.arange(400) % 4
    before = rng.normal(size=(400, 10)) + 20 * np.eye(10)[np.minimum(kinds, 2)]
    after = before + 20 * np.outer(kinds == 3, np.eye(10)[3])
    same = {row: row for row in range(400)}
    first, second = AlignedUMAP(random_state=0).fit_transform([before, after], relations=[same])
    mixed, parted = (np.mean(kinds == kinds[KDTree(each).query(each, 10)[1]].T) for each in (first, second))
    assert mixed < 0.85 and parted > 0.99
    assert np.linalg.norm(first - second, axis=1)[kinds < 2].mean() < 0.1 * np.linalg.norm(first.std(axis=0))


def test_any_number_of_threads_gives_the_same_maps(digits):
    X, shared = digits[0], {row + 300: row for row in range(1100)}
    one, three = (
        AlignedUMAP(n_epochs=30, n_jobs=jobs, random_state=0).fit_transform(
            [X[:1400], X[300:1700]], relations=[shared]
        )
        for jobs in (1, 3)
    )
    np.testing.assert_array_equal(one, three)


def test_umap_learn_is_not_imported():
    script = (
        "import sys, numpy, umap_ext; X = numpy.random.default_rng(0).random((40, 3));"
        "umap_ext.AlignedUMAP().fit([X, X], relations=[{0: 0}]).update(X, relations={1: 1});"
        "print('umap' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_clone_and_pickle(model, slices):
    again = clone(model).set_params(n_jobs=1).fit(slices, relations=[SHARED, SHARED])
    np.testing.assert_array_equal(again.embeddings_, model.embeddings_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).embeddings_, model.embeddings_)


def test_update_adds_a_slice_and_moves_no_other(model, digits):
    grown, X = copy.deepcopy(model), digits[0][150:300]
    assert grown.update(X, relations=SHARED, n_neighbors=10) is grown
    np.testing.assert_array_equal(grown.embeddings_[:3], model.embeddings_)
    assert drift(*grown.embeddings_[2:]) < 0.15
    assert trustworthiness(X, grown.embeddings_[3]) > 0.96
    assert (grown.n_models_, len(grown.dict_relations_), grown.mappers_[3].n_neighbors) == (4, 3, 10)
    assert grown.get_params() == model.get_params()


def test_each_slice_has_its_own_parameters(slices):
    model = AlignedUMAP(n_neighbors=[10, 20], min_dist=(0.0, 0.9), random_state=0)
    tight, loose = model.fit_transform(slices[:2], relations=[SHARED])
    gaps = [np.median(KDTree(positions).query(positions, 2)[0][:, 1]) for positions in (tight, loose)]
    assert gaps[1] > 2 * gaps[0]
    assert [mapper.index_.n_neighbors for mapper in model.mappers_] == [10, 20]
    with pytest.raises(ValueError, match="none for slice 2"):
        model.update(slices[2], relations=SHARED)
    assert model.n_models_ == 2


def test_index_options(slices):
    model = AlignedUMAP(faiss_index_factory_str=[None, "HNSW16"]).fit(slices[:2], relations=[SHARED])
    assert model.mappers_[0].index_.backend.name == "exact"
    assert "faiss" in model.mappers_[1].index_.backend.name.lower()


def test_targets_part_the_classes(slices):
    side = np.arange(150) % 2
    positions = two_maps(slices, [side, side], target_weight=0.9)[1]
    assert np.mean(side[KDTree(positions).query(positions, 2)[1][:, 1]] == side) > 0.95


@pytest.mark.parametrize("unique", [False, True])
def test_repeated_rows(slices, unique):
    doubled = [np.repeat(rows, 2, axis=0) for rows in slices[:2]]
    relation = {2 * before + 1: 2 * after + 1 for before, after in SHARED.items()}
    found = AlignedUMAP(random_state=0, unique=unique).fit_transform(doubled, relations=[relation])
    np.testing.assert_array_equal(found, np.repeat(two_maps(slices), 2, axis=1))


@pytest.mark.filterwarnings("ignore:n_neighbors is")
def test_tiny_slices_and_few_relations(slices):
    X = [slices[0], slices[1][:1], slices[1][:2], slices[2], slices[0]]
    maps = AlignedUMAP(random_state=0).fit_transform(X, relations=[{3: 0}, {0: 1}, {0: 0}, {}])
    assert [len(positions) for positions in maps] == [150, 1, 2, 150, 150]
    assert np.isfinite(np.vstack(maps)).all()
    assert trustworthiness(X[3], maps[3]) > 0.95


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {}, "relations must be a list of 1"),
        ({}, {"relations": [[1, 2]]}, "must give a dictionary"),
        ({}, {"relations": [{0: 150}]}, "150 and 150 rows"),
        ({}, {"relations": [{-1: 0}]}, "150 and 150 rows"),
        ({}, {"relations": [SHARED], "y": [None]}, "2 slices but y has 1"),
        ({}, {"relations": [SHARED], "window_size": 0}, "window_size"),
        ({"n_components": [2, 3]}, {"relations": [SHARED]}, "n_components"),
        ({"min_dist": [0.1]}, {"relations": [SHARED]}, "none for slice 1"),
    ],
)
def test_bad_input(slices, params, arguments, message):
    with pytest.raises(ValueError, match=message):
        AlignedUMAP(**params).fit(slices[:2], **arguments)


def test_bad_update(model, slices):
    with pytest.raises(NotFittedError):
        AlignedUMAP().update(slices[0], relations=SHARED)
    with pytest.raises(ValueError, match="cannot set neighbours"):
        model.update(slices[0], relations=SHARED, neighbours=5)
    with pytest.raises(ValueError, match="same for every slice"):
        model.update(slices[0], relations=SHARED, n_components=3)
