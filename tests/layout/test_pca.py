import numpy as np
import pytest

from umap_ext.layout.pca import principal_components


@pytest.mark.parametrize("shape", [(200, 40), (40, 200), (3, 2), (2, 5)])
def test_components_are_those_of_the_exact_decomposition(shape):
    points = np.random.default_rng(0).normal(size=shape) * 0.7 ** np.arange(shape[1])
    points -= points.mean(axis=0)
    left, lengths, _ = np.linalg.svd(points, full_matrices=False)
    np.testing.assert_allclose(abs(principal_components(points, 3, 0)), abs(left * lengths)[:, :3], atol=1e-8)
