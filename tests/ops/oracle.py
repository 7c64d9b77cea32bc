"""Brute force in float64 numpy, one cloud at a time. It shares no code with the package."""

import numpy as np


def dist2(query, points):
    """(M, N) squared distances, inf where either point is absent."""
    query, points = np.asarray(query, np.float64), np.asarray(points, np.float64)
    total = np.zeros((len(query), len(points)))
    with np.errstate(invalid="ignore", over="ignore"):
        for a, b in zip(query.T, points.T, strict=True):
            total += np.subtract.outer(a, b) ** 2
    return np.where(np.isnan(total), np.inf, total)


def fps(points, k, start=0):
    free = np.isfinite(points).all(1)
    gap = np.full(len(points), np.inf)
    idx = np.full(k, -1)
    for step in range(min(k, free.sum())):
        pick = start if step == 0 and free[start] else np.flatnonzero(free)[gap[free].argmax()]
        idx[step], free[pick] = pick, False
        gap = np.minimum(gap, dist2(points[[pick]], points)[0])
    return idx


def neighbors(query, points, k, radius=np.inf, order="nearest", pad="none"):
    idx, found = np.full((len(query), k), -1), np.full((len(query), k), np.inf)
    for m, row in enumerate(dist2(query, points)):
        hits = np.flatnonzero(row < radius * radius)
        if order == "nearest":
            hits = hits[np.argsort(row[hits], kind="stable")]
        hits = hits[:k]
        if pad == "first" and len(hits):
            hits = np.append(hits, [hits[0]] * (k - len(hits))).astype(int)
        idx[m, : len(hits)], found[m, : len(hits)] = hits, row[hits]
    return idx, found


def in_balls(query, points, radius):
    """Every pair's index and squared distance, query by query, and how many each query has."""
    distances = dist2(query, points)
    inside = distances < radius * radius
    return inside.nonzero()[1], distances[inside], inside.sum(1)


def others(points, k):
    distances = dist2(points, points)
    np.fill_diagonal(distances, np.inf)
    distances = np.pad(distances, ((0, 0), (0, k)), constant_values=np.inf)
    idx = distances.argsort(1, kind="stable")[:, :k]
    found = np.take_along_axis(distances, idx, 1)
    return np.where(found < np.inf, idx, -1), found


def gather(values, idx, fill=0):
    out = np.full((*idx.shape, values.shape[1]), fill, np.float64)
    out[idx >= 0] = values[idx[idx >= 0]]
    return out


def group(points, idx, centers, features=None):
    out = gather(points, idx) - centers[:, None]
    if features is not None:
        out = np.concatenate([out, gather(features, idx)], -1)
    out[idx < 0] = 0
    return out


def chamfer(x, y, squared=True):
    if not (len(x) and len(y) and np.isfinite(x).all() and np.isfinite(y).all()):
        return np.nan
    distances = dist2(x, y) ** (1 if squared else 0.5)
    return distances.min(1).mean() + distances.min(0).mean()


def interpolate(query, points, features, k=3, power=1, eps=0):
    out = np.zeros((len(query), features.shape[1]))
    for m, (idx, found) in enumerate(zip(*neighbors(query, points, k), strict=True)):
        if (idx >= 0).any():
            distance = np.sqrt(found[idx >= 0].astype(np.float64)) + eps
            if distance.all():
                logs = -power * np.log(distance)
                weights = np.exp(logs - logs.max())
            else:
                weights = (distance == 0) ** float(power)
            out[m] = np.average(features[idx[idx >= 0]], 0, weights)
    return out


def tube_frames(duration, kernel, stride, padding, pad_mode):
    before, after = (0, duration - 1) if pad_mode == "replicate" else (-1, -1)
    padded = [before] * padding[0] + list(range(duration)) + [after] * padding[1]
    return np.array([padded[t : t + kernel] for t in range(0, len(padded) - kernel + 1, stride)])


def tube_query(clouds, frames, count, radius, k, anchors=None):
    """Anchors and indices for one video, given as a list of clouds."""
    clouds = [*clouds, np.zeros((0, 3))]  # Frame -1 is empty.
    if anchors is None:
        middles = [clouds[t] for t in frames[:, frames.shape[1] // 2]]
        anchors = np.array([gather(cloud, fps(cloud, count), np.nan) for cloud in middles])
    idx = [
        [neighbors(centers, clouds[t], k, radius, "index", "first")[0] for t in taps]
        for centers, taps in zip(anchors, frames, strict=True)
    ]
    return anchors, np.array(idx)


def tube_group(video, anchors, idx, frames, features=None):
    out = np.zeros((*idx.shape, 4 + (0 if features is None else features.shape[-1])))
    for (u, tap, m, slot), n in np.ndenumerate(idx):
        if n >= 0:
            t = frames[u, tap]
            extra = [] if features is None else features[t, n]
            out[u, tap, m, slot] = [*(video[t, n] - anchors[u, m]), tap - frames.shape[1] // 2, *extra]
    return out


def tube_aggregate(video, anchors, idx, frames, weight, features, combine, pool):
    grouped = tube_group(video, anchors, idx, frames, features)
    steps, kernel, count, _ = idx.shape
    out = np.zeros((steps, count, kernel, len(weight)))
    for u, tap, m in np.ndindex(steps, kernel, count):
        slots = grouped[u, tap, m][idx[u, tap, m] >= 0]
        if len(slots):
            values = slots[:, :3] @ weight.T
            if features is not None:
                values = values * slots[:, 4:] if combine == "mul" else values + slots[:, 4:]
            out[u, m, tap] = getattr(values, pool)(0)
    return out


def voxels(points, size, values):
    """The mean of `values` and the count in each cell, in order of appearance, and each point's cell."""
    members = {}
    for row, point in enumerate(points):
        if np.isfinite(point).all():
            members.setdefault(tuple(float(x) / size // 1 for x in point), []).append(row)
    inverse, means = np.full(len(points), -1), np.zeros((len(members), values.shape[1]))
    for cell, rows in enumerate(members.values()):
        inverse[rows], means[cell] = cell, values[rows].mean(0)
    return means, np.bincount(inverse[inverse >= 0]), inverse


def normals(points, k):
    """Normals of either sign, and curvatures, by singular values. An absent point has zeros."""
    found, curvature = np.zeros((len(points), 3)), np.zeros(len(points))
    for row, idx in enumerate(neighbors(points, points, k)[0]):
        if idx[0] >= 0:
            near = points[idx[idx >= 0]] - points[row]
            _, singular, axes = np.linalg.svd(near - near.mean(0))
            found[row], curvature[row] = axes[2], singular[2] ** 2 / (singular**2).sum()
    return found, curvature
