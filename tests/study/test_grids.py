import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import blobs
from umap_ext import study
from umap_ext.study.grids import family_of, name_of


@given(st.integers(1, 10**7), st.integers(1, 20_000))
def test_every_ivf_pq_setting_fits_the_data(rows, width):
    for grid in (study.short_grid(rows, width), study.published_grid(rows, width)):
        assert len({name_of(setting) for setting in grid}) == len(grid)
        assert {family_of(setting) for setting in grid} == {"exact", "auto", "pynndescent", "HNSW", "IVF-PQ"}
        for setting in grid:
            if sizes := re.match(r"IVF(\d+),PQ(\d+)x4fs", name_of(setting)):
                assert setting["faiss_kwds"]["nprobe"] <= int(sizes[1]) <= rows and width % int(sizes[2]) == 0


def test_the_published_grid():
    names = [name_of(setting) for setting in study.published_grid(10_000, 784)]
    assert sum(name.startswith("HNSW") for name in names) == 5 * 4 * 8
    assert {name.split(",")[0] for name in names if "IVF" in name} == {"IVF100", "IVF200", "IVF400"}


def test_the_short_grid_runs():
    grid = [setting for setting in study.short_grid(400, 20) if family_of(setting) != "pynndescent"]
    results = study.run(blobs(400)[0], grid=grid, repeats=1, progress=False, n_epochs=20)
    assert len(results) == 6 and (results["recall"] > 0.5).all()


@pytest.mark.parametrize(("wanted", "family"), [(True, "pynndescent"), (False, "faiss"), (None, "auto")])
def test_use_pynndescent_names_a_family(wanted, family):
    assert family_of({"use_pynndescent": wanted}) == family
