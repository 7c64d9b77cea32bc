import copy
from contextlib import nullcontext

import pytest
import torch
from pointops.models import ClipConfig, PreprocessConfig, PSTNet, PSTNetConfig
from pointops.models.preprocess import ClipPreprocess
from torch.testing import assert_close

from bench.plain_pstnet import plain_pstnet
from tests.models.support import video_encoder

SMALL = {"channels": [4, 5, 6, 7, 8, 9], "hidden": [3, 4, 5, 6, 7, 8]}


def moving(batch, frames, size, dtype=torch.float32):
    torch.manual_seed(0)
    return torch.rand(batch, frames, size, 3, dtype=dtype) + 0.3 * torch.randn(
        batch, frames, 1, 3, dtype=dtype
    )


@pytest.mark.parametrize(("form", "frames"), [("msr", 4), ("msr", 7), ("msr", 12), ("ntu", 19)])
@pytest.mark.parametrize("training", [True, False])
def test_outputs_gradients_and_statistics_are_those_of_the_literal_layers(form, frames, training):
    clips = moving(2, frames, 64, torch.float64)
    ours = PSTNet(PSTNetConfig(form, **SMALL, radius=0.2, neighbors=5)).double().train(training)
    plain = copy.deepcopy(ours)
    results = ours(clips)[:2], plain_pstnet(plain, clips)
    assert_close(*results)
    assert results[0][1].shape[1:3] == ours.output_size(frames, 64)
    assert any(empty > 0 for _, empty in ours.ball_statistics(clips))
    direction = torch.randn_like(results[0][1])
    for _, features in results:
        (features * direction).sum().backward()
    assert_close([p.grad for p in ours.parameters()], [p.grad for p in plain.parameters()])
    assert_close(ours.state_dict(), plain.state_dict())


def test_training_pools_before_the_last_map_with_the_same_result():
    clips, ours = moving(2, 8, 64, torch.float64), PSTNet(PSTNetConfig(**SMALL)).double()
    results = ours.forward_pooled(clips, "max"), plain_pstnet(ours, clips)[1].mean(2).amax(1)
    assert_close(*results)
    assert_close(*(torch.autograd.grad(each.square().sum(), list(ours.parameters())) for each in results))


def test_the_full_size_is_the_published_one():
    network = PSTNet(PSTNetConfig())
    sizes = [sum(p.numel() for p in layer.parameters()) for layer in network.layers]
    assert sizes == [3105, 43872, 173760, 691584, 2759424, 4726272]
    assert network.output_size(4, 1024) == (1, 64) and network.output_size(16, 2048) == (4, 128)
    assert PSTNet(PSTNetConfig("ntu", **SMALL)).output_size(23, 2048) == (2, 128)


def test_ball_statistics_count_real_neighbours_and_leave_padding_out():
    line = torch.arange(16.0)[:, None] * torch.tensor([1.0, 0, 0])
    clip = torch.stack([line, line + 100])[None]
    config = PSTNetConfig(**SMALL, spatial_strides=[1] * 6, radius=1.1)
    first, second = PSTNet(config).ball_statistics(clip)[:2]
    assert first == pytest.approx((3 - 2 / 16, 0))
    assert second == pytest.approx(((5 - 6 / 16) / 2, 0.5))


def test_sizes_that_do_not_fit_are_named():
    for frames in range(1, 32):
        with (
            nullcontext()
            if frames in (19, 23, 27, 31)
            else pytest.raises(ValueError, match="needs 19, 23, 27")
        ):
            video_encoder(PSTNetConfig("ntu", **SMALL), PreprocessConfig(), ClipConfig(frames))
    with pytest.raises(ValueError, match="num_points"):
        video_encoder(PSTNetConfig(**SMALL), PreprocessConfig(8), ClipConfig())


@pytest.mark.parametrize("random", [True, False])
def test_frames_are_sampled_from_their_own_points_without_early_repeats(random):
    raw = moving(2, 3, 40)
    raw[0, 1, 7:] = raw[1, 2, ::2] = torch.nan
    points = ClipPreprocess(PreprocessConfig(16, normalize="none"))(raw, random)
    for sampled, frame in zip(points.flatten(0, 1), raw.flatten(0, 1), strict=True):
        assert (sampled[:, None] == frame).all(-1).any(1).all()
        assert len(sampled.unique(dim=0)) == min(16, frame[:, 0].isfinite().sum())


def test_an_empty_frame_holds_its_neighbour_and_an_empty_clip_stays_finite():
    raw = moving(2, 5, 16)
    raw[0, [0, 2, 3]] = raw[1] = torch.nan
    points = ClipPreprocess(PreprocessConfig(16, normalize="none"))(raw, random=False)
    assert_close(points[0].sort(1).values, raw[0, [1, 1, 1, 1, 4]].sort(1).values)
    encoder = video_encoder(PSTNetConfig(**SMALL), PreprocessConfig(16), ClipConfig(5))
    assert encoder(raw).isfinite().all()


def test_features_depend_on_neither_padding_nor_unit_nor_position():
    raw = moving(2, 4, 100).double()
    millimetres = PreprocessConfig(32, normalize="dataset", scale=1000)
    encoder = video_encoder(
        PSTNetConfig(**SMALL), PreprocessConfig(32, normalize="dataset", scale=1), ClipConfig()
    )
    expected = encoder.eval()(raw)
    encoder.preprocess.config = millimetres
    padded = torch.cat([1000 * raw + 5e6, torch.full_like(raw, torch.nan)], 2)
    assert_close(encoder(padded), expected, rtol=1e-3, atol=1e-6)
