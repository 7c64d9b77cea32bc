"""Pointcept's names on the top-level module."""

import pytest
import torch

import pointops
from tests.compat import loops

ENDS, NEW_ENDS = [20, 22, 35], [6, 10, 13]  # the second cloud is smaller than what is asked of it


def spans(ends):
    return list(zip([0, *ends], ends, strict=False))


def neighbours(xyz, new_xyz, new_ends, k):
    return [
        [(d**0.5, begin + i) for d, i in loops.nearest(query, xyz[begin:end].tolist(), k)]
        for (begin, end), (first, last) in zip(spans(ENDS), spans(new_ends), strict=True)
        for query in new_xyz[first:last].tolist()
    ]


@pytest.fixture(params=[torch.int32, torch.int64, torch.float32, torch.int16], ids=str)
def scene(request, device):
    xyz, new_xyz, feat = (
        torch.randn(shape, device=device, requires_grad=True) for shape in ((35, 3), (13, 3), (35, 4))
    )
    offsets = (torch.tensor(ends, dtype=request.param, device=device) for ends in (ENDS, NEW_ENDS))
    return xyz, new_xyz, feat, *offsets


def test_offsets_and_batches(device):
    offset = torch.tensor([2, 2, 5], dtype=torch.int32, device=device)
    batch = pointops.offset2batch(offset)
    torch.testing.assert_close(batch, torch.tensor([0, 0, 2, 2, 2], device=device))
    torch.testing.assert_close(pointops.batch2offset(batch), offset)


def test_farthest_point_sampling(scene):
    xyz, _, _, offset, new_offset = scene
    idx = pointops.farthest_point_sampling(xyz, offset, new_offset)
    assert idx.dtype == torch.int32
    assert idx.tolist() == [
        begin + i
        for (begin, end), (first, last) in zip(spans(ENDS), spans(NEW_ENDS), strict=True)
        for i in loops.farthest(xyz[begin:end].tolist(), last - first)
    ]


def test_knn_query(scene):
    xyz, new_xyz, _, offset, new_offset = scene
    for queries, ends, extra in ((new_xyz, NEW_ENDS, (new_xyz, new_offset)), (xyz, ENDS, ())):
        idx, dist = pointops.knn_query(5, xyz, offset, *extra)
        pairs = [loops.padded(row, 5, (1e5, -1)) for row in neighbours(xyz, queries, ends, 5)]
        loops.assert_pairs(dist, idx, pairs, torch.int32)
        assert not dist.requires_grad


@pytest.mark.parametrize("with_xyz", [False, True])
def test_grouping(scene, with_xyz):
    xyz, new_xyz, feat, offset, new_offset = scene
    grouped, idx = pointops.knn_query_and_group(feat, xyz, offset, new_xyz, new_offset, None, 5, with_xyz)
    assert torch.equal(idx, pointops.knn_query(5, xyz, offset, new_xyz, new_offset)[0])
    expected = torch.cat([xyz[idx] - new_xyz[:, None], feat[idx]], -1) * (idx >= 0)[..., None]
    loops.assert_same_with_gradients(grouped, expected[..., 0 if with_xyz else 3 :], [xyz, new_xyz, feat])
    assert torch.equal(pointops.grouping(idx, feat, xyz, new_xyz, with_xyz), grouped)
    again = pointops.knn_query_and_group(feat, xyz, new_xyz=new_xyz, idx=idx, with_xyz=with_xyz)[0]
    assert torch.equal(again, grouped)


def test_offsets_stay_in_single_precision_beside_half_features(scene):
    xyz, _, feat, offset, _ = scene
    grouped, idx = pointops.knn_query_and_group(feat.half(), xyz, offset, nsample=2, with_xyz=True)
    assert torch.equal(grouped[..., :3], xyz[idx] - xyz[:, None])


def test_interpolation(scene):
    xyz, new_xyz, feat, offset, new_offset = scene
    expected = [
        sum(feat[i] / (d + 1e-8) for d, i in row) / sum(1 / (d + 1e-8) for d, _ in row)
        for row in neighbours(xyz, new_xyz, NEW_ENDS, 3)
    ]
    actual = pointops.interpolation(xyz, new_xyz, feat, offset, new_offset)
    loops.assert_same_with_gradients(actual, torch.stack(expected), [xyz, new_xyz, feat])


def test_interpolation_keeps_the_originals_epsilon(device):
    xyz = torch.tensor([[0.0, 0, 0], [2e-8, 0, 0]], device=device)
    feat, offset = torch.tensor([[0.0], [4.0]], device=device), torch.tensor([2], device=device)
    assert pointops.interpolation(xyz, xyz, feat, offset, offset).flatten().tolist() == pytest.approx([1, 3])


def test_bad_input_is_named(scene):
    xyz, _, feat, offset, new_offset = scene
    with pytest.raises(ValueError, match="nsample and offset must be given"):
        pointops.knn_query_and_group(feat, xyz, offset)
    with pytest.raises(TypeError, match=r"offset must be a torch\.Tensor"):
        pointops.knn_query(3, xyz, ENDS)
    with pytest.raises(ValueError, match="a cloud that has no finite point"):
        pointops.farthest_point_sampling(xyz, offset.new_tensor([20, 20, 35]), new_offset)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_features_come_back_in_single_precision(scene, dtype):
    xyz, new_xyz, feat, offset, new_offset = scene
    grouped, idx = pointops.knn_query_and_group(feat.to(dtype), xyz, offset, nsample=2)
    torch.testing.assert_close(grouped, feat.to(dtype).float()[idx])
    for values in (feat.to(dtype), feat.double()):
        assert pointops.interpolation(xyz, new_xyz, values, offset, new_offset).dtype == torch.float32
