"""Fit a network: the pipeline gives the graph and the layout, and the network is trained on them."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from umap_ext.bridge.options import RECURSION
from umap_ext.data.rows import check_rows, reject_non_finite
from umap_ext.neural.base import FittedNetwork
from umap_ext.neural.blocks import OverflowingRowError
from umap_ext.neural.parametric_umap import tuning
from umap_ext.neural.parametric_umap.landmarks import Landmarks, check_landmarks
from umap_ext.neural.parametric_umap.network import MapNetwork, copy_modules
from umap_ext.neural.parametric_umap.parameters import (
    ParametricParameters,
    architecture,
    hyperparameters,
    map_parameters,
)
from umap_ext.neural.parametric_umap.replay import ReplayBuffer, target_array
from umap_ext.neural.parametric_umap.sampling import EdgeSampler
from umap_ext.neural.parametric_umap.schedule import is_mostly_labelled, make_schedule
from umap_ext.neural.parametric_umap.trainer import Trainer
from umap_ext.neural.training import History, diverged, seeded, torch_threads
from umap_ext.parameters import DEFAULTS
from umap_ext.pipeline.fit import fit
from umap_ext.pipeline.fitted import STAGES
from umap_ext.runtime.arrays import Array, Csr, Rows
from umap_ext.runtime.devices import torch_device
from umap_ext.runtime.progress import Stopwatch
from umap_ext.runtime.seeds import SEEDS, draw_seed


@dataclass(frozen=True, eq=False, repr=False)
class FittedParametric(FittedNetwork[MapNetwork]):
    graph: Csr
    recall: float
    follows_metric: bool  # false if `precomputed_knn` was of another metric
    replay: ReplayBuffer
    next_seed: int


def fit_network(
    rows: Rows,
    y: Any,
    landmark_positions: Any,
    parameters: ParametricParameters,
    distances: Rows | None = None,
    previous: FittedParametric | None = None,
) -> FittedParametric:
    """Train a new network, or a copy of the `previous` one on its replay buffer and `rows`."""
    watch, (count, width) = Stopwatch(bool(parameters.verbose)), rows.shape
    reject_non_finite(rows)
    seed = previous.next_seed if previous else draw_seed(parameters.random_state)
    rng, device = np.random.default_rng(seed), torch_device(parameters.device)
    targets = target_array(y, count, parameters.target_metric, previous.replay.targets if previous else None)
    positions = check_landmarks(landmark_positions, count, int(parameters.n_components))
    data = ReplayBuffer(rows, targets, positions, rng.random((count,)))
    validation = _validation_rows(parameters.reconstruction_validation, width)
    mode = "graph" if parameters.n_warm_steps == 0 else "embedding"
    # Unseeded, the map draws a seed of its own, so that a checkpoint can replace that by the one it has.
    map_seed = None if parameters.random_state is None and not previous else seed
    for_map = map_parameters(parameters, random_state=map_seed, transform_mode=mode)
    with torch_threads(parameters.n_jobs), seeded(seed, device):
        if previous:
            network, data = copy.deepcopy(previous.network).to(device), previous.replay.concatenate(data)
            unused = {name: DEFAULTS[name] for name in ("precomputed_knn", "checkpoint", *RECURSION)}
            vars(for_map).update(unused, init=network.predict(data.rows))
            network.preprocessor.partial_fit(data.rows, len(data) - count, rng)
        else:
            shape = architecture(parameters, width)
            custom = copy_modules(shape, parameters.encoder, parameters.decoder)
            with torch.device("meta"):  # bad sizes are refused before the long work
                MapNetwork(shape, custom)
        fitted = fit(data.rows if distances is None else distances, data.targets, for_map)
        if not previous:
            few_labelled = count <= 2 * tuning.FEW_ROWS and is_mostly_labelled(fitted, parameters)
            network = MapNetwork(architecture(parameters, width, few_labelled), custom)
        schedule, distinct = make_schedule(fitted, parameters, previous is not None), fitted.first_rows
        with watch.stage("warm_start"):
            landmarks = Landmarks.among(data.positions)
            layout = landmarks.warp(fitted.positions) if schedule.warm_start.steps else None
            if not previous:
                network.preprocessor.fit(data.rows, distinct, rng)
                expected, radius = (landmarks.positions, tuning.MAP_RADIUS) if layout is None else (layout, 1)
                network.scale_output(expected, radius * fitted.curve.unit)
            sampler = EdgeSampler(fitted.row_graph, distinct, rng)
            trainer = Trainer(network.to(device), data.rows, sampler, landmarks, schedule, parameters)
            history = {} if layout is None else trainer.warm_start(layout, validation)
        with watch.stage("training"):
            history |= trainer.fine_tune(fitted.curve, validation)
        embedding = _checked_embedding(network, data.rows, distinct, history, parameters)
    earlier = previous.history if previous else {}
    return FittedParametric(
        network=network,
        embedding=embedding[-count:],
        history={name: earlier.get(name, []) + history.get(name, []) for name in earlier | history},
        graph=fitted.row_graph if len(data) == count else fitted.row_graph[-count:, -count:],
        recall=fitted.index.recall,
        follows_metric=fitted.indexed.follow_metric,
        replay=data.subsample(parameters.n_remembered, embedding),
        next_seed=int(rng.integers(SEEDS)),
        times={name: fitted.times[name] for name in STAGES} | watch.seconds | {"total": watch.elapsed},
    )


def _validation_rows(X: Any, width: int) -> Rows | None:
    if X is None:
        return None
    try:
        reject_non_finite(rows := check_rows(X))
    except ValueError as error:
        raise ValueError(f"reconstruction_validation is not valid rows: {error}") from error
    if rows.shape[0] < 2 or rows.shape[1] != width:
        raise ValueError(
            f"reconstruction_validation must have 2 or more rows of {width} columns, not {rows.shape}"
        )
    return rows


def _checked_embedding(
    network: MapNetwork, rows: Rows, distinct: Array, history: History, parameters: ParametricParameters
) -> Array:
    """The losses grow slowly with distance, so a ruined network may still have had a finite one."""
    rate, radius = hyperparameters(parameters).learning_rate, float(network.radius)
    try:
        embedding = network.predict(rows)
    except OverflowingRowError as error:
        raise diverged("the network overflows", rate) from error
    off_centre = np.median(np.abs(embedding - network.centre.cpu().numpy()))
    if max([off_centre, *history.get("warm_start", ())]) > 100 * radius:
        raise diverged("the rows flew apart", rate)
    spread = np.ptp(np.quantile(embedding[distinct], [0.02, 0.98], axis=0), axis=0).max()
    if len(distinct) > parameters.n_neighbors and spread < 1e-4 * radius:
        raise diverged("the rows fell on one point", rate)
    return embedding
