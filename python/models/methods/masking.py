"""Choosing the patches that the encoder does not see."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from ...data.checks import bounded, check_bounds


@dataclass
class MaskConfig:
    """Masking, for MAE, the hybrid and MoCo's query.

    Args:
        ratio: Share of the patches that is hidden, rounded down.
        kind: Hide random patches, or the block nearest to one random patch.
    """

    ratio: float = bounded(0.6, 0, 1)
    kind: Literal["random", "block"] = "random"

    def __post_init__(self) -> None:
        check_bounds(self, "mask")

    def hidden(self, patches: int, at_least: int = 0) -> int:
        count = int(self.ratio * patches + 1e-9)  # 0.29 * 100 is just below 29
        if not at_least <= count < patches:
            raise ValueError(
                f"mask.ratio {self.ratio} hides {count} of {patches} patches; "
                f"it must hide between {at_least} and {patches - 1}"
            )
        return count


class Masked(NamedTuple):
    """Patches reordered so that the first `visible` of each cloud are seen and the rest are hidden."""

    centers: Tensor  # (B, G, 3)
    offsets: Tensor  # (B, G, K, 3 + C)
    visible: int

    def seen(self) -> tuple[Tensor, Tensor]:
        return self.centers[:, : self.visible], self.offsets[:, : self.visible]


def mask_patches(centers: Tensor, offsets: Tensor, config: MaskConfig) -> Masked:
    batch, patches, _ = centers.shape
    clouds = torch.arange(batch, device=centers.device)[:, None]
    if config.kind == "random":
        keys = torch.rand(batch, patches, device=centers.device)
    else:
        middle = centers[clouds, torch.randint(patches, (batch, 1), device=centers.device)]
        keys = (centers - middle).square().sum(-1)
    order = keys.argsort(1, descending=True)
    return Masked(centers[clouds, order], offsets[clouds, order], patches - config.hidden(patches))
