import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import euclidean_distances

from umap_ext import UMAP, GeneralizedIndex, KNeighborsTransformer, metrics
from umap_ext.data import rows
from umap_ext.neighbors import space

X = sparse.random(300, 10_000, 0.002, format="csr", rng=0)
PAST = pytest.raises(ValueError, match="past the limit")


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr(rows, "MAX_DENSIFIED", 2 * 10**6)  # more than a block, and less than X


@pytest.mark.parametrize(
    "options",
    [
        {"nearest_neighbor_backend": "partition"},
        {"nearest_neighbor_backend": "faiss", "metric": "cosine"},
        {"metric": "seuclidean"},
        {"metric": "correlation"},
        {"metric": "spearmanr"},
        {"metric": lambda x, y: np.abs(x - y).max()},
    ],
)
@pytest.mark.parametrize(
    "fit", [GeneralizedIndex, lambda X, **options: KNeighborsTransformer(**options).fit(X)]
)
def test_no_index_passes_the_limit(fit, options):
    with PAST:
        fit(X, **options)


def test_wide_queries_are_made_dense_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(space, "QUERY_VALUES", 10**6)
    index = GeneralizedIndex(X[:50], 3, "seuclidean")
    expected = np.sort(euclidean_distances(X, X[:50]))[:, :3]
    np.testing.assert_allclose(index.query(X).distances, expected, atol=1e-4)


def test_nor_do_updates_scores_layouts_or_inverses():
    model = UMAP(metric="seuclidean", n_epochs=0).fit(X[:150])
    with PAST:
        model.update(X[150:])
    assert len(model.index_) == 150
    with PAST:
        metrics.trustworthiness(X, np.ones((300, 2)), metric="seuclidean")
    with PAST:
        UMAP(n_epochs=0).fit(X).inverse_transform(np.zeros((300, 2)))
    with PAST:
        UMAP(umato=True).fit(X)
