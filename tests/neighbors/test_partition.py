import numpy as np
import pytest

from tests.samples import blobs, true_recall
from umap_ext import GeneralizedIndex

COUNT = 12_000


def awkward(kind):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(COUNT, 12))
    return {
        "heavy tails": lambda: rng.standard_cauchy((COUNT, 8)),
        "tight clumps": lambda: normal + 3000 * rng.normal(size=(30, 12))[rng.integers(30, size=COUNT)],
        "every scale": lambda: normal * 10 ** rng.uniform(-3, 3, (COUNT, 1)),
        "one far row": lambda: np.vstack([normal, np.full((1, 12), 1e9)]),
        "one wide column": lambda: normal * np.r_[3000, np.ones(11)],
        "a line": lambda: rng.random((COUNT, 1)) * np.arange(1, 6),
        "many ties": lambda: rng.integers(3, size=(COUNT, 10)),
        "noise": lambda: rng.normal(size=(COUNT, 64)),
        "wide": lambda: blobs(COUNT, 500, 12)[0],
        "wide, detail in the small directions": lambda: (
            blobs(COUNT, 500, 12, gap=30)[0] + rng.normal(size=(COUNT, 500))
        ),
        "a simplex": lambda: np.eye(1500),
    }[kind]().astype(np.float32)


@pytest.mark.parametrize(
    "kind",
    [
        "heavy tails",
        "tight clumps",
        "every scale",
        "one far row",
        "one wide column",
        "a line",
        "many ties",
        "noise",
        "wide",
        "wide, detail in the small directions",
        "a simplex",
    ],
)
def test_awkward_data_gets_small_cells_and_the_default_recall(kind):
    X = awkward(kind)
    index = GeneralizedIndex(X[200:], nearest_neighbor_backend="partition", random_state=0)
    assert index.backend.cells.sizes.max() <= 3 * 128
    assert true_recall(X[200:], index.neighbor_graph.indices, rows=600) >= 0.95
    assert true_recall(X[200:], index.query(X[:200]).indices, X[:200]) >= 0.93


@pytest.mark.parametrize("kind", ["wide", "noise"])
def test_threads_and_batches_change_nothing(kind):
    X = awkward(kind)
    one, five = (
        GeneralizedIndex(X[300:], nearest_neighbor_backend="partition", random_state=1, n_jobs=n_jobs)
        for n_jobs in (1, 5)
    )
    assert (one.backend.projection is not None) == (kind == "wide")
    assert kind == "wide" or one.backend.plan.rounds or one.backend.plan.exhaustive
    np.testing.assert_array_equal(one.neighbor_graph, five.neighbor_graph)
    singly = np.vstack([one.query(X[[row]]).indices for row in range(40)])
    np.testing.assert_array_equal(singly, five.query(X[:300]).indices[:40])


def test_a_query_may_ask_for_many_more_neighbours_than_the_graph_has():
    X = blobs(6000)[0]
    index = GeneralizedIndex(X[100:], 5, nearest_neighbor_backend="partition", random_state=0)
    assert true_recall(X[100:], index.query(X[:100], 500).indices, X[:100]) > 0.95
