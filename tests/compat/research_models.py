"""Layers written the way Point-MAE and PSTNet use their extensions. Import this after `install()`.

Each takes its ops as an argument, so that a test can run the same layer on plain torch.
"""

import chamfer
import pointnet2._ext as _ext
import torch
from knn_cuda import KNN
from pointnet2_ops import pointnet2_utils
from torch import nn


class Chamfer(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        there, back, *nearest = chamfer.forward(a, b)
        ctx.save_for_backward(a, b, *nearest)
        return there, back

    @staticmethod
    def backward(ctx, *grads):
        return chamfer.backward(*ctx.saved_tensors, *grads)


class Read(torch.autograd.Function):
    @staticmethod
    def forward(ctx, features, idx):
        ctx.rest = idx, features.size(2)
        return (_ext.gather_points if idx.dim() == 2 else _ext.group_points)(features, idx)

    @staticmethod
    def backward(ctx, grad):
        scatter = _ext.gather_points_grad if grad.dim() == 3 else _ext.group_points_grad
        return scatter(grad.contiguous(), *ctx.rest), None


class Extensions:
    sample = staticmethod(pointnet2_utils.furthest_point_sample)
    gather = staticmethod(pointnet2_utils.gather_operation)
    distances = Chamfer.apply
    read = Read.apply
    ball = staticmethod(_ext.ball_query)

    @staticmethod
    def knn(points, centers, k):
        return KNN(k=k, transpose_mode=True)(points, centers)[1]


class PatchAutoencoder(nn.Module):
    """Cuts a cloud into 6 patches of 8 points, and rebuilds each from a code."""

    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Linear(3, 16), nn.Linear(16, 8 * 3)

    def forward(self, ops, xyz):
        batch, size, _ = xyz.shape
        centers = (
            ops.gather(xyz.transpose(1, 2).contiguous(), ops.sample(xyz, 6)).transpose(1, 2).contiguous()
        )
        rows = ops.knn(xyz, centers, 8) + torch.arange(batch, device=xyz.device).view(-1, 1, 1) * size
        patches = (xyz.view(-1, 3)[rows.view(-1)].view(batch, 6, 8, 3) - centers.unsqueeze(2)).view(-1, 8, 3)
        rebuilt = self.decode(self.encode(patches).relu().amax(1)).view(-1, 8, 3)
        there, back = ops.distances(rebuilt, patches)
        there *= 2
        return there.mean() + back.sqrt().mean()


class TubeConvolution(nn.Module):
    """One output frame from three, the first of which is padding: all its points are at the origin."""

    def __init__(self):
        super().__init__()
        self.offsets, self.features = nn.Conv2d(3, 5, 1, bias=False), nn.Conv2d(3, 5, 1, bias=False)

    def forward(self, ops, xyz):
        frames = [torch.zeros_like(xyz), xyz, xyz.roll(1, 0)]
        anchors = ops.read(xyz.transpose(1, 2).contiguous(), ops.sample(xyz, xyz.size(1) // 4))
        taps = []
        for frame in frames:
            idx = ops.ball(anchors.transpose(1, 2).contiguous(), frame, 0.9, 4)
            offsets = ops.read(frame.transpose(1, 2).contiguous(), idx)
            offsets -= anchors.unsqueeze(3)
            features = ops.read(frame.sin().transpose(1, 2).contiguous(), idx)
            taps.append((self.offsets(offsets) * self.features(features)).sum(3))
        return torch.cat(taps, 1)
