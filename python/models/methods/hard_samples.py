"""PointCMP's mutual-similarity augmentation (section 3.1): what to mask, and which channels to erase."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def share_of(ratio: float, total: int) -> int:
    return math.ceil(ratio * total - 1e-6)


def correlation(tokens: Tensor, global_token: Tensor) -> Tensor:
    """Equation 2, (B, L, N, C) and (B, C) -> (B, L, N, C). Its sum over the channels is equation 1."""
    return F.normalize(tokens, dim=-1) * F.normalize(global_token, dim=-1)[:, None, None]


def best(scores: Tensor, count: int) -> Tensor:
    """The positions of the highest scores along the last axis. Ties go to the earliest."""
    return scores.argsort(dim=-1, descending=True, stable=True)[..., :count]


def top_mask(scores: Tensor, count: int) -> Tensor:
    return torch.zeros_like(scores, dtype=torch.bool).scatter(-1, best(scores, count), True)


def dominant_tokens(similarity: Tensor, ratio: float) -> Tensor:
    """(B, L, N) -> a mask of the tokens that are most like the global token."""
    flat = similarity.flatten(1)
    return top_mask(flat, share_of(ratio, flat.shape[1])).view_as(similarity)


def channel_ranks(correlations: Tensor) -> Tensor:
    """Equation 3, (B, L, N, C) -> (B, C): each channel's rank within a token, summed over the tokens."""
    order = correlations.flatten(1, 2).argsort(dim=-1)
    ranks = torch.arange(order.shape[-1], device=order.device).expand_as(order)
    return torch.empty_like(order).scatter(-1, order, ranks).sum(1)


def erased_channels(principal: Tensor, count: int, negatives: int) -> Tensor:
    """A mask (B, C) of `count` channels -> (B, negatives, C): all of them, then random 95% of them."""
    draws = torch.rand(len(principal), negatives, principal.shape[1], device=principal.device)
    subsets = top_mask(draws + principal[:, None], int(0.95 * count))
    return torch.cat([principal[:, None], subsets[:, 1:]], 1)[:, :negatives]
