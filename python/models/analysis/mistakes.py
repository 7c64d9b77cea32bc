"""What a classifier gets wrong, and what it may have been thinking of."""

import torch
import torch.nn.functional as F
from torch import Tensor


def confusion_matrix(labels: Tensor, predicted: Tensor, classes: int) -> Tensor:
    """(classes, classes): the share of each true class (row) that went to each class. Empty rows are 0."""
    if labels.shape != predicted.shape or not len(labels):
        raise ValueError(f"expected one prediction per label, got {len(predicted)} for {len(labels)}")
    both = torch.stack([labels, predicted])
    if both.min() < 0 or both.max() >= classes:
        raise ValueError(f"labels and predictions must be between 0 and {classes - 1}")
    counts = torch.bincount(labels * classes + predicted, minlength=classes**2).view(classes, classes)
    return counts.double() / counts.sum(1, keepdim=True).clamp(min=1)


def confident_mistakes(labels: Tensor, predicted: Tensor, confidence: Tensor, count: int) -> Tensor:
    """The indices of up to `count` misclassified samples, the most confident first."""
    wrong = (predicted != labels).nonzero()[:, 0]
    return wrong[confidence[wrong].argsort(descending=True, stable=True)[:count]]


def nearest_samples(queries: Tensor, bank: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Cosine similarities and indices, (queries, up to `count`), of the closest features in `bank`."""
    similarities, indices = (F.normalize(queries) @ F.normalize(bank).T).topk(min(count, len(bank)))
    return similarities, indices
