import errno
import pickle
import resource

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from umap_ext.data import blocks
from umap_ext.data.blocks import row_blocks
from umap_ext.data.rows import check_rows
from umap_ext.files import parquet
from umap_ext.scale import open_rows

X = np.random.default_rng(0).normal(size=(240, 5)).astype(np.float16)


def vectors(rows):
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    np.save(folder / "rows.npy", X)
    zarr.create_array(folder / "rows.zarr", data=X, chunks=(50, 2))
    (folder / "parts").mkdir()
    for number, part in enumerate(np.split(X, 12)):
        table = pa.table({"id": np.arange(20), "text": ["a"] * 20, "vector": vectors(part)})
        pq.write_table(table, folder / "parts" / f"part.{number}.parquet", row_group_size=7)
    (folder / "parts" / "_SUCCESS").touch()
    return folder


@pytest.mark.parametrize("name", ["rows.npy", "rows.zarr", "parts"])
@pytest.mark.parametrize("as_dask", [False, True])
def test_every_format_gives_the_rows_in_order_and_in_their_own_type(stored, name, as_dask, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 300)
    rows = check_rows(open_rows(stored / name, as_dask=as_dask))
    np.testing.assert_array_equal(rows, X, strict=True)
    assert blocks.mapping_of(rows) is not None and not rows.flags.writeable


@given(st.integers(-250, 250), st.integers(-250, 250), st.integers(1, 60))
def test_any_run_of_parquet_rows_is_read(stored, start, stop, values):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet, "BLOCK_VALUES", values)
        np.testing.assert_array_equal(open_rows(stored / "parts")[start:stop], X[start:stop], strict=True)


def test_a_dask_array_of_a_file_carries_no_rows(tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros((10_000, 100)))
    assert len(pickle.dumps(open_rows(tmp_path / "rows.npy", as_dask=True))) < 10_000


def test_numeric_columns_are_the_rows_unless_some_are_named(tmp_path):
    frame = pd.DataFrame({"a": [1, 4, 3], "name": list("xyz"), "b": [0.5, 1.5, 2.5]}, index=[7, 3, 9])
    frame.to_parquet(path := tmp_path / "table.parquet")
    assert np.asarray(open_rows(path)).tolist() == [[1, 0.5], [4, 1.5], [3, 2.5]]
    assert np.asarray(open_rows(path, ["b"])).tolist() == [[0.5], [1.5], [2.5]]
    with pytest.raises(ValueError, match="'name', row 1, holds 'x', which is not a plain, finite number"):
        open_rows(path, ["name"])


def test_a_link_to_a_file_without_a_suffix_opens(tmp_path):
    with open(tmp_path / "blob", "wb") as file:
        np.save(file, np.eye(3))
    (tmp_path / "rows.npy").symlink_to(tmp_path / "blob")
    np.testing.assert_array_equal(open_rows(tmp_path / "rows.npy"), np.eye(3))


def test_an_array_may_list_the_size_of_each_chunk_as_xarray_does():
    listed = type("Listed", (np.ndarray,), {"chunks": ((2, 3), (5,))})
    assert [len(block) for block in row_blocks(np.eye(5).view(listed))] == [2, 3]


def test_other_bad_sources_are_refused(tmp_path):
    np.save(tmp_path / "flat.npy", np.zeros(4))
    zarr.create_group(tmp_path / "group.zarr").create_array("inner", data=X)
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    for name, cause in [("flat.npy", "table of numbers"), ("group.zarr", "inner"), ("cut.parquet", "whole")]:
        with pytest.raises(ValueError, match=cause):
            open_rows(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        open_rows(tmp_path / "absent.npy")


def test_no_room_for_a_scratch_file_is_a_clear_error(stored):
    rows, limits = open_rows(stored / "rows.zarr"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"scratch file of .* TMPDIR") as caught:
            check_rows(rows)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
