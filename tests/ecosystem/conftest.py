import pytest

import umap_ext


@pytest.fixture
def installed():
    umap_ext.install()
    yield
    umap_ext.uninstall()
