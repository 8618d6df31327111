import copy
import json
import pickle

import faiss
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from umap_ext import GeneralizedIndex, KNeighborsTransformer
from umap_ext.neighbors.backends.base import Task
from umap_ext.neighbors.backends.faiss import building, searching
from umap_ext.neighbors.backends.faiss.backend import FaissBackend
from umap_ext.neighbors.backends.faiss.effort import Effort

K = 10
STRINGS = [
    "Flat",
    "HNSW32",
    "HNSW16,SQ8",
    "IVF32,Flat",
    "IVF32,PQ8",
    "IVF32,PQ8x4fs",
    "IVF32_HNSW8,SQ4",
    "IVF16,PQ8x4fsr,RFlat",
    "OPQ4_8,IVF16,PQ4x4,Refine(SQ8)",
    "PCA8,HNSW16",
    "Pad18,PQ6x4fs",
    "IDMap,HNSW8",
]


def rows(count, width=16, seed=0):
    basis, rng = np.random.default_rng(99).normal(size=(6, width)), np.random.default_rng(seed)
    return rng.normal(size=(count, 6)) @ basis + 0.1 * rng.normal(size=(count, width))


X, NEW = rows(900), rows(40, seed=1)


def indexed(factory, X=X, k=K, **options):
    return GeneralizedIndex(X, k, faiss_index_factory_str=factory, random_state=0, **options)


def recall(found, distances):
    """The share of the rows found that are no further than the last true neighbour."""
    radii = np.sort(distances, axis=1)[:, found.shape[1] - 1, None]
    return (np.take_along_axis(distances, found, axis=1) <= radii + 1e-6).mean()


def assert_same(ours, theirs):
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_array_equal(ours.distances, theirs.distances)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """Take the paths of large data."""
    monkeypatch.setattr(building, "CHUNK_ROWS", 400)
    monkeypatch.setattr("umap_ext.neighbors.backends.faiss.backend.GRAPH_CHUNK", 500)


@pytest.mark.parametrize("factory", [*STRINGS, "NSG16"])
def test_finds_neighbours_quietly_and_survives_storage(factory, capfd):
    index, true = indexed(factory), cdist(X, X)
    indices, distances = index.neighbor_graph
    assert factory in index.backend.name
    assert recall(indices, true) > 0.92
    np.testing.assert_allclose(distances, np.take_along_axis(true, indices, axis=1), atol=1e-4)
    answer = index.query(NEW)
    assert recall(answer.indices, cdist(NEW, X)) > 0.88
    assert recall(index.query(NEW, 120).indices, cdist(NEW, X)) > 0.88
    assert_same(pickle.loads(pickle.dumps(index)).query(NEW), answer)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("factory", STRINGS)
def test_answers_depend_on_neither_threads_nor_batch(factory):
    one, three = indexed(factory, n_jobs=1), indexed(factory, n_jobs=3)
    assert_same(one.neighbor_graph, three.neighbor_graph)
    np.testing.assert_array_equal(*(index.backend.to_plain()["state"]["index"] for index in (one, three)))
    queries = one.space.prepare(NEW)
    alone = np.vstack([one.backend.search(query[None], K) for query in queries])
    np.testing.assert_array_equal(three.backend.search(queries, K), alone)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([*STRINGS, "IVF1M,PQ4"]), st.integers(1, 40), st.integers(1, 20))
def test_works_with_too_few_rows_to_train(factory, count, k):
    few = X[:count]
    index = GeneralizedIndex(few, k, faiss_index_factory_str=factory, random_state=0)
    assert index.backend.index.ntotal == count
    assert recall(index.neighbor_graph.indices, cdist(few, few)) > 0.9


@pytest.mark.parametrize("factory", ["NSG16", "IVF16_NSG8,Flat"])
def test_nsg_works_with_a_handful_of_rows_and_grows(factory):
    index = indexed(factory, X[:5], 3)
    assert recall(index.neighbor_graph.indices, cdist(X[:5], X[:5])) == 1
    assert recall(index.update(X[5:8]).query(NEW).indices, cdist(NEW, X[:8])) == 1


@pytest.mark.parametrize("factory", ["HNSW16", "IVF16,Flat"])
@pytest.mark.parametrize(
    ("metric", "kwds", "scipy_name"),
    [
        ("correlation", {}, "correlation"),
        ("manhattan", {}, "cityblock"),
        ("chebyshev", {}, "chebyshev"),
        ("minkowski", {"p": 3}, "minkowski"),
        ("canberra", {}, "canberra"),
        ("braycurtis", {}, "braycurtis"),
        ("jensen_shannon", {}, "jensenshannon"),
        ("jaccard", {}, "jaccard"),
    ],
)
def test_serves_the_metrics_that_faiss_has(factory, metric, kwds, scipy_name):
    counts = np.maximum(rows(500, 24), 0)  # zeros, which Faiss would divide by
    index = indexed(factory, counts, metric=metric, metric_kwds=kwds)
    compared = counts > 0 if metric == "jaccard" else counts
    assert recall(index.neighbor_graph.indices, cdist(compared, compared, scipy_name, **kwds)) > 0.92


def test_serves_inner_products_from_compressed_rows():
    index = indexed("IVF16,PQ8x4fs", metric="inner_product")
    assert recall(index.query(NEW).indices, -NEW @ X.T) > 0.9


@pytest.mark.parametrize("factory", ["L2norm,HNSW16", "IVF16,SQ8_direct"])
def test_cosine_on_sparse_shifted_and_repeated_rows(factory):
    shifted = np.vstack([X + 4, np.tile(X[0] + 4, (200, 1))])
    index = indexed(factory, sparse.csr_matrix(shifted), metric="cosine")
    assert recall(index.neighbor_graph.indices[:900], cdist(shifted[:900], shifted, "cosine")) > 0.92


def test_a_target_recall_raises_what_was_left_out_and_keeps_what_was_given():
    usual, high = indexed("IVF64,PQ4x4fs"), indexed("IVF64,PQ4x4fs", target_recall=0.999)
    assert recall(high.neighbor_graph.indices, cdist(X, X)) > 0.99
    assert high.backend.index.nprobe > usual.backend.index.nprobe
    with pytest.warns(UserWarning, match="short of target_recall"):
        held = indexed("IVF16,Flat", faiss_kwds={"nprobe": 1}, target_recall=0.99)
    assert held.backend.index.nprobe == 1
    assert recall(held.neighbor_graph.indices, cdist(X, X)) < 0.9


def test_settings_reach_through_wrappers():
    kwds = {"nprobe": 7, "quantizer_efSearch": 11, "quantizer_efConstruction": 13, "k_factor_rf": 3.5}
    index = indexed("PCA8,IVF16_HNSW8,PQ4x4,RFlat", faiss_kwds=kwds).backend.index
    lists = faiss.extract_index_ivf(faiss.downcast_index(index.base_index))
    graph = faiss.downcast_index(lists.quantizer).hnsw
    assert (lists.nprobe, graph.efSearch, graph.efConstruction, index.k_factor) == (7, 11, 13, 3.5)


@pytest.mark.parametrize(("factory", "kwds"), [("IVF200,Flat", {"nprobe": 1}), ("HNSW4", {"efSearch": 1})])
def test_short_rows_are_searched_again_wider(factory, kwds, monkeypatch):
    index = indexed(factory, faiss_kwds=kwds)
    assert (index.backend.search(index.space.rows, 30) >= 0).sum(axis=1).min() >= 30
    monkeypatch.setattr(searching, "WIDENINGS", ())
    assert (index.backend.search(index.space.rows, 30) >= 0).sum(axis=1).min() < 30


def test_huge_settings_cost_no_more_than_an_exhaustive_search():
    kwds = dict.fromkeys(["nprobe", "quantizer_efSearch", "k_factor_rf"], 2**31 - 1)
    backend = indexed("IVF8_HNSW8,SQ8,RFlat", faiss_kwds=kwds).backend
    assert Effort(kwds, {}, K).apply(backend.index, K) == (K, len(X))


@pytest.mark.parametrize("factory", ["HNSW16", "PCA8,HNSW16", "IVF16,PQ8x4fs,RFlat", "IDMap,Flat"])
@pytest.mark.parametrize("known", [20, 700])
def test_update_leaves_the_old_backend_whole(factory, known):
    index = indexed(factory, X[:known])
    before = copy.copy(index)
    answer = before.query(NEW)
    index.update(X[known:])
    assert recall(index.neighbor_graph.indices, cdist(X, X)) > 0.92
    assert index.backend.trained_count == (700 if known == 700 else 900)
    assert before.backend.index.ntotal == known
    assert_same(before.query(NEW), answer)


def test_state_is_plain_data():
    index = indexed("HNSW8", metric="minkowski", metric_kwds={"p": 3}, faiss_kwds={"efSearch": np.int64(9)})
    text = json.dumps(index.backend.to_plain(), default=lambda a: {"dtype": a.dtype.str, "of": a.tolist()})
    state = json.loads(text, object_hook=lambda d: np.array(d["of"], d["dtype"]) if "of" in d else d)
    loaded = FaissBackend.from_plain(state, Task(index.space, K, 0))
    queries = index.space.prepare(NEW)
    np.testing.assert_array_equal(loaded.search(queries, K), index.backend.search(queries, K))


def test_an_unbuilt_backend_can_be_a_parameter():
    transformer = KNeighborsTransformer(nearest_neighbor_backend=FaissBackend("HNSW8", {"efSearch": 50}))
    assert transformer.fit(X).neighbor_index_.backend.index.hnsw.efSearch == 50
    assert transformer.nearest_neighbor_backend.index is None


def test_fast_scan_lists_that_end_on_a_whole_block(monkeypatch):
    monkeypatch.setattr(building, "CHUNK_ROWS", 32)
    flat = rows(900, 2)
    assert recall(indexed("IVF1,PQ2x4fs", flat).neighbor_graph.indices, cdist(flat, flat)) > 0.92
