"""How far fine-tuning has moved a backbone from its pretrained self."""

import copy
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from ..data import Clips, Clouds
from ..models import Task
from ..models.analysis import cka_to_pretrained
from .run import PRETRAINED_FILE

SAMPLES = 64


def drift(run: Path, task: Task, train: Clouds | Clips, device: torch.device) -> dict[str, float]:
    """Each layer's CKA to the same layer at the start, always on the same training samples."""
    pretrained = copy.deepcopy(task.encoder)
    pretrained.load_state_dict(safetensors.torch.load_file(run / PRETRAINED_FILE))
    raw = train.batch(np.random.default_rng(0).permutation(len(train))[:SAMPLES])
    return cka_to_pretrained(task.encoder, pretrained, raw.to(device))
