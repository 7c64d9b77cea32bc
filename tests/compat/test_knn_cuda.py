"""`knn_cuda.KNN`."""

import pytest

from pointops.compat.knn_cuda import KNN, knn
from tests.compat import loops


@pytest.mark.parametrize("dim", [3, 5])
def test_both_layouts(grid, dim):
    ref, query = grid(2, 40, dim).requires_grad_(), grid(2, 7, dim)
    pairs = [
        [[(d**0.5, i) for d, i in loops.nearest(point, cloud, 6)] for point in points]
        for points, cloud in zip(query.tolist(), ref.tolist(), strict=True)
    ]
    rows, columns = KNN(6, transpose_mode=True)(ref, query), KNN(6)(ref.mT, query.mT)
    loops.assert_pairs(*rows, pairs)
    loops.assert_pairs(*(out.mT for out in columns), pairs)
    assert all(out.is_contiguous() and not out.requires_grad for out in (*rows, *columns))


def test_bad_input_is_named(grid):
    with pytest.raises(ValueError, match=r"ref must have shape \(B, D, N\)"):
        KNN(2)(grid(3, 9), grid(1, 3, 9))
    with pytest.raises(ValueError, match="k must be at most the number of points, 9"):
        KNN(10)(grid(1, 3, 9), grid(1, 3, 9))


def test_one_pair_of_clouds(grid):
    ref, query = grid(40, 3), grid(7, 3)
    pairs = [[(d**0.5, i) for d, i in loops.nearest(point, ref.tolist(), 4)] for point in query.tolist()]
    loops.assert_pairs(*(out.T for out in knn(ref.T, query.T, 4)), pairs)
