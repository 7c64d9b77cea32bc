"""Linear layers over batches of tokens, by the fastest route that torch has."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_ONEDNN_IS_FASTER = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def for_onnx() -> bool:
    """Whether this call is being exported to ONNX, where the plainest route is the fastest."""
    return torch.compiler.is_compiling() and torch.onnx.is_in_onnx_export()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` for x (B, T, C).

    On x86, torch sends float32 matrix products to MKL and convolutions to oneDNN. On AMD's processors only
    oneDNN uses AVX-512, so the same product is twice as fast as a channels-last 1x1 convolution.
    """
    in_float32 = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if _ONEDNN_IS_FASTER and x.is_cpu and in_float32 and not for_onnx():
        image = x.contiguous()[:, None].permute(0, 3, 1, 2)
        return F.conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).squeeze(1)
    return F.linear(x, weight, bias)


class TokenLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)
