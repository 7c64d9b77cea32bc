"""The other libraries' documented rules as plain loops, mostly over Python lists, and ways to compare."""

import math

import torch


def dist2(a, b):
    return sum((u - v) ** 2 for u, v in zip(a, b, strict=True))


def manhattan(a, b):
    return sum(abs(u - v) for u, v in zip(a, b, strict=True))


def nearest(query, cloud, k, metric=dist2):
    """Up to k pairs (distance, index), ascending."""
    return sorted((metric(query, point), i) for i, point in enumerate(cloud))[:k]


def within(query, cloud, radius, k):
    """Up to k pairs (squared distance, index), by index."""
    return [(dist2(query, p), i) for i, p in enumerate(cloud) if dist2(query, p) < radius**2][:k]


def farthest(cloud, k, start=0, eligible=lambda point: True):
    """Always k indices: once every distance is 0, the first eligible point wins each round."""
    picks, gaps = [start], {i: math.inf for i, point in enumerate(cloud) if eligible(point)}
    while len(picks) < k:
        gaps = {i: min(gap, dist2(cloud[i], cloud[picks[-1]])) for i, gap in gaps.items()}
        picks.append(max(gaps, key=gaps.get, default=0))
    return picks[:k]


def read(features, idx):
    """Channels-first features (B, C, N) at idx (B, ...)."""
    return torch.stack([cloud[:, rows.long()] for cloud, rows in zip(features, idx, strict=True)])


def padded(items, size, filler):
    return items + [filler] * (size - len(items))


def assert_pairs(distances, indices, pairs, dtype=torch.int64):
    """`pairs` nests (distance, index) in the shape of the two tensors."""
    expected = torch.tensor(pairs, dtype=torch.float64)
    torch.testing.assert_close(indices.cpu(), expected[..., 1].to(dtype), rtol=0, atol=0)
    torch.testing.assert_close(distances.cpu(), expected[..., 0].float())


def assert_same_with_gradients(actual, expected, inputs, **tolerances):
    torch.testing.assert_close(actual, expected, **tolerances)
    seed = torch.randn_like(expected)
    grads = [
        torch.autograd.grad(out, inputs, seed, retain_graph=True, materialize_grads=True)
        for out in (actual, expected)
    ]
    torch.testing.assert_close(*grads, **tolerances)
