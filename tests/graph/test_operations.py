import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tests.samples import blobs, label_agreement
from umap_ext import UMAP
from umap_ext.graph.operations import RowGraph, combine

COUNT = 60


def graph(seed, faintest=None):
    """A random graph, with an edge of weight 1 at each vertex. `faintest` joins vertices 0 and 2."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.05, 1, (COUNT, COUNT)) * (rng.random((COUNT, COUNT)) < rng.uniform(0.02, 0.3))
    weights[np.arange(0, COUNT, 2), np.arange(1, COUNT, 2)], weights[0, 2] = 1, faintest or 0
    weights = np.triu(weights, 1)
    return RowGraph(sparse.csr_matrix((weights + weights.T).astype(np.float32)), np.arange(COUNT))


SEEDS = st.integers(0, 10**6)


@pytest.mark.parametrize("operator", "*+")
@given(one=SEEDS, other=SEEDS)
def test_the_order_of_the_graphs_does_not_matter(operator, one, other):
    a, b = graph(one), graph(other)
    assert (combine(a, b, operator).edges != combine(b, a, operator).edges).nnz == 0


@pytest.mark.parametrize("operator", "*+-")
@given(one=SEEDS, other=SEEDS)
def test_a_faint_edge_counts_as_none(operator, one, other):
    without = combine(graph(one), graph(other), operator).edges
    for pair in (graph(one, 1e-12), graph(other)), (graph(one), graph(other, 1e-12)):
        assert abs(combine(*pair, operator).edges - without).max() < 1e-3


@pytest.mark.parametrize("neighbors", [15, 50])
def test_each_of_two_unrelated_views_shapes_the_map(neighbors):
    views = [blobs(900, centres=10, seed=seed) for seed in (1, 2)]
    a, b = (UMAP(k, random_state=0).fit(X) for k, (X, _) in zip((neighbors, 15), views, strict=True))
    for both in (a * b, a + b):
        assert min(label_agreement(both.embedding_, y) for _, y in views) > 0.17  # chance gives 0.1


def test_two_related_views_make_a_better_map_than_either():
    X, y = blobs(900, width=8, centres=10, gap=1.5)
    a, b = (UMAP(random_state=0).fit(half) for half in np.hsplit(X, 2))
    alone = max(label_agreement(model.embedding_, y) for model in (a, b))
    assert label_agreement((a * b).embedding_, y) > alone
