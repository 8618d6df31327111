import gc

import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

from tests.samples import BACKENDS

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# umap-learn and pynndescent compile for minutes in each process that uses them, so one worker has them all.
ON_UMAP_LEARN = (
    "tests/bridge/",
    "tests/ecosystem/",
    "tests/graph/test_fuzzy.py",
    "tests/test_docs.py",
    "tests/test_notebooks.py",
)
LONGEST_FIRST = ("umap-learn", "tests/test_packaging.py", "tests/estimators/", "tests/neighbors/", "tests/")


def uses_umap_learn(item):
    """Go by the test's file, by the modules that its body imports, and by the index that it is given."""
    names = item.function.__code__.co_names if isinstance(item, pytest.Function) else ()
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return (
        item.nodeid.startswith(ON_UMAP_LEARN)
        or any(name.partition(".")[0] == "umap" for name in names)
        or "pynndescent" in item.name
        or any(isinstance(options, dict) and options.get("use_pynndescent") for options in parameters)
    )


def group_of(item):
    return "umap-learn" if uses_umap_learn(item) else item.nodeid.partition("::")[0]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Hand workers whole groups of tests, the long ones first."""
    if hasattr(config, "workerinput"):
        for item in items:
            item.add_marker(pytest.mark.xdist_group(group_of(item)))
        items.sort(key=lambda item: [not group_of(item).startswith(start) for start in LONGEST_FIRST])


def pytest_collection_finish():
    # numba's compiler sets off many collections, which would each walk all that has been imported.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def digits():
    X, y = load_digits(return_X_y=True)
    X.flags.writeable = y.flags.writeable = False
    return X, y


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The options that select each kind of index in turn."""
    return BACKENDS[request.param]
