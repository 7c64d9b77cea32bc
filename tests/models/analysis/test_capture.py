import pytest
import torch
from pointops.models.analysis import capture, observing
from pointops.models.backbones.blocks import Attention
from torch import nn


def test_outputs_are_kept_by_name_before_a_later_layer_changes_them_in_place():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Sequential(nn.Linear(3, 5), nn.ReLU(inplace=True))), torch.randn(4, 3)
    with capture(model, "0.*") as seen:
        model(x).sum().backward()
    assert list(seen) == ["0.0", "0.1"]
    assert torch.equal(seen["0.0"], model[0][0](x)) and seen["0.0"].min() < 0
    assert not seen["0.0"].requires_grad and model[0][0].weight.grad.any()


def test_any_element_of_a_tuple_can_be_named():
    model, x = nn.ModuleDict({"rnn": nn.GRU(3, 2)}), torch.ones(5, 4, 3)
    with capture(model, "rnn", "rnn:1") as seen:
        outputs, state = model["rnn"](x)
    assert torch.equal(seen["rnn"], outputs) and torch.equal(seen["rnn:1"], state)


def test_attention_weights_are_those_of_torchs_own_layer():
    torch.manual_seed(0)
    ours, theirs = Attention(12, 3), nn.MultiheadAttention(12, 3, batch_first=True)
    theirs.in_proj_weight, theirs.out_proj, x = ours.qkv.weight, ours.proj, 3 * torch.randn(2, 7, 12)
    with capture(ours, "weights") as seen:
        output = ours(x)
    torch.testing.assert_close((output, seen["weights"]), theirs(x, x, x, average_attn_weights=False))


def test_nothing_is_left_behind_even_after_an_error():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout().eval())
    state = torch.get_rng_state()
    with pytest.raises(ValueError, match="no layer named 'missing'"), observing(model):
        model(torch.randn(4, 3))
        with capture(model, "*", "missing"):
            pass
    assert [module.training for module in model.modules()] == [True, True, False]
    assert not any(module._forward_hooks for module in model.modules())
    assert model[0].num_batches_tracked == 0 and torch.equal(state, torch.get_rng_state())
