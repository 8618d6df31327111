from benchmarks import gpu
from umap_ext.runtime.devices import TORCH_ON_CPU


def test_the_benchmark_scores_both_paths(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(gpu, "PATIENCE", 1e-9)
    picture = tmp_path / "maps.png"
    gpu.main([str(tmp_path), "300", "--device", TORCH_ON_CPU, "--picture", str(picture), "--peers", "cpu"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[3:]]
    assert [row[1] for row in rows] == ["umap_ext", "cpu"]
    assert abs(float(rows[0][-3]) - float(rows[1][-3])) < 0.02
    assert picture.stat().st_size > 0
