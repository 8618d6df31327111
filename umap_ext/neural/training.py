"""The training loop of every network, with its seeds and threads."""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from umap_ext.runtime.openmp import adaptive_waiting
from umap_ext.runtime.progress import progress_bar
from umap_ext.runtime.threads import thread_count, use_threads

History = dict[str, list[float]]


class DivergenceError(RuntimeError):
    """Training ended in a network that is of no use."""


def diverged(symptom: str, rate: float) -> DivergenceError:
    return DivergenceError(f"Training diverged: {symptom}. Lower learning_rate, which was {rate:g}.")


@dataclass(frozen=True)
class TrainingSettings:
    """Adam's settings, and how long it runs.

    The schedule "cosine" is torch's `CosineAnnealingLR`, stepped once an epoch: it falls to 0 in
    `t_max` epochs and then rises again. "one_cycle" rises for a tenth of the steps, then falls to 0.
    """

    epochs: int
    learning_rate: float = 1e-3
    schedule: Literal["constant", "cosine", "one_cycle"] = "constant"
    t_max: float = 20
    warm_up_epochs: float = 0.0  # of a "cosine" schedule
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0  # decoupled, as in AdamW
    verbose: bool = False
    tqdm_kwds: Mapping[str, Any] = field(default_factory=dict)

    def rate(self, epoch: int, step: int, steps_in_epoch: int) -> float:
        if self.schedule == "cosine":
            warm = min((epoch + (step + 1) / steps_in_epoch) / (self.warm_up_epochs or 1e-9), 1)
            return warm * self.learning_rate * (1 + math.cos(math.pi * epoch / self.t_max)) / 2
        if self.schedule == "one_cycle":
            done = (epoch + (step + 0.5) / steps_in_epoch) / self.epochs
            return self.learning_rate * min(done / 0.1, (1 - done) / 0.9)
        return self.learning_rate


def train[Batch](
    network: nn.Module,
    batches: Callable[[], Sequence[Batch]],
    loss: Callable[[Batch], Tensor | dict[str, Tensor]],
    settings: TrainingSettings,
    validate: Callable[[], dict[str, Tensor]] = dict,
) -> History:
    """Minimise `loss`, and leave the network in evaluation mode. `batches` gives one epoch's batches.

    A loss may be a dict of terms, which are added. Return each epoch's mean "loss", and each term's.
    What `validate` gives after each epoch is recorded too.
    """
    optimizer, means = _Adam(network, settings), []
    with progress_bar(settings.epochs, settings.verbose, **settings.tqdm_kwds) as advance:
        for epoch in range(settings.epochs):
            network.train()
            steps, values = batches(), []
            for step, batch in enumerate(steps):
                terms = loss(batch)
                if isinstance(terms, Tensor):
                    terms = {"loss": terms}
                else:
                    terms = {"loss": torch.stack(list(terms.values())).sum(), **terms}
                optimizer.step(terms["loss"], settings.rate(epoch, step, len(steps)))
                values.append(torch.stack([term.detach() for term in terms.values()]))
            network.eval()
            with torch.no_grad():
                checks = validate()
            means.append(torch.stack([*torch.stack(values).mean(0), *checks.values()]))
            advance(1)
    network.eval()
    return _read_history([*terms, *checks], torch.stack(means), network, settings) if means else {"loss": []}


def _read_history(names: list[str], means: Tensor, network: nn.Module, settings: TrainingSettings) -> History:
    """The one place where training waits for the device."""
    history = dict(zip(names, means.T.tolist(), strict=True))
    broken = [epoch for epoch, value in enumerate(history["loss"]) if not math.isfinite(value)]
    if broken or not all(weights.isfinite().all() for weights in network.parameters()):
        what = f"the loss was not finite in epoch {broken[0] + 1}" if broken else "a weight is not finite"
        raise diverged(what, settings.learning_rate)
    return history


class _Adam:
    """torch's fused step. Its `Adam` class would spend seconds importing the compiler."""

    def __init__(self, network: nn.Module, settings: TrainingSettings) -> None:
        self.state: dict[Tensor, tuple[Tensor, ...]] = {
            each: (torch.zeros_like(each), torch.zeros_like(each), torch.zeros((), device=each.device))
            for each in network.parameters()
            if each.requires_grad
        }
        (beta1, beta2), decay = settings.betas, settings.weight_decay
        adamw = partial(adam, fused=True, decoupled_weight_decay=True, amsgrad=False, maximize=False)
        self.update = partial(adamw, beta1=beta1, beta2=beta2, weight_decay=decay, eps=1e-8)

    def step(self, loss: Tensor, rate: float) -> None:
        loss.backward()
        used = [(each, each.grad, *state) for each, state in self.state.items() if each.grad is not None]
        weights, gradients, means, squares, counts = map(list, zip(*used, strict=True))
        with torch.no_grad():
            self.update(weights, gradients, means, squares, [], counts, lr=rate)
        for each in weights:
            each.grad = None


def shuffled_batches(
    count: int, size: int, device: torch.device, limit: int | None = None
) -> Callable[[], Sequence[Tensor]]:
    """Return `batches` for `train`: the ids below `count`, or `limit` of them, in a new order each epoch."""
    return lambda: torch.randperm(count, device=device)[:limit].split(size)


class _Process:
    # Layers draw from torch's global generators, so fits on several threads take turns.
    generators = threading.RLock()
    forked = False


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch on the CPU and on `device`, and put the former states back afterwards.

    Gradients are on inside, whatever the caller's mode.
    """
    gpus = [device.index] if device.type == "cuda" else []
    with _Process.generators, torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


@contextlib.contextmanager
def torch_threads(n_jobs: int | None) -> Iterator[None]:
    """Give our kernels and torch's the same thread count, and put torch's back afterwards."""
    former = torch.get_num_threads()
    with use_threads(n_jobs):
        # OpenMP would wait for ever on threads that the fork left behind.
        torch.set_num_threads(1 if _Process.forked else thread_count())
        try:
            with adaptive_waiting(torch.get_num_threads()):
                yield
        finally:
            torch.set_num_threads(former)


def _note_fork() -> None:
    _Process.generators, _Process.forked = threading.RLock(), True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
