import pytest
import torch
from pointops.models.preprocess import Preprocess, PreprocessConfig
from torch.testing import assert_close

import pointops.reference
from tests.models.support import make


def prepare(raw, random=False, **options):
    return Preprocess(PreprocessConfig(**{"num_points": 32} | options))(raw, random)


def rows(cloud):
    return {tuple(row) for row in cloud.tolist()}


def test_sphere_centres_and_scales_in_the_precision_of_the_input():
    cloud = torch.randn(1, 32, 3, dtype=torch.float64)
    centered = cloud - cloud.mean(1)
    expected = (centered / centered.norm(dim=-1).max()).float()
    assert_close(prepare(cloud * 0.01 + 5e6), expected, atol=1e-5, rtol=0)


def test_dataset_normalisation_keeps_relative_size():
    cloud = torch.randn(1, 32, 3)
    small, large = prepare(torch.cat([cloud, 3 * cloud + 7]), normalize="dataset", scale=2.0)
    assert_close(small, (cloud[0] - cloud[0].mean(0)) / 2)
    assert_close(large, 3 * small)


@pytest.mark.parametrize("sampling", ["random", "first", "fps"])
@pytest.mark.parametrize("size", [10, 32, 100])
def test_features_do_not_depend_on_padding_or_on_the_rest_of_the_batch(sampling, size):
    encoder = make("mae", preprocess={"num_points": 32, "sampling": sampling}).encoder.eval()
    batch = torch.randn(2, 150, 3)
    cloud = batch[0, 1 : size + 1].clone()
    batch[0, 0, 1], batch[0, size + 1 :] = torch.inf, torch.nan
    assert_close(encoder(batch)[0], encoder(cloud[None])[0])


@pytest.mark.parametrize("random", [False, True])
@pytest.mark.parametrize("sampling", ["random", "first", "fps"])
@pytest.mark.parametrize("size", [1, 10, 100])
def test_no_point_is_invented_or_repeated_needlessly(random, sampling, size):
    raw = torch.cat([torch.full((1, 5, 3), torch.nan), torch.randn(1, size, 3)], 1)
    points = prepare(raw, random, sampling=sampling, normalize="none")[0]
    assert len(points) == 32 and len(rows(points)) == min(size, 32) and rows(points) <= rows(raw[0])


def test_which_points_each_sampling_takes():
    torch.manual_seed(0)
    raw = torch.randn(1, 200, 3)
    assert torch.equal(prepare(raw, sampling="first", normalize="none"), raw[:, :32])
    assert rows(prepare(raw, True, sampling="first", normalize="none")[0]) == rows(raw[0, :32])
    farthest = raw[0, pointops.reference.fps(raw, 32)[0].sort().values]
    assert torch.equal(prepare(raw, sampling="fps", normalize="none")[0], farthest)
    assert rows(prepare(raw.expand(100, -1, -1), True, normalize="none").flatten(0, 1)) == rows(raw[0])


def test_a_cloud_of_one_place_is_finite():
    assert prepare(torch.ones(1, 40, 3)).eq(0).all()


@pytest.mark.parametrize("shape", [(40, 3), (1, 3, 40), (1, 0, 3)])
def test_a_wrong_shape_is_named(shape):
    with pytest.raises(ValueError, match=r"\(B, N, 3\)"):
        prepare(torch.zeros(shape))
