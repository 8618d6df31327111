import copy
import functools

import numpy as np
import pytest

from benchmarks import labels, parametric, tune_encoder
from benchmarks.datasets import load
from tests.samples import blobs
from umap_ext import ParametricUMAP
from umap_ext.neural.parametric_umap import fit, schedule

X, Y = blobs(200, centres=3)


@pytest.fixture
def folder(tmp_path, monkeypatch):

    def brief(fitted, model, pretrained):
        model = copy.copy(model).set_params(n_warm_steps=model.n_warm_steps or 30, n_steps=2)
        return schedule.make_schedule(fitted, model, pretrained)

    monkeypatch.setattr(fit, "make_schedule", brief)
    for script in parametric, tune_encoder:
        monkeypatch.setattr(script, "ParametricUMAP", functools.partial(ParametricUMAP, n_jobs=1))
    for name in "images", "text_vectors":
        np.savez(tmp_path / name, X=X, y=Y)
    return tmp_path


def rows_of(capsys, *names):
    cells = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines())
    return [row for row in cells if row[0] in names]


def test_both_kinds_of_set_are_timed_and_scored(folder, capsys):
    parametric.main([str(folder), "--sets", "images", "text_vectors", "--encoders", "mlp"])
    assert [float(row[4]) > 0.9 for row in rows_of(capsys, "mlp")] == [True, True]


def test_the_protocol_runs_an_encoder(folder, capsys, monkeypatch):
    monkeypatch.setattr(labels.umap_ext, "ParametricUMAP", parametric.ParametricUMAP)
    labels.main([str(folder), "--sets", "images", "--methods", "mlp", "--seeds", "1", "--checks"])
    (mlp,) = rows_of(capsys, "mlp")
    assert float(mlp[2]) > 0.9


def test_tuning_sees_a_fifth_of_the_labels_and_starts_from_the_default(folder, capsys):
    assert (parametric.hide_labels(load(folder, "text_vectors")).fitted.y != -1).sum() == 40
    tune_encoder.main([str(folder), "text_vectors", "--trials", "2"])
    default, best = rows_of(capsys, "default", "best")
    assert "'n_layers': 3, 'width': 256" in default[3]
    assert float(best[1]) >= float(default[1]) > 0.8
