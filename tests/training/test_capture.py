"""The stand-in for graph capture is as strict as the real one."""

import numpy as np
import pytest
import torch

from tests.training.capture import Graph, Refused, capture

UNCAPTURABLE = {
    "item": lambda x: x.sum().item(),
    "branch": lambda x: bool(x.any()),
    "tolist": lambda x: x.tolist(),
    "numpy": lambda x: np.asarray(x),
    "cpu": lambda x: x.cpu(),
    "equal": lambda x: torch.equal(x, x),
    "tensor of a number": lambda x: torch.tensor(1.0, device=x.device),
    "from_numpy": lambda x: x + torch.from_numpy(np.ones(4)),
    "list as index": lambda x: x[[0, 2]],
    "number into one element": lambda x: x.__setitem__(0, 1),
    "draw on the host": lambda x: torch.rand(4).to(x.device),
    "mask": lambda x: x[x > 0],
    "nonzero": lambda x: x.nonzero(),
    "unique": lambda x: x.unique(),
    "repeat_interleave": lambda x: x.repeat_interleave(x.long()),
}


@pytest.mark.parametrize("name", UNCAPTURABLE)
def test_it_refuses(name):
    x = torch.ones(4)
    with pytest.raises(Refused), capture(Graph()):
        UNCAPTURABLE[name](x)


def test_a_capture_does_nothing_and_a_replay_reads_the_same_memory_and_the_generator():
    x, total, graph, state = torch.ones(4), torch.zeros(4), Graph(), torch.get_rng_state()
    with capture(graph):
        y = x * torch.rand_like(x)
        total += y
    assert y.isnan().all() and not total.any() and torch.equal(torch.get_rng_state(), state)

    x.fill_(3)
    torch.manual_seed(1)
    graph.replay()
    torch.manual_seed(1)
    assert torch.equal(y, 3 * torch.rand(4)) and torch.equal(total, y)
