import numpy as np
from scipy import sparse

from tests.samples import blobs
from umap_ext import UMAP
from umap_ext.layout.density import STRENGTH_FACTOR, DensityTerm
from umap_ext.layout.epochs import EpochSettings, Problem, prepare_epochs
from umap_ext.layout.settings import Density


def test_the_force_is_the_slope_of_the_correlation():
    """On a ring of even weights, each epoch's positive samples are exactly the edges."""
    rng, count, b, shift = np.random.default_rng(0), 32, 0.9, 0.1
    order, radii = np.arange(count, dtype=np.int32), rng.normal(size=count)
    weights = sum(np.roll(np.eye(count, dtype=np.float32), step, axis=1) for step in (-2, -1, 1, 2))
    points, edges = rng.normal(size=(count, 2)).astype(np.float32) * 2, sparse.csr_matrix(weights)

    def correlation(points):
        squared = np.square(points[:, None] - points).sum(axis=2)
        shown = np.log(np.average(squared, axis=1, weights=weights / (1 + squared**b)))
        return np.cov(radii / radii.std(), shown, bias=True)[0, 1] / np.sqrt(shown.var() + shift)

    nudges = 1e-5 * np.eye(2 * count).reshape(-1, count, 2)
    slopes = np.array([correlation(points + nudge) - correlation(points - nudge) for nudge in nudges]) / 2e-5
    sampling = EpochSettings(
        np.uint64(count), np.uint32([]), 4, 1, np.float32(b), np.float32(b), np.uint64(0), np.float32(0)
    )
    epochs = prepare_epochs(
        Problem(edges, order, points, np.ones(count, np.float32), np.zeros(count, np.float32), 4),
        sampling,
        rng,
    )
    term = DensityTerm(Density(radii, 1 / STRENGTH_FACTOR, 0.3, shift), edges, order, epochs)
    term.update(0)
    expected = slopes * count / (2 * b)
    assert np.linalg.norm(term.forces.transpose(0, 2, 1).ravel() - expected) < 0.06 * np.linalg.norm(expected)


def test_densmap_repeats_at_any_thread_count_and_updates_in_place():
    X, y = blobs(1600)
    X *= 1 + y[:, None]
    options = {"densmap": True, "output_dens": True, "random_state": 0}
    model, threaded = (UMAP(n_jobs=n_jobs, **options).fit(X[:1550]) for n_jobs in (1, 3))
    np.testing.assert_array_equal(model.embedding_, threaded.embedding_)
    model.update(X[1550:])
    assert np.linalg.norm(model.embedding_[:1550] - threaded.embedding_, axis=1).mean() < 0.1
    assert np.corrcoef(model.rad_orig_, model.rad_emb_)[0, 1] > 0.9


def test_radii_do_not_depend_on_the_unit():
    X = blobs(200)[0]
    usual, tiny = (UMAP(output_dens=True, n_epochs=0).fit(X * unit).rad_orig_ for unit in (1, 2.0**-30))
    np.testing.assert_allclose(tiny, usual - 60 * np.log(2), atol=1e-3)


def test_many_dimensions_cost_densmap_no_epochs():
    X = np.random.default_rng(0).normal(size=(200, 30))
    options = {"densmap": True, "n_components": 25, "random_state": 0}
    np.testing.assert_array_equal(
        UMAP(**options).fit_transform(X), UMAP(n_epochs=700, **options).fit_transform(X)
    )
