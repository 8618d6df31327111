import copy
import subprocess
import sys
import warnings

import numba
import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.manifold import trustworthiness

from umap_ext import UMAP
from umap_ext.bridge import running
from umap_ext.runtime import forks

MODES = {
    "compatibility": {"compatibility_layout": True},
    "adam": {"optimizer": "adam"},
    "momentum": {"optimizer": "momentum"},
    "densmap": {"densmap": True},
    "umato": {"umato": True},
    "hyperboloid": {"output_metric": "hyperboloid"},
}
every_mode = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)


def positions(X, **params):
    return UMAP(**{"random_state": 0, "n_epochs": 30, **params}).fit(X).embedding_


@every_mode
def test_map_is_good_and_the_fit_leaves_no_trace(few_digits, mode):
    X, model = few_digits[0], UMAP(random_state=0, n_jobs=1, tqdm_kwds={}, **mode)
    params, threads = copy.deepcopy(model.get_params()), numba.get_num_threads()
    with warnings.catch_warnings(action="error"):
        model.fit(X)
    assert trustworthiness(X, model.embedding_) > (0.8 if "output_metric" in mode else 0.93)
    assert model.get_params() == params
    assert numba.get_num_threads() == threads
    assert (model.graph_ != UMAP(transform_mode="graph").fit(X).graph_).nnz == 0


@every_mode
def test_seed_gives_one_map_at_any_thread_count(few_digits, mode, monkeypatch):
    monkeypatch.setattr(running, "VERTICES_FOR_THREADS", 0)
    X, mode = few_digits[0], {"n_epochs": 5, **mode}
    alone = positions(X, n_jobs=1, **mode)
    np.testing.assert_array_equal(alone, positions(X, n_jobs=2, **mode))
    assert not np.allclose(alone, positions(X, random_state=1, **mode))


@pytest.mark.parametrize("compatible", [True, False])
def test_layout_is_umap_learns_own(few_digits, compatible):
    from umap.umap_ import simplicial_set_embedding

    start = np.random.default_rng(0).normal(size=(300, 2))
    choice = {"compatibility_layout": True} if compatible else {"optimizer": "adam"}
    model = UMAP(
        init=start,
        n_epochs=40,
        a=1.2,
        b=0.8,
        learning_rate=0.5,
        repulsion_strength=2,
        random_state=3,
        **choice,
    ).fit(few_digits[0])
    arguments = 2, 0.5, 1.2, 0.8, 2.0, 5.0, 40, start, np.random.RandomState(3), "euclidean", {}
    expected, _ = simplicial_set_embedding(None, model.graph_.copy(), *arguments, False, {}, False, **choice)
    np.testing.assert_array_equal(model.embedding_, expected)


def test_compatibility_optimizer_alone_means_the_compatibility_layout(few_digits):
    X = few_digits[0]
    named = positions(X, optimizer="compatibility")
    np.testing.assert_array_equal(named, positions(X, compatibility_layout=True))
    assert not np.allclose(named, positions(X, optimizer="compatibility", compatibility_layout=False))


@pytest.mark.parametrize(
    "option",
    [
        {"exclude_graph_neighbors": 1},
        {"init_rescale": "per_axis"},
        {"init_scale_factor": 2},
        {"negative_sample_rate": 0},
        {"min_dist": 0.5},
    ],
    ids=str,
)
def test_option_changes_the_map(few_digits, option):
    X = few_digits[0]
    changed = positions(X, optimizer="adam", **option)
    assert np.isfinite(changed).all()
    assert not np.array_equal(changed, positions(X, optimizer="adam"))


def test_options_for_large_graphs_reach_umap_learn(few_digits, monkeypatch):
    from umap_ext.upstream import library

    options = {
        "negative_selection_range": 0.5,
        "negative_sample_scale": 0.7,
        "negative_sample_scale_adaptation_samples": 16,
        "recursive_coarsening_ratio": 2,
        "coarse_layout_weights": "fuzzy_union",
        "coarsen_on_layout_weights": False,
        "recursive_init_kwds": {"anchor_method": "full_pca"},
    }
    real, seen = library.simplicial_set_embedding, {}

    def watched(**arguments):
        seen.update(arguments, threads=numba.get_num_threads())
        return real(**arguments)

    monkeypatch.setattr(library, "simplicial_set_embedding", watched)
    monkeypatch.setattr(running, "VERTICES_FOR_THREADS", 0)
    positions(few_digits[0], n_jobs=1, **options)
    assert {name: seen[name] for name in options} == options
    assert seen["threads"] == 1


@pytest.mark.parametrize("init", ["spectral", "tswspectral", "pca", "random", "recursive", "zeros"])
@pytest.mark.parametrize("mode", ["compatibility", "adam"])
def test_every_start(few_digits, init, mode):
    X = few_digits[0]
    start = np.zeros((len(X), 2)) if init == "zeros" else init
    assert trustworthiness(X, positions(X, init=start, n_epochs=200, **MODES[mode])) > 0.96


@every_mode
@pytest.mark.filterwarnings("ignore:n_neighbors is")
@pytest.mark.parametrize("rows", [np.eye(1), np.eye(2), np.eye(3), np.eye(5), np.ones((20, 3))], ids=len)
def test_tiny_input_is_finite_and_repeatable(rows, mode):
    first = positions(rows, **mode)
    assert first.shape == (len(rows), 2)
    assert np.isfinite(first).all()
    np.testing.assert_array_equal(first, positions(rows, **mode))


@every_mode
def test_isolated_row_is_off_the_map_and_copies_coincide(few_digits, mode):
    X = np.vstack([few_digits[0][:100], few_digits[0][[7] * 30], np.full((1, 64), 500)])
    with pytest.warns(UserWarning, match="1 of 131 rows have no neighbour"):
        found = positions(X, disconnection_distance=100, **mode)
    assert np.isfinite(found).all()
    assert (found[100:130] == found[7]).all()
    assert (found[-1] < found[:-1].min(axis=0)).all()


@every_mode
def test_graph_without_edges(few_digits, mode):
    with pytest.warns(UserWarning, match="30 of 30 rows have no neighbour"):
        assert np.isfinite(positions(few_digits[0][:30], disconnection_distance=0.1, **mode)).all()


def test_separate_blobs_keep_their_arrangement():
    rng = np.random.default_rng(0)
    centres = np.hstack([rng.uniform(0, 1000, (20, 2)), np.zeros((20, 3))])
    X = np.repeat(centres, 20, axis=0) + rng.normal(size=(400, 5))
    means = positions(X, compatibility_layout=True, n_neighbors=8).reshape(20, 20, 2).mean(axis=1)
    assert spearmanr(pdist(centres), pdist(means)).statistic > 0.6


@pytest.mark.parametrize("mode", ["compatibility", "adam", "hyperboloid"])
def test_one_snapshot_for_each_listed_epoch(few_digits, mode):
    model = UMAP(n_epochs=[30, 0, 10, 10, 29], random_state=0, **MODES[mode]).fit(few_digits[0])
    first, second, again, _, last = model.embedding_list_
    np.testing.assert_array_equal(second, again)
    np.testing.assert_array_equal(last, model.embedding_)
    np.testing.assert_array_equal(last, positions(few_digits[0], **MODES[mode]))
    assert not np.allclose(first, second)


@pytest.mark.parametrize("mode", ["compatibility", "adam", "densmap", "hyperboloid"])
def test_no_epochs_gives_the_start(few_digits, mode):
    start = np.random.default_rng(0).normal(size=(300, 2))
    found = positions(few_digits[0], init=start, n_epochs=0, **MODES[mode])
    assert np.corrcoef(found[:, 0], start[:, 0])[0, 1] > 0.9999


def test_combined_models(few_digits):
    X = few_digits[0]
    left, right = (UMAP(optimizer="adam", random_state=0).fit(half) for half in np.hsplit(X, 2))
    assert trustworthiness(X, (left + right).embedding_) > 0.9


def test_verbose_draws_the_users_bar(few_digits, capsys):
    positions(few_digits[0], compatibility_layout=True, tqdm_kwds={"desc": "Marker"})
    assert capsys.readouterr() == ("", "")
    positions(few_digits[0], compatibility_layout=True, tqdm_kwds={"desc": "Marker"}, verbose=True)
    assert "Marker" in capsys.readouterr().err


def test_fork_of_a_process_with_openmp_threads_is_refused(few_digits, monkeypatch):
    monkeypatch.setattr(forks, "_inherited", {"numba"})
    with pytest.raises(RuntimeError, match="forked"):
        positions(few_digits[0], compatibility_layout=True)


def test_radii_alone_do_not_import_umap_learn():
    program = (
        "import sys, numpy, umap_ext;"
        "umap_ext.UMAP(output_dens=True).fit(numpy.random.default_rng(0).random((50, 3)));"
        "sys.exit('umap' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
