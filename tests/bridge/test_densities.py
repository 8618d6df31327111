import numpy as np
import pytest
from scipy.spatial.distance import cdist

from umap_ext import UMAP


@pytest.fixture(scope="module")
def tight_and_wide():
    rng = np.random.default_rng(0)
    return np.vstack([rng.normal(0, 0.1, (100, 4)), rng.normal(30, 3, (100, 4))])


def expected_radii(rows, power):
    weights = UMAP(transform_mode="graph").fit_transform(rows).toarray()
    return np.log(1e-8 + np.average(cdist(rows, rows) ** power, axis=1, weights=weights))


@pytest.mark.parametrize(
    ("mode", "power"), [({}, 2), ({"densmap": True}, 2), ({"compatibility_layout": True}, 1)]
)
def test_radii_follow_their_definition(tight_and_wide, mode, power):
    positions, in_data, on_map = UMAP(output_dens=True, random_state=0, **mode).fit_transform(tight_and_wide)
    np.testing.assert_allclose(in_data, expected_radii(tight_and_wide, 2), atol=1e-3)
    np.testing.assert_allclose(on_map, expected_radii(positions, power), atol=1e-3)


def test_radii_alone_leave_the_map_as_it_is(tight_and_wide):
    X = np.vstack([tight_and_wide, tight_and_wide[:5]])
    positions, in_data, _ = UMAP(output_dens=True, random_state=0).fit_transform(X)
    np.testing.assert_array_equal(positions, UMAP(random_state=0).fit_transform(X))
    np.testing.assert_array_equal(in_data[-5:], in_data[:5])


@pytest.mark.parametrize("layout", [{}, {"optimizer": "adam"}, {"compatibility_layout": True}])
def test_densmap_keeps_density(tight_and_wide, layout):
    def agreement(**params):
        model = UMAP(densmap=True, output_dens=True, random_state=0, **layout, **params)
        return np.corrcoef(*model.fit_transform(tight_and_wide)[1:])[0, 1]

    assert agreement() > 0.8
    assert agreement(dens_lambda=0) < 0.5
    assert agreement(dens_frac=0) < 0.5


@pytest.mark.filterwarnings("ignore:n_neighbors is")
@pytest.mark.parametrize("count", [1, 2])
def test_radii_of_very_few_rows(count):
    _, in_data, _ = UMAP(densmap=True, output_dens=True).fit_transform(np.eye(2)[:count])
    np.testing.assert_allclose(in_data, [np.nan] if count == 1 else np.log([2, 2]), rtol=1e-5)
