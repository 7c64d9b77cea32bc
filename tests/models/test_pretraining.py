import copy
import math

import pytest
import torch
from pointops.data import Batch
from pointops.models import Tokens
from pointops.models.methods.masking import MaskConfig, mask_patches
from torch.testing import assert_close

from tests.models.support import make, scramble


@pytest.mark.parametrize("kind", ["random", "block"])
@pytest.mark.parametrize(("ratio", "hidden"), [(0, 0), (0.29, 29), (0.6, 60), (0.999, 99)])
def test_masking_reorders_whole_patches(kind, ratio, hidden):
    centers = torch.randn(3, 100, 3)
    masked = mask_patches(centers, 2 * centers[:, :, None], MaskConfig(ratio, kind))
    assert masked.visible == 100 - hidden
    assert torch.equal(masked.offsets[:, :, 0], 2 * masked.centers)
    assert torch.equal(masked.centers[..., 0].sort().values, centers[..., 0].sort().values)


@pytest.mark.parametrize("kind", ["random", "block"])
def test_only_a_block_mask_is_contiguous(kind):
    torch.manual_seed(0)
    line = torch.arange(20.0)[None, :, None].expand(50, -1, 3)
    hidden = mask_patches(line, line[:, :, None], MaskConfig(0.25, kind)).centers[:, 15:, 0]
    assert (hidden.amax(1) - hidden.amin(1) == 4).all() == (kind == "block")
    assert len(hidden.amin(1).unique()) > 5


@pytest.mark.parametrize(("task", "ratio"), [("mae", 0.1), ("hybrid", 0), ("mae", 1), ("moco", 1)])
def test_a_mask_that_leaves_nothing_to_see_or_to_predict_is_refused(task, ratio):
    with pytest.raises(ValueError, match=r"mask\.ratio"):
        make(task, mask={"ratio": ratio})


def test_the_contrastive_loss_is_info_nce():
    model = make("moco", mask={"ratio": 0}, moco={"queue": 6, "temperature": 0.2}).eval()
    scramble(model.key_encoder)
    views, backbone = [Batch(torch.randn(3, 64, 3)), Batch(torch.randn(3, 64, 3))], model.encoder.backbone
    outputs = model.loss(views)
    queries = model.projector(backbone(views[0].points, cls=True)).detach()
    expected = 0
    for query, key in zip(queries, outputs["keys"], strict=True):
        positive, *negatives = (math.exp(query @ other / 0.2) for other in (key, *model.queue))
        expected -= math.log(positive / (positive + sum(negatives))) / 3
    assert outputs["loss"].item() == pytest.approx(expected, rel=1e-4)
    assert_close(outputs["keys"].norm(dim=1), torch.ones(3))

    outputs["loss"].backward()
    assert backbone.cls_token.grad.abs().sum() > 0
    assert all(parameter.grad is None for parameter in model.key_encoder.parameters())


def test_in_training_a_key_does_not_depend_on_the_rest_of_its_batch():
    model, batch = make("moco").train(), torch.randn(4, 64, 3)
    other = torch.cat([batch[:1], 5 * torch.randn(3, 64, 3)])
    assert_close(
        model.loss([Batch(batch), Batch(batch)])["keys"][0],
        model.loss([Batch(other), Batch(other)])["keys"][0],
    )


def test_after_a_step_the_key_encoder_follows_and_the_oldest_keys_leave():
    model = make("moco", moco={"queue": 5, "momentum": 0.75})
    scramble(model.encoder), scramble(model.projector)
    before, keys = copy.deepcopy(model.state_dict()), torch.randn(2, 128)
    model.after_step({"keys": keys})
    assert torch.equal(model.queue, torch.cat([keys, before["queue"][:3]]))
    for name, tensor in model.key_encoder.state_dict().items():
        student = before[f"encoder.{name}" if name.startswith("backbone") else name]
        if tensor.is_floating_point():
            assert_close(tensor, 0.75 * before[f"key_encoder.{name}"] + 0.25 * student)


def test_spread_is_zero_for_a_collapsed_encoder_and_one_for_scattered_queries():
    model, points = make("moco"), torch.randn(64, 64, 3)
    model.projector.layers = torch.nn.Linear(16, 128, bias=False)
    assert model.contrast(Tokens(None, None, torch.randn(64, 16)), points)["spread"] == pytest.approx(
        1, abs=0.03
    )
    assert model.contrast(Tokens(None, None, torch.ones(64, 16)), points)["spread"] < 1e-5


def test_the_hybrid_adds_a_hundredth_of_the_contrastive_loss_and_trains_every_part():
    model = make("hybrid")
    outputs = model.loss([Batch(torch.randn(3, 64, 3)), Batch(torch.randn(3, 64, 3))])
    assert_close(outputs["loss"], outputs["reconstruction"] + 0.01 * outputs["contrastive"])
    outputs["loss"].backward()
    assert all(parameter.grad.any() for parameter in model.parameters() if parameter.requires_grad)
