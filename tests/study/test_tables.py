import numpy as np
import pytest

from tests.study.samples import RESULTS
from umap_ext import UMAP, study


def test_summarize_takes_median_times_and_mean_measures_of_fits_that_worked():
    settings = study.summarize(RESULTS).set_index("setting")
    assert list(settings.index) == ["exact", "pynndescent", "HNSW8", "HNSW4", "IVF4,Flat"]
    assert settings.loc["HNSW8", ["total", "recall"]].tolist() == pytest.approx([2, 0.92])
    assert settings.loc["HNSW8", "recall_histogram"][-2:] == pytest.approx([1 / 3, 2 / 3])


def test_fastest_at_each_threshold():
    best = study.fastest(RESULTS, [0.99, 0.95, 0.9, 0.7])
    assert best["setting"].tolist() == ["exact", "pynndescent", "HNSW8", "HNSW4"]
    assert best["speedup"].tolist() == [0.4, 1, 2, 4]
    assert study.fastest(RESULTS, [0.9], stage="neighbors")["speedup"].item() == 3.5 / 1.5
    pasted = eval(best["call"][2], {"UMAP": UMAP})
    assert (pasted.n_neighbors, pasted.faiss_index_factory_str) == (25, "HNSW8")


def test_fastest_without_a_baseline_or_a_setting_good_enough():
    best = study.fastest(RESULTS[RESULTS["family"] == "HNSW"], [0.99, 0.9])
    assert best["threshold"].tolist() == [0.9] and np.isnan(best["speedup"].item())
    assert study.fastest(RESULTS[RESULTS["error"].notna()]).empty


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"results": []}, "study.run returned"),
        ({"thresholds": [95]}, "from 0 to 1"),
        ({"stage": "all"}, "stage must"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        study.fastest(**{"results": RESULTS, **change})
