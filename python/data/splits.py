"""Seeded, stratified subsets."""

import numpy as np


def stratified(
    labels: np.ndarray, share: float, seed: int, *, leave: int = 0, avoid: np.ndarray | None = None
) -> np.ndarray:
    """A mask that selects `share` of each class: at least one sample, but leaving at least `leave`.

    Samples marked in `avoid` are taken only when a class has no others left.
    """
    keys = np.random.default_rng(seed).random(len(labels)) + (0 if avoid is None else avoid)
    chosen = np.zeros(len(labels), bool)
    for label in np.unique(labels) if share > 0 else ():
        members = np.flatnonzero(labels == label)
        count = min(max(1, round(share * len(members))), len(members) - leave)
        chosen[members[keys[members].argsort()[:count]]] = True
    return chosen
