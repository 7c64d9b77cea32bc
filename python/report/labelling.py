"""What a segmenter makes of some scans."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ..data import Batch, Clouds
from ..data.batch import NO_LABEL, present
from ..models import Segmenter
from ..training import inference
from ..training.devices import Devices


class Labelling(NamedTuple):
    true: list[np.ndarray]  # each scan's codes, with NO_LABEL where a point has none or is ignored
    predicted: list[np.ndarray]
    scores: dict[str, Any] | None  # as `evaluate` gives them, if any point has a label


def label_scans(segmenter: Segmenter, scans: Clouds, devices: Devices) -> Labelling:
    def both(batch: Batch) -> list[np.ndarray]:
        predicted = segmenter.codes_of(segmenter.encoder.preprocess.read(batch))
        true = torch.full_like(predicted, NO_LABEL) if batch.point_labels is None else batch.point_labels
        pairs = zip(torch.stack([true, predicted], 1), present(batch.points), strict=True)
        return [pair[:, kept].cpu().numpy() for pair, kept in pairs]

    scans = segmenter.eval().aligned(scans)
    pairs = inference.per_sample(both, scans, devices)
    judgements = [np.vstack([pair, np.ones_like(pair[0])])[:, pair[0] >= 0] for pair in pairs]
    labelled = any(judgement.size for judgement in judgements)
    return Labelling(
        [true for true, _ in pairs],
        [predicted for _, predicted in pairs],
        segmenter.metrics(judgements, scans) if labelled else None,
    )
