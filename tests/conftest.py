import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

from tests.samples import BACKENDS

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def digits():
    X, y = load_digits(return_X_y=True)
    X.flags.writeable = y.flags.writeable = False
    return X, y


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The options that select each kind of index in turn."""
    return BACKENDS[request.param]
