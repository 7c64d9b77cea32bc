"""What PointCMP attends to, and how hard its negatives are (its figures 4 and 5)."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..methods.pointcmp import PointCMP
from .attention import spread_to_points
from .capture import observing


class Dominance(NamedTuple):
    """For each point of each frame, (B, T, N), what holds for the nearest token of the frame's segment."""

    similarity: Tensor  # its cosine with the global token
    dominant: Tensor
    masked: Tensor


def dominant_points(model: PointCMP, points: Tensor, seed: int = 0) -> Dominance:
    """For preprocessed clips (B, T, N, 3)."""
    with observing(model, seed=seed):
        tokens = model.analyze(points)
    centers = tokens.positions.flatten(0, 1)  # one cloud of tokens for each segment
    values = torch.stack([tokens.similarity, tokens.dominant, tokens.masked], 2).flatten(0, 1)
    spread = spread_to_points(values, centers, points.reshape(len(centers), -1, points.shape[-1]))
    similarity, dominant, masked = (part.reshape(points.shape[:3]) for part in spread.unbind(1))
    return Dominance(similarity, dominant.bool(), masked.bool())


def pair_similarities(model: PointCMP, batches: Iterable[Tensor], seed: int = 0) -> dict[str, Tensor]:
    """The global branch's cosines of "positive", "negative" and "hard negative" pairs, on the CPU.

    The batches hold raw clips, and negatives are the other clips of a batch. A model that was trained
    without hard negatives is given one for each clip, as in the paper's figure.
    """
    model = copy.copy(model)
    model.config = replace(model.config, hard_negatives=max(1, model.config.hard_negatives))
    pairs: dict[str, list[Tensor]] = {"positive": [], "negative": [], "hard negative": []}
    with observing(model, seed=seed):
        for raw in batches:
            analysis = model.analyze(model.encoder.preprocess(raw))
            for name, parts in pairs.items():
                parts.append(getattr(analysis, name.replace(" ", "_")).flatten().cpu())
    if not sum(map(len, pairs["negative"])):
        raise ValueError("negative pairs need a batch of at least 2 clips")
    return {name: torch.cat(parts) for name, parts in pairs.items()}
