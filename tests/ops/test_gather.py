import numpy as np
import pytest
import torch

import pointops
from tests.ops import oracle
from tests.ops.clouds import assert_equal, to_numpy


@pytest.mark.parametrize("channels", [0, 1, 2, 3, 4, 7, 16, 67, 256])
@pytest.mark.parametrize("shape", [(5,), (6, 4), (2, 3, 2), (0, 4)])
def test_padded(ops, device, shape, channels):
    values, idx = torch.randn(3, 9, channels, device=device), torch.randint(-1, 9, (3, *shape), device=device)
    assert_equal(ops.gather(values, idx), list(map(oracle.gather, to_numpy(values), to_numpy(idx))))


@pytest.mark.parametrize("index_dtype", [torch.int32, torch.int64])
@pytest.mark.parametrize("shape", [(), (8,), (5, 3), (2, 3, 4)])
def test_packed(ops, device, shape, index_dtype):
    values, idx = (
        torch.randn(9, 5, device=device),
        torch.randint(-1, 9, shape, dtype=index_dtype, device=device),
    )
    assert_equal(ops.gather(values, idx), oracle.gather(to_numpy(values), to_numpy(idx)))


@pytest.mark.parametrize(
    "dtype",
    [
        torch.bool,
        torch.uint8,
        torch.int16,
        torch.int64,
        torch.float16,
        torch.bfloat16,
        torch.float64,
        torch.complex128,
    ],
)
def test_any_dtype(ops, device, dtype):
    values = torch.randint(0, 5, (6, 3), device=device).to(dtype)
    out = ops.gather(values, torch.tensor([4, -1, 0], device=device), fill=1)
    assert out.dtype == dtype
    assert torch.equal(out, torch.stack([values[4], torch.ones_like(values[0]), values[0]]))


@pytest.mark.parametrize("fill", [-2.5, np.inf, np.nan])
def test_fill(ops, device, fill):
    out = ops.gather(torch.ones(1, 2, 2, device=device), torch.tensor([[-1, 1]], device=device), fill=fill)
    assert_equal(out, [[[fill, fill], [1, 1]]])


def test_large_integers_survive(ops, device):
    values = torch.tensor([[2**62 + 1]], device=device)
    assert ops.gather(values, torch.tensor([0, -1], device=device), fill=-100).tolist() == [
        [2**62 + 1],
        [-100],
    ]


def test_missing_rows_of_an_empty_cloud(ops, device):
    out = ops.gather(torch.ones(2, 0, 3, device=device), torch.full((2, 4), -1, device=device))
    assert_equal(out, np.zeros((2, 4, 3)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("channels", [1, 3, 37])
def test_gradient_adds_up_repeats_and_skips_missing_slots(ops, device, channels, dtype):
    values = torch.zeros(2, 6, channels, dtype=dtype, device=device, requires_grad=True)
    idx = torch.randint(-1, 5, (2, 40), device=device)
    grad = torch.randint(-3, 4, (2, 40, channels), device=device).to(dtype)
    grad[idx < 0] = torch.nan
    ops.gather(values, idx).backward(grad)
    expected = np.zeros((2, 7, channels))
    np.add.at(expected, (np.arange(2)[:, None], to_numpy(idx)), to_numpy(grad))
    assert_equal(values.grad, expected[:, :6])


@pytest.mark.large
def test_offsets_past_32_bits(device):
    values = torch.empty(2**22 + 2, 1024, dtype=torch.uint8, device=device)  # Only one page is ever touched.
    values[-1] = torch.arange(1024, device=device) % 251
    assert torch.equal(pointops.gather(values, torch.tensor([len(values) - 1], device=device))[0], values[-1])
