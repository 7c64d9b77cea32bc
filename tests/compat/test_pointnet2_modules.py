"""`pointnet2_modules`, against its layers written out."""

import pytest
import torch

from pointops.compat.pointnet2_modules import PointnetFPModule, PointnetSAModule, PointnetSAModuleMSG
from tests.compat import loops


@pytest.fixture
def cloud(device):
    return torch.randn(2, 30, 3, device=device), torch.randn(2, 4, 30, device=device, requires_grad=True)


def test_checkpoints_find_their_names_and_shapes():
    def shapes(module):
        return {name: tuple(value.shape) for name, value in module.named_parameters()}

    widths = [4, 8, 5]
    assert shapes(PointnetSAModule(widths, 6, 0.5, 3)) == {
        "mlps.0.0.weight": (8, 7, 1, 1),
        "mlps.0.1.weight": (8,),
        "mlps.0.1.bias": (8,),
        "mlps.0.3.weight": (5, 8, 1, 1),
        "mlps.0.4.weight": (5,),
        "mlps.0.4.bias": (5,),
    }
    assert shapes(PointnetFPModule(widths, bn=False)) == {
        "mlp.0.weight": (8, 4, 1, 1),
        "mlp.0.bias": (8,),
        "mlp.2.weight": (5, 8, 1, 1),
        "mlp.2.bias": (5,),
    }


def test_set_abstraction_at_two_scales(cloud, device):
    xyz, features = cloud
    module = PointnetSAModuleMSG(6, [0.8, 2], [3, 5], [[4, 8], [4, 5]], bn=False).to(device)
    centers, pooled = module(xyz, features)
    expected = []
    for points, values, found in zip(xyz, features, centers, strict=True):
        assert torch.equal(found, points[loops.farthest(points.tolist(), 6)])
        for center in found:
            for mlp, radius, k in zip(module.mlps, [0.8, 2], [3, 5], strict=True):
                ball = [i for _, i in loops.within(center.tolist(), points.tolist(), radius, k)]
                group = torch.cat([(points[ball] - center).T, values[:, ball]])
                expected.append(mlp(group[:, None]).amax((1, 2)))
    loops.assert_same_with_gradients(
        pooled, torch.cat(expected).view(2, 6, 13).mT, [features], rtol=1e-3, atol=1e-3
    )


def test_set_abstraction_of_the_whole_cloud(cloud, device):
    module = PointnetSAModule([4, 8], use_xyz=False).to(device)
    centers, pooled = module(*cloud)
    assert centers is None
    torch.testing.assert_close(pooled, module.mlps[0](cloud[1][:, :, None]).amax(3))


def test_feature_propagation(cloud, device):
    known, features = cloud
    unknown, own = torch.randn(2, 9, 3, device=device), torch.randn(2, 2, 9, device=device)
    module = PointnetFPModule([6, 5], bn=False).to(device)
    dist, idx = (unknown[:, :, None] - known[:, None]).norm(dim=-1).topk(3, largest=False)
    blended = (loops.read(features, idx) / dist[:, None]).sum(3) / (1 / dist[:, None]).sum(3)
    for points, values, expected in (
        (known, features, blended),
        (None, features[..., :1], features[..., [0] * 9]),
    ):
        expected = module.mlp(torch.cat([expected, own], 1)[..., None])[..., 0]
        loops.assert_same_with_gradients(
            module(unknown, points, own, values), expected, [features], rtol=1e-3, atol=1e-3
        )
