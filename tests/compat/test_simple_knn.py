"""`simple_knn._C`."""

import pytest
import torch

from pointops.compat.simple_knn import distCUDA2
from tests.compat import loops


def test_duplicates_count_and_the_point_itself_does_not(grid):
    points = grid(40, 3, side=2).requires_grad_()
    points.data[-9:] *= 7
    cloud = points.tolist()
    expected = [
        sum(d for d, _ in loops.nearest(p, cloud[:i] + cloud[i + 1 :], 3)) / 3 for i, p in enumerate(cloud)
    ]
    found = distCUDA2(points)
    torch.testing.assert_close(found.cpu(), torch.tensor(expected))
    assert not found.requires_grad


@pytest.mark.parametrize(("size", "expected"), [(3, torch.finfo().max / 3), (1, torch.inf), (0, 0)])
def test_a_missing_neighbour_is_the_largest_float(grid, size, expected):
    assert distCUDA2(grid(size, 3)).tolist() == pytest.approx([expected] * size)
