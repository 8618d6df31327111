"""The other tests show something only if the stand-in is strict."""

import numpy as np
import pytest
import torch

from tests.gpu.stand_in import CudaWouldFail, stand_in_gpus
from umap_ext.gpu.replay import capture_graph

FAULTS = {
    "a host tensor": lambda ones: ones + torch.ones(3),
    "another GPU": lambda ones: ones + torch.ones(3, device="cuda"),
    "numpy": lambda ones: np.asarray(ones * 2),
    "a host generator": lambda ones: ones.uniform_(generator=torch.Generator()),
    "unsigned ids": lambda ones: ones.to(torch.uint32).flip(0),
    "an integer product": lambda ones: ones.int() @ ones.int(),
    "an unordered sum": lambda ones: ones.index_add(0, ones.long(), ones),
    "a read-back in a graph": lambda ones: capture_graph(lambda: float(ones.sum()), ones.device),
    "a mask in a graph": lambda ones: capture_graph(lambda: ones[ones > 0], ones.device),
    "an upload in a graph": lambda ones: capture_graph(lambda: ones.copy_(torch.ones(3)), ones.device),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_it_refuses(fault):
    with stand_in_gpus(), pytest.raises(CudaWouldFail):
        FAULTS[fault](torch.ones(3, device="cuda:1"))


def test_a_graph_does_its_work_at_each_replay_and_not_while_it_is_captured():
    with stand_in_gpus():
        ones = torch.ones(1, device="cuda:1")
        replay = capture_graph(lambda: ones.add_(ones * 2), ones.device)
        replay(), replay()
        assert ones.item() == 9
