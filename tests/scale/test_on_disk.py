import errno
import pickle
import resource
import tempfile
import tracemalloc

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist

from tests.samples import TreeBackend, blobs, true_recall
from umap_ext import UMAP, GeneralizedIndex, load
from umap_ext.data import in_place
from umap_ext.data.blocks import mapping_of
from umap_ext.data.gather import gather
from umap_ext.data.lazy import LazyRows
from umap_ext.distances.dense import DenseEncoding
from umap_ext.distances.table import Metric
from umap_ext.neighbors.space import Space
from umap_ext.scale import SourceChangedError, open_rows

QUICK = {"n_epochs": 5, "random_state": 0}


@pytest.fixture(autouse=True)
def every_input_counts_as_large(monkeypatch):
    monkeypatch.setattr(in_place, "ALWAYS_COPIED", 0)


def rows_of(dtype, count=5000, width=20):
    X = blobs(count, width)[0]
    X = (X if np.dtype(dtype).kind == "f" else np.clip(5 * X + 128, 0, 255)).astype(dtype)
    X[7], X[-20:-10] = 0, X[3]
    return X


def on_disk(X, folder):
    np.save(folder / "rows.npy", X)
    return open_rows(folder / "rows.npy")


def copied_whole(X, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setattr(in_place, "ALWAYS_COPIED", np.inf)
        return UMAP(**QUICK, **options).fit(X)


def test_every_float16_is_read_as_numpy_reads_it():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 64)
    read = gather(halves, np.arange(len(halves), dtype=np.int32), np.zeros(64, np.float32), np.float32(1))
    np.testing.assert_array_equal(read, halves.astype(np.float32))


@given(st.data(), st.sampled_from(["f2", "f4", "f8", "u1", "i2", "?"]), st.sampled_from(["l2", "cosine"]))
def test_rows_read_in_place_are_those_of_the_copy(data, dtype, metric):
    values = {"min_value": -1000, "max_value": 1000} if dtype[0] == "f" else None
    X = data.draw(arrays(dtype, st.tuples(st.integers(1, 20), st.integers(1, 40)), elements=values))
    encoding = DenseEncoding.fit(X, Metric(metric.replace("l2", "euclidean"), {}))
    try:
        copy = Space.of(encoding, X)
    except ValueError:
        with pytest.raises(ValueError, match="usual spread"):
            Space.of_lazy(encoding, LazyRows(X, encoding))
        return
    lazy = Space.of_lazy(encoding, LazyRows(X, encoding))
    np.testing.assert_array_equal(np.asarray(lazy.rows), copy.rows, strict=True)
    np.testing.assert_array_equal(lazy.repeats.inverse, copy.repeats.inverse)
    np.testing.assert_array_equal(lazy.undefined_rows, copy.undefined_rows)


@pytest.mark.filterwarnings("ignore:.*have no neighbour")
@pytest.mark.parametrize(
    ("dtype", "metric", "width"),
    [("f2", "euclidean", 20), ("u1", "cosine", 20), ("f8", "manhattan", 20), ("f4", "euclidean", 400)],
)
def test_a_fit_from_disk_is_the_fit_from_memory(dtype, metric, width, tmp_path, monkeypatch):
    X = rows_of(dtype, width=width)
    X, new = X[:-5], X[-15:]
    model = UMAP(metric=metric, **QUICK).fit(on_disk(X, tmp_path))
    expected = copied_whole(X, monkeypatch, metric=metric)
    assert mapping_of(model.index_.space.rows.source) is not None and model.index_.backend.name == "partition"
    np.testing.assert_array_equal(model.index_.neighbor_graph, expected.index_.neighbor_graph)
    np.testing.assert_array_equal(model.embedding_, expected.embedding_)
    model.save(tmp_path / "model.umap")
    copies = [load(tmp_path / "model.umap"), pickle.loads(pickle.dumps(model))]
    points = model.embedding_[:9]
    np.testing.assert_allclose(model.inverse_transform(points), expected.inverse_transform(points), atol=1e-3)
    np.testing.assert_array_equal(model.transform(new), expected.transform(new))
    np.save(tmp_path / "rows.npy", X[:2])
    for copy in copies:
        np.testing.assert_array_equal(copy.transform(new), expected.transform(new))


def test_rows_on_disk_are_never_held_whole(tmp_path):
    X = np.tile(blobs(24_000, 50)[0].astype(np.float16), 40)
    zarr.create_array(tmp_path / "rows.zarr", data=X, chunks=(500, 2000), compressors=None)
    UMAP(**QUICK).fit(on_disk(X[:4000], tmp_path))  # compiling allocates too
    tracemalloc.start()
    try:
        UMAP(n_jobs=1, **QUICK).fit(open_rows(tmp_path / "rows.zarr")).save(tmp_path / "model.umap")
        load(
            tmp_path / "model.umap",
        ).set_params(n_jobs=1).transform(X[:5] + 1)
        assert tracemalloc.get_traced_memory()[1] < 0.8 * X.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("change", ["edited", "not a number", "cut short"])
def test_a_changed_file_is_an_error_and_never_another_answer(change, tmp_path):
    X = rows_of("f2", 500)
    model = UMAP(metric="cosine" if change == "not a number" else "euclidean", **QUICK)
    model.fit(on_disk(X[8:], tmp_path)).save(tmp_path / "model.umap")
    saved = (tmp_path / "model.umap").read_bytes()
    if change == "cut short":
        np.save(tmp_path / "rows.npy", X[:2])
    else:
        np.load(tmp_path / "rows.npy", mmap_mode="r+")[100, 4] += np.nan if change == "not a number" else 1
    for use in (lambda: model.transform(X[:5]), lambda: model.save(tmp_path / "model.umap"), model.report):
        with pytest.raises(SourceChangedError, match="fit again"):
            use()
    assert (tmp_path / "model.umap").read_bytes() == saved


def test_a_deleted_file_changes_nothing(tmp_path):
    X = rows_of("f2", 500)
    model = UMAP(**QUICK).fit(on_disk(X[5:], tmp_path))
    before = model.transform(X[:5])
    (tmp_path / "rows.npy").unlink()
    np.testing.assert_array_equal(model.transform(X[:5]), before)


@pytest.mark.parametrize("kind", ["bytes", "whole floats", "halves", "writable map"])
def test_compact_rows_are_the_models_own(kind, tmp_path, monkeypatch):
    X = rows_of("f2" if kind == "halves" else "u1")
    X = X.astype({"bytes": "u1", "whole floats": "f4"}.get(kind, "f2"))
    new, expected = X[:20] + np.float32(0.3), copied_whole(X, monkeypatch)
    if kind == "writable map":
        np.save(tmp_path / "rows.npy", X)
        X = np.load(tmp_path / "rows.npy", mmap_mode="r+")
    model = UMAP(**QUICK).fit(X)
    X[:] = 1
    assert model.index_.space.rows.source.itemsize <= 2
    np.testing.assert_array_equal(model.embedding_, expected.embedding_)
    np.testing.assert_array_equal(model.transform(new), expected.transform(new))


@pytest.mark.parametrize("room", [True, False])
def test_the_copy_of_a_large_array_waits_on_disk_if_there_is_room(room, tmp_path, monkeypatch):
    X = rows_of("f4", 600)
    new, expected = X[:20] + 0.3, copied_whole(X, monkeypatch)
    monkeypatch.setattr(in_place, "MOST_BYTES_HELD", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path if room else tmp_path / "absent"))
    model = UMAP(**QUICK).fit(X)
    X[:] = 1
    assert isinstance(model.index_.space.rows, LazyRows) == room and not any(tmp_path.iterdir())
    np.testing.assert_array_equal(model.embedding_, expected.embedding_)
    np.testing.assert_array_equal(model.transform(new), expected.transform(new))


@pytest.mark.parametrize("value", [0.5, -1, 256])
def test_one_value_that_is_no_byte_is_kept(value):
    X = rows_of("u1", 500).astype(np.float32)
    X[101, 2] = value
    space = GeneralizedIndex(X).space
    assert space.restore(space.repeats.inverse[[101]])[0, 2] == value


@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_a_bad_value_on_disk_is_named_by_its_row(dtype, tmp_path):
    X = rows_of(dtype, 30_000)
    X[29_001, 3] = np.inf
    with pytest.raises(ValueError, match="infinity, first in row 29001, column 3"):
        UMAP().fit(on_disk(X, tmp_path))


@pytest.mark.parametrize("place", [on_disk, lambda X, folder: X])
def test_update_takes_rows_that_the_first_type_cannot_hold(place, tmp_path):
    X = rows_of("u1", 600)
    more = np.vstack([X[:3], X[50:80] + 0.25])
    index = GeneralizedIndex(place(X, tmp_path)).update(more)
    both = np.vstack([X, more])
    assert isinstance(index.space.rows, LazyRows)
    np.testing.assert_allclose(index.neighbor_graph.distances, np.sort(cdist(both, both))[:, :15], rtol=1e-5)


def test_scores_from_disk_are_those_from_memory(tmp_path, monkeypatch):
    X = rows_of("f2", 500)
    report = UMAP(**QUICK).fit(on_disk(X, tmp_path)).report()
    assert report.scores == pytest.approx(copied_whole(X, monkeypatch).report().scores, rel=1e-4)


def test_a_backend_that_needs_one_array_gets_one(tmp_path):
    X = rows_of("f2", 500)
    index = GeneralizedIndex(on_disk(X, tmp_path), nearest_neighbor_backend=TreeBackend())
    assert type(index.space.rows) is np.ndarray and true_recall(X, index.neighbor_graph.indices) == 1


def test_a_disk_that_fills_while_saving_leaves_the_earlier_file_whole(tmp_path):
    model, path = UMAP(**QUICK).fit(on_disk(rows_of("f2", 500, 200), tmp_path)), tmp_path / "model.umap"
    model.save(path)
    saved, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (100, len(saved) // 2, len(saved) - 100):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match="Could not save the model") as caught:
                model.save(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert caught.value.errno == errno.EFBIG and path.read_bytes() == saved
        assert sorted(file.name for file in tmp_path.iterdir()) == ["model.umap", "rows.npy"]
