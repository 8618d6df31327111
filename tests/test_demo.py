import re
import sys

import numpy as np
import pytest
from matplotlib.image import imread

from umap_ext import demo


def test_saves_a_picture_and_prints_times_and_recall(tmp_path, capsys):
    demo.main([str(tmp_path / "digits.png")])

    printed = capsys.readouterr().out
    figures = dict(re.findall(r"^ +(\w+) +(\d+\.\d+)", printed, re.MULTILINE))
    assert {"neighbors", "graph", "init", "layout", "total"} <= set(figures)
    assert float(figures["recall"]) >= 0.95
    assert float(figures["trustworthiness"]) > 0.98
    pixels = imread(tmp_path / "digits.png")[..., :3].reshape(-1, 3)
    _, counts = np.unique(pixels[np.ptp(pixels, axis=1) > 0.1], axis=0, return_counts=True)
    assert np.count_nonzero(counts > 100) >= 8  # the digits have colours of their own


@pytest.mark.parametrize(("name", "message"), [("absent/demo.png", "no folder"), ("demo.txt", "image type")])
def test_a_bad_path_is_refused_before_the_fit(tmp_path, capsys, name, message):
    with pytest.raises(SystemExit):
        demo.main([str(tmp_path / name)])
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


def test_says_what_to_install_without_matplotlib(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(SystemExit):
        demo.main([str(tmp_path / "demo.png")])
    assert "pip install matplotlib" in capsys.readouterr().err
