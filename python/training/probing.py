"""Fitting a linear or nearest-neighbour probe. No weight of the backbone changes."""

import numpy as np
import torch
from torch import nn

from ..data import Clips, Clouds
from ..models import BaseEncoder, Classifier
from ..models.probes import Probe
from .engine import Engine
from .inference import BATCH_SIZE, accuracy, features

RECALIBRATION_SAMPLES = 2048


def fit_probe(
    model: Classifier, train: Clouds | Clips, validation: Clouds, engine: Engine
) -> dict[str, float]:
    """Fit the model's head, and return its scores."""
    assert isinstance(model.head, Probe) and train.labels is not None
    recalibrate(model.to(engine.device).encoder, train, engine.device)
    inputs = features(model.encoder, train, engine).to(engine.device)
    model.head.fit(inputs, torch.from_numpy(train.labels).to(engine.device))
    return {"validation_accuracy": accuracy(model, validation, engine)} if len(validation) else {}


@torch.no_grad()
def recalibrate(encoder: BaseEncoder, clouds: Clouds | Clips, device: torch.device) -> None:
    """Measure BatchNorm's statistics on whole, unaugmented samples. Random weights have none until then."""
    encoder.eval()
    norms = [module for module in encoder.modules() if isinstance(module, nn.BatchNorm1d)]
    momenta = [norm.momentum for norm in norms]
    for norm in norms:
        norm.train().reset_running_stats()
        norm.momentum = None  # a plain average over the batches
    chosen = np.random.default_rng(0).permutation(len(clouds))[:RECALIBRATION_SAMPLES]
    for points, _ in clouds.batches(np.array_split(chosen, max(1, len(chosen) // BATCH_SIZE)), device):
        encoder(points)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.eval().momentum = momentum
