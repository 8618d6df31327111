"""Graphs that did not come from rows: their own shape is the right answer."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import KDTree, procrustes
from scipy.spatial.distance import pdist
from sklearn.manifold import trustworthiness

from tests.samples import blobs, label_agreement, reach
from umap_ext import UMAP
from umap_ext.layout.coarsening import coarsen
from umap_ext.layout.curve import fit_curve
from umap_ext.layout.embedding import lay_out
from umap_ext.layout.settings import LayoutSettings
from umap_ext.runtime.progress import Stopwatch


def graph(heads, tails, count, weights=1.0):
    heads, tails = np.asarray(heads, int), np.asarray(tails, int)
    edges = sparse.csr_matrix((weights * (heads != tails), (heads, tails)), (count, count))
    edges = edges.maximum(edges.T)
    return together(edges / (edges.max() or 1))


def together(*graphs):
    edges = sparse.csr_matrix(sparse.block_diag(graphs), dtype=np.float32)
    edges.eliminate_zeros()
    return edges


def isolated(count):
    return graph([], [], count)


def path(count):
    return graph(range(1, count), range(count - 1), count)


def ring(count):
    return graph(range(count), np.roll(range(count), 1), count)


def grid(rows, columns):
    return together(sparse.kronsum(path(columns), path(rows)))


def pairs(count):
    return graph(range(0, 2 * count, 2), range(1, 2 * count, 2), 2 * count)


def tree(count, children):
    return graph(range(1, count), np.arange(count - 1) // children, count)


def complete(count):
    return graph(*np.triu_indices(count, 1), count)


def block_model(count, blocks, skew=1, weigh=lambda rng, heads, tails: 1.0):
    """Vertex i is in block i % blocks, as are nine in ten of its neighbours. `skew` makes hubs."""
    rng, heads = np.random.default_rng(0), np.repeat(np.arange(count), 8)
    tails = (count * rng.random(len(heads)) ** skew).astype(int)
    tails = np.where(rng.random(len(heads)) < 0.9, tails - tails % blocks + heads % blocks, tails)
    return graph(heads, tails, count, weigh(rng, heads, tails))


def embed(edges, n_components=2, seed=0, rows=None, **options):
    settings = LayoutSettings(n_components, fit_curve(0.1, 1.0), seed, **options)
    locate = None if rows is None else lambda groups: groups.means(rows)
    return lay_out(edges, locate, settings, Stopwatch()).positions


def folded(positions, rows, columns):
    """The share of a grid's cells that are turned the other way than most."""
    nodes = positions.reshape(rows, columns, 2) @ [1, 1j]
    turns = (np.diff(nodes, axis=0)[:, 1:].conj() * np.diff(nodes, axis=1)[1:]).imag > 0
    return min(turns.mean(), 1 - turns.mean())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(12, 12), (60, 60), (200, 25)])
def test_a_grid_lies_flat(shape, seed):
    assert folded(embed(grid(*shape), seed=seed), *shape) < 0.01


@pytest.mark.parametrize("others", [isolated(3000), pairs(3000)], ids=["isolated", "pairs"])
def test_many_small_components_do_not_fold_a_large_one(others):
    assert folded(embed(together(grid(80, 80), others))[:6400], 80, 80) < 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dims", [1, 2, 3])
def test_components_do_not_overlap(dims, seed):
    parts = [grid(40, 30), grid(30, 30), ring(900), grid(30, 20), path(500), complete(30), path(2)]
    labels = np.repeat(np.arange(len(parts)), [part.shape[0] for part in parts])
    assert label_agreement(embed(together(*parts), dims, seed), labels) > 0.99


def test_thousands_of_components_each_keep_together():
    positions = embed(together(*[ring(6)] * 2000))
    assert label_agreement(positions, np.arange(12_000) // 6) > 0.97 and reach(positions) < 2


@pytest.mark.parametrize("edges", [path(3000), ring(3000), tree(3000, 2)], ids=["path", "ring", "tree"])
def test_neighbours_in_a_thin_graph_are_near_on_the_map(edges):
    positions, (heads, tails) = embed(edges), edges.nonzero()
    assert (KDTree(positions).query(positions[heads], 10)[1] == tails[:, None]).any(axis=1).mean() > 0.9


def test_a_ring_of_hubs_keeps_its_order():
    hubs, count = np.arange(100), 4000
    edges = graph(range(count), np.r_[np.roll(hubs, 1), np.arange(100, count) % 100], count)
    positions = embed(edges)[:100]
    assert np.linalg.norm(np.diff(positions, axis=0), axis=1).mean() < pdist(positions).mean() / 4


@pytest.mark.parametrize(
    "edges",
    [tree(20_000, 20_000), tree(20_000, 150), block_model(20_000, 8, 6), together(grid(80, 80), pairs(3000))],
    ids=["star", "stars", "power law", "pairs"],
)
def test_coarsening_does_not_stall(edges):
    coarsest = coarsen(edges, np.random.default_rng(0))[-1].edges
    assert np.count_nonzero((coarsest - sparse.diags(coarsest.diagonal())).getnnz(axis=1)) <= 200


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"skew": 5},
        {"weigh": lambda rng, heads, tails: 10.0 ** (-5 * np.maximum(heads % 8, tails % 8))},
        {"weigh": lambda rng, heads, tails: 1e-30 ** rng.random(len(heads)) * (heads % 8 == tails % 8)},
    ],
    ids=["plain", "hubs", "a scale for each block", "any scale"],
)
@pytest.mark.parametrize("init", ["auto", "spectral", "pca", "random"])
def test_communities_are_found(options, init):
    assert label_agreement(embed(block_model(2400, 8, **options), init=init), np.arange(2400) % 8) > 0.9


@pytest.mark.parametrize("weighted", [True, False])
def test_a_neighbour_graph_needs_no_rows(digits, weighted):
    X = digits[0].astype(np.float32)
    edges = UMAP(transform_mode="graph").fit(X).graph_
    edges = edges if weighted else edges.sign()
    assert trustworthiness(X, embed(edges)) > trustworthiness(X, embed(edges, rows=X)) - 0.003


@pytest.mark.parametrize("init", ["auto", "spectral", "array"])
@pytest.mark.parametrize("with_rows", [False, True])
def test_isolated_vertices_lie_aside_and_change_nothing(init, with_rows):
    rng, edges = np.random.default_rng(0), block_model(600, 4)
    order, rows = rng.permutation(1000), rng.normal(size=(1000, 5)).astype(np.float32)
    order[order < 600] = np.arange(600)

    def embedded(edges, rows):
        return embed(edges, rows=rows if with_rows else None, init=rows[:, :2] if init == "array" else init)

    positions = embedded(together(together(edges, isolated(400))[order][:, order]), rows[order])
    np.testing.assert_array_equal(positions[order < 600], embedded(edges, rows[:600]))
    assert (positions[order >= 600] < positions[order < 600].min(axis=0)).all()


def test_a_graph_without_edges_follows_its_rows():
    rows = np.random.default_rng(0).uniform(-1, 1, (500, 2)).astype(np.float32)
    assert procrustes(embed(isolated(500), rows=rows), rows)[2] < 0.1


ODD_GRAPHS = {
    "one": isolated(1),
    "two apart": isolated(2),
    "pair": path(2),
    "triangle": complete(3),
    "path of three": path(3),
    "pair and one": together(path(2), isolated(1)),
    "no edges": isolated(500),
    "complete": complete(300),
    "star": tree(500, 500),
    "pairs": pairs(300),
    "subnormal weights": graph(range(1, 500), range(499), 500, np.where(np.arange(499) % 7, 1e-44, 1)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dims", [1, 2, 3, 10])
@pytest.mark.parametrize("name", ODD_GRAPHS)
def test_any_graph_gets_distinct_positions_of_a_map_s_size(name, dims):
    edges = ODD_GRAPHS[name]
    count = edges.shape[0]
    for init in ("auto", "spectral", "pca", "random", np.zeros((count, dims))):
        for rows in (None, np.ones((count, 3), np.float32)):
            positions = embed(edges, dims, rows=rows, init=init, epochs=50)
            assert positions.shape == (count, dims) and positions.dtype == np.float32
            assert np.abs(positions).max() < 500 and len(np.unique(positions, axis=0)) > 0.95 * count


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{}, {"densmap": True}, {"n_epochs": [5, 50]}])
def test_isolated_rows_lie_aside_after_a_fit_and_an_update(options):
    X, y = blobs(700)
    X[::50] = 1e3 * np.eye(14, X.shape[1])
    far = np.arange(700) % 50 == 0
    model = UMAP(disconnection_distance=100, random_state=0, **options).fit(X[:600])
    for positions in (model.embedding_, model.update(X[600:]).embedding_):
        aside, labels = far[: len(positions)], y[: len(positions)]
        assert (positions[aside] < positions[~aside].min(axis=0)).all()
        assert label_agreement(positions[~aside], labels[~aside]) > 0.99
