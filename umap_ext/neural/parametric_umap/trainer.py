"""Train a `MapNetwork`: first to regress on a layout, then on UMAP's loss and the optional others."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from umap_ext.layout.curve import Curve
from umap_ext.neural.blocks import TrainingSet, row_groups, rows_at_once
from umap_ext.neural.parametric_umap.landmarks import Landmarks
from umap_ext.neural.parametric_umap.losses import correlation_loss, mean_distance, umap_loss
from umap_ext.neural.parametric_umap.network import MapNetwork
from umap_ext.neural.parametric_umap.parameters import ParametricParameters
from umap_ext.neural.parametric_umap.preprocessing import values_per_row
from umap_ext.neural.parametric_umap.sampling import EdgeSampler
from umap_ext.neural.parametric_umap.schedule import Phase, Schedule
from umap_ext.neural.parametric_umap.tuning import NEGATIVE_SAMPLES
from umap_ext.neural.training import History, TrainingSettings, train
from umap_ext.runtime.arrays import Floats, Rows


class Batch(NamedTuple):
    heads: Tensor
    tails: Tensor
    weights: Tensor
    landmarks: Tensor  # their numbers among the landmarks
    noise: float


class Trainer:
    def __init__(
        self,
        network: MapNetwork,
        rows: Rows,
        sampler: EdgeSampler,
        landmarks: Landmarks,
        schedule: Schedule,
        parameters: ParametricParameters,
    ) -> None:
        self.network, self.sampler, self.schedule, self.parameters = network, sampler, schedule, parameters
        self.device, self.mixed_precision = network.device, parameters.mixed_precision
        self._tensor = partial(torch.tensor, device=self.device)
        if self.mixed_precision == "auto":
            built_in = not network.encodes_rows and parameters.decoder is None
            self.mixed_precision = built_in and _has_bfloat16(self.device)
        self.landmarks, self.landmark_positions = map(self._tensor, landmarks)
        forms = {network.encodes_rows}
        forms |= {network.decodes_rows} if network.decoder is not None else set()
        forms |= {False} if parameters.global_correlation_loss_weight else set()
        self.rows = {raw: self._training_set(rows, raw) for raw in forms}
        self.inputs = self.rows[network.encodes_rows]

    def _training_set(self, rows: Rows, raw: bool) -> TrainingSet:
        width = self.network.input_width(raw)
        block = rows_at_once(max(width, values_per_row(rows)))
        return TrainingSet(rows, partial(self.network.read, raw=raw), width, block)

    def warm_start(self, layout: Floats, validation: Rows | None) -> History:
        """Regress on a layout of all the rows. The mean distance lets no row settle between two clusters."""
        target = self._tensor(layout)

        def loss(batch: Batch) -> dict[str, Tensor]:
            positions = self._encode(self._augmented(batch))
            terms = {"layout": mean_distance(target[batch.heads], positions)}
            return terms | self._reconstruction(batch, positions)

        validation = None if self.schedule.fine_tuning.steps else validation  # the last phase validates
        history = self._run("Warm start", self.schedule.warm_start, loss, validation)
        return {"warm_start": history["loss"]} | {k: v for k, v in history.items() if k.startswith("val_")}

    def fine_tune(self, curve: Curve, validation: Rows | None) -> History:
        return self._run("Training", self.schedule.fine_tuning, partial(self._loss, curve), validation)

    def _loss(self, curve: Curve, batch: Batch) -> dict[str, Tensor]:
        parameters, size, count = self.parameters, len(batch.heads), len(batch.landmarks)
        inputs = [self._augmented(batch), self.inputs[batch.tails]]
        inputs += [self.inputs[self.landmarks[batch.landmarks]]] if count else []
        heads, tails, landmarks = self._encode(torch.cat(inputs)).split([size, size, count])
        repulsion = parameters.repulsion_strength * parameters.negative_sample_rate
        terms = {"umap": umap_loss(heads, tails, batch.weights, NEGATIVE_SAMPLES, repulsion, curve)}
        if weight := parameters.global_correlation_loss_weight:
            terms["global_correlation"] = weight * correlation_loss(self.rows[False][batch.heads], heads)
        if count:
            loss = parameters.landmark_loss_fn or mean_distance
            error = loss(self.landmark_positions[batch.landmarks], landmarks)
            terms["landmark"] = parameters.landmark_loss_weight * error.mean()
        return terms | self._reconstruction(batch, heads)

    def _reconstruction(self, batch: Batch, positions: Tensor) -> dict[str, Tensor]:
        if self.network.decoder is None:
            return {}
        target = self.rows[self.network.decodes_rows][batch.heads]
        positions = positions if self.parameters.autoencoder_loss else positions.detach()
        return {"reconstruction": self._reconstruction_loss(target, positions)}

    def _reconstruction_loss(self, target: Tensor, positions: Tensor) -> Tensor:
        with self._precision():
            decoded = self.network.decode(positions)
        if (loss := self.parameters.parametric_reconstruction_loss_fcn) is not None:
            error = loss(target, decoded).mean()
        else:  # as a share of the variance, so that its weight means the same for any data
            error = nn.functional.mse_loss(decoded, target) / (target.var(0).mean() + 1e-12)
        return self.parameters.parametric_reconstruction_loss_weight * error

    def _validate(self, rows: Rows) -> dict[str, Tensor]:
        """The reconstruction term on held-out rows. Each group is a fair sample, as a batch is."""
        network, errors = self.network, []
        for group in row_groups(rows.shape[0], min(rows_at_once(rows.shape[1]), 512), shuffled=True):
            target = network.read(rows[group], network.decodes_rows)
            errors.append(self._reconstruction_loss(target, network.project(rows[group])))
        return {"val_reconstruction": torch.stack(errors).mean()}

    def _augmented(self, batch: Batch) -> Tensor:
        """Move each head by a share of its edge's length, along another edge: so unseen rows differ."""
        inputs, gaussian = self.inputs[batch.heads], self.schedule.gaussian_noise
        if not (batch.noise or gaussian):
            return inputs
        offsets = (self.inputs[batch.tails] - inputs).roll(1, 0)
        lengths = offsets.norm(dim=1, keepdim=True)
        own = lengths.roll(-1, 0)
        inputs = inputs.addcmul(offsets, batch.noise * own / (lengths + 1e-12))
        return inputs.addcmul(torch.randn_like(inputs), gaussian * own) if gaussian else inputs

    def _encode(self, inputs: Tensor) -> Tensor:
        with self._precision():
            return self.network.encode(inputs)

    def _precision(self) -> contextlib.AbstractContextManager[object]:
        if self.mixed_precision:
            return torch.autocast(self.device.type, torch.bfloat16)
        return contextlib.nullcontext()

    def _run(
        self, name: str, phase: Phase, loss: Callable[[Batch], dict[str, Tensor]], validation: Rows | None
    ) -> History:
        if not phase.steps:
            return {}
        # The history has about 20 entries. A round's ids are drawn together, so it has at most 500 steps.
        rounds = max(min(20, phase.steps), -(-phase.steps // 500))
        noises = iter(np.array_split(np.linspace(*phase.noise, phase.steps), rounds))
        settings = TrainingSettings(
            rounds,
            phase.learning_rate,
            "one_cycle",
            betas=(0.9, 0.99),
            verbose=bool(self.parameters.verbose),
            tqdm_kwds={"desc": name, **(self.parameters.tqdm_kwds or {})},
        )
        validate = dict if validation is None else partial(self._validate, validation)
        return train(self.network, lambda: self._draw(next(noises).tolist()), loss, settings, validate)

    def _draw(self, noises: list[float]) -> list[Batch]:
        """Return a batch for each level of noise, with up to one landmark for every four edges."""
        sampler, size, count = self.sampler, self.schedule.batch_size, len(self.landmarks)
        heads = sampler.heads(len(noises), size)
        landmarks = sampler.rng.integers(count or 1, size=(len(noises), min(count, size // 4 + 1)))
        ends = sampler.distinct[heads], sampler.distinct[sampler.tails(heads)]
        parts = map(self._tensor, (*ends, sampler.weights(heads), landmarks))
        return [Batch(*batch) for batch in zip(*parts, noises, strict=True)]


def _has_bfloat16(device: torch.device) -> bool:
    """Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
