import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite.binding import get_host_cpu_features

from umap_ext.neighbors.backends.partition.inverted_lists import Batch, encode, scan
from umap_ext.runtime.top_k import empty_top_k, key_ids

PRODUCTS = """
import numba, numpy as np
from umap_ext.neighbors.backends.partition.products import multiply_tile
tile = numba.njit(lambda left, right, initial, out: multiply_tile(left, right, initial, out))
rng, out = np.random.default_rng(0), np.zeros((6, 32), np.int32)
for width, most, shift in [(4, 127, 128), (32, 127, 128), (36, 30, 91), (1024, 5, 91)]:
    right = rng.choice([-most, most, most - 1], (32, width))
    right[4] = np.r_[90, 90, 90, -90, np.zeros(width - 4, int)]
    left = np.vstack([right[:2], -right[2:4], right[4]])
    panel = right.astype(np.int8).view(np.int32).T.copy()
    tile((left + shift).astype(np.uint8).view(np.int32), panel, (-shift * right.sum(1)).astype(np.int32), out)
    assert (out[:5] == left @ right.T).all()
left, right, out = rng.random((6, 9), np.float32), rng.random((9, 32), np.float32), np.zeros((6, 32), "f")
tile(left, right, np.ones(32, "f"), out)
assert np.allclose(out, 1 + left @ right)
"""
HOST = get_host_cpu_features()


@pytest.mark.parametrize("features", ["", "avx2", "avx2 avxvnni", "avx2 avx512f", "avx2 avx512f avx512vnni"])
def test_tile_products_are_right_with_any_instruction_set(features):
    if not all(HOST.get(name) for name in features.split()):
        pytest.skip("this processor lacks those instructions")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ",".join(f"+{f}" for f in features.split())}
    run = subprocess.run([sys.executable, "-c", PRODUCTS], env=os.environ | target, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


@given(st.integers(0, 10**6), st.sampled_from([3, 33, 130, 700, 5000]), st.sampled_from([0, 0.3, 1, 3]))
def test_no_product_overflows_so_each_row_is_its_own_nearest(seed, width, power):
    """At power 0 every value has one size, and all round the same way."""
    normal = np.random.default_rng(seed).normal(size=(3, width))
    rows = (np.sign(normal) * np.abs(normal) ** power * [[1], [3], [9]]).astype(np.float32)
    rows, ids = np.vstack([rows, -rows]), np.arange(6, dtype=np.int32)
    lists, keys = encode(rows, ids, np.array([6]), np.zeros((1, width), np.float32)), empty_top_k(6, 6)
    scan(Batch(rows, ids), np.zeros((6, 1), np.int32), lists, keys)
    np.testing.assert_array_equal(key_ids(keys)[:, 0], ids)
