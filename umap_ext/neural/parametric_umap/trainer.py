"""Train a `MapNetwork`: first to copy a layout, then on UMAP's loss and the optional others."""

import contextlib
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from umap_ext.layout.curve import Curve
from umap_ext.neural.blocks import Table, row_groups, rows_at_once
from umap_ext.neural.parametric_umap.landmarks import Landmarks
from umap_ext.neural.parametric_umap.losses import correlation_loss, mean_distance, umap_loss
from umap_ext.neural.parametric_umap.network import MapNetwork
from umap_ext.neural.parametric_umap.preprocessing import values_per_row
from umap_ext.neural.parametric_umap.sampling import EdgeSampler
from umap_ext.neural.training import History, Training, train
from umap_ext.runtime.arrays import Floats, Rows

Loss = Callable[[Tensor, Tensor], Tensor]  # of what is wanted and what was found
ROUNDS = 20  # entries in a phase's history
STEPS_IN_ROUND = 500  # at most, since a round's ids are drawn together
OTHERS = 31  # the rows that push each head
LANDMARK_SHARE = 4  # a batch has one landmark for this many heads
VALIDATION_ROWS = 512  # at once


@dataclass(frozen=True)
class Objective:
    curve: Curve
    repulsion: float
    noise: float
    noise_fades: bool
    blur: float  # steady noise on every feature, as a share of an edge's length
    correlation_weight: float
    reconstruction_weight: float
    reconstruction_loss: Loss | None
    autoencoder: bool
    landmark_weight: float
    landmark_loss: Loss | None
    mixed_precision: bool


class Batch(NamedTuple):
    heads: Tensor
    tails: Tensor
    weights: Tensor
    marks: Tensor  # places in the landmarks
    noise: float


class Trainer:
    def __init__(
        self,
        network: MapNetwork,
        rows: Rows,
        sampler: EdgeSampler,
        landmarks: Landmarks,
        objective: Objective,
        held_out: Rows | None,
    ) -> None:
        self.network, self.sampler, self.objective, self.device = network, sampler, objective, network.device
        self.landmarks = torch.tensor(landmarks.rows, device=self.device)
        self.landmark_positions = torch.tensor(landmarks.positions, device=self.device)
        kinds = {network.encodes_rows}
        kinds |= {network.decodes_rows} if network.decoder is not None else set()
        kinds |= {False} if objective.correlation_weight else set()
        self.tables = {as_they_are: self._table(rows, as_they_are) for as_they_are in kinds}
        self.inputs, self.noise = self.tables[network.encodes_rows], objective.noise
        self.held_out = held_out

    def _table(self, rows: Rows, as_they_are: bool) -> Table:
        width = rows.shape[1] if as_they_are else self.network.intake.n_outputs
        block = rows_at_once(max(width, values_per_row(rows)))
        return Table(rows, lambda part: self.network.read(part, as_they_are), width, block)

    def copy(self, layout: Floats, steps: int, size: int, settings: Training) -> History:
        """Regress on a layout of all the rows. The mean distance lets no row settle between two clusters."""
        wanted = torch.tensor(layout, device=self.device)

        def loss(batch: Batch) -> dict[str, Tensor]:
            positions = self._encode(self._disturbed(batch))
            terms = {"layout": mean_distance(wanted[batch.heads], positions)}
            return terms | self._reconstruction(batch, positions)

        return self._run(loss, steps, size, settings)

    def optimise(self, steps: int, size: int, settings: Training) -> History:
        return self._run(self._loss, steps, size, settings)

    def _loss(self, batch: Batch) -> dict[str, Tensor]:
        aim, size, marks = self.objective, len(batch.weights), batch.marks
        inputs = [self._disturbed(batch), self.inputs[batch.tails]]
        inputs += [self.inputs[self.landmarks[marks]]] if len(marks) else []
        heads, tails, found = self._encode(torch.cat(inputs)).split([size, size, len(marks)])
        terms = {"umap": umap_loss(heads, tails, batch.weights, OTHERS, aim.repulsion, aim.curve)}
        if aim.correlation_weight:
            features = self.tables[False][batch.heads]
            terms["global_correlation"] = aim.correlation_weight * correlation_loss(features, heads)
        if len(found):
            error = (aim.landmark_loss or mean_distance)(self.landmark_positions[marks], found)
            terms["landmark"] = aim.landmark_weight * error.mean()
        return terms | self._reconstruction(batch, heads)

    def _reconstruction(self, batch: Batch, positions: Tensor) -> dict[str, Tensor]:
        aim, network = self.objective, self.network
        if network.decoder is None:
            return {}
        wanted = self.tables[network.decodes_rows][batch.heads]
        return {"reconstruction": self._error(wanted, positions if aim.autoencoder else positions.detach())}

    def _error(self, wanted: Tensor, positions: Tensor) -> Tensor:
        aim = self.objective
        with self._precision():
            found = self.network.decode(positions)
        if aim.reconstruction_loss is not None:
            error = aim.reconstruction_loss(wanted, found).mean()
        else:  # as a share of the variance, so that its weight means the same for any data
            error = nn.functional.mse_loss(found, wanted) / (wanted.var(0).mean() + 1e-12)
        return aim.reconstruction_weight * error

    def _validate(self) -> dict[str, Tensor]:
        """The reconstruction term on the held-out rows. Each group is a fair sample, as a batch is."""
        rows, network, errors = self.held_out, self.network, []
        if rows is None:
            return {}
        for group in row_groups(rows.shape[0], min(rows_at_once(rows.shape[1]), VALIDATION_ROWS), True):
            wanted = network.read(rows[group], network.decodes_rows)
            errors.append(self._error(wanted, network.project(rows[group])))
        return {"val_reconstruction": torch.stack(errors).mean()}

    def _disturbed(self, batch: Batch) -> Tensor:
        """Move each head by a share of its edge's length, along another edge: so unseen rows differ."""
        inputs, blur = self.inputs[batch.heads], self.objective.blur
        if not (batch.noise or blur):
            return inputs
        offsets = (self.inputs[batch.tails] - inputs).roll(1, 0)
        lengths = offsets.norm(dim=1, keepdim=True)
        own = lengths.roll(-1, 0)
        inputs = inputs.addcmul(offsets, batch.noise * own / (lengths + 1e-12))
        return inputs.addcmul(torch.randn_like(inputs), blur * own) if blur else inputs

    def _encode(self, inputs: Tensor) -> Tensor:
        with self._precision():
            return self.network.encode(inputs)

    def _precision(self) -> contextlib.AbstractContextManager[object]:
        mixed = self.objective.mixed_precision
        return torch.autocast(self.device.type, torch.bfloat16) if mixed else contextlib.nullcontext()

    def _run(
        self, loss: Callable[[Batch], dict[str, Tensor]], steps: int, size: int, settings: Training
    ) -> History:
        if not steps:
            return {}
        rounds = max(min(ROUNDS, steps), -(-steps // STEPS_IN_ROUND))
        last_noise = 0.0 if self.objective.noise_fades else self.noise
        noises = iter(np.array_split(np.linspace(self.noise, last_noise, steps), rounds))
        self.noise, settings = last_noise, dataclasses.replace(settings, epochs=rounds)
        return train(
            self.network, lambda: self._draw(next(noises).tolist(), size), loss, settings, self._validate
        )

    def _draw(self, noises: list[float], size: int) -> list[Batch]:
        sampler, steps, count = self.sampler, len(noises), len(self.landmarks)
        heads = sampler.heads(steps, size)
        marks = sampler.rng.integers(count or 1, size=(steps, min(count, size // LANDMARK_SHARE + 1)))
        ends = sampler.distinct[heads], sampler.distinct[sampler.tails(heads)]
        parts = (torch.tensor(part, device=self.device) for part in (*ends, sampler.weights(heads), marks))
        return [Batch(*batch) for batch in zip(*parts, noises, strict=True)]
