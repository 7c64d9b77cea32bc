"""Shares with their intervals, and the overlap of predicted and true labels."""

import math
from typing import Any

import numpy as np

Z = 1.959964  # of a 95% interval


def proportion(share: float, count: int) -> dict[str, Any]:
    """With Wilson's interval, which stays sound for few samples and for scores of 0 or 1."""
    middle = share + Z * Z / (2 * count)
    spread = Z * math.sqrt((share * (1 - share) + Z * Z / (4 * count)) / count)
    low, high = ((middle + sign * spread) / (1 + Z * Z / count) for sign in (-1, 1))
    return {"accuracy": share, "count": count, "interval": [max(low, 0.0), min(high, 1.0)]}


def overlaps(counts: np.ndarray) -> np.ndarray:
    """Each class's (hits, true points, predicted points) (..., K, 3) -> IoU (..., K); NaN if it has none."""
    hits, true, predicted = np.moveaxis(counts, -1, 0)
    union = true + predicted - hits
    return np.where(union > 0, hits / np.maximum(union, 1), np.nan)


def ratio_interval(hits: np.ndarray, totals: np.ndarray) -> list[float] | None:
    """The 95% interval of sum(hits) / sum(totals) when only the files are independent, not their points.

    One file says nothing about how files differ, so it gives None.
    """
    from scipy.special import stdtrit

    if (files := len(hits)) < 2:
        return None
    ratio = hits.sum() / totals.sum()
    error = math.sqrt(np.square(hits - ratio * totals).sum() * files / (files - 1)) / totals.sum()
    spread = stdtrit(files - 1, 0.975) * error
    return [max(float(ratio - spread), 0.0), min(float(ratio + spread), 1.0)]
