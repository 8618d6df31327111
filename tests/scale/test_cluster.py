"""Dask. The cluster is real: two worker processes on loopback."""

import os
import pickle
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from tests.samples import TreeBackend, blobs, true_recall
from umap_ext import UMAP, GeneralizedIndex, load, metrics
from umap_ext.data.remote import RemoteSource
from umap_ext.estimators.lazy import lazy_on_dask
from umap_ext.neighbors.cluster import search
from umap_ext.scale import SourceChangedError, open_rows


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": 0}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def in_process():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    X, y = blobs(12_000, centres=3)
    X[-50:] = X[:50]
    np.save(path := tmp_path_factory.mktemp("rows") / "rows.npy", X.astype(np.float16))
    return open_rows(path, as_dask=True).rechunk((2500, 10)), np.load(path), y


def test_a_fit_on_workers_is_as_good_and_keeps_its_rows_there(client, stored, monkeypatch, tmp_path):
    remote, X, _ = stored
    with monkeypatch.context() as patch:
        patch.delattr(RemoteSource, "fetched")
        model = UMAP(random_state=0).fit(remote)
    local = UMAP(random_state=0).fit(X)
    recall, local_recall = (true_recall(X, fit.index_.neighbor_graph.indices) for fit in (model, local))
    assert recall >= local_recall - 0.02 and abs(model.recall_ - recall) < 0.02
    only = ["trustworthiness", "continuity"]
    scores = [metrics.projection_scores(X, m.embedding_, only=only, sample_size=400) for m in (model, local)]
    assert scores[0] == pytest.approx(scores[1], abs=0.005)
    np.testing.assert_array_equal(model.embedding_[-50:], model.embedding_[:50])
    new = np.vstack([X[:5], X[:295] + np.float16(0.25)])
    lazily = model.transform(da.from_array(new, (100, 7))).compute()
    np.testing.assert_array_equal(lazily[:5], model.embedding_[:5])
    model.save(tmp_path / "model.umap")
    np.testing.assert_array_equal(load(tmp_path / "model.umap").transform(new), lazily)


def test_each_worker_unpacks_the_model_once_and_only_when_computing(client):
    class Counter(BaseEstimator):
        def __setstate__(self, state):
            self.stamp = os.getpid() + np.random.default_rng().random()

        def __getstate__(self):
            return {"any": 1}

        @lazy_on_dask
        def transform(self, X):
            return np.full((len(X), 1), getattr(self, "stamp", 0.0))

    def unreadable(block):
        raise AssertionError("a row was read")

    rows = da.zeros((40, 3), chunks=(1, 3))
    assert Counter().transform(rows.map_blocks(unreadable, meta=np.zeros((0, 0)))).shape == (40, 1)
    stamps = np.unique(Counter().transform(rows).compute())
    assert len(stamps) == len(set(stamps.astype(int))) <= 2 and os.getpid() not in stamps.astype(int)


def test_a_worker_killed_in_mid_search_costs_only_time(client, stored):
    class Killer(WorkerPlugin):
        """Ends the first worker that starts to cross a border. It then holds finished shards."""

        def __init__(self, pids):
            self.pids = pids

        def transition(self, key, start, finish, **_):
            if finish == "executing" and str(key).startswith("probe") and os.getpid() in self.pids:
                os.kill(os.getpid(), signal.SIGKILL)

    undisturbed = GeneralizedIndex(stored[0], random_state=0)
    doomed = min(client.run(os.getpid).values())
    client.register_plugin(Killer([doomed]), name="killer")
    index = GeneralizedIndex(stored[0], random_state=0)
    assert doomed not in client.run(os.getpid).values()
    np.testing.assert_array_equal(index.neighbor_graph, undisturbed.neighbor_graph)


@settings(max_examples=12)
@given(
    st.integers(1, 120),
    st.integers(1, 30),
    st.integers(1, 9),
    st.sampled_from(["euclidean", "cosine", "cityblock"]),
    st.integers(0, 99),
)
def test_any_shards_give_the_exact_graph_when_full_recall_is_asked(count, k, shards, metric, seed):
    X = np.random.default_rng(seed).integers(1, 6, (count, 3)).astype(np.uint8)
    with dask.config.set(scheduler="synchronous"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "shard_count", lambda count, k: min(shards, count))
        index = GeneralizedIndex(da.from_array(X, (50, 2)), k, metric, target_recall=1, random_state=seed)
    indices, distances = index.neighbor_graph
    true = cdist(X, X, metric)
    np.testing.assert_allclose(distances, np.sort(true)[:, :k], atol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(true, indices, axis=1), atol=1e-5)
    assert (indices[:, 0] == np.arange(count)).all() and index.recall == 1


def test_rows_without_structure_and_other_chunks_change_nothing(in_process):
    X = np.random.default_rng(0).normal(size=(6000, 24)).astype(np.float32)
    one, other = (GeneralizedIndex(da.from_array(X, size), random_state=0) for size in (6000, 1700))
    np.testing.assert_array_equal(one.neighbor_graph, other.neighbor_graph)
    assert true_recall(X, one.neighbor_graph.indices) >= 0.95


def test_a_named_backend_serves_the_shards_and_then_queries_and_updates(in_process):
    X = blobs(2600)[0]
    index = GeneralizedIndex(da.from_array(X[100:], 1000), nearest_neighbor_backend=TreeBackend())
    assert true_recall(X[100:], index.neighbor_graph.indices) > 0.99
    for twin in (pickle.loads(pickle.dumps(index)), index):
        assert true_recall(X[100:], twin.query(X[:100]).indices, X[:100]) == 1
    assert isinstance(index.update(X[:100]).backend, TreeBackend) and len(index) == 2600


def test_chunks_are_held_to_the_type_that_their_array_states(in_process):
    X = blobs(300)[0].astype(np.float64) / 3
    index = GeneralizedIndex(da.from_array(X, 100).map_blocks(np.copy, dtype="f2"))
    np.testing.assert_array_equal(index.query(X[:9].astype("f2"), 1).distances, 0)
    fractions = da.from_array(X, 100).map_blocks(np.copy, dtype="u1")
    for read in (GeneralizedIndex, index.query):
        with pytest.raises(ValueError, match="holds float64 values, not uint8 as stated"):
            read(fractions)


def test_with_no_cluster_a_dask_array_is_read_like_any_other():
    X = blobs(300)[0]
    index = GeneralizedIndex(da.from_array(X, 100))
    assert index.backend.name == "exact" and true_recall(X, index.neighbor_graph.indices) == 1


def test_chunks_of_unknown_size_work_and_bad_ones_are_named(in_process):
    X = blobs(300)[0]
    rows = da.from_array(X, 100)
    assert len(GeneralizedIndex(rows[rows[:, 0] > 0])) == (X[:, 0] > 0).sum()
    with pytest.warns(UserWarning, match="brought to this machine"):
        given_graph = GeneralizedIndex(X).neighbor_graph
        UMAP(precomputed_knn=tuple(given_graph), n_epochs=1).fit(rows)
    X[205, 3] = np.nan
    with pytest.raises(ValueError, match="NaN, first in row 205, column 3"):
        GeneralizedIndex(da.from_array(X, 100))
    with pytest.raises(ValueError, match="expecting 20 features"):
        UMAP(n_epochs=1).fit(X[:100]).transform(rows[:, :5])


@pytest.mark.parametrize("change", [lambda path: np.save(path, np.load(path) + 1), os.remove])
def test_a_source_that_changes_or_vanishes_is_an_error(in_process, tmp_path, change):
    X = blobs(300)[0]
    np.save(tmp_path / "rows.npy", X)
    index = GeneralizedIndex(open_rows(tmp_path / "rows.npy", as_dask=True))
    change(tmp_path / "rows.npy")
    with pytest.raises(SourceChangedError):
        index.query(X[:3])
    np.save(tmp_path / "rows.npy", X)
    assert index.query(X[:3], 1).indices.tolist() == [[0], [1], [2]]


@pytest.mark.parametrize("options", [{}, {"faiss_index_factory_str": "HNSW16"}], ids=["auto", "hnsw"])
def test_no_row_is_stranded_in_or_between_shards(client, options):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(3000), 20)
    X = (5 * rng.normal(size=(3000, 32))[group] + rng.normal(size=(len(group), 32))).astype(np.float32)
    index = GeneralizedIndex(da.from_array(X, (10_000, 32)), random_state=0, **options)
    assert index.backend.name == "dask" and index.low_recall > 0.9
    assert (group[index.neighbor_graph.indices[:, 1:]] == group[:, None]).any(axis=1).all()
