"""The lean network against ExpPoint-MAE's plain layers."""

import pytest
import torch
from pointops.data import Batch
from pointops.models import HeadConfig, PointTransformer, PreprocessConfig, TransformerConfig
from pointops.models.backbones.blocks import Block
from pointops.models.backbones.linear import linear
from pointops.models.backbones.patch_embedding import CACHED_POINTS, PatchEmbedding
from pointops.models.encoder import Encoder
from pointops.models.importers.pointmae import load_weights, read_checkpoint
from pointops.models.methods.mae import MAE, DecoderConfig, reconstruction_loss
from pointops.models.methods.masking import MaskConfig
from pointops.models.preprocess import Preprocess
from pointops.models.tasks.classification import build_head
from torch.testing import assert_close

import pointops
import pointops.reference
from tests.models.support import exppoint_checkpoint, make, plain_mae


@pytest.mark.parametrize("training", [True, False])
def test_loss_gradients_and_statistics_are_those_of_the_plain_layers(tmp_path, training):
    def under_our_names(plain):
        torch.save(exppoint_checkpoint(plain), tmp_path / "plain.pt")
        return read_checkpoint(tmp_path / "plain.pt").weights

    plain = plain_mae().double().train(training)
    ours = make("mae", model={"drop_path": 0}, decoder={"depth": 1}).double().train(training)
    load_weights(ours, under_our_names(plain))
    points = torch.randn(3, 64, 3, dtype=torch.float64)

    masked, predicted = ours.reconstruct(points)
    loss = reconstruction_loss(predicted, masked)
    patches = pointops.reference.patchify(points, 8, 8)
    hidden = (patches.centers[:, :, None] == masked.centers[:, None, masked.visible :]).all(-1).any(-1)
    expected = plain(patches.centers, patches.offsets, hidden, pointops.reference)
    assert_close(loss, expected)
    for name, tensor in under_our_names(plain).items():
        assert_close(ours.state_dict()[name], tensor)

    (loss + expected).backward()
    for parameter in plain.parameters():
        parameter.data = parameter.grad
    gradients = under_our_names(plain)
    for name, parameter in ours.named_parameters():
        if "cls_" not in name:
            assert_close(parameter.grad, gradients[name], msg=name)


@pytest.mark.parametrize(("batch", "tokens"), [(1, 1), (3, 5), (16, 1), (20, 7)])
def test_the_float32_route_is_a_linear_layer(batch, tokens, monkeypatch):
    monkeypatch.setattr("pointops.models.backbones.linear._ONEDNN_IS_FASTER", True)
    x, weight, bias = (torch.randn(shape, requires_grad=True) for shape in ((batch, 9, 6), (4, 6), (4,)))
    ours, expected = linear(x[:, :tokens], weight, bias), x[:, :tokens] @ weight.T + bias
    assert_close(ours, expected)
    upstream = torch.randn_like(expected)
    assert_close(*(torch.autograd.grad(y, (x, weight, bias), upstream) for y in (ours, expected)))


def test_a_patchs_token_does_not_depend_on_the_piece_that_it_is_embedded_in():
    embedding, patches = PatchEmbedding(4, 8).eval(), torch.randn(3, CACHED_POINTS // 16 - 7, 16, 3)
    assert_close(embedding(patches), torch.cat([embedding(cloud[None]) for cloud in patches]))


def test_the_default_size_has_the_parameters_of_the_released_network():
    def count(module):
        return sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)

    encoder = Encoder(PointTransformer(TransformerConfig()), Preprocess(PreprocessConfig()), "cls")
    assert count(encoder) + count(build_head(384, 40, HeadConfig())) == 21_999_912
    assert count(MAE(encoder, MaskConfig(), DecoderConfig())) == 29_005_792


def test_drop_path_drops_whole_samples_and_keeps_the_mean():
    torch.manual_seed(0)
    added = Block(4, 1, 1, drop_path=0.25)._add(torch.zeros(4000, 2, 4), torch.ones(4000, 2, 4)).flatten(1)
    assert (added == added[:, :1]).all()
    assert (added[:, 0] == 0).float().mean() == pytest.approx(0.25, abs=0.03)
    assert added.mean() == pytest.approx(1, abs=0.04)


def test_label_smoothing_leaves_the_stated_share_on_the_true_class():
    model, points, labels = make("classifier").eval(), torch.randn(4, 64, 3), torch.tensor([0, 4, 2, 2])
    target = torch.full((4, 5), 0.2 / 4).scatter(1, labels[:, None], 0.8)
    expected = -(target * model.classify(points).log_softmax(1)).sum(1).mean()
    assert_close(model.loss([Batch(points, labels=labels)])["loss"], expected)


def test_a_frozen_backbone_gets_no_gradients_but_its_cls_token_does():
    model = make("classifier")
    model.encoder.freeze(True)
    model.loss([Batch(torch.randn(4, 64, 3), labels=torch.arange(4))])["loss"].backward()
    learning = {name for name, parameter in model.named_parameters() if parameter.grad is not None}
    assert {name for name in learning if not name.startswith("head.")} == {"encoder.backbone.cls_token"}


@pytest.mark.parametrize("task", ["mae", "hybrid", "classifier"])
def test_a_loss_traces_as_one_graph(task):
    model, views = make(task), [Batch(torch.randn(4, 64, 3), labels=torch.arange(4))] * 2
    losses = []
    for function in (model.loss, torch.compile(model.loss, fullgraph=True, backend="eager")):
        torch.manual_seed(0)
        losses.append(function(views)["loss"])
    assert_close(*losses)
