"""The benchmarks on tiny data, without the peers that compile for minutes."""

import math
import platform
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.neighbors import NearestNeighbors

from benchmarks import datasets, features, fit, neighbors, scaling, searchers, startup
from benchmarks.arguments import Case, default_cases, run
from benchmarks.datasets import Dataset, MissingDatasetError, load, split
from benchmarks.memory import peak_memory
from benchmarks.quality import TrueNeighbors
from benchmarks.tables import SpeedUps

X, Y = (array[:600] for array in load_digits(return_X_y=True))
DIGITS = Dataset(X.astype(np.float32), Y, "euclidean")


@pytest.fixture(autouse=True)
def openml(monkeypatch):
    """Stands in for the download, which fails unless a test gives it a result."""
    fetch = mock.Mock(side_effect=OSError("no network"))
    monkeypatch.setattr(datasets, "fetch_openml", fetch)
    return fetch


@pytest.fixture
def folder(tmp_path):
    for name in ("mnist", "pbmc_facs"):
        np.savez(tmp_path / name, X=X, y=Y)
    np.savez(tmp_path / "word_vectors", X=X.astype(np.float16))
    return tmp_path


def table(capsys):
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_each_set_comes_with_its_metric_and_storage(folder):
    images, cells = load(folder, "mnist"), load(folder, "pbmc_facs")
    words = load(folder / "elsewhere", str(folder / "word_vectors.npz"))
    assert (images.metric, cells.metric, words.metric) == ("euclidean", "cosine", "cosine")
    assert images.X.dtype == cells.X.dtype == words.X.dtype == np.float32
    assert sparse.isspmatrix_csr(cells.X)
    assert words.y is None


def test_a_public_set_is_downloaded_once_and_sampled(tmp_path, openml):
    numbers = np.arange(1000)
    openml.side_effect = [(numbers[:, None], np.array(["sit", "walk"], object)[numbers % 2])]
    load(tmp_path / "data", "har")
    data = load(tmp_path / "data", "har")
    assert len(np.unique(data.X)) == 735
    np.testing.assert_array_equal(data.y, data.X[:, 0] % 2)
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["har.npz"]


def test_an_interrupted_download_leaves_nothing(tmp_path, openml, monkeypatch):
    def fill_the_disk(path, **arrays):
        path.write_bytes(b"PK")
        raise OSError("disk full")

    openml.side_effect = [(X, Y)]
    monkeypatch.setattr(np, "savez_compressed", fill_the_disk)
    with pytest.raises(MissingDatasetError, match="disk full"):
        load(tmp_path, "mnist")
    assert not list(tmp_path.iterdir())


def test_a_missing_set_is_skipped_by_default_but_an_error_if_named(folder, capsys):
    assert default_cases(folder, ["coil20", "shuttle", "mnist:30:5"]) == [Case("mnist", 30, 5)]
    reasons = capsys.readouterr().err
    assert "COIL-20 images" in reasons
    assert "no network" in reasons
    with pytest.raises(SystemExit, match=r"coil20\.npz is missing"):
        run(lambda: fit.main([str(folder), "coil20", "--peers"]))


def test_split_rows_are_distinct_and_keep_their_labels():
    fitted, unseen = split(Dataset(np.arange(90)[:, None], np.arange(90), "euclidean"))
    assert (len(fitted.X), len(unseen.X)) == (60, 30)
    assert not set(fitted.y) & set(unseen.y)
    np.testing.assert_array_equal(unseen.X[:, 0], unseen.y)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the probe needs Linux and glibc")
def test_peak_memory_sees_heap_that_a_thread_freed_and_reuses():
    def allocate():
        return len([np.ones(8000) for _ in range(500)])

    with ThreadPoolExecutor(1) as pool:
        for _ in range(3):
            count, megabytes = peak_memory(lambda: pool.submit(allocate).result())
            assert count == 500
            assert megabytes == pytest.approx(32, abs=5)


def test_recall_counts_ties_but_not_repeats():
    exact = NearestNeighbors(n_neighbors=10).fit(X).kneighbors(X)[1]
    truth = TrueNeighbors(DIGITS, 10)
    assert truth.recall(exact) == 1
    assert truth.recall(np.repeat(exact[:, :5], 2, axis=1)) == 0.5
    equal_rows = TrueNeighbors(Dataset(np.ones((20, 3), np.float32), None, "cosine"), 4)
    assert equal_rows.recall(np.tile([16, 17, 18, 19], (20, 1))) == 1


def test_speed_ups_are_against_the_faster_peer(capsys):
    speed_ups = SpeedUps()
    assert speed_ups.cell({"new": 1.0}) == speed_ups.cell({"umap_ext": 1.0}) == ""
    assert speed_ups.cell({"default": 9.0, "new": 4.0, "umap_ext": 2.0}) == "**2.0x**"
    speed_ups.cell({"default": 8.0, "new": 9.0, "umap_ext": 1.0})
    speed_ups.print_summary()
    assert "4.0x the fastest peer; worst 2.0x" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("needed", "limit", "tried"), [(2, math.inf, [3, 2, 1]), (6, math.inf, [3, 4, 6]), (6, 0.0, [3])]
)
def test_a_ladder_ends_at_the_cheapest_good_setting_or_when_too_slow(monkeypatch, needed, limit, tried):
    exact = NearestNeighbors(n_neighbors=5).fit(X).kneighbors(X)[1]
    monkeypatch.setattr(searchers, "_rinnd", lambda data, k, options: exact * (options["n_iters"] >= needed))
    trials = searchers.rinnd_trials(searchers.Goal(DIGITS, TrueNeighbors(DIGITS, 5), 0.9), lambda: limit)
    assert [trial.setting.split(", ")[1] for trial in trials] == [f"n_iters={count}" for count in tried]


def test_faiss_is_cut_before_it_searches_when_out_of_time():
    trials = list(searchers.faiss_trials(searchers.Goal(DIGITS, TrueNeighbors(DIGITS, 5), 0.9), lambda: 0.0))
    assert trials
    assert all(math.isnan(trial.recall) for trial in trials)


def test_neighbors(folder, capsys):
    neighbors.main([str(folder), "word_vectors:10", "--peers", "faiss"])
    faiss, ours = table(capsys)
    assert float(ours["recall"]) == 1
    assert float(faiss["recall"]) >= 0.995
    assert ours["speed-up"].endswith("x**")


def test_fit(folder, capsys):
    fit.main([str(folder), "mnist", "word_vectors:10", "--picture", str(folder / "maps.png"), "--peers"])
    labelled, unlabelled = table(capsys)
    assert (labelled["case"], unlabelled["case"]) == ("mnist, k=15", "word_vectors, k=10")
    assert min(float(labelled[name]) for name in ("recall", "trustworthiness", "neighborhood_hit")) > 0.9
    assert unlabelled["neighborhood_hit"] == ""
    assert imread(folder / "maps.png").std() > 0


def test_stages(folder, capsys):
    fit.main([str(folder), "mnist", "--stages", "--peers"])
    (row,) = table(capsys)
    assert float(row["graph, start and layout"].split()[0]) > 0


def test_features(capsys):
    tasks = ["fit", "update", "labels:fifth", "sparse:cosine", "densmap", "scores", "picture", "load"]
    features.main([*tasks, "--rows", "80", "--dims", "2", "--peers"])
    rows = {row["task"]: row for row in table(capsys)}
    assert list(rows) == tasks
    assert all(float(rows[task]["trustworthiness"]) > 0.9 for task in ("fit", "update", "densmap"))


def test_startup_reuses_the_cache_that_its_first_process_filled(folder, capsys, monkeypatch):
    process = mock.Mock()  # a real one would compile everything again
    monkeypatch.setattr(startup, "in_fresh_process", process)
    startup.main([str(folder), "--peers", "new"])
    caches = [call.kwargs["NUMBA_CACHE_DIR"] for call in process.call_args_list]
    assert caches[::2] == caches[1::2]
    assert len(set(caches)) == 4
    assert table(capsys)[-1]["case"] == "import, fit 400 rows of mnist, transform 200"


def test_scaling(capsys):
    scaling.main(["300", "600"])
    rows = table(capsys)
    assert [row["rows"] for row in rows] == ["300 x 128", "600 x 128"]
    assert all(float(row["recall"]) > 0.95 for row in rows)
