import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import scale


def test_the_fit_from_disk_is_judged_by_true_neighbours(tmp_path, capsys):
    scale.main([str(tmp_path), "disk", "--rows", "600", "--picture", str(tmp_path / "map.png")])
    X, known = np.load(tmp_path / "clusters_600.npy"), np.load(tmp_path / "clusters_600.npz")
    np.testing.assert_array_equal(known["truth"], np.argsort(cdist(X[known["ids"]], X))[:, :15])
    assert capsys.readouterr().out.endswith("| 1.0000 |\n") and (tmp_path / "map.png").stat().st_size
