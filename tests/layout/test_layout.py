import numpy as np
import pytest
from scipy.spatial import KDTree, procrustes
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness

from tests.samples import blobs, label_agreement, reach
from umap_ext import UMAP
from umap_ext.layout.coarsening import coarsen
from umap_ext.layout.curve import fit_curve
from umap_ext.layout.sampling import sample_edges


def spacing(positions):
    return np.median(KDTree(positions).query(positions, 11)[0][:, -1])


def fitted(X, **options):
    return UMAP(**{"random_state": 0, **options}).fit_transform(X)


@pytest.mark.parametrize(("min_dist", "spread"), [(0.1, 1), (0, 1), (0.99, 1), (0.5, 3), (0.01, 0.5)])
def test_the_curve_equals_umap_learns(min_dist, spread):
    from umap.umap_ import find_ab_params

    curve = fit_curve(min_dist, spread)
    np.testing.assert_allclose([curve.a, curve.b], find_ab_params(spread, min_dist), rtol=2e-3)


@pytest.mark.parametrize(("dims", "floor"), [(1, 0.96), (2, 0.985), (3, 0.988), (5, 0.99), (20, 0.99)])
def test_digits_are_mapped_well_in_any_dimension(digits, dims, floor):
    positions = fitted(digits[0], n_components=dims)
    assert positions.shape == (1797, dims)
    assert trustworthiness(digits[0], positions) > floor


@pytest.mark.parametrize("init", ["spectral", "tswspectral", "pca", "random", "recursive", "array"])
def test_every_start_leads_to_a_good_map(digits, init):
    X, y = digits
    assert (
        label_agreement(fitted(X, init=PCA(2).fit_transform(X) * 1e4 if init == "array" else init), y) > 0.96
    )


def test_without_epochs_the_start_is_returned(digits):
    X = digits[0]
    earlier = fitted(X)
    np.testing.assert_allclose(fitted(X, init=earlier, n_epochs=0), earlier, atol=1e-3)
    assert procrustes(fitted(X, init="pca", n_epochs=0), PCA(2).fit_transform(X))[2] < 0.01


def test_a_spectral_start_finds_the_order_of_a_line():
    along = np.random.default_rng(0).permutation(20_000)
    start = fitted(along[:, None] * [1.0, 2.0], init="spectral", n_epochs=0)
    assert abs(spearmanr(along, start[:, 0])[0]) > 0.999


@pytest.mark.parametrize("init", ["auto", "spectral"])
def test_a_line_stays_in_one_piece(init):
    positions = fitted(np.arange(3000)[:, None] * [1.0, 2.0], init=init)
    assert np.linalg.norm(np.diff(positions, axis=0), axis=1).max() < np.ptp(positions) / 10


def test_the_options_act_as_their_names_say(digits):
    X = digits[0]
    usual = fitted(X)
    assert spacing(fitted(X, min_dist=0.0)) < spacing(usual) < spacing(fitted(X, min_dist=0.8)) / 2
    np.testing.assert_allclose(fitted(X, min_dist=1.0, spread=10.0), usual * 10, rtol=1e-4, atol=1e-3)
    for name, weak, strong in (("repulsion_strength", 0.2, 5.0), ("negative_sample_rate", 1, 25)):
        assert spacing(fitted(X, **{name: weak})) < spacing(usual) < spacing(fitted(X, **{name: strong}))
    np.testing.assert_allclose(fitted(X, init=usual, learning_rate=0.0), usual, atol=1e-3)
    curve = fit_curve(0.8, 1.0)
    np.testing.assert_array_equal(fitted(X, a=curve.a, b=curve.b), fitted(X, min_dist=0.8))


def test_a_list_of_epochs_keeps_snapshots_of_the_same_run(digits):
    model = UMAP(n_epochs=[60, 0, 20], random_state=0).fit(digits[0])
    np.testing.assert_array_equal(model.embedding_list_[-1], fitted(digits[0], n_epochs=60))
    scores = [trustworthiness(digits[0], positions) for positions in model.embedding_list_]
    assert len(scores) == 3
    assert scores[0] < scores[2]


@pytest.mark.parametrize("count", [1600, 8000])
@pytest.mark.parametrize("seed", range(3))
def test_separate_blobs_are_placed_at_least_as_well_as_by_pca(count, seed):
    X, labels = blobs(count, 30, 40, seed)

    def placement(positions):
        return pdist([positions[labels == label].mean(axis=0) for label in range(40)])

    by_pca = spearmanr(placement(X), placement(PCA(2).fit_transform(X)))[0]
    assert spearmanr(placement(X), placement(fitted(X)))[0] >= by_pca


@pytest.mark.parametrize("count", [1500, 12_000])
def test_heavy_tails_give_a_bounded_map(count):
    X = np.random.default_rng(0).standard_cauchy((count, 6))
    X[:40] += 1e6
    assert reach(fitted(X)) < 3


def test_edges_are_drawn_in_proportion_to_weight(digits):
    edges = UMAP(transform_mode="graph").fit(digits[0]).graph_
    table = sample_edges(edges, np.arange(1797, dtype=np.int32), 16, np.random.default_rng(0)).neighbors
    for vertex in range(0, 1797, 50):
        drawn = np.bincount(table[:, vertex // 16, :, vertex % 16].ravel(), minlength=1797)
        assert np.abs(drawn - 128 * edges[vertex].toarray()[0] / edges[vertex].sum()).max() <= 1


def test_coarse_levels_are_sums_of_the_finer_ones(digits):
    levels = coarsen(UMAP(transform_mode="graph").fit(digits[0]).graph_, np.random.default_rng(0))
    assert levels[-1].edges.shape[0] <= 200
    merge = np.eye(levels[1].edges.shape[0])[levels[0].parents]
    np.testing.assert_allclose(levels[1].edges.toarray(), merge.T @ (levels[0].edges @ merge), atol=1e-4)


@pytest.mark.parametrize("count", [1500, 20_000])
def test_a_swiss_roll_is_unrolled_not_torn(count):
    X = make_swiss_roll(count, random_state=0)[0]
    positions = fitted(X)
    gaps = np.linalg.norm(positions[KDTree(X).query(X, 6)[1]] - positions[:, None], axis=2)
    assert (gaps > np.ptp(positions) / 8).mean() < 0.002
