import copy
import weakref

import pytest
import torch
from pointops.models.analysis import cka, cka_to_pretrained, layer_cka, minibatch_cka
from torch import nn

from tests.models.support import make, scramble
from tests.training.support import changed


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def between(x, y, size=16):
    pairs = (({"x": a}, {"y": b}) for a, b in zip(x.split(size), y.split(size), strict=True))
    return minibatch_cka(pairs).values.item()


def test_rotation_scaling_and_shift_change_nothing_but_a_stretch_does():
    x, rotation = torch.randn(64, 10).double(), torch.linalg.qr(torch.randn(10, 10).double()).Q
    assert between(x, 1e-7 * (x @ rotation + 1e4)) == pytest.approx(1)
    assert between(x, x * torch.logspace(0, 3, 10)) < 0.7


@pytest.mark.parametrize("size", [4, 12, 36])
def test_agrees_with_ckatorch(size):
    ckatorch = pytest.importorskip("ckatorch")
    x = torch.randn(36, 5, 4)
    y = (x @ torch.randn(4, 7)).tanh() + torch.randn(36, 5, 7)
    expected = ckatorch.cka_batch(x.view(-1, size, 20), y.view(-1, size, 35))
    assert between(x, y, size) == pytest.approx(expected.item())


def test_small_batches_of_unrelated_wide_features_give_zero():
    """The biased estimator gives nearly 1 here."""
    assert abs(between(torch.randn(1600, 200), torch.randn(1600, 200), 8)) < 0.05


@pytest.mark.parametrize(
    "degenerate", [torch.zeros(7, 3), torch.full((7, 3), 0.1).double(), torch.eye(7) / 3]
)
def test_a_layer_that_arranges_nothing_has_zero(degenerate):
    assert between(degenerate, torch.randn(7, 3)) == between(degenerate, degenerate) == 0


def test_tiny_batches_are_skipped_and_bad_activations_named():
    x, y = torch.randn(2, 19, 4)
    assert between(x, y) == between(x[:16], y[:16])
    with pytest.raises(ValueError, match="at least 4 samples"):
        between(x, y, 3)
    with pytest.raises(ValueError, match="'y' are not finite"):
        between(x, y / 0)
    with pytest.raises(ValueError, match="not one row for each of 19 samples"):
        minibatch_cka([({"x": x}, {"y": y.T})])


def test_any_two_modules_are_compared_without_keeping_the_batches():
    first, second = nn.Sequential(nn.Dropout(), nn.Linear(6, 2)), nn.Sequential(nn.Unflatten(1, (2, 3)))
    x, alive = torch.randn(64, 6), []

    def batches():
        for part in x.split(16):
            assert sum(batch() is not None for batch in alive) <= 1
            batch = part.clone()
            alive.append(weakref.ref(batch))
            yield batch

    values, rows, columns = cka(first, second, batches())
    assert (rows, columns) == (["0", "1"], ["0"])
    assert values[:, 0].tolist() == pytest.approx([1, between(first[1](x).detach(), x)])


def test_encoders_that_sample_differently_still_get_the_same_patches():
    first = make("mae").encoder
    second = make("mae", preprocess={"sampling": "first", "num_points": 32}).encoder
    values, rows, _ = layer_cka(first, second, torch.randn(2, 8, 200, 3))
    assert rows == ["position", "embedding", "block 1", "block 2"]
    assert values.diagonal().tolist() == pytest.approx([1] * 4)


def test_drift_from_the_pretrained_encoder_shows_in_the_changed_block_and_disturbs_no_training():
    pretrained, raw = make("mae").encoder.eval(), torch.randn(12, 100, 3)
    tuned = copy.deepcopy(pretrained).train()
    with torch.no_grad():
        scramble(tuned.backbone.transformer.blocks[1]).fc2.weight.mul_(20)
    weights, state = copy.deepcopy(tuned.state_dict()), torch.get_rng_state()
    drift = cka_to_pretrained(tuned, pretrained, raw)
    assert [drift[f"cka_{name}"] for name in ("position", "embedding", "block_1")] == pytest.approx([1] * 3)
    assert drift["cka_block_2"] < 0.95 and drift["cka"] == pytest.approx((3 + drift["cka_block_2"]) / 4)
    assert all(module.training for module in tuned.modules()) and not pretrained.training
    assert not changed(weights, tuned.state_dict()) and torch.equal(state, torch.get_rng_state())


def test_a_truncated_backbone_is_compared_on_the_blocks_that_it_has():
    drift = cka_to_pretrained(
        make("classifier", model={"depth": 1}).encoder, make("mae").encoder, torch.randn(4, 64, 3)
    )
    assert set(drift) == {"cka", "cka_position", "cka_embedding", "cka_block_1"}
