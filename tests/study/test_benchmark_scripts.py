import numpy as np
import pytest

from benchmarks import scores, study
from tests.study.samples import RESULTS


@pytest.fixture
def folder(tmp_path, digits):
    np.savez(
        tmp_path / "mnist", X=digits[0][:400] + np.random.default_rng(0).random((400, 64)), y=digits[1][:400]
    )
    return str(tmp_path)


def rows_by_name(capsys):
    lines = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    return {name: cells for name, *cells in lines}


def test_study(folder, capsys):
    study.main([folder, "mnist:25", "--peers", "faiss"])
    rows = rows_by_name(capsys)
    assert float(rows["exact"][2]) == 1 and float(rows["HNSW16 efConstruction=20 efSearch=32"][2]) > 0.9
    assert len(rows["mnist, k=25, 400 rows"]) == 3


def test_study_says_where_faiss_loses():
    assert study.winners(RESULTS, [0.99, 0.9]) == ["exact, 0.4x", "HNSW8, 2.0x"]
    assert study.faiss_verdict(RESULTS) == "wins: 2.0x faster"
    assert study.faiss_verdict(RESULTS[RESULTS["repeat"] == 0]) == "loses: recall too low"
    assert study.faiss_verdict(RESULTS.iloc[[1, 4]]) == "loses: 7.5x slower"


def test_scores(folder, capsys):
    scores.main([folder, "--rows", "200"])
    rows = rows_by_name(capsys)
    for name in ("trustworthiness", "true_neighbors", "scale_normalized_stress", "pearson_correlation"):
        assert float(rows[name][0]) == pytest.approx(float(rows[name][1]), abs=2e-4)
    assert rows["400"][1].endswith("MB")
