import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tests.samples import blobs
from umap_ext import UMAP, GeneralizedIndex
from umap_ext.graph.fuzzy import symmetrise
from umap_ext.graph.memberships import memberships


def upstream_graph(X, k, limit=np.inf, **options):
    from umap.umap_ import fuzzy_simplicial_set

    indices, distances = GeneralizedIndex(X, k).neighbor_graph
    indices[distances >= limit], distances[distances >= limit] = -1, np.inf
    return fuzzy_simplicial_set(X, k, None, "euclidean", {}, indices, distances, **options)


def assert_same_graph(ours, theirs, tolerance=1e-4):
    assert abs(ours - theirs).max() < tolerance


@pytest.mark.parametrize("k", [2, 3, 15, 40])
@pytest.mark.parametrize(("connectivity", "mix"), [(1.0, 1.0), (2.5, 0.3), (0.5, 0.0), (0.0, 1.0)])
def test_the_graph_equals_umap_learns(digits, k, connectivity, mix):
    options = {"local_connectivity": connectivity, "set_op_mix_ratio": mix}
    if k <= connectivity + 1:
        k = 5
    model = UMAP(k, transform_mode="graph", **options).fit(digits[0])
    graph, _, rhos = upstream_graph(digits[0], k, **options)
    assert_same_graph(model.graph_, graph)
    np.testing.assert_allclose(model._rhos, rhos, rtol=1e-6)
    assert model.graph_.has_sorted_indices
    assert (model.graph_ != model.graph_.T).nnz == 0


@pytest.mark.filterwarnings("ignore:.*no neighbour")
def test_disconnection_equals_umap_learns(digits):
    model = UMAP(transform_mode="graph", disconnection_distance=22).fit(digits[0])
    assert_same_graph(model.graph_, upstream_graph(digits[0], 15, 22)[0])


def test_discrete_targets_weigh_edges_as_in_umap_learn(digits):
    from umap.umap_ import discrete_metric_simplicial_set_intersection

    X, y = digits
    y = np.where(np.arange(len(y)) % 3, y % 2, -1)
    theirs = discrete_metric_simplicial_set_intersection(upstream_graph(X, 15)[0], y)
    model = UMAP(transform_mode="graph", target_metric="ordinal", target_metric_kwds={"support_size": 1})
    model.fit(X, np.where(y < 0, np.nan, y))
    assert_same_graph(model.graph_, theirs, 1e-3)


def test_the_union_equals_umap_learns():
    from umap import umap_

    X = blobs(300)[0]
    left, right = UMAP(n_epochs=0).fit(X[:, :3]), UMAP(n_epochs=0).fit(X[:, 3:6])
    theirs = umap_.reset_local_connectivity(
        umap_.general_simplicial_set_union(left.graph_, right.graph_), True
    )
    # Evening out raises weights to high powers, which at a few vertices magnifies rounding.
    assert (abs((left + right).graph_ - theirs) > 1e-3).nnz < theirs.nnz / 200


def test_the_difference_keeps_the_edges_that_the_right_graph_lacks():
    X = blobs(300)[0]
    left, right = UMAP(n_epochs=0).fit(X[:, :6]), UMAP(n_epochs=0).fit(X[:, 3:9])
    ours = (left - right).graph_
    assert ours.multiply(right.graph_).sum() < 0.7 * left.graph_.multiply(right.graph_).sum()
    expected = left.graph_.toarray() * np.maximum(1 - right.graph_.toarray(), 1e-8)
    expected /= expected.max(axis=1, keepdims=True)
    np.testing.assert_allclose(ours.toarray(), expected + expected.T - expected * expected.T, atol=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 30), st.floats(0, 1))
def test_symmetrising_matches_dense_arithmetic(seed, count, mix):
    directed = sparse.random(count, count, 0.3, "csr", np.float32, rng=seed).sorted_indices()
    a = directed.toarray()
    expected = mix * (a + a.T - a * a.T) + (1 - mix) * a * a.T
    np.testing.assert_allclose(symmetrise(directed, mix).toarray(), expected, atol=1e-6)


@given(st.integers(0, 10**6), st.integers(4, 100), st.integers(-20, 20))
def test_memberships_sum_to_log2_k_at_any_scale(seed, k, exponent):
    distances = np.sort(1 + np.random.default_rng(seed).permutation(10 * k)[:k]) * 10.0**exponent
    distances[0] = 0
    weights = memberships(distances[None].astype(np.float32), 1.0).weights[0]
    assert weights[1] == 1
    assert weights[1:].sum() == pytest.approx(np.log2(k), abs=1e-4)
