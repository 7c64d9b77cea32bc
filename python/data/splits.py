"""Seeded, stratified subsets."""

from collections import Counter
from collections.abc import Sequence

import numpy as np


def stratified(
    labels: np.ndarray,
    share: float,
    seed: int,
    *,
    leave: int = 0,
    avoid: np.ndarray | None = None,
    ties: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """A mask that selects `share` of each class: at least one sample, but leaving at least `leave`.

    Samples marked in `avoid` are taken only when a class has no others left. Samples that have the same
    number in one of the `ties` are taken together or not at all, as near to the share as that allows.
    """
    chosen = np.zeros(len(labels), bool)
    if share <= 0 or not len(labels):
        return chosen
    units = units_of(len(labels), ties)
    lots = np.random.default_rng(seed).random(len(labels))[units]
    avoided = np.zeros(len(labels))
    np.maximum.at(avoided, units, 0 if avoid is None else avoid)
    members: dict[int, Counter[int]] = {}
    order = (lots + avoided[units]).argsort(kind="stable")
    for unit, label in zip(units[order].tolist(), labels[order].tolist(), strict=True):
        members.setdefault(unit, Counter())[label] += 1

    sizes = Counter(labels.tolist())
    wanted = {label: max(1, round(share * size)) for label, size in sizes.items()}
    taken: Counter[int] = Counter()
    for unit, counts in members.items():
        if any(taken[label] + count > sizes[label] - leave for label, count in counts.items()):
            continue
        lacking = [(wanted[label] - taken[label], count) for label, count in counts.items()]
        closer = sum(abs(lack) - abs(lack - count) for lack, count in lacking) > 0
        mostly_new = 2 * sum(count for label, count in counts.items() if not taken[label]) > counts.total()
        if closer or mostly_new:
            taken.update(counts)
            chosen[unit] = True
    return chosen[units]


def units_of(count: int, keys: Sequence[np.ndarray]) -> np.ndarray:
    """For each sample, the first sample that it is tied to, directly or not, by an equal key."""
    parent = list(range(count))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = parent[parent[i]]
            i = parent[i]
        return i

    for key in keys:
        _, firsts, which = np.unique(key, return_index=True, return_inverse=True)
        for i in np.flatnonzero(firsts[which] != np.arange(count)).tolist():
            low, high = sorted((root(i), root(firsts[which[i]])))
            parent[high] = low
    return np.array([root(i) for i in range(count)])
