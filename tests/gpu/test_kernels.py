"""Each torch kernel against its numba counterpart, or against brute force."""

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from tests.samples import blobs
from umap_ext import GeneralizedIndex
from umap_ext.gpu.cells import frame_of
from umap_ext.gpu.nearest import nearest
from umap_ext.graph.fuzzy import build_fuzzy_graph
from umap_ext.graph.memberships import memberships
from umap_ext.layout.coarsening import contract
from umap_ext.layout.curve import fit_curve
from umap_ext.layout.epochs import EpochSettings, Problem, prepare_epochs
from umap_ext.layout.placement import place
from umap_ext.layout.sampling import sample_edges
from umap_ext.layout.tuning import POSITIVE_SAMPLES
from umap_ext.runtime.devices import torch_device, use_device
from umap_ext.runtime.groups import Groups

quick = settings(
    max_examples=20,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


@pytest.fixture(scope="module")
def neighbors():
    return GeneralizedIndex(blobs(1000)[0]).neighbor_graph


@pytest.fixture
def tiny_tiles(monkeypatch):
    monkeypatch.setattr("umap_ext.gpu.arrays.tile_bytes", lambda device: 2**15)


def both(device, call):
    with use_device(device):
        found = call()
    return found, call()


@quick
@given(
    seed=st.integers(0, 99),
    k=st.integers(1, 40),
    connectivity=st.sampled_from([0, 0.5, 1, 2, 2.5, 50]),
    scale=st.sampled_from([1e-20, 1, 1e20]),
)
def test_memberships(device, seed, k, connectivity, scale):
    rng = np.random.default_rng(seed)
    distances = np.sort(rng.integers(0, 30, (50, k)) * scale, axis=1).astype(np.float32)
    distances[np.arange(k) >= rng.integers(0, 3 * k, (50, 1))] = np.inf
    found, expected = both(device, lambda: memberships(distances, connectivity))
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-3)
    np.testing.assert_allclose(found.rhos, expected.rhos, rtol=1e-6)


@pytest.mark.parametrize("union_share", [1.0, 0.3, 0.0])
def test_the_fuzzy_graph(device, tiny_tiles, neighbors, union_share):
    found, expected = both(device, lambda: build_fuzzy_graph(neighbors, 1.0, union_share))
    assert abs(found.edges - expected.edges).max() < 1e-4
    assert (
        found.edges.has_sorted_indices and found.edges.data.all() and (found.edges != found.edges.T).nnz == 0
    )
    np.testing.assert_allclose(found.sigmas, expected.sigmas, rtol=1e-3)


def test_contraction_sums_the_edges_between_groups(device, tiny_tiles, neighbors):
    edges, labels = build_fuzzy_graph(neighbors).edges, np.arange(1000) % 37
    members = sparse.csr_matrix((np.ones(1000), (np.arange(1000), labels)))
    with use_device(device):
        assert abs(contract(edges, Groups.of(labels)) - members.T @ edges @ members).max() < 1e-4


def test_sampled_edges_follow_the_weights_and_skip_loops(device, tiny_tiles):
    rng = np.random.default_rng(0)
    weights = rng.random((21, 21), np.float32) * (rng.random((21, 21)) < 0.3)
    weights[[0, 20]], weights[5] = 0, np.eye(21)[5]
    order = rng.permutation(21).astype(np.int32)
    found, expected = both(device, lambda: sample_edges(sparse.csr_matrix(weights), order, 64, rng))
    np.testing.assert_allclose(found.shares, expected.shares, atol=1e-6)
    for number in range(21):
        counts = [
            np.bincount(table.neighbors[:, number // 16, :, number % 16].ravel(), minlength=21)
            for table in (found, expected)
        ]
        assert counts[0].sum() == 64 * POSITIVE_SAMPLES and np.abs(counts[0] - counts[1]).max() <= 1


@pytest.mark.parametrize("dims", [1, 2, 11, 16, 35])
def test_epochs_move_vertices_alike(device, dims):
    """With one neighbour for each vertex and one negative sample for all, nothing is left to chance."""
    rng, count = np.random.default_rng(0), 100
    order, points = np.arange(count, dtype=np.int32), rng.normal(size=(count, dims)).astype(np.float32) * 9
    ring = sparse.csr_matrix((np.ones(count, np.float32), (order, np.roll(order, 1))))
    start = Problem(ring, order, points, *rng.random((2, count), np.float32), 4)
    sampling = EpochSettings(
        np.uint64(1), np.uint32([7]), 4, 1, np.float32(0.9), np.float32(1.1), np.uint64(0), np.float32(0)
    )

    def moves():
        epochs = prepare_epochs(start, sampling, rng)
        epochs.run(0, np.float32([[0.1, 0.2], [0.05, 0.4]]))
        epochs.run(2, np.float32([[0.02, 0.1]]))
        return epochs.positions(3) - points

    found, expected = both(device, moves)
    assert np.linalg.norm(found - expected) < 0.04 * np.linalg.norm(expected)  # numba's power is rough


def test_placement(device, small_tiles, neighbors):
    positions = blobs(1000)[0][:, :2].copy()
    weights = memberships(neighbors.distances, 1).weights
    for rows in (slice(None), slice(3)):
        arguments = neighbors.indices[rows], weights[rows], positions, fit_curve(0.1, 1.0)
        found, expected = both(device, lambda arguments=arguments: place(*arguments))
        assert np.linalg.norm(found - expected, axis=1).mean() < 0.01


@quick
@given(
    seed=st.integers(0, 99),
    width=st.sampled_from([1, 2, 30]),
    count=st.sampled_from([1, 5, 40]),
    spread=st.sampled_from([0, 3, 8]),
)
def test_nearest_survives_outliers_and_tight_clumps(device, small_tiles, seed, width, count, spread):
    rng = np.random.default_rng(seed)
    clumps = rng.integers(8, size=2000)
    sizes, places = np.exp(spread * rng.uniform(-1, 1, (2, 8, 1)))
    X = (rng.normal(size=(8, width)) * places)[clumps] + rng.normal(size=(2000, width)) * sizes[clumps]
    rows = torch.tensor(X, dtype=torch.float32, device=torch_device(device))
    among = torch.arange(2000, dtype=torch.int32, device=rows.device)
    found = nearest(rows[:200], lambda ids: rows[ids], among, count + 4, frame_of(rows, rows.mean(0)))
    distances = cdist(rows[:200].cpu(), rows.cpu())
    listed = np.sort(np.take_along_axis(distances, found.cpu().numpy(), axis=1), axis=1)
    radius = np.sort(distances, axis=1)[:, [count - 1]] * (1 + 2**-10)  # a tie in float16 is a tie
    assert (listed[:, :count] <= radius).mean() > 0.995
