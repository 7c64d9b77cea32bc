import pytest
import torch
from pointops.data import AugmentConfig, Batch, augment
from torch.testing import assert_close

BASIS = torch.eye(3).expand(4000, 3, 3)


def only(points, **options):
    torch.manual_seed(0)
    return augment(Batch(points), AugmentConfig(**{"scale": 1, "shift": 0} | options)).points


@pytest.mark.parametrize("axis", ["x", "y", "z", "any"])
def test_rotations_are_rigid_uniform_and_keep_the_up_axis(axis):
    matrices = only(BASIS, rotate=axis)
    assert_close(matrices @ matrices.mT, BASIS)
    assert_close(matrices.det(), torch.ones(4000))
    fixed = torch.tensor([float(axis == name) for name in "xyz"])
    assert_close(matrices.mean(0), fixed.diag(), atol=0.05, rtol=0)


def test_a_share_of_the_clouds_is_turned_and_the_others_stay_exactly():
    turned = (only(BASIS, rotate="z", rotated=0.3) != BASIS).flatten(1).any(1)
    assert turned.float().mean() == pytest.approx(0.3, abs=0.03)


def test_each_axis_of_each_cloud_gets_its_own_scale_and_shift():
    origin, ones = only(torch.tensor([[0.0] * 3, [1.0] * 3]).expand(4000, 2, 3), scale=1.5, shift=0.2).unbind(
        1
    )
    for values, bounds in ((origin, (-0.2, 0.2)), (ones - origin, (2 / 3, 1.5))):
        assert (values.min(), values.max()) == pytest.approx(bounds, abs=2e-3)
        assert_close(values.T.corrcoef(), torch.eye(3), atol=0.06, rtol=0)


def test_dropout_copies_the_first_point_and_leaves_the_input_alone():
    points = torch.randn(500, 200, 3)
    original = points.clone()
    result = only(points, dropout=0.8)
    dropped = (result != points).any(-1)
    assert torch.equal(points, original)
    assert torch.equal(result[dropped], points[:, :1].expand_as(points)[dropped])
    assert dropped.float().mean() == pytest.approx(0.4, abs=0.03)


def test_jitter_is_clipped_at_two_deviations():
    noise = only(torch.zeros(10, 1000, 3), jitter=0.01)
    assert noise.abs().max() == pytest.approx(0.02) and noise.std() == pytest.approx(0.0096, abs=3e-4)


def test_a_warp_is_a_smooth_field_that_all_frames_of_a_clip_share():
    frame = torch.tensor([[0.3, 0.1, -0.2], [0.31, 0.1, -0.2], [-1.7, 0.1, -0.2]])
    clips = frame.expand(8000, 2, 3, 3)
    moves = only(clips, warp=0.1) - clips
    assert_close(moves[:, 0], moves[:, 1])
    assert_close(moves.std(0), torch.full((2, 3, 3), 0.1), atol=0.005, rtol=0)
    _, near, far = moves[:, 0, :, 0].T.corrcoef()[0]
    assert near > 0.99 and abs(far) < 0.05
