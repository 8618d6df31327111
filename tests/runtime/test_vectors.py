import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from umap_ext.runtime.top_k import empty_top_k, insert_block, key_ids
from umap_ext.runtime.vector_math import decay, rough_power
from umap_ext.runtime.vectors import lane_max, lane_sum, load, load_rest, store


@numba.njit
def apply_maths(values, exponent, decayed, powered):
    for at in range(0, len(values), 16):
        store(decayed, at, decay(load(values, at)))
        store(powered, at, rough_power(load(values, at), exponent))


@numba.njit
def reduce_rest(row):
    return lane_sum(load_rest(row, 0)), lane_max(load_rest(row, 0))


@pytest.mark.parametrize("exponent", [-0.5, 0.79, 0.895, 1.9])
def test_exponential_and_power_match_numpy(exponent):
    values = np.geomspace(1e-6, 80, 1600, dtype=np.float32)
    decayed, powered = np.empty_like(values), np.empty_like(values)
    apply_maths(values, np.float32(exponent), decayed, powered)
    np.testing.assert_allclose(decayed, np.exp(-values.astype(float)), rtol=1e-5)
    np.testing.assert_allclose(powered, values.astype(float) ** exponent, rtol=0.13)
    assert (np.diff(powered) * exponent > 0).all()


@pytest.mark.parametrize("length", [1, 7, 15, 16])
def test_a_partial_load_stops_at_the_end_of_the_row(length):
    assert reduce_rest(np.arange(1, 33, dtype=np.float32)[:length]) == (length * (length + 1) / 2, length)


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=100), st.integers(1, 40))
def test_a_top_k_list_is_the_start_of_a_stable_sort(values, length):
    distances, keys = np.array([values], np.float32) + 0, empty_top_k(1, length)
    insert_block(keys, distances, 0)
    expected = np.argsort(distances[0], kind="stable")[: keys.shape[1]].tolist()
    assert key_ids(keys)[0].tolist() == expected + [-1] * (keys.shape[1] - len(expected))
