"""Decide the steps, the learning rates and the noise augmentation of the two phases of training."""

import math
from typing import NamedTuple

from umap_ext.neural.parametric_umap import tuning
from umap_ext.neural.parametric_umap.parameters import ParametricParameters, hyperparameters
from umap_ext.pipeline.fitted import FittedMap


class Phase(NamedTuple):
    steps: int
    learning_rate: float
    noise: tuple[float, float]  # along edges, in the first step and in the last


class Schedule(NamedTuple):
    warm_start: Phase
    fine_tuning: Phase
    batch_size: int
    gaussian_noise: float  # on every feature and in every step, as a share of an edge's length


def is_mostly_labelled(fitted: FittedMap, parameters: ParametricParameters) -> bool:
    """Say whether most rows have a class label that shaped the map."""
    return parameters.target_metric == "categorical" and bool(fitted.supervised_rows.mean() > 0.5)


def make_schedule(fitted: FittedMap, parameters: ParametricParameters, pretrained: bool) -> Schedule:
    usual, count = hyperparameters(parameters), len(fitted.first_rows)
    batch_size, min_steps, gaussian = max(min(usual.batch_size, count), 2), usual.min_steps, 0.0
    if usual.noise and is_mostly_labelled(fitted, parameters):
        gaussian = tuning.GAUSSIAN_NOISE * math.sqrt(min(tuning.FEW_ROWS / len(fitted.original), 1))
        min_steps *= 2
    steps = min(max(usual.epochs * count // batch_size, min_steps), usual.max_steps)
    warm_steps = steps if parameters.n_warm_steps is None else int(parameters.n_warm_steps)
    rate = warm_rate = usual.learning_rate * (tuning.FINE_TUNING_RATE if pretrained else 1)
    # Targets make a map wide, and steady noise would then cost the detail inside each class.
    first_noise, last_noise = usual.noise, 0.0 if fitted.supervised_rows.any() else usual.noise
    warm_start = Phase(warm_steps, warm_rate, (first_noise, last_noise))
    if warm_steps:
        first_noise, rate = last_noise, usual.learning_rate * tuning.FINE_TUNING_RATE
        # These two losses ask for another map than the layout, which takes all the steps.
        if not (parameters.autoencoder_loss or parameters.global_correlation_loss_weight):
            undone = parameters.densmap or parameters.umato  # UMAP's loss would undo what these add
            steps = 0 if undone else math.ceil(steps * tuning.FINE_TUNING_STEPS)
    steps = steps if parameters.n_steps is None else int(parameters.n_steps)
    return Schedule(warm_start, Phase(steps, rate, (first_noise, last_noise)), batch_size, gaussian)
