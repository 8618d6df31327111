"""Tune an encoder's sizes and training with Optuna's TPE sampler, without a hidden label.

    python -m benchmarks.tune_encoder data trec_distilroberta --encoder transformer --trials 30

A fifth of the rows have labels, as in `benchmarks.labels`. A quarter of those rows are left out of every
trial's fit, and a trial scores the k-means accuracy on them. The first trial is the default setting.
The hidden labels are read once, after the choice, to report it.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from sklearn.cluster import KMeans
from sklearn.model_selection import train_test_split

from benchmarks.arguments import run
from benchmarks.datasets import Dataset, load
from benchmarks.parametric import hide_labels
from benchmarks.tables import print_header, print_row
from umap_ext import ParametricUMAP, metrics
from umap_ext.neural.parametric_umap.encoders import SIZES
from umap_ext.neural.parametric_umap.parameters import ENCODERS
from umap_ext.neural.parametric_umap.tuning import HYPERPARAMETERS
from umap_ext.neural.training import DivergenceError
from umap_ext.runtime.arrays import Array, Rows


def suggest(trial: optuna.Trial, encoder: str) -> dict[str, Any]:
    trial.suggest_int("n_layers", 1, 4)
    trial.suggest_int("width", 32, 512 if encoder == "mlp" else 192, step=32)
    trial.suggest_float("learning_rate", 3e-4, 1e-2, log=True)
    trial.suggest_float("noise", 0, 1.5)
    if encoder != "mlp":
        trial.suggest_categorical("n_tokens", [2, 4, 8])
        trial.suggest_categorical("n_heads", [1, 2, 4])
    return trial.params


def accuracy(fitted: Dataset, X: Rows, y: Array, **options: Any) -> float:
    """Cluster the map of the fitted rows, and score the rows `X` by the clusters that they fall in."""
    assert fitted.y is not None
    model = ParametricUMAP(metric=fitted.metric, n_components=3, random_state=0, **options)
    clusters = KMeans(len(np.unique(fitted.y[fitted.y != -1])), n_init=10, random_state=0)
    clusters.fit(model.fit_transform(fitted.X, fitted.y))
    return float(metrics.clustering_accuracy(y, clusters.predict(model.transform(X))))


def tune(data: Dataset, encoder: str, trials: int, **options: Any) -> optuna.Study:
    """`data.y` is -1 where a label is hidden."""
    X, y, metric = data
    assert y is not None
    held_out = train_test_split(np.flatnonzero(y != -1), test_size=0.25, random_state=0)[1]
    rest = np.setdiff1d(np.arange(len(y)), held_out)
    fitted, rows, labels = Dataset(X[rest], y[rest], metric), X[held_out], y[held_out]
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.enqueue_trial(vars(SIZES["default"][encoder]) | vars(HYPERPARAMETERS["default"][encoder]))
    study.optimize(
        lambda trial: accuracy(fitted, rows, labels, encoder=encoder, **suggest(trial, encoder), **options),
        trials,
        catch=DivergenceError,
    )
    return study


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds NAME.npz")
    parser.add_argument("name", help="a set with labels")
    parser.add_argument("--encoder", choices=ENCODERS, default="mlp")
    parser.add_argument("--trials", type=int, default=30)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    data = load(options.folder, options.name)
    if data.y is None:
        parser.error(f"{options.name} has no labels")
    task = hide_labels(data)
    study = tune(task.fitted, options.encoder, options.trials, device=options.device)
    print_header("setting", "held-out labelled rows", "unlabelled rows", "parameters")
    for name, trial in ("default", study.trials[0]), ("best", study.best_trial):
        chosen = {"encoder": options.encoder, "device": options.device, **trial.params}
        assert task.scored.y is not None
        print_row(
            name, trial.value, accuracy(task.fitted, task.scored.X, task.scored.y, **chosen), trial.params
        )


if __name__ == "__main__":
    run(main)
