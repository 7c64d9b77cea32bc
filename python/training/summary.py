"""What a run says when it starts."""

from pathlib import Path

import numpy as np
import torch

from ..data import Clips, Clouds
from ..models import Task, VideoEncoder
from ..models.saving import Description
from .config import FinetuneConfig, PretrainConfig, TrainConfig
from .engine import Engine


def summary(
    run: Path, description: Description, config: TrainConfig, task: Task, held_out: int, engine: Engine
) -> str:
    """What the options came to."""
    parameters = sum(parameter.numel() for parameter in task.encoder.parameters())
    facts = [
        f"{description.task} from {description.encoder or 'random weights'}",
        f"preset {description.preset}" if description.preset else "no preset (for a CPU, try --preset tiny)",
        f"backbone of {parameters / 1e6:.2f}M parameters",
        f"{description.samples} {'clips' if config.video else 'clouds'}"
        + (f" and {held_out} {'videos ' if config.video else ''}held out" if held_out else ""),
    ]
    if description.task not in ("linear", "knn"):
        facts.append(f"{config.epochs} epochs in batches of {config.batch_size}")
        facts.append(f"lr {config.lr:g} after {config.warmup * config.epochs:.3g} epochs of warm-up")
        if isinstance(config, FinetuneConfig):
            facts.append(f"backbone frozen for {config.unfreeze_epoch} epochs")
        elif isinstance(config, PretrainConfig) and config.method in ("moco", "hybrid"):
            facts.append(f"queue {config.moco.queue}, momentum {config.moco.momentum:.4g}")
        facts.append(f"{engine.precision} on {engine.processes} x {engine.device.type}")
    return f"{run}: {', '.join(facts)}"


@torch.no_grad()
def ball_report(encoder: VideoEncoder, train: Clouds | Clips) -> str:
    """How full each layer's balls are on a few clips, so that a wrong radius or scale shows."""
    raw = train.batch(np.linspace(0, len(train) - 1, 8).astype(int))
    counts, empty = zip(*encoder.backbone.ball_statistics(encoder.preprocess(raw, random=False)), strict=True)
    config = encoder.backbone.config
    full, void = " ".join(f"{count:.1f}" for count in counts), " ".join(f"{share:.0%}" for share in empty)
    report = (
        f"radius {config.radius:g}, by layer: {full} of {config.neighbors} neighbours; {void} empty balls"
    )
    if counts[0] < 1.5 or max(empty) > 0.5:
        report += "\nwarning: the balls are nearly empty; raise --pstnet.radius or check --preprocess.scale"
    return report
