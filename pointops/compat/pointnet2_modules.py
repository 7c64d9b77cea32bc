"""``pointnet2_ops.pointnet2_modules``: PointNet++'s layers, with the names that its checkpoints expect."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

import pointops

from . import pointnet2_utils as utils

__all__ = ["PointnetFPModule", "PointnetSAModule", "PointnetSAModuleMSG", "build_shared_mlp"]

_EPS = 1e-8


def build_shared_mlp(mlp_spec: Sequence[int], bn: bool = True) -> nn.Sequential:
    """A 1x1 convolution, a batch norm if ``bn``, and a ReLU between each two of the widths."""
    layers = nn.Sequential()
    for width_in, width_out in pairwise(mlp_spec):
        layers.append(nn.Conv2d(width_in, width_out, 1, bias=not bn))
        if bn:
            layers.append(nn.BatchNorm2d(width_out))
        layers.append(nn.ReLU(inplace=True))
    return layers


class PointnetSAModuleMSG(nn.Module):
    """Set abstraction: samples ``npoint`` centres, and pools an MLP over each one's balls of several radii.

    With ``npoint=None`` the whole cloud is one group. An MLP's first width does not count the coordinates.
    """

    def __init__(
        self,
        npoint: int | None,
        radii: Sequence[Any],
        nsamples: Sequence[Any],
        mlps: Sequence[Sequence[int]],
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__()
        if not len(radii) == len(nsamples) == len(mlps):
            raise ValueError(
                f"radii, nsamples and mlps must be equally long, got {radii}, {nsamples}, {mlps}"
            )
        self.npoint = npoint
        self.groupers = nn.ModuleList(
            utils.GroupAll(use_xyz) if npoint is None else utils.QueryAndGroup(radius, nsample, use_xyz)
            for radius, nsample in zip(radii, nsamples, strict=True)
        )
        coordinates = 3 if use_xyz else 0
        self.mlps = nn.ModuleList(build_shared_mlp([first + coordinates, *rest], bn) for first, *rest in mlps)

    def forward(self, xyz: Tensor, features: Tensor | None = None) -> tuple[Tensor | None, Tensor]:
        """The centres ``(B, npoint, 3)`` and their features ``(B, C', npoint)``, from ``(B, C, N)``."""
        centers = None
        if self.npoint is not None:
            centers = pointops.gather(xyz, utils.furthest_point_sample(xyz, self.npoint))
        scales = zip(self.groupers, self.mlps, strict=True)
        return centers, torch.cat(
            [mlp(group(xyz, centers, features)).max(3).values for group, mlp in scales], 1
        )


class PointnetSAModule(PointnetSAModuleMSG):
    """Set abstraction with one radius."""

    def __init__(
        self,
        mlp: Sequence[int],
        npoint: int | None = None,
        radius: float | None = None,
        nsample: int | None = None,
        bn: bool = True,
        use_xyz: bool = True,
    ) -> None:
        super().__init__(npoint, [radius], [nsample], [mlp], bn, use_xyz)


class PointnetFPModule(nn.Module):
    """Feature propagation: an MLP over the known points' interpolated features, then the others' own."""

    def __init__(self, mlp: Sequence[int], bn: bool = True) -> None:
        super().__init__()
        self.mlp = build_shared_mlp(mlp, bn)

    def forward(
        self, unknown: Tensor, known: Tensor | None, unknow_feats: Tensor | None, known_feats: Tensor
    ) -> Tensor:
        """``(B, C', n)``. Without ``known``, every point takes the one column of ``known_feats``."""
        if known is None:
            features = known_feats.expand(-1, -1, unknown.shape[1])
        else:
            dist, idx = utils.three_nn(unknown, known)
            weight = 1 / (dist + _EPS)
            features = utils.three_interpolate(known_feats, idx, weight / weight.sum(2, keepdim=True))
        if unknow_feats is not None:
            features = torch.cat([features, unknow_feats], 1)
        return self.mlp(features.unsqueeze(3)).squeeze(3)
