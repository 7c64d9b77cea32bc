"""Test clouds, and batches of them in each layout."""

import numpy as np
import torch


def lattice(rng, count, dim=3, side=4):
    """Integer coordinates: distances are exact in every type, and ties and duplicates abound."""
    return rng.integers(-side, side + 1, (count, dim)).astype(np.float64)


def with_holes(rng, cloud):
    """Makes one coordinate of every fifth point, the first included, NaN or infinite."""
    cloud, rows = cloud.copy(), np.arange(0, len(cloud), 5)
    cloud[rows, rng.integers(cloud.shape[1], size=len(rows))] = rng.choice(
        [np.nan, np.inf, -np.inf], len(rows)
    )
    return cloud


def clustered(rng, count):
    return np.where(
        rng.random((count, 1)) < 0.99, lattice(rng, count, side=1), lattice(rng, count, side=1000)
    )


# Integer clouds that strain a spatial index.
AWKWARD = {
    "duplicates": lambda rng, count: np.ones((count, 3)),
    "line": lambda rng, count: lattice(rng, count, side=200) * [0, 1, 0],
    "plane": lambda rng, count: lattice(rng, count, side=20) * [1, 1, 0],
    "clustered": clustered,
    "far from the origin": lambda rng, count: lattice(rng, count, side=9) + 1e6,
    "sorted": lambda rng, count: np.sort(lattice(rng, count, side=300), 0)[::-1].copy(),
    "holes": lambda rng, count: with_holes(rng, lattice(rng, count, side=9)),
    "all holes": lambda rng, count: np.full((count, 3), np.nan),
}


def to_numpy(tensor):
    return tensor.detach().cpu().double().numpy() if tensor.is_floating_point() else tensor.cpu().numpy()


def assert_equal(actual, expected):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(to_numpy(actual), expected)


def assert_near(actual, expected):
    tolerance = 1e-11 if actual.dtype == torch.float64 else 2e-5
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(to_numpy(actual), expected, rtol=tolerance, atol=tolerance)


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


class Batch:
    """Clouds as one "plain", "padded" or "packed" tensor, and the oracle's results in the same layout."""

    def __init__(self, clouds, layout, device, dtype=torch.float32):
        self.clouds, self.layout, self.device, self.dtype = clouds, layout, device, dtype
        self.lengths = [len(cloud) for cloud in clouds]
        self.ptr = np.cumsum([0, *self.lengths])
        # Padding sits at the origin, among the real points, so that reading it changes the answer.
        self.points = self.tensor(clouds)

    def rows(self, per_cloud, fill=0):
        if self.layout == "packed":
            return np.concatenate(per_cloud)
        width = max(self.lengths) + (self.layout == "padded")
        out = np.full((len(per_cloud), width, *per_cloud[0].shape[1:]), fill, per_cloud[0].dtype)
        for row, values in zip(out, per_cloud, strict=True):
            row[: len(values)] = values
        return out

    def tensor(self, per_cloud):
        return torch.tensor(self.rows(per_cloud), dtype=self.dtype, device=self.device)

    def indices(self, per_cloud):
        starts = self.ptr[:-1] * (self.layout == "packed")
        return [np.where(idx < 0, -1, idx + start) for idx, start in zip(per_cloud, starts, strict=True)]

    def sizes(self, prefix=""):
        """The keyword arguments that describe the layout."""
        if self.layout == "plain":
            return {}
        name, values = ("ptr", self.ptr) if self.layout == "packed" else ("lengths", self.lengths)
        return {prefix + name: torch.tensor(values, device=self.device)}


class Pair:
    """Queries and the clouds they search, in one layout."""

    def __init__(self, queries, clouds, layout, device, dtype=torch.float32):
        self.queries, self.batch = Batch(queries, layout, device, dtype), Batch(clouds, layout, device, dtype)
        self.clouds = list(zip(queries, clouds, strict=True))
        self.tensors = self.queries.points, self.batch.points
        self.sizes = self.queries.sizes("query_") | self.batch.sizes()

    def assert_neighbors(self, found, per_cloud):
        idx, dist2 = zip(*per_cloud, strict=True)
        assert found.idx.dtype == torch.int64
        assert_equal(found.idx, self.queries.rows(self.batch.indices(idx), -1))
        assert_equal(found.dist2, self.queries.rows(dist2, np.inf))


def ragged_pair(rng, layout, device, dtype=torch.float32, dim=3):
    """Has a short cloud, an empty one, one without queries, and one with holes on both sides."""
    queries = [lattice(rng, count, dim) for count in (9, 3, 2, 0, 11)]
    clouds = [lattice(rng, count, dim) for count in (150, 2, 0, 7, 70)]
    queries[-1], clouds[-1] = with_holes(rng, queries[-1]), with_holes(rng, clouds[-1])
    return Pair(queries, clouds, layout, device, dtype)
