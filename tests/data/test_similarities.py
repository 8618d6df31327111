import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import cosine_similarity, haversine_distances, rbf_kernel
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

from umap_ext import UMAP, AlignedUMAP, GeneralizedIndex, KNeighborsTransformer, metrics

X = load_digits().data[:300]
DISTANCES, KERNEL = cdist(X, X), rbf_kernel(X, gamma=1e-3)
LISTS, JOINED = kneighbors_graph(X, 10, mode="distance"), kneighbors_graph(X, 10)
HOPS = shortest_path(JOINED, directed=False)


def with_diagonal(matrix, value):
    return np.where(np.eye(len(matrix), dtype=bool), value, matrix)


def fuzzy():
    return UMAP(transform_mode="graph").fit_transform(X)


def bipartite_hops():
    across = np.random.default_rng(0).random((60, 60)) < 0.8
    return shortest_path(sparse.bmat([[None, sparse.csr_matrix(across)], [across.T, None]], "csr"))


SIMILARITIES = {
    "cosine": lambda: cosine_similarity(X),
    "cosine with negative values": lambda: cosine_similarity(X - X.mean(axis=0)),
    "cosine, no diagonal": lambda: with_diagonal(cosine_similarity(X), 0),
    "cosine in a narrow range, no diagonal": lambda: with_diagonal(cosine_similarity(X + 5), 0),
    "inner products": lambda: X @ X.T,
    "kernel, no diagonal": lambda: with_diagonal(KERNEL, 0),
    "sparse kernel": lambda: sparse.csr_matrix(KERNEL),
    "sparse kernel, no diagonal": lambda: sparse.csr_matrix(with_diagonal(KERNEL, 0)),
    "kernel on neighbours": lambda: JOINED.multiply(KERNEL).tocsr(),
    "connectivity": lambda: JOINED,
    "connectivity with self": lambda: kneighbors_graph(X, 10, include_self=True),
    "symmetric connectivity": lambda: (JOINED + JOINED.T) / 2,
    "dense connectivity": lambda: JOINED.toarray(),
    "fuzzy graph": fuzzy,
    "dense fuzzy graph": lambda: fuzzy().toarray(),
    "half a matrix": lambda: np.triu(DISTANCES),
}
TRUE_DISTANCES = {
    "rounding on the diagonal": lambda: with_diagonal(DISTANCES, 1e-2),
    "infinity on the diagonal": lambda: with_diagonal(DISTANCES, np.inf),
    "one minus a kernel": lambda: 1 - KERNEL,
    "squares": lambda: DISTANCES**2,
    "mostly copies": lambda: cdist(*[X[np.maximum(np.arange(300), 240)]] * 2),
    "hops": lambda: HOPS,
    "two hops": lambda: sparse.csr_matrix(np.where(HOPS <= 2, HOPS, 0)),
    "bipartite hops": bipartite_hops,
    "random": lambda: with_diagonal(np.random.default_rng(0).random((200, 200)), 0),
    "lists": lambda: LISTS,
    "symmetric lists up to 1": lambda: LISTS.maximum(LISTS.T) / LISTS.max(),
    "bytes": lambda: DISTANCES.astype(np.uint8),
}


@pytest.mark.parametrize("kind", SIMILARITIES)
def test_similarities_are_refused(kind):
    with pytest.raises(ValueError, match=r"must hold distances.*similarities"):
        GeneralizedIndex(SIMILARITIES[kind](), 5, "precomputed")


@pytest.mark.parametrize("kind", TRUE_DISTANCES)
def test_distances_are_not(kind):
    matrix = TRUE_DISTANCES[kind]()
    found = GeneralizedIndex(matrix, 5, "precomputed").neighbor_graph.distances
    if sparse.issparse(matrix):
        matrix = np.where(matrix.toarray() > 0, matrix.toarray(), np.inf)
    np.testing.assert_allclose(found, np.sort(with_diagonal(matrix, 0))[:, :5], rtol=1e-6)


@pytest.mark.parametrize("size", [2, 8, 13])
def test_lists_that_are_filled_up_with_unrelated_rows_are_distances(size):
    random = np.random.default_rng(0)
    rows = random.permutation(block_diag(*random.random((40, size, 20)) + 0.3))
    lists = kneighbors_graph(rows, 15, metric="cosine", mode="distance")
    nearest = NearestNeighbors(n_neighbors=5, metric="cosine").fit(rows).kneighbors(rows)[0]
    for matrix in lists, lists.maximum(lists.T):
        found = GeneralizedIndex(matrix, 5, "precomputed").neighbor_graph.distances
        np.testing.assert_allclose(found, nearest, atol=1e-6)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.integers(6, 150),
    st.sampled_from([2, 5, 200]),
    st.sampled_from(["euclidean", "sqeuclidean", "cosine", "chebyshev", "canberra"]),
    st.booleans(),
)
def test_no_metric_is_taken_for_a_similarity(seed, count, width, metric, as_lists):
    random = np.random.default_rng(seed)
    rows, new = random.normal(size=(2, count, width)) * random.lognormal(size=(2, count, 1))
    matrix = (
        kneighbors_graph(rows, 5, metric=metric, mode="distance") if as_lists else cdist(rows, rows, metric)
    )
    queries = cdist(-new, rows, metric)
    found = GeneralizedIndex(matrix, 3, "precomputed").query(queries).distances
    np.testing.assert_allclose(found, np.sort(queries)[:, :3], rtol=1e-6, atol=1e-6)  # 0 for a near copy


@pytest.mark.parametrize(
    "fit",
    [
        UMAP(metric="precomputed").fit,
        KNeighborsTransformer(metric="precomputed").fit,
        lambda matrix: metrics.trustworthiness(matrix, X, metric="precomputed"),
        lambda matrix: AlignedUMAP(metric="precomputed").fit([matrix], relations=[]),
        lambda matrix: UMAP(target_metric="precomputed").fit(X, matrix),
    ],
)
def test_every_estimator_refuses_them(fit):
    with pytest.raises(ValueError, match="similarities"):
        fit(KERNEL)


def test_similar_queries_are_refused():
    for fitted, queries in ((DISTANCES, KERNEL), (LISTS, JOINED), (LISTS, fuzzy())):
        with pytest.raises(ValueError, match="similarities"):
            UMAP(10, metric="precomputed", n_epochs=0).fit(fitted).transform(queries[:50])


@pytest.mark.parametrize("first", [0, 1])
def test_similarities_in_given_lists_are_refused(first):
    distances, indices = NearestNeighbors(n_neighbors=16, metric="cosine").fit(X).kneighbors(X)
    with pytest.raises(ValueError, match="similarities"):
        UMAP(precomputed_knn=(indices[:, first:], 1 - distances[:, first:])).fit(X)


@pytest.mark.parametrize("corner", [(-60, -170), (48.8, 2.3), (1.2, 103.7)])
def test_degrees_are_refused(corner):
    degrees = np.random.default_rng(0).random((100, 2)) / 5 + corner
    model = UMAP(metric="haversine", n_epochs=0).fit(radians := np.radians(degrees))
    mixed = np.vstack([radians, degrees[:1]])
    for call in (UMAP(metric="haversine").fit, model.transform, model.update, model.index_.query):
        for rows in (degrees, mixed, sparse.csr_matrix(degrees)):
            with pytest.raises(ValueError, match=r"np\.radians"):
                call(rows)


def test_the_poles_and_either_range_of_longitudes_are_radians():
    places = np.radians([[90, 0], [-90, 360], [0, -180], [10, 350]]).astype(np.float32)
    found = GeneralizedIndex(places, 4, "haversine").neighbor_graph.distances
    np.testing.assert_allclose(found, np.sort(haversine_distances(places)), atol=1e-3)
