import errno
import functools
import math
import os
import signal
import subprocess
import sys
import types

import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from tests.samples import TreeBackend, blobs
from umap_ext import UMAP, GeneralizedIndex, load
from umap_ext.pipeline import fingerprints, fit
from umap_ext.pipeline.fingerprints import NotComparableError, describe_fit

ROWS, LABELS = blobs(620, 200)
X, X_NEW, Y = ROWS[:600], ROWS[600:], np.where(np.arange(600) % 3, -1, LABELS[:600])
STAGES = {"neighbors": "build_index", "graph": "supervised_graph", "layout": "lay_out_graph"}
ENDLESS_FIT = """
import sys, time, numpy
from umap_ext import UMAP
from umap_ext.pipeline import fit
fit.lay_out_graph = lambda *_: (print("laying out", flush=True), time.sleep(600))
UMAP(n_epochs=30, checkpoint=sys.argv[1]).fit(numpy.load(sys.argv[2], mmap_mode="r"), numpy.load(sys.argv[3]))
"""
KILLED_WRITER = """
import os, sys
from umap_ext.runtime.replacing import replacing
with replacing(sys.argv[1]):
    os._exit(1)
"""


def model(folder, **options):
    return UMAP(**{"n_epochs": 30, "random_state": 0, "checkpoint": folder, **options})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def forbid(monkeypatch, *stages):
    for stage in stages:
        monkeypatch.setattr(fit, STAGES[stage], lambda *_, name=stage, **__: pytest.fail(f"did {name} again"))


def assert_same(one, other, new=X_NEW):
    np.testing.assert_array_equal(one.embedding_, other.embedding_)
    np.testing.assert_array_equal(one.transform(new), other.transform(new))
    assert (one.graph_ != other.graph_).nnz == 0


def test_a_killed_fit_goes_on_with_the_seed_that_it_drew(tmp_path, monkeypatch):
    folder, rows, labels = tmp_path / "a" / "stages", tmp_path / "X.npy", tmp_path / "y.npy"
    np.save(rows, X)
    np.save(labels, Y)
    command = [sys.executable, "-c", ENDLESS_FIT, folder, rows, labels]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        said = process.stdout.readline()
        process.kill()
    assert (said, process.returncode) == ("laying out\n", -signal.SIGKILL)
    assert set(contents(folder)) == {"neighbors.checkpoint", "graph.checkpoint"}
    with monkeypatch.context() as patch:
        forbid(patch, "neighbors", "graph")
        resumed = model(folder, random_state=None).fit(X, Y)
    assert_same(resumed, model(None, random_state=resumed._fitted.seed).fit(X, Y))


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (np.asarray, {"metric": "cosine", "n_epochs": [5, 30]}),
        (np.asarray, {"nearest_neighbor_backend": "partition"}),
        (np.asarray, {"faiss_index_factory_str": "HNSW16"}),
        (lambda rows: sparse.csr_matrix(rows * (rows > 10)), {}),
        (lambda rows: cdist(rows, X), {"metric": "precomputed"}),
        (lambda rows: np.repeat(rows[::2], 2, axis=0), {"init": X[:, :2], "unique": True}),
    ],
)
def test_a_fit_goes_on_from_any_stage_to_the_same_model(form, options, tmp_path, monkeypatch):
    rows, whole = form(X), model(None, **options).fit(form(X), Y)
    assert_same(model(tmp_path, **options).fit(rows, Y), whole, form(X_NEW))
    for done in (3, 2, 1):
        for stage in list(STAGES)[done:]:
            (tmp_path / f"{stage}.checkpoint").unlink()
        with monkeypatch.context() as patch:
            forbid(patch, *list(STAGES)[:done])
            assert_same(model(tmp_path, n_jobs=1, **options).fit(rows, Y), whole, form(X_NEW))


def test_given_neighbours_and_a_fit_without_labels_go_on_too(tmp_path, monkeypatch):
    options = {"precomputed_knn": GeneralizedIndex(X).neighbor_graph}
    whole = model(tmp_path, **options).fit(X)
    (tmp_path / "layout.checkpoint").unlink()
    forbid(monkeypatch, "neighbors", "graph")
    np.testing.assert_array_equal(model(tmp_path, **options).fit_transform(X), whole.embedding_)


def test_a_dask_array_goes_on_too(tmp_path, monkeypatch):
    import dask.array

    rows = dask.array.from_array(X, (250, 200))
    whole = model(tmp_path).fit(rows, Y)
    for stage in ("graph", "layout"):
        (tmp_path / f"{stage}.checkpoint").unlink()
    forbid(monkeypatch, "neighbors")
    assert_same(model(tmp_path).fit(rows, Y), whole)


def test_the_rows_are_not_written(tmp_path):
    rows = np.tile(X, 5)
    model(tmp_path).fit(rows)
    assert sum(map(len, contents(tmp_path).values())) < rows.nbytes / 8


def with_one_value_changed():
    rows = X.copy()
    rows[317, 123] = np.nextafter(rows[317, 123], np.float32(np.inf))
    return rows


@pytest.mark.parametrize(
    ("rows", "y", "options", "cause"),
    [
        (with_one_value_changed(), Y, {}, "X differs"),
        (X[::-1], Y, {}, "X differs"),
        (X[1:], Y[1:], {}, r"shape of X was \(600, 200\) and is \(599, 200\)"),
        (X, None, {}, "y differs"),
        (X, np.roll(Y, 1), {}, "y differs"),
        (X, Y, {"n_neighbors": 20}, "n_neighbors was 15 and is 20"),
        (X, Y, {"min_dist": 0.2}, "min_dist was 0.1 and is 0.2"),
        (X, Y, {"random_state": 1}, "random_state was 0 and is 1"),
        (X, Y, {"init": X[:, :2]}, "init differs"),
    ],
)
def test_a_checkpoint_of_another_fit_is_refused_and_left_alone(rows, y, options, cause, tmp_path):
    first = model(tmp_path).fit(X, Y)
    before, positions = contents(tmp_path), first.embedding_
    with pytest.raises(ValueError, match=cause):
        first.set_params(**options).fit(rows, y)
    assert contents(tmp_path) == before and first.embedding_ is positions


def test_a_fit_that_finished_no_stage_leaves_the_folder_free(tmp_path):
    with pytest.raises(ValueError, match="NaN"):
        model(tmp_path).fit(X * np.nan)
    assert not contents(tmp_path)


def described(rows=X, **options):
    return describe_fit(UMAP(**options).get_params(deep=False), rows, None, 0)


def test_rows_count_by_their_values_however_they_are_stored():
    import dask.array

    for rows in np.asfortranarray(X), X.astype(">f4"), dask.array.from_array(X, (170, 64)):
        assert described(rows) == described()


def function(source, **scope):
    return eval(source, {"np": np, "sqrt": math.sqrt, "WEIGHT": 2.0, **scope})


def test_a_self_contained_function_counts_by_its_code_and_arguments():
    def descriptions():
        sources = [
            "lambda a, b: np.abs(a - b).max()",
            "lambda a, b: np.abs(a - b).min()",
            "lambda a, b: (lambda c: sqrt(abs(c) + 1))(a[0] - b[0])",
            "lambda a, b: (lambda c: sqrt(abs(c) + 2))(a[0] - b[0])",
            *(
                f"lambda a, b, {given}: p - q"
                for given in ("p=1, q=2", "p=2, q=2", "*, p=1, q=2", "*, p=2, q=2")
            ),
        ]
        metrics = [function(source) for source in sources]
        metrics += [numba.njit(metrics[0], fastmath=fast) for fast in (False, True)]
        by_position = function("lambda a, b, *more: more[0]")
        return [described(metric=metric) for metric in metrics] + [
            described(metric=by_position, metric_kwds=given) for given in ({"p": 1, "q": 2}, {"q": 2, "p": 1})
        ]

    found = descriptions()
    assert found == descriptions() and len(set(map(str, found))) == len(found)


@pytest.mark.parametrize(
    "metric",
    [
        function("lambda a, b: WEIGHT"),
        function("lambda a, b: (lambda: WEIGHT)()"),
        function("lambda a, b: sum([WEIGHT * c for c in a])"),
        function("(lambda weight: lambda a, b: weight)(2)"),
        function("lambda a, b: helper(a)", helper=function("lambda a: WEIGHT")),
        function("lambda a, b, helper=lambda: WEIGHT: helper()"),
        function("lambda a, b: settings.weight", settings=types.ModuleType("settings")),
        function("lambda a, b: sqrt(a[0])", sqrt=math.exp),
        numba.njit(function("lambda a, b: WEIGHT")),
        functools.partial(function("lambda a, b, p: p"), p=2),
        TreeBackend().search,
    ],
)
def test_code_that_reads_anything_outside_itself_is_not_compared(metric):
    for options in {"metric": metric}, {"target_metric": metric}, {"metric_kwds": {"inner": metric}}:
        with pytest.raises(NotComparableError, match=next(iter(options))):
            described(**options)


def test_a_changed_global_of_a_nested_function_gives_the_new_neighbours(tmp_path):
    rows = X[:100, :2].copy()
    for axis in (0, 1):
        metric = function("lambda a, b: (lambda: abs(a[AXIS] - b[AXIS]))()", AXIS=axis)
        with pytest.warns(UserWarning, match="No checkpoint is read or written: metric reads 'AXIS'"):
            found = model(tmp_path, metric=metric).fit(rows).index_.neighbor_graph.distances
        nearest = np.sort(cdist(rows[:, [axis]], rows[:, [axis]]))[:, :15]
        np.testing.assert_allclose(found, nearest, atol=1e-5)


def test_a_users_backend_leaves_the_folder_alone(tmp_path):
    model(tmp_path).fit(X)
    before = contents(tmp_path)
    with pytest.warns(UserWarning, match="nearest_neighbor_backend holds a TreeBackend"):
        fitted = model(tmp_path, nearest_neighbor_backend=TreeBackend()).fit(X)
    assert fitted.index_.backend.name == "TreeBackend" and contents(tmp_path) == before


def test_other_code_under_the_same_version_number_is_refused(tmp_path, monkeypatch):
    model(tmp_path).fit(X)
    monkeypatch.setattr(fingerprints, "_digest_of_package", lambda: "of another commit")
    with pytest.raises(ValueError, match="the code of umap_ext differs"):
        model(tmp_path).fit(X)


def test_a_damaged_stage_is_done_again_and_drafts_are_cleared(tmp_path):
    whole = model(tmp_path).fit(X, Y)
    os.truncate(tmp_path / "graph.checkpoint", 5000)
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "layout.checkpoint"])
    assert len(contents(tmp_path)) > len(STAGES)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.warns(UserWarning, match="damaged"):
        assert_same(model(tmp_path).fit(X, Y), whole)
    assert set(contents(tmp_path)) == {"notes.txt", *(f"{stage}.checkpoint" for stage in STAGES)}


def test_a_full_disk_is_named_and_leaves_earlier_stages_whole(tmp_path, monkeypatch):
    whole = model(tmp_path).fit(X, Y)
    for stage in ("graph", "layout"):
        (tmp_path / f"{stage}.checkpoint").unlink()
    before = contents(tmp_path)

    def fill_up(file, *_, **__):
        file.write(b"half of an array")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(np.lib.format, "write_array", fill_up)
        with pytest.raises(OSError, match="graph stage of the checkpoint: No space left") as caught:
            model(tmp_path).fit(X, Y)
    assert caught.value.errno == errno.ENOSPC and contents(tmp_path) == before
    forbid(monkeypatch, "neighbors")
    assert_same(model(tmp_path).fit(X, Y), whole)


def test_a_folder_that_cannot_be_made_fails_before_the_search(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    forbid(monkeypatch, "neighbors")
    with pytest.raises(OSError, match="folder of the checkpoint"):
        model(tmp_path / "file").fit(X)


@pytest.mark.parametrize("kind", [str, lambda path: path])
def test_a_loaded_or_updated_model_does_not_touch_the_folder(kind, tmp_path):
    fitted = model(kind(tmp_path / "stages")).fit(X)
    before = contents(tmp_path / "stages")
    fitted.update(X_NEW).save(tmp_path / "model")
    assert load(tmp_path / "model").checkpoint is None
    assert contents(tmp_path / "stages") == before
