import json
import time

import numba
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import procrustes

from tests.samples import TreeBackend, blobs, true_recall
from umap_ext import UMAP, metrics, study
from umap_ext.study import runner

X, LABELS = blobs(200)
EXACT, PARTITION = {"nearest_neighbor_backend": "exact"}, {"nearest_neighbor_backend": "partition"}
ROUGH = {"faiss_index_factory_str": "IVF20,Flat", "faiss_kwds": {"nprobe": 1}}
BROKEN = {"nearest_neighbor_backend": "no such index"}


def run(rows=X, labels=LABELS, grid=(EXACT, PARTITION), **options):
    usual = {"n_neighbors": 8, "repeats": 1, "knn_k": 5, "progress": False, "n_epochs": 20}
    return study.run(rows, labels, grid, **usual | options)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.jsonl"


@pytest.fixture
def fits(monkeypatch):
    """The parameters of each fit that was timed."""
    made, fit_warm = [], runner.fit_warm
    monkeypatch.setattr(runner, "fit_warm", lambda rows, given: made.append(given) or fit_warm(rows, given))
    return made


def test_measures_match_fits_made_by_hand():
    (fit,) = run(grid=[ROUGH], random_state=4).itertuples()
    model = UMAP(**fit.parameters, random_state=5).fit(X)
    reference, reseeded = (UMAP(8, n_epochs=20, random_state=s, **EXACT).fit_transform(X) for s in (4, 5))
    assert (
        fit.recall == pytest.approx(true_recall(X, model.index_.neighbor_graph.indices)) and fit.recall < 0.99
    )
    assert fit.procrustes == pytest.approx(procrustes(reference, model.embedding_)[2], abs=1e-5)
    assert fit.procrustes_baseline == pytest.approx(procrustes(reference, reseeded)[2], abs=1e-5)
    assert fit.knn_accuracy_5 == metrics.knn_accuracy(model.embedding_, LABELS, 5)
    assert sum(fit.recall_histogram) == pytest.approx(1)
    assert 0 < fit.neighbors + fit.graph + fit.init + fit.layout <= fit.total
    assert (fit.setting, fit.family, fit.backend) == ("IVF20,Flat nprobe=1", "IVF", "faiss IVF20,Flat")


@pytest.mark.parametrize("rows", [X[np.arange(200) % 70], sparse.random(200, 300, 0.1, rng=0)])
def test_exact_search_differs_by_its_seed_alone(rows):
    results = run(rows, None, [EXACT], n_neighbors=[5, 9], repeats=2, metric="cosine")
    assert results[["n_neighbors", "repeat"]].values.tolist() == [[5, 0], [5, 1], [9, 0], [9, 1]]
    assert (results["recall"] == 1).all() and results["procrustes"].nunique() == 4
    assert results["procrustes"].tolist() == results["procrustes_baseline"].tolist()


def test_a_failing_setting_is_recorded_and_tried_again(path, fits):
    for _ in range(2):
        results = run(grid=[BROKEN, EXACT], path=path)
        assert "no such index" in results["error"][0] and results["recall"].tolist()[1] == 1
    assert [fit["nearest_neighbor_backend"] for fit in fits] == ["no such index", "exact", "no such index"]


def test_an_interrupted_study_resumes(path, fits, monkeypatch):
    fit_warm = runner.fit_warm

    def interrupt_the_third(*arguments):
        if len(fits) == 2:
            raise KeyboardInterrupt
        return fit_warm(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner, "fit_warm", interrupt_the_third)
        run(path=path, repeats=2)
    resumed = run(path=path, repeats=2)
    assert len(fits) == 4
    assert resumed.equals(run(path=path, repeats=2)) and len(fits) == 4
    assert resumed["procrustes"].tolist() == run(repeats=2)["procrustes"].tolist()


def test_another_grid_reuses_only_what_it_shares(path, fits):
    run(path=path)
    results = run(grid=[PARTITION], n_neighbors=[8, 9], path=path)
    assert len(results) == 2 and len(fits) == 3 and fits[-1]["n_neighbors"] == 9


@pytest.mark.parametrize(("kept", "refitted"), [(-1, 1), (-40, 1), (20, 2), (0, 2)])
def test_a_torn_line_loses_nothing_else(path, fits, kept, refitted):
    run(path=path)
    path.write_bytes(path.read_bytes()[:kept])
    assert run(path=path)["recall"].notna().all() and len(fits) == 2 + refitted
    assert len([json.loads(line) for line in path.read_text().splitlines()]) == 3


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"rows": np.where(np.arange(200)[:, None] == 77, X + 1, X)}, "X"),
        ({"labels": LABELS[::-1]}, "labels"),
        ({"metric": "cosine"}, "metric"),
        ({"n_epochs": 21}, "n_epochs"),
        ({"random_state": 1}, "random_state"),
        ({"knn_k": 6}, "knn_k"),
    ],
)
def test_a_file_from_another_study_is_refused_and_kept(path, change, named):
    run(grid=[EXACT], path=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"differs in: {named}\\."):
        run(path=path, **change)
    assert path.read_bytes() == before


@pytest.mark.parametrize("content", ["notes", "a,b\n1,2\n3", "[1]\n"])
def test_a_foreign_file_is_refused_and_kept(path, content):
    path.write_text(content)
    with pytest.raises(ValueError, match="not the results file"):
        run(path=path)
    assert path.read_text() == content


def test_a_damaged_line_is_named(path):
    run(path=path)
    path.write_text(path.read_text().replace('"result"', '"resu', 1))
    with pytest.raises(ValueError, match=r"Line 2 of .* is damaged"):
        run(path=path)


def test_own_backends_run_but_cannot_be_resumed(path, fits):
    grid = [{"nearest_neighbor_backend": TreeBackend()} for _ in range(2)]
    with pytest.raises(ValueError, match="cannot record"):
        run(grid=[EXACT, *grid], path=path)
    assert not fits
    assert run(grid=grid)["setting"].tolist() == ["TreeBackend", "TreeBackend #2"]


def test_compile_time_is_not_counted():
    double, builds = numba.njit(lambda x: 2 * x), []

    class Compiling(TreeBackend):
        def build(self, task):
            super().build(task)
            builds.append(double(1))
            if len(builds) == 1:
                time.sleep(1.5)

    results = run(grid=[{"nearest_neighbor_backend": Compiling()}], repeats=2)
    assert len(builds) == 3 and results["neighbors"].max() < 1.5


def test_too_few_labels_for_the_classifier_give_nan(capsys):
    results = run(grid=[EXACT], knn_k=[180, 181], progress=True)
    assert results["knn_accuracy_180"].notna().all() and results["knn_accuracy_181"].isna().all()
    assert "1/1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": "long"}, "grid must be"),
        ({"grid": EXACT}, "list of dicts"),
        ({"grid": [{"metric": "cosine"}]}, "same for the whole grid"),
        ({"target_recall": 0.9}, "belongs in the grid"),
        ({"metric": "precomputed"}, "needs an index"),
        ({"min_dist": -1}, "min_dist"),
        ({"repeats": 0}, "repeats must"),
        ({"n_neighbors": [5, 1]}, "n_neighbors must"),
        ({"labels": [1]}, "200 rows but 1 labels"),
        ({"rows": np.vstack([X[1:], np.full(20, np.nan)])}, "NaN, first in row 199"),
    ],
)
def test_bad_input_is_refused_before_the_work(change, message, fits):
    with pytest.raises(ValueError, match=message):
        run(**change)
    assert not fits
