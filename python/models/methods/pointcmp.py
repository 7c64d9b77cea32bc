"""PointCMP: contrastive mask prediction on point cloud videos (section 3 of its paper).

Shapes: B clips of L segments, each with N tokens of C channels.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import pointops

from ...data import Batch
from ...data.checks import bounded, check_bounds
from ..backbones.pstnet import PSTNet, pool_frames
from ..encoder import Encoder
from ..registry import register
from ..task import Method, Task
from . import hard_samples
from .token_prediction import FoldingDecoder, Regressor
from .view_contrast import ViewContrast, cosines, projection_head


@dataclass
class PointCMPConfig:
    """PointCMP; the defaults are the paper's, but for `matching`.

    Args:
        segments: Equal parts of a clip that are encoded apart.
        dim: Channels of a token.
        depth: Blocks of the regressor.
        heads: Its attention heads.
        decoder_width: Hidden channels of the position decoder.
        dominant: Share of the tokens, those most like the global token, that vote for the masked segments.
        mask: Mask whole segments or single tokens.
        mask_by: Choose them by similarity to the global token, or at random.
        mask_ratio: Share of them that is masked.
        hard_negatives: Copies of a clip with channels erased. The release has 10.
        erase: Erase the principal channels, or random ones.
        erase_ratio: Share of the channels that is erased.
        matching: How predicted tokens meet true ones: by index (none), or by interpolation at predicted
            positions, whose decoder gets no gradient (detached, as released), one through the
            interpolation's weights, or that and one from a Chamfer term.
        key_pooling: Pool the global branch's keys by their maximum, or like the global token, as released.
        local_weight: Factor of the local loss.
        global_weight: Factor of the global loss.
        view_weight: Factor of a loss of ours, which contrasts two augmented views of each clip. Above 0,
            every clip is encoded twice.
        local_temperature: Divisor of the local branch's cosine similarities.
        global_temperature: Divisor of the global branch's, and of those between views.
    """

    segments: int = bounded(4, 2, 256)
    dim: int = bounded(1024, 1, 8192, structural=True)
    depth: int = bounded(3, 1, 128, structural=True)
    heads: int = bounded(8, 1, 128, structural=True)
    decoder_width: int = bounded(512, 1, 8192, structural=True)
    dominant: float = bounded(0.4, 0.01, 0.99)
    mask: Literal["segments", "tokens"] = "segments"
    mask_by: Literal["similarity", "random"] = "similarity"
    mask_ratio: float = bounded(0.25, 0.01, 0.99)
    hard_negatives: int = bounded(1, 0, 1024)
    erase: Literal["principal", "random"] = "principal"
    erase_ratio: float = bounded(0.2, 0.01, 0.99)
    matching: Literal["none", "detached", "weights", "chamfer"] = "chamfer"
    key_pooling: Literal["max", "global"] = "max"
    local_weight: float = bounded(1.0, 0)
    global_weight: float = bounded(1.0, 0)
    view_weight: float = bounded(0.0, 0)
    local_temperature: float = bounded(0.01, 1e-4)
    global_temperature: float = bounded(0.1, 1e-4)

    def __post_init__(self) -> None:
        check_bounds(self, "pointcmp")
        if self.dim % self.heads:
            raise ValueError(f"pointcmp.dim ({self.dim}) must be a multiple of pointcmp.heads ({self.heads})")
        if not (self.local_weight or self.global_weight):
            raise ValueError("pointcmp.local_weight and pointcmp.global_weight cannot both be 0")


class Analysis(NamedTuple):
    """What PointCMP makes of a batch. The last three are the global branch's cosine similarities."""

    positions: Tensor  # (B, L, N, 3)
    similarity: Tensor  # (B, L, N), of each token to the global token
    dominant: Tensor  # (B, L, N), a mask
    masked: Tensor  # (B, L, N), a mask
    positive: Tensor  # (B,)
    negative: Tensor  # (B, B - 1)
    hard_negative: Tensor  # (B, hard_negatives)


class _Pass(NamedTuple):
    positions: Tensor
    tokens: Tensor
    global_token: Tensor
    correlations: Tensor
    hidden: Tensor  # (B, groups, n): the masked tokens among a clip's L N, in groups that are matched apart
    masked: Tensor
    predicted: Tensor


@register("pointcmp")
class PointCMP(Method[PSTNet]):
    options: ClassVar = {"pointcmp": PointCMPConfig}
    needs = PSTNet
    capturable = True

    def __init__(self, encoder: Encoder[PSTNet], config: PointCMPConfig) -> None:
        super().__init__(encoder)
        self.config, frames = config, encoder.cutting.frames
        if frames % config.segments:
            raise ValueError(
                f"clips.frames ({frames}) must be a multiple of pointcmp.segments ({config.segments})"
            )
        encoder.backbone.check_size(frames // config.segments, encoder.preprocess.config.num_points)
        encoder.backbone.silence_unseen_taps(frames // config.segments)
        self.head = projection_head(encoder.dim, config.dim)
        self.regressor = Regressor(config.dim, config.depth, config.heads)
        self.decoder = FoldingDecoder(config.dim, config.decoder_width)
        self.projection = nn.Linear(config.dim, config.dim)
        self.contrast: ViewContrast | None = None
        if config.view_weight:
            self.contrast, self.views = ViewContrast(encoder.dim, config.dim, config.global_temperature), 2
        # DDP must know which parameters get no gradient.
        self.decoder.requires_grad_(config.local_weight > 0 and config.matching in ("weights", "chamfer"))
        self.projection.requires_grad_(config.global_weight > 0)

    def loss(self, views: list[Batch]) -> dict[str, Tensor]:
        config, batch = self.config, len(views[0])
        positions, taps = self._encode(torch.cat([view.joined() for view in views]))
        state = self._predict(positions[:batch], taps[:batch])
        terms: dict[str, Tensor] = {}
        loss = torch.zeros((), device=state.tokens.device)
        if config.local_weight:
            terms |= self._local(state)
            local = terms["local"] + terms["position"] if config.matching == "chamfer" else terms["local"]
            loss = loss + config.local_weight * local
        if config.global_weight:  # equation 5
            logits = torch.cat(self._global(state), 1) / config.global_temperature
            terms["global"] = F.cross_entropy(logits, torch.arange(len(logits), device=logits.device))
            loss = loss + config.global_weight * terms["global"]
        if self.contrast is not None:
            terms["views"] = self.contrast(self.encoder.backbone.last_map(taps.mean(2)))
            loss = loss + config.view_weight * terms["views"]
        return {"loss": loss, **terms}  # equation 6

    def _encode(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """The backbone's output before its last map (B, L, N, ...), from each segment alone."""
        shape = len(clips), self.config.segments, -1
        positions, taps = self.encoder.backbone.before_last_map(clips.unflatten(1, shape[1:]).flatten(0, 1))
        return positions.reshape(*shape, 3), taps.reshape(*shape, taps.shape[-1])

    def _predict(self, positions: Tensor, taps: Tensor) -> _Pass:
        merged = self.head.get_parameter("0.weight") @ self.encoder.backbone.last_map.weight
        tokens = F.linear(taps.flatten(0, 2), merged)  # two linear maps in a row are cheaper as one
        for layer in list(self.head)[1:]:
            tokens = layer(tokens)
        tokens = tokens.view(*positions.shape[:3], -1).float()
        global_token = pool_frames(tokens)
        correlations = hard_samples.correlation(tokens.detach(), global_token.detach())
        hidden = self._choose_hidden(correlations.sum(-1))
        masked = tokens.new_zeros(len(tokens), tokens.shape[1] * tokens.shape[2], dtype=torch.bool)
        masked = masked.scatter(1, hidden.flatten(1), True).view(tokens.shape[:3])
        predicted = self.regressor(tokens, positions, masked).float()
        return _Pass(positions, tokens, global_token, correlations, hidden, masked, predicted)

    def _choose_hidden(self, similarity: Tensor) -> Tensor:
        config, size = self.config, similarity.shape[2]
        if config.mask == "tokens":
            scores = similarity.flatten(1)
        else:
            scores = hard_samples.dominant_tokens(similarity, config.dominant).sum(2)
        if config.mask_by == "random":
            scores = torch.rand(scores.shape, device=scores.device)
        count = min(max(1, round(config.mask_ratio * scores.shape[1])), scores.shape[1] - 1)
        chosen = hard_samples.best(scores, count)
        if config.mask == "tokens":
            return chosen[:, None]
        return chosen[..., None] * size + torch.arange(size, device=chosen.device)

    def _local(self, state: _Pass) -> dict[str, Tensor]:
        """Equation 4: each predicted token must pick out the true one at its place, among the whole batch."""
        config, tokens, terms = self.config, state.tokens.flatten(1, 2), {}
        predicted = pointops.gather(state.predicted.flatten(1, 2), state.hidden).flatten(0, 1)  # (G, n, C)
        if config.matching != "none":
            true_places = pointops.gather(state.positions.flatten(1, 2), state.hidden).flatten(0, 1)
            places = self.decoder(predicted).float()
            places = places.detach() if config.matching == "detached" else places
            terms["position"] = pointops.chamfer_distance(places, true_places)
            predicted = pointops.interpolate(true_places, places, predicted)
        first = torch.arange(len(tokens), device=tokens.device)[:, None, None] * tokens.shape[1]
        logits = cosines(predicted.flatten(0, 1), tokens.flatten(0, 1)) / config.local_temperature
        return {"local": F.cross_entropy(logits, (first + state.hidden).flatten()), **terms}

    def _global(self, state: _Pass) -> tuple[Tensor, Tensor]:
        """Each global token's similarity to every clip's prediction (B, B) and to its own hard negatives."""
        config = self.config
        queries = self.projection(state.global_token)
        pool = pool_frames if config.key_pooling == "global" else lambda tokens: tokens.amax((1, 2))
        # The keys are detached, as released. Without the local loss, nothing else would train the regressor.
        with torch.set_grad_enabled(torch.is_grad_enabled() and not config.local_weight):
            keys = self.projection(pool(state.predicted))
        with torch.no_grad():
            if config.erase == "principal":
                scores = hard_samples.channel_ranks(state.correlations)
            else:
                scores = torch.rand_like(state.global_token)
            count = hard_samples.share_of(config.erase_ratio, config.dim)
            erased = hard_samples.erased_channels(
                hard_samples.top_mask(scores, count), count, config.hard_negatives
            )
            hard = self.projection(pool(state.tokens)[:, None] * ~erased)  # erasing commutes with pooling
        return cosines(queries, keys), cosines(queries[:, None], hard)[:, 0]

    @torch.no_grad()
    def analyze(self, points: Tensor) -> Analysis:
        """For preprocessed clips (B, T, N, 3)."""
        state = self._predict(*self._encode(points))
        similarity, (pairs, hard) = state.correlations.sum(-1), self._global(state)
        dominant = hard_samples.dominant_tokens(similarity, self.config.dominant)
        others = pairs[~torch.eye(len(pairs), dtype=torch.bool, device=pairs.device)].view(
            len(pairs), len(pairs) - 1
        )
        return Analysis(state.positions, similarity, dominant, state.masked, pairs.diagonal(), others, hard)

    def start_from(self, source: Task) -> None:
        super().start_from(source)
        if isinstance(source, PointCMP):
            trained = dict(source.named_children())
            for name, part in self.named_children():
                if part is not self.encoder and name in trained:
                    part.load_state_dict(trained[name].state_dict())
        self.encoder.backbone.silence_unseen_taps(self.encoder.cutting.frames // self.config.segments)
