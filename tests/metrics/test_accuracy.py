from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_blobs
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from umap_ext import metrics

Y, LABELS = make_blobs(400, centers=5, cluster_std=3, random_state=0)


def test_knn_accuracy_matches_scikit_learn():
    folds = StratifiedKFold(10, shuffle=True, random_state=3)
    expected = {
        k: (cross_val_predict(KNeighborsClassifier(k), Y, LABELS, cv=folds) == LABELS).mean()
        for k in (1, 4, 50)
    }
    assert metrics.knn_accuracy(Y, LABELS, [1, 4, 50], random_state=3) == expected
    assert metrics.knn_accuracy(Y, LABELS, 1, random_state=3) == expected[1]


@pytest.mark.filterwarnings("error")
def test_knn_accuracy_with_unlabelled_rows_and_a_rare_class():
    labels = np.concatenate([[9], LABELS[1:300], np.full(100, -1)])
    assert metrics.knn_accuracy(Y, labels, 5) == metrics.knn_accuracy(Y[:300], labels[:300], 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 361}, "360 labelled rows"),
        ({"k": []}, "k must"),
        ({"folds": 1}, "folds must"),
        ({"folds": 81}, "any class"),
    ],
)
def test_knn_accuracy_refuses(options, message):
    with pytest.raises(ValueError, match=message):
        metrics.knn_accuracy(Y, LABELS, **options)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 3)), min_size=1, max_size=30))
def test_clustering_accuracy_finds_the_best_matching(pairs):
    labels, clusters = np.array(pairs).T
    best = max((np.array([*order, -1])[clusters] == labels).mean() for order in permutations(range(4)))
    assert metrics.clustering_accuracy(labels, clusters) == pytest.approx(best)
    by_class = metrics.clustering_accuracy(labels, clusters, per_class=True)
    assert np.mean([by_class[label] for label in labels]) == pytest.approx(best)


def test_clustering_accuracy_skips_unlabelled_rows():
    assert metrics.clustering_accuracy(["a", None, "b"], [0, 0, 1]) == 1
    with pytest.raises(ValueError, match="3 rows but 2 clusters"):
        metrics.clustering_accuracy([1, 2, 3], [1, 2])


def test_signs_are_two_classes_but_cluster_minus_one_is_still_noise():
    assert metrics.clustering_accuracy([-1, -1, 1, 1], [0, 1, 1, 1]) == 0.75
    assert metrics.clustering_accuracy([0, 0, 1, 1], [-1, -1, 1, 1]) == 0.5
