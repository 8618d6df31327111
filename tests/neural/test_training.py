import copy

import pytest
import torch
from torch import nn

from umap_ext.neural.training import (
    DivergenceError,
    TrainingSettings,
    seeded,
    shuffled_batches,
    torch_threads,
    train,
)

CPU = torch.device("cpu")
ROWS = torch.linspace(-1, 1, 120).reshape(40, 3).sin()


def error(network, ids):
    return (network(ROWS[ids]) - ROWS[ids, :1] ** 2).square().mean()


def fitted(seed, settings):
    with seeded(seed, CPU):
        network = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 1))
        return network, train(
            network, shuffled_batches(40, 16, CPU), lambda ids: error(network, ids), settings
        )


def test_steps_equal_torchs_adam_with_cosine_annealing():
    ours, batches = nn.Linear(3, 1), torch.arange(40).split(16)
    theirs = copy.deepcopy(ours)
    settings = TrainingSettings(50, 0.01, "cosine", t_max=20, weight_decay=0.1)
    history = train(ours, lambda: batches, lambda ids: error(ours, ids), settings)
    optimizer = torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.1)
    schedule, expected = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20), []
    for _ in range(50):
        expected.append(0)
        for ids in batches:
            optimizer.zero_grad()
            (loss := error(theirs, ids)).backward()
            optimizer.step()
            expected[-1] += loss.item() / 3
        schedule.step()
    torch.testing.assert_close(ours.weight, theirs.weight)
    assert history == {"loss": pytest.approx(expected, rel=1e-4)}


def test_a_seed_repeats_the_result_and_global_state_is_left_alone():
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch_threads(threads + 1), torch.no_grad():
        assert torch.get_num_threads() == threads + 1
        first, again, other = (fitted(seed, TrainingSettings(3))[1] for seed in (0, 0, 1))
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_divergence_is_an_error():
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        fitted(0, TrainingSettings(3, 1e30))


def test_terms_are_added_and_recorded_under_a_progress_bar(capsys):
    network = nn.Linear(3, 1)

    def terms(ids):
        return {"error": error(network, ids), "size": network.weight.square().sum()}

    history = train(network, shuffled_batches(40, 16, CPU), terms, TrainingSettings(4, verbose=True))
    assert history["loss"] == pytest.approx(
        [a + b for a, b in zip(history["error"], history["size"], strict=True)]
    )
    assert "4/4" in capsys.readouterr().err
    assert not network.training
