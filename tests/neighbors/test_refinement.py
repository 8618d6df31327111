"""The search is right for rare rows too, and says so where it is not."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tests.samples import TreeBackend, true_recall
from umap_ext import UMAP, Backend, GeneralizedIndex
from umap_ext.neighbors.contract import Neighbors
from umap_ext.neighbors.outliers import outlier_scores

INDEXES = {
    "partition": {"nearest_neighbor_backend": "partition"},
    "hnsw": {"faiss_index_factory_str": "HNSW16"},
    "ivfpq": {"faiss_index_factory_str": "IVF128,PQ16x4fs"},
}


def small_groups(count, size, width=32, seed=0):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(count), size)
    X = 5 * rng.normal(size=(count, width))[group] + rng.normal(size=(len(group), width))
    return X.astype(np.float32), group


def rows_without_their_group(index, group):
    return int((group[index.neighbor_graph.indices[:, 1:]] != group[:, None]).all(axis=1).sum())


def along_directions(count, seed, directions=160, width=400):
    """Rows whose variance falls off over directions that the seed chooses."""
    rng = np.random.default_rng(seed)
    axes = rng.normal(size=(directions, width)) * (np.arange(1, directions + 1) ** -0.6)[:, None]
    return (rng.normal(size=(count, directions)) @ axes).astype(np.float32)


@pytest.mark.parametrize(
    ("kind", "count", "size"),
    [("partition", 5000, 20), ("partition", 8000, 8), ("hnsw", 1000, 20), ("ivfpq", 1500, 20)],
)
def test_no_row_misses_its_whole_group(kind, count, size):
    X, group = small_groups(count, size)
    held_out = np.arange(len(X)) % (4 * size) == 0
    index = GeneralizedIndex(X[~held_out], random_state=0, **INDEXES[kind])
    assert rows_without_their_group(index, group[~held_out]) == 0
    assert (group[~held_out][index.query(X[held_out], 1).indices[:, 0]] == group[held_out]).all()


def test_rows_on_disk_are_refined_alike(tmp_path, monkeypatch):
    monkeypatch.setattr("umap_ext.data.in_place.ALWAYS_COPIED", 0)
    X, group = small_groups(3000, 20)
    np.save(tmp_path / "rows.npy", X)
    index = GeneralizedIndex(np.load(tmp_path / "rows.npy", mmap_mode="r"), random_state=0)
    assert rows_without_their_group(index, group) == 0
    np.testing.assert_array_equal(index.neighbor_graph, GeneralizedIndex(X, random_state=0).neighbor_graph)


@pytest.mark.parametrize("kind", ["partition", "hnsw"])
def test_a_minority_finds_its_neighbours_and_so_do_its_new_rows(kind):
    new, rare = np.split(along_directions(170, 1), [50])
    X = np.vstack([rare, along_directions(12_000, 0)])
    index = GeneralizedIndex(X, random_state=0, **INDEXES[kind])
    assert true_recall(X, index.neighbor_graph.indices, rows=120) >= 0.9
    assert true_recall(X, index.query(new).indices, new) >= 0.9
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(index)).query(new), index.query(new))


@pytest.mark.parametrize("kind", INDEXES)
def test_queries_unlike_the_rows_find_their_neighbours_in_any_batch(kind):
    X, queries = along_directions(14_000, 0), along_directions(100, 1)
    index = GeneralizedIndex(X, random_state=0, **INDEXES[kind])
    found = index.query(queries).indices
    assert true_recall(X, found, queries) >= 0.9
    np.testing.assert_array_equal(
        np.vstack([index.query(row[None]).indices for row in queries[:10]]), found[:10]
    )


class BlindToSome(TreeBackend):
    """No effort finds the neighbours of the first rows."""

    def search(self, queries, k):
        found = super().search(queries, k)
        found[found[:, 0] < 40] = self.tree.n - 1 - np.arange(k)
        return found


def test_exact_search_finds_what_an_index_cannot():
    X = small_groups(300, 20)[0]
    X = np.random.default_rng(0).permutation(X)
    index = GeneralizedIndex(X, nearest_neighbor_backend=BlindToSome(), random_state=0)
    assert true_recall(X, index.neighbor_graph.indices, rows=40) == 1


class Guesses(Backend):
    def build(self, task):
        self.count = len(task.space.rows)

    def search(self, queries, k):
        return np.tile(np.arange(min(self.count, 2000)), (len(queries), 1))


def test_low_recall_is_reported_with_its_figure_unless_it_was_asked_for():
    X = np.random.default_rng(0).normal(size=(4000, 24))
    with pytest.warns(UserWarning, match=r"reached a recall of 0\.5"):
        model = UMAP(nearest_neighbor_backend=Guesses(), n_epochs=0, random_state=0).fit(X)
    nearest = cdist(X[:1000], X).argsort(axis=1)[:, :15]
    shares = (
        (model.index_.neighbor_graph.indices[:1000, :, None] == nearest[:, None]).any(axis=2).mean(axis=1)
    )
    report = model.report()
    assert report.recall == pytest.approx(shares.mean(), abs=0.04)
    assert report.low_recall == pytest.approx(np.quantile(shares, 0.05), abs=0.07)
    assert f"recall, 5th percentile   {report.low_recall:.3f}" in str(report)
    assert pickle.loads(pickle.dumps(model)).report().low_recall == report.low_recall
    with warnings.catch_warnings(action="error"):
        GeneralizedIndex(X, nearest_neighbor_backend=Guesses(), target_recall=0.4, random_state=0)


class Slow(TreeBackend):
    """Each step finds the neighbours of a few more rows."""

    served, cost = 0.7, 1000

    def search(self, queries, k):
        found = super().search(queries, k)
        found[found[:, 0] % 100 >= 100 * self.served, 1:] = self.tree.n - 1 - np.arange(k - 1)
        return found

    def work_harder(self, task):
        self.served += 0.022
        return True


def test_small_gains_do_not_end_the_work_short_of_nine_tenths():
    X = np.random.default_rng(0).normal(size=(500, 4))
    assert GeneralizedIndex(X, nearest_neighbor_backend=Slow(), random_state=0).backend.served >= 0.89


def test_the_users_own_faiss_settings_hold_for_every_row():
    X, group = small_groups(1500, 20)
    options = {"faiss_index_factory_str": "HNSW16", "faiss_kwds": {"efSearch": 16}, "target_recall": 0.5}
    assert rows_without_their_group(GeneralizedIndex(X, random_state=0, **options), group) > 0


@given(st.integers(0, 10**6), st.integers(2, 20))
def test_outlier_scores_follow_their_definition(seed, k):
    distances = cdist(*[np.random.default_rng(seed).normal(size=(40, 3))] * 2).astype(np.float32)
    indices = np.ascontiguousarray(distances.argsort(axis=1)[:, :k], np.int32)
    distances = np.take_along_axis(distances, indices, axis=1)
    means, least, near = distances[:, 1:15].mean(axis=1), distances[:, 1], indices[:, 1:15]
    expected = means, means / means[near].mean(axis=1), least / least[near].mean(axis=1)
    np.testing.assert_allclose(outlier_scores(Neighbors(indices, distances)), expected, rtol=1e-5)


def test_hnsw_is_linked_again_if_its_clusters_cannot_be_reached():
    rng = np.random.default_rng(0)
    X = 3 * rng.normal(size=(10, 64))[rng.integers(10, size=10_000)] + rng.normal(size=(10_000, 64))
    index = GeneralizedIndex(X, faiss_index_factory_str="HNSW32", random_state=0)
    assert true_recall(X, index.neighbor_graph.indices) > 0.94
    assert index.backend.effort.levels["efSearch"] <= 128


def test_an_index_of_one_neighbour_is_tuned_for_its_queries():
    X, queries = np.split(np.random.default_rng(0).normal(size=(12_300, 24)), [12_000])
    index = pickle.loads(pickle.dumps(GeneralizedIndex(X, 1, random_state=0)))
    np.testing.assert_array_equal(index.neighbor_graph.indices, np.arange(len(X))[:, None])
    assert true_recall(X, index.query(queries).indices, queries) >= 0.9


class AllRows(Guesses):
    def search(self, queries, k):
        return np.tile(np.arange(self.count), (len(queries), 1))


def test_perfect_lists_of_negative_distances_are_not_taken_for_poor_ones():
    X = np.random.default_rng(0).normal(size=(500, 8))
    index = GeneralizedIndex(X, 3, "inner_product", nearest_neighbor_backend=AllRows(), random_state=0)
    assert index.distinct_graph.distances[:, 1:].max() < 0 and not len(index.backend.hard_rows)
