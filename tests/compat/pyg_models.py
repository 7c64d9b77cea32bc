"""Uses the real PyTorch Geometric, in a process of its own: `python -m tests.compat.pyg_models ORDER DEVICE`.

ORDER says what comes first, "install" or "import". Prints the version that passed.
"""

import importlib
import math
import sys
import warnings

import torch
from torch import nn

import pointops
from tests.compat import loops

ORDER, DEVICE = sys.argv[1:]
warnings.filterwarnings("error", ".*torch.cluster")
if ORDER == "import":
    importlib.import_module("torch_geometric.nn")
pointops.compat.install()

import torch_geometric  # noqa: E402
from torch_geometric import nn as geo  # noqa: E402
from torch_geometric import transforms  # noqa: E402
from torch_geometric.data import Data  # noqa: E402


def batch_of(*sizes):
    return torch.repeat_interleave(torch.tensor(sizes))


def pairs(x, y, batch_x, batch_y, find):
    """[query, neighbour] rows, by `find(query, cloud)` in the query's own cloud."""
    found = []
    for row, (query, cloud) in enumerate(zip(y.tolist(), batch_y.tolist(), strict=True)):
        members = (batch_x == cloud).nonzero().flatten().tolist()
        found += [[row, members[i]] for _, i in find(query, x[members].tolist())]
    return found


def check_functions():
    x, y = torch.rand(70, 3), torch.rand(9, 3)
    in_x, in_y = batch_of(40, 3, 27), batch_of(5, 4)  # y lacks the last cloud

    def nearest(k):
        return lambda query, cloud: loops.nearest(query, cloud, k)

    def within(query, cloud):
        return loops.within(query, cloud, 0.4, 99)

    def graph(find):
        return [[other, own] for own, other in pairs(x, x, in_x, in_x, find) if other != own]

    assert geo.knn(x, y, 4, in_x, in_y).T.tolist() == pairs(x, y, in_x, in_y, nearest(4))
    assert geo.knn(x, y, 4).T.tolist() == pairs(x, y, 0 * in_x, 0 * in_y, nearest(4))
    assert geo.knn_graph(x, 4, in_x).T.tolist() == graph(nearest(5))
    assert sorted(geo.radius(x, y, 0.4, in_x, in_y, 99).T.tolist()) == pairs(x, y, in_x, in_y, within)
    assert sorted(geo.radius_graph(x, 0.4, in_x, max_num_neighbors=99).T.tolist()) == sorted(graph(within))
    assert geo.nearest(y, x, in_y, in_x).tolist() == [row for _, row in pairs(x, y, in_x, in_y, nearest(1))]
    assert geo.fps(x, in_x, 0.25, random_start=False).tolist() == [
        first + i
        for first, end in ((0, 40), (40, 43), (43, 70))
        for i in loops.farthest(x[first:end].tolist(), math.ceil((end - first) / 4))
    ]
    cells = ((x * 4).long() * torch.tensor([1, 5, 25])).sum(1) + 125 * in_x
    assert torch.equal(geo.voxel_grid(x, 0.25, in_x, 0.0, 1.0), cells)

    assert torch.allclose(geo.knn_interpolate(2 * x, x, x, in_x, in_x), 2 * x)
    assert transforms.KNNGraph(3)(Data(pos=x)).edge_index.shape == (2, 3 * 70)
    assert transforms.RadiusGraph(2, max_num_neighbors=99)(Data(pos=x)).edge_index.shape == (2, 69 * 70)
    assert len(transforms.GridSampling(0.5, 0.0, 1.0)(Data(pos=x)).pos) == len((x * 2).long().unique(dim=0))
    assert geo.XConv(3, 8, 3, 3, 4)(x, x, batch_of(40, 30)).shape == (70, 8)
    assert geo.GravNetConv(3, 8, 2, 4, 3)(x, in_x).shape == (70, 8)


class PointNet2(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(
            geo.PointNetConv(geo.MLP([c + 3, 16, 16]), add_self_loops=False) for c in (0, 16)
        )
        self.head = nn.Linear(16, 2)

    def forward(self, pos, batch):
        x = None
        for conv, radius in zip(self.convs, (0.6, 1.2), strict=True):
            chosen = geo.fps(pos, batch, 0.5)
            edges = geo.radius(pos, pos[chosen], radius, batch, batch[chosen], 16).flip(0)
            x = conv((x, None), (pos, pos[chosen]), edges)
            pos, batch = pos[chosen], batch[chosen]
        return self.head(geo.global_mean_pool(x, batch))


class DGCNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(geo.DynamicEdgeConv(geo.MLP([2 * c, 16, 16]), 6) for c in (3, 16))
        self.head = nn.Linear(16, 2)

    def forward(self, x, batch):
        for conv in self.convs:
            x = conv(x, batch)
        return self.head(geo.global_mean_pool(x, batch))


def check_learning(model):
    """Tells spheres from discs, on clouds that it has not seen."""
    labels, batch = torch.arange(8) % 2, batch_of(*range(60, 68))

    def clouds():
        pos = nn.functional.normalize(torch.randn(len(batch), 3))
        pos[:, 2] *= labels[batch]
        return pos

    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(15):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(clouds(), batch), labels).backward()
        optimizer.step()
    assert all(parameter.grad is not None for parameter in model.parameters())
    assert torch.equal(model(clouds(), batch).argmax(1), labels)


torch.manual_seed(0)
with torch.device(DEVICE):
    check_functions()
    check_learning(PointNet2())
    check_learning(DGCNN())
print(torch_geometric.__version__)
