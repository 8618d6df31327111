import numpy as np

from benchmarks import floor, gpu
from benchmarks.datasets import Dataset
from tests.samples import blobs
from umap_ext.runtime.devices import TORCH_ON_CPU


def test_the_benchmark_scores_both_paths_and_goes_on_without_a_set(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(gpu, "PATIENCE", 1e-9)
    monkeypatch.setattr(gpu, "WARM_UP_ROWS", 20)
    picture, cases = tmp_path / "maps.png", ["transformer", "300"]
    gpu.main([str(tmp_path), *cases, "--device", TORCH_ON_CPU, "--picture", str(picture), "--peers", "cpu"])
    printed = capsys.readouterr()
    rows = [line.strip("| ").split(" | ") for line in printed.out.splitlines()[4:6]]
    assert [row[0] for row in rows] == ["umap_ext", "cpu"]
    assert abs(float(rows[0][-6]) - float(rows[1][-6])) < 0.02
    assert "Below the floor of cpu" in printed.out and "Skipped" in printed.err
    assert picture.stat().st_size > 0


def test_the_floor_names_what_a_map_has_lost():
    X, y = blobs(300)
    data, flown = Dataset(X[:, :2].copy(), y, "euclidean"), X[:, :2].copy()
    flown[0] = 1e4
    true, shuffled, far = (floor.floor_scores(data, Y) for Y in (data.X, np.roll(data.X, 1, axis=0), flown))
    assert floor.below_floor(true, [true, shuffled]) == []
    assert floor.below_floor(shuffled, [true]) == list(floor.SCORES[:-1])
    assert "reach" in floor.below_floor(far, [true])
