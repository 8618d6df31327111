import sys

import numpy as np
from sklearn.datasets import load_digits

from benchmarks import projection_protocol, projection_scaling, projections

X, LABELS = (array[:200] for array in load_digits(return_X_y=True))


def run(monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", ["projections", *map(str, arguments)])
    projections.main()
    lines = capsys.readouterr().out.strip().splitlines()
    header, _, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_protocol_splits_by_class_and_reuses_its_target(tmp_path, monkeypatch, capsys):
    np.savez(tmp_path / "mnist", X=X, y=LABELS)
    np.save(tmp_path / "mnist_tsne", np.c_[np.arange(200), LABELS * 1000.0])
    train, test = projection_protocol.published_split(tmp_path, "mnist", tmp_path)
    assert (len(train.X), sorted([*train.Y[:, 0], *test.Y[:, 0]])) == (200 * 6 // 13, list(range(200)))
    assert np.array_equal(test.Y[:, 1], test.labels * 1000)
    assert np.ptp(np.bincount(train.labels) / np.bincount(LABELS)) < 0.1
    arguments = "--sets", "mnist", "--architectures", "t-sne", "untrained"
    target, untrained = run(monkeypatch, capsys, tmp_path, *arguments)
    assert (target["miss"], target["distance consistency"]) == ("0.00%", "1.000")
    assert float(untrained["neighborhood hit"]) > 0.8


def test_scaling_reaches_the_most_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(projection_scaling, "WIDTHS", (8,))
    arguments = "--scaling", "--most-rows", 2000, "--architectures", "anchored", "--epochs", 1
    rows = run(monkeypatch, capsys, tmp_path, *arguments)
    assert "2,000" in [row["rows projected"] for row in rows]
    assert {row["width"] for row in rows} == {"8", "128"}
