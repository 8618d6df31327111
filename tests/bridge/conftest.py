"""umap-learn compiles each of its paths anew in every process, so these tests keep to few of them."""

import pytest
from sklearn.datasets import load_digits


@pytest.fixture(scope="session")
def few_digits():
    X, y = load_digits(return_X_y=True)
    return X[:300], y[:300]
