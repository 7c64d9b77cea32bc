"""Compares an exported file in ONNX Runtime with the model that it came from."""

import copy

import numpy as np
import onnxruntime
import torch
from torch import nn

from ...data.scenes import Columns
from ...data.video.clips import Clips
from ..encoder import Encoder
from ..tasks.segmentation import Segmenter
from .tracing import columns_of, encoder_of

TOLERANCE = 1e-3  # of the largest output
# Rounding can swap two of a nearest-neighbour probe's voters, so this share of the points may differ by more.
OUTLIERS = 0.01
FAR_AWAY = (2e4, -3e4, 1e2)  # in radii of a sample, which float32 would distort there


def made_up_samples(encoder: Encoder) -> np.ndarray:
    """Two samples of the size that the model knows. The second is shorter, and has gaps."""
    rng, cutting, preprocess = np.random.default_rng(0), encoder.cutting, encoder.preprocess
    shape = [2, preprocess.config.num_points + 37]
    radius = float(np.mean(encoder.sizes or 1))
    if isinstance(cutting, Clips):
        shape.insert(1, (cutting.frames - 1) * cutting.config.frame_step + 1 + cutting.config.step)
    if isinstance(cutting, Columns):
        radius = cutting.radius
    points = rng.uniform(-1, 1, (*shape, 3)) * [0.8, 0.6, 0.4]
    if preprocess.config.normalize != "none":
        points += FAR_AWAY
    channels = rng.normal(preprocess.mean, preprocess.deviation, (*shape, columns_of(encoder) - 3))
    samples = np.concatenate([points * radius, channels], -1)
    samples[1, shape[1] // 2 + 1 :] = np.nan
    samples[1, ..., 3::7, :] = np.nan
    return samples


def compare(content: bytes, model: nn.Module, scale: float | None) -> float:
    """Raises unless the file gives the model's outputs. Returns the largest difference over the largest."""
    feeds = {"points": made_up_samples(encoder_of(model))}
    feeds["points"][..., :3] /= scale or 1
    samples = feeds["points"].copy()
    samples[..., :3] *= scale or 1
    model = copy.deepcopy(model)
    encoder_of(model).sizes = None  # made-up samples need not pass the check of the unit
    with torch.no_grad():
        if isinstance(model, Segmenter) and model.categories:
            names = list(model.categories)
            feeds["category"] = np.array([0, len(names) - 1], np.int64)
            expected = model(samples, [names[0], names[-1]]).numpy()
        else:
            expected = model(samples).numpy()
    if not np.isfinite(expected).all():
        raise FloatingPointError("the model's output is not finite")

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        got = session.run(None, feeds)[-1]
    except Exception as error:  # its errors have no narrower class in common
        raise ValueError(f"ONNX Runtime cannot run the exported model: {error}") from error
    possible = expected > -1e4  # the logits of other categories' parts would hide any difference
    differences = np.abs(got - expected).max(-1) / (np.abs(expected[possible]).max() or 1)
    if np.mean(~(differences <= TOLERANCE)) > OUTLIERS:
        raise ValueError(
            f"in ONNX Runtime, the exported model's outputs differ from the run's by {differences.max():.2g} "
            "of the largest"
        )
    return float(differences.max())
