import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from tests.samples import blobs
from umap_ext import UMAP, GeneralizedIndex, embed_graph, fuzzy_graph

X, LABELS = blobs(400)
LISTS = GeneralizedIndex(X).neighbor_graph
GRAPH = fuzzy_graph(*LISTS)


def edited(row, column, value, both=True):
    graph = GRAPH.tolil()
    graph[row, column] = value
    if both:
        graph[column, row] = value
    return graph


@pytest.mark.parametrize(
    ("of_graph", "of_layout"),
    [
        ({}, {}),
        (
            {"local_connectivity": 2.5, "disconnection_distance": 7},
            {"n_components": 5, "min_dist": 0.4, "spread": 2},
        ),
        ({}, {"metric": "cosine", "init": "pca", "n_epochs": 30, "repulsion_strength": 2}),
        ({}, {"output_metric": "haversine", "init": X[:, :2]}),
    ],
)
def test_the_stages_in_turn_give_the_estimators_map(of_graph, of_layout):
    model = UMAP(random_state=3, **of_graph, **of_layout).fit(X)
    graph = fuzzy_graph(*GeneralizedIndex(X, metric=model.metric).neighbor_graph, **of_graph)
    assert (graph != model.graph_).nnz == 0
    np.testing.assert_array_equal(embed_graph(graph, X, random_state=3, **of_layout), model.embedding_)


@pytest.mark.parametrize("options", [{}, {"set_op_mix_ratio": 0.3, "local_connectivity": 2.0}])
def test_the_graph_is_umap_learns(options):
    from umap.umap_ import fuzzy_simplicial_set

    expected = fuzzy_simplicial_set(X, 15, None, "euclidean", {}, *LISTS, **options)[0]
    assert abs(fuzzy_graph(*LISTS, **options) - expected).max() < 1e-3


def test_lists_may_lack_their_own_row_and_be_in_any_order():
    distances, indices = NearestNeighbors(n_neighbors=14).fit(X).kneighbors()
    order = np.random.default_rng(0).permutation(14)
    assert abs(fuzzy_graph(indices[:, order].tolist(), distances[:, order]) - GRAPH).max() < 1e-3


def test_a_row_that_rounding_left_just_off_itself_is_at_zero():
    X = np.random.default_rng(0).normal(size=(200, 5))
    distances, indices = NearestNeighbors(n_neighbors=15).fit(X).kneighbors(X)
    distances[::2, 0] = 1e-7
    expected = UMAP(transform_mode="graph").fit(X).graph_
    given = UMAP(transform_mode="graph", precomputed_knn=(indices, distances)).fit(X).graph_
    assert abs(fuzzy_graph(indices, distances) - expected).max() < 1e-4
    assert abs(given - expected).max() < 1e-4


def test_the_gaps_of_a_kd_tree_give_no_edge():
    X = np.random.default_rng(0).normal(size=(200, 2))
    distances, indices = KDTree(X).query(X, 200, distance_upper_bound=0.3)
    near = (cdist(X, X) < 0.3) & ~np.eye(200, dtype=bool)
    assert ((fuzzy_graph(indices, distances) > 0).toarray() == near).all()


def test_a_repeated_row_changes_only_the_edges_near_it():
    distances, indices = NearestNeighbors(n_neighbors=15).fit(X[np.r_[:400, 0]]).kneighbors(X[np.r_[:400, 0]])
    cut, whole = fuzzy_graph(indices[:, 1:], distances[:, 1:]), fuzzy_graph(indices, distances)
    assert (abs(cut - whole) > 1e-3).nnz < 50


def test_a_gap_in_a_list_gives_no_edge():
    graph = fuzzy_graph([[0, 1], [1, -1], [2, 0]], [[0, 1], [0, 0], [0, np.inf]])
    np.testing.assert_array_equal(graph.toarray(), [[0, 1, 0], [1, 0, 0], [0, 0, 0]])


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        (LISTS[::-1], "integer indices"),
        ((LISTS[0], LISTS[1][:, :3]), "one two-dimensional shape"),
        ((LISTS[0][:0], LISTS[1][:0]), "one two-dimensional shape"),
        ((LISTS[0] + 1, LISTS[1]), "outside -1 to 399"),
        ((LISTS[0], LISTS[1] * np.nan), "NaN"),
        ((LISTS[0], 1 / (1 + LISTS[1])), "similarities"),
        ((LISTS[0], LISTS[1] - 100), "0 or more"),
    ],
)
def test_bad_lists_are_refused(lists, cause):
    with pytest.raises(ValueError, match=cause):
        fuzzy_graph(*lists)


@pytest.mark.parametrize("with_rows", [False, True])
def test_a_plain_neighbour_graph_gives_a_good_map(digits, with_rows):
    rows = digits[0]
    directed = kneighbors_graph(rows, 10).astype(bool)
    positions = embed_graph(directed + directed.T, rows if with_rows else None, random_state=0)
    assert trustworthiness(rows, positions) > 0.98


@pytest.mark.parametrize(
    "form",
    [
        sparse.coo_array,
        sparse.csc_matrix,
        sparse.dok_array,
        lambda graph: graph.astype(np.float64) * 2.0**900,
        lambda graph: graph * 2.0**-20,
        lambda graph: graph + 9 * sparse.eye(400),
        lambda graph: sparse.hstack([graph / 2, graph / 2]) @ sparse.vstack([sparse.eye(400)] * 2),
    ],
)
def test_only_the_ratios_of_weights_off_the_diagonal_count(form):
    graph = form(GRAPH)
    before = graph.copy()
    np.testing.assert_array_equal(
        embed_graph(graph, n_epochs=10, random_state=0), embed_graph(GRAPH, n_epochs=10, random_state=0)
    )
    assert (graph != before).nnz == 0


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (sparse.csr_array(X), {}),
        (X.tolist(), {"metric": "manhattan"}),
        (np.repeat(X[:200], 2, axis=0), {}),
        (cdist(X, X), {"metric": "precomputed"}),
    ],
)
def test_the_rows_may_be_of_any_kind(rows, options):
    assert trustworthiness(X, embed_graph(GRAPH, rows, random_state=0, **options)) > 0.93


@given(st.integers(1, 60), st.floats(0, 0.4), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_any_graph_gets_finite_positions(count, density, dims, with_rows, seed):
    rng = np.random.default_rng(seed)
    upper = sparse.random(
        count, count, density, rng=rng, data_rvs=lambda size: 10 ** rng.uniform(-60, 60, size)
    )
    rows = rng.integers(3, size=(count, 2)) if with_rows else None
    positions = embed_graph(upper + upper.T, rows, dims, random_state=seed, n_epochs=20)
    assert (positions.shape, positions.dtype) == ((count, dims), np.float32)
    assert np.isfinite(positions).all()


@pytest.mark.parametrize(
    ("graph", "options", "cause"),
    [
        (GRAPH.toarray(), {}, "scipy sparse matrix"),
        (GRAPH[:300], {}, "square"),
        (GRAPH[:0, :0], {}, "square"),
        (GRAPH * 1j, {}, "real weights"),
        (edited(3, 7, -2), {}, r"graph\[3, 7\] is -2"),
        (edited(3, 7, np.nan), {}, r"graph\[3, 7\] is nan"),
        (edited(3, 7, np.inf), {}, r"graph\[3, 7\] is inf"),
        (edited(7, 3, 5, both=False), {}, "must be symmetric, but .* is 5"),
        (sparse.triu(GRAPH), {}, "must be symmetric"),
        (GRAPH, {"X": X[:9]}, "400 vertices, but X has 9 rows"),
        (GRAPH, {"X": X * np.nan}, "NaN"),
        (GRAPH, {"init": "pca"}, "needs the rows"),
        (GRAPH, {"init": X[:9, :2]}, "init must have shape"),
        (GRAPH, {"min_dist": 2}, "more than spread"),
        (GRAPH, {"n_components": 0}, "n_components must be"),
        (GRAPH, {"n_epochs": [1, 2]}, "one number"),
        (GRAPH, {"n_neighbors": 5}, "n_neighbors is no parameter of a layout"),
    ],
)
def test_anything_else_gets_a_clear_error(graph, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        embed_graph(graph, **options)
