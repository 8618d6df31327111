import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

from umap_ext import UMAP


def novelty(known, new):
    return UMAP(random_state=0, transform_mode="graph").fit(known).novelty(new)


@pytest.mark.parametrize("seed", range(3))
def test_an_unseen_class_beside_stray_rows_is_found_as_by_plain_distance(seed):
    rng = np.random.default_rng(seed)

    def cloud(count, spread, shift):
        return spread * rng.normal(size=(count, 30)) + shift * np.eye(30)[0]

    known = np.vstack([cloud(1400, 1, 0), cloud(60, 1.4, 20)])
    new = np.vstack([cloud(280, 1, 0), cloud(12, 1.4, 20), cloud(100, 1.2, 24)])
    unseen, plain = np.arange(len(new)) >= 292, KDTree(known).query(new, 15)[0].mean(axis=1)
    assert roc_auc_score(unseen, novelty(known, new)) > roc_auc_score(unseen, plain) - 0.1


@pytest.mark.parametrize("tight", [150, 750, 1350])
def test_tight_and_loose_clusters_are_each_judged_by_their_own_scale(tight):
    rng = np.random.default_rng(0)

    def rows(near, far):
        return np.vstack([0.02 * rng.normal(size=(near, 10)), 20 + rng.normal(size=(far, 10))])

    scores = novelty(rows(tight, 1500 - tight), np.vstack([rows(100, 100), 4 * rows(100, 0)]))
    assert roc_auc_score(np.arange(300) >= 200, scores) > 0.98
    assert np.median(scores[:200].reshape(2, -1), axis=1) == pytest.approx(1.1, abs=0.35)
