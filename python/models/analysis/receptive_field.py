"""Which patches one patch's final feature depends on (ExpPoint-MAE, section V-C)."""

import torch
from torch import Tensor

from ..encoder import Encoder
from .capture import observing
from .layers import transformer_inputs

DIRECTIONS_PER_PASS = 32


def receptive_field(encoder: Encoder, points: Tensor, patch: int, directions: int | None = None) -> Tensor:
    """(G,): how strongly the output token of `patch` depends on each patch of one preprocessed cloud (N, 3).

    That is the Frobenius norm of its Jacobian with respect to the other's feature and position embeddings;
    a position counts in every block that it is added to. The gradient of the token's sum would not do: it
    vanishes behind a LayerNorm. With `directions`, so many random projections of the token estimate it.
    """
    transformer, config = encoder.backbone.transformer, encoder.backbone.config
    if points.ndim != 2:
        raise ValueError(f"points must be one cloud (N, 3), got {tuple(points.shape)}")
    if not 0 <= patch < config.num_patches:
        raise ValueError(f"patch must be between 0 and {config.num_patches - 1}, got {patch}")
    if directions is not None and directions < 1:
        raise ValueError(f"directions must be at least 1, got {directions}")
    gaussian = torch.randn(config.width, config.width, generator=torch.Generator().manual_seed(0))
    basis = torch.linalg.qr(gaussian.double()).Q[:directions]

    embeddings, squares = transformer_inputs(encoder, points[None]), []
    with observing(encoder), torch.enable_grad():
        for part in basis.to(embeddings[0]).split(DIRECTIONS_PER_PASS):  # one copy of the cloud for each
            copies = [embedding.repeat(len(part), 1, 1).requires_grad_() for embedding in embeddings]
            token = transformer(*copies)[:, patch - config.num_patches]
            squares.append(torch.cat(torch.autograd.grad(token, copies, part), 2).square().sum(2))
    return (torch.cat(squares).mean(0) * config.width).sqrt()[-config.num_patches :]
