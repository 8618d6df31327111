import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

from umap_ext.data import repeats
from umap_ext.data.repeats import find_repeats, keep_rows

tables = arrays(
    np.float32,
    st.tuples(st.integers(1, 40), st.integers(1, 4)),
    elements=st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.5]),
)


@given(tables, st.booleans())
def test_repeats_match_numpy_unique(X, as_sparse):
    rows = sparse.csr_matrix(X) if as_sparse else X.copy()
    found = find_repeats(rows)
    assert found.first.tolist() == sorted(np.unique(X + 0, axis=0, return_index=True)[1])
    np.testing.assert_array_equal(X[found.first][found.inverse], X)
    distinct = keep_rows(rows.copy(), found.first)
    np.testing.assert_array_equal(found.find(distinct, rows), found.inverse)
    assert (found.find(distinct, rows * 0 + 9 if not as_sparse else sparse.csr_matrix(X + 9)) == -1).all()


def test_rows_whose_hashes_collide_stay_apart(monkeypatch):
    monkeypatch.setattr(repeats, "hash_rows", lambda rows: np.zeros(len(rows), np.uint64))
    assert find_repeats(np.float32([[1], [2], [1], [3]])).inverse.tolist() == [0, 1, 0, 2]
