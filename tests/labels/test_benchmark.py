import numpy as np

from benchmarks import labels
from tests.samples import blobs

X, Y = blobs(300, centres=4)


def test_the_protocol_prints_every_table(tmp_path, capsys):
    np.savez(tmp_path / "blobs", X=X, y=Y)
    methods = ["raw", "pca", "lda", "umap", "umap_alone"]
    labels.main([str(tmp_path), "--sets", "blobs", "--methods", *methods, "--seeds", "2", "--dims", "3"])
    printed = capsys.readouterr().out
    for method in methods:
        assert f"| {method} | 1.0000 | 1.0000 |" in printed
    for title in ("| U test", "| class |", "| half of the classes"):
        assert title in printed


def test_no_method_sees_a_hidden_label():
    honest = labels.Task(X, Y, "euclidean", "cpu")
    scrambled = Y.copy()
    scrambled[honest.hidden] = np.random.default_rng(0).permutation(Y[honest.hidden])
    other = labels.Task(X, scrambled, "euclidean", "cpu")
    assert len(honest.labelled) == 60
    for method in ("lda", "umap", "umap_alone"):
        np.testing.assert_array_equal(honest.run(method, 2, 0).positions, other.run(method, 2, 0).positions)
