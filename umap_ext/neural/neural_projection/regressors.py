"""The published networks that copy a projection: NNP, and projection with attention (PAT)."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from umap_ext.neural.blocks import TrainingSet, as_tensor, rows_at_once, split_rows
from umap_ext.neural.layers.attention import WEIGHTS_AT_ONCE, EncoderLayer
from umap_ext.neural.layers.scaling import Scaling
from umap_ext.neural.neural_projection.columns import ColumnRange
from umap_ext.neural.neural_projection.projectors import Attention, Projector
from umap_ext.neural.training import DivergenceError, History, TrainingSettings, shuffled_batches, train
from umap_ext.runtime.arrays import Array, Rows


class Regressor(Projector):
    """`body` maps scaled rows to scaled positions."""

    body: nn.Sequential
    loss: Callable[[Tensor, Tensor], Tensor]

    def __init__(self, width: int, n_outputs: int) -> None:
        super().__init__(n_outputs)
        self.input_scaling, self.target_scaling = Scaling(width), Scaling(n_outputs)

    def project(self, rows: Rows) -> Tensor:
        return self.target_scaling.inverse(self.body(self._scaled(rows)))

    def _scaled(self, rows: Rows) -> Tensor:
        return self.input_scaling(as_tensor(rows, self.device))

    def fit_scaling(self, columns: ColumnRange, each_column: bool, target: Array) -> None:
        """Send the rows and the target into [0, 1]."""
        low, high = columns
        unit = high - low if each_column else (high - low).max()
        # A constant column has untrained weights, so it is shut off.
        self.input_scaling.set(low, np.where(high > low, unit, np.inf))
        self.target_scaling.set(target.min(axis=0), np.ptp(target.astype(float), axis=0))

    def fit(self, rows: Rows, target: Array, batch_size: int, settings: TrainingSettings) -> History:
        device, width = self.device, rows.shape[1]
        inputs = TrainingSet(rows, self._scaled, width, rows_at_once(width))
        outputs = self.target_scaling(as_tensor(target, device))
        batches = shuffled_batches(len(target), batch_size, device)
        history = train(self, batches, lambda ids: self.loss(self.body(inputs[ids]), outputs[ids]), settings)
        # A constant column of the target then comes back as it was, whatever the network says.
        self.target_scaling.unit *= torch.tensor(np.ptp(target, axis=0) > 0, device=device)
        return history


class NNP(Regressor):
    kind = "nnp"

    def __init__(self, width: int, n_outputs: int, hidden_sizes: Sequence[int]) -> None:
        super().__init__(width, n_outputs)
        self.config = {"width": width, "n_outputs": n_outputs, "hidden_sizes": hidden_sizes}
        self.body, self.loss = nn.Sequential(), nn.MSELoss()
        for before, after in pairwise([width, *hidden_sizes]):
            self.body.extend([nn.Linear(before, after), nn.ReLU(inplace=True)])
        self.body.extend([nn.Linear(hidden_sizes[-1], n_outputs), nn.Sigmoid()])
        self.body.append(last := nn.Linear(n_outputs, n_outputs))
        for layer in self.body:
            if isinstance(layer, nn.Linear):
                nn.init.constant_(layer.bias, 1e-4)  # as published
        # At random, the last layer can be near singular, which leaves the map a line for many epochs.
        nn.init.zeros_(last.weight).detach().diagonal().fill_(1)  # eye_ would import the compiler

    def rows_at_once(self, rows: Rows) -> int:
        return min(super().rows_at_once(rows), 512)  # so that the hidden layers stay in cache


class PAT(Regressor):
    """The rows of a batch are the tokens. `layers` holds the heads, d_k, d_v and d_ff of each layer."""

    kind, mixes_rows = "pat", True

    def __init__(
        self, width: int, n_outputs: int, layers: Sequence[Sequence[int]], d_model: int | None, context: int
    ) -> None:
        super().__init__(width, n_outputs)
        self.config = {"width": width, "n_outputs": n_outputs, "layers": layers}
        self.config |= {"d_model": d_model, "context": context}
        self.heads, self.context = tuple(layer[0] for layer in layers), context
        self.body = nn.Sequential(nn.Linear(width, d_model) if d_model else nn.Identity())
        self.loss = nn.L1Loss()
        for number, (heads, d_k, d_v, d_ff) in enumerate(layers, 1):
            last = number == len(layers)
            layer = EncoderLayer(d_model or width, heads, d_k, d_v, d_ff, n_outputs if last else None)
            self.body.append(layer)
            # Attention starts as a mean of the batch. Added to every row, that swamps what tells them
            # apart, which is how the wide variants collapse. So each layer starts as the identity.
            outputs: list[nn.Module] = [layer.attention.output, *(layer.feed_forward or [])[-1:]]
            for weights in nn.ModuleList(outputs).parameters():
                nn.init.zeros_(weights)
        nn.init.constant_(weights, 0.5)  # the last bias, so the output starts in the middle of the target

    def rows_at_once(self, rows: Rows) -> int:
        return self.context

    def project(self, rows: Rows) -> Tensor:
        return self.target_scaling.inverse(self.body[1:](self._embed(rows)))

    def _embed(self, rows: Rows) -> Tensor:
        """Apply the first layer a block at a time, since wide sparse rows are large once dense."""
        # Small results that were kept between the blocks would stop the allocator from reusing their memory.
        shape = rows.shape[0], self.config["d_model"] or rows.shape[1]
        tokens, start = torch.empty(shape, device=self.device), 0
        for block in split_rows(rows):
            tokens[start : (start := start + block.shape[0])] = self.body[0](self._scaled(block))
        return tokens

    def attention(self, rows: Rows, group: Array, asked: Array) -> Iterator[Attention]:
        tokens = self._embed(rows[group])
        for number, (before, layer) in enumerate(pairwise(self.body)):
            assert isinstance(layer, EncoderLayer)
            tokens = before(tokens) if number else tokens
            keys = layer.attention.keys(tokens)
            size = max(WEIGHTS_AT_ONCE // (self.heads[number] * len(group)), 1)
            for start in range(0, len(asked), size):
                chosen = asked[start : start + size]
                weights = layer.attention.weights_on(keys, tokens[torch.tensor(chosen, device=self.device)])
                attended = np.broadcast_to(group, (len(chosen), len(group)))
                yield Attention(number, group[chosen], attended, weights.cpu().numpy())


def reject_collapse(positions: Array, target: Array, settings: TrainingSettings) -> None:
    """Refuse a map of the training rows that is a point or a line, or no nearer the target than a point."""
    varies = np.ptp(target, axis=0) > 0
    positions, target = positions[:, varies].astype(float), target[:, varies].astype(float)
    if not varies.any():
        return
    spread, wanted = (np.abs(table - np.median(table, axis=0)).mean(0) for table in (positions, target))
    error = (np.abs(positions - target).mean(0) / wanted).mean()
    if (spread < wanted / 10).any() or error >= 1:
        raise DivergenceError(
            f"Training collapsed: the map has {(spread / wanted).min():.0%} of the target's spread, and "
            f"{error:.0%} of the error of a single point. Raise n_epochs, which was {settings.epochs}, "
            f"change learning_rate, which was {settings.learning_rate:g}, or use architecture='anchored'."
        )
