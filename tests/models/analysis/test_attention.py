import pytest
import torch
from pointops.models.analysis import (
    AttentionMaps,
    attention_distance,
    attention_maps,
    faithfulness,
    receptive_field,
    spread_to_points,
)
from scipy.spatial.distance import cdist

from tests.models.support import make, scramble

LINE = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [3, 0, 0]]])  # distances 1, 2 and 3


@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        (torch.eye(3), 0),
        (torch.ones(3, 3) / 3, 12 / 9),
        (torch.eye(3)[[2, 2, 2]], (3 + 2 + 0) / 3),
        (torch.tensor([0.7, 0.1, 0.1, 0.1]).expand(4, 4), 12 / 9),  # the CLS token is left out
        (torch.eye(4)[[0, 0, 0, 0]], 0),  # and nothing else is attended to
    ],
)
def test_distance_of_known_attention(weights, expected):
    assert AttentionMaps(LINE, weights[None, None, None]).distance().item() == pytest.approx(expected)


def test_patches_get_the_cls_row_or_else_what_all_patches_give_them():
    heads = torch.stack([torch.eye(4)[[1, 0, 0, 0]], torch.eye(4)])
    assert AttentionMaps(LINE, heads[None, None]).per_patch().tolist() == [[[0.5, 0, 0]]]
    received = AttentionMaps(LINE, torch.eye(3)[[2, 2, 0]][None, None, None]).per_patch()
    assert received.flatten().tolist() == pytest.approx([1 / 3, 0, 2 / 3])


def test_points_take_the_value_of_the_nearest_centre():
    points = torch.tensor([[[2.1, 0, 0], [0.4, 9, 0], [1.9, 0, 0]]])
    assert spread_to_points(torch.tensor([[[5.0, 6, 7]]]), LINE, points).tolist() == [[[7, 5, 6]]]


@pytest.mark.parametrize("task", ["mae", "moco"])
def test_a_head_without_queries_reaches_the_mean_distance_between_centres(task):
    encoder = scramble(make(task).encoder)
    encoder.backbone.transformer.blocks[1].attn.qkv.weight.data[:8] = 0
    raw = torch.randn(7, 64, 3)
    centers = encoder.backbone.patchify(encoder.preprocess(raw, random=False))[0]
    expected = sum(cdist(each, each).mean() for each in centers) / 7
    distance, even = attention_distance(encoder, raw.split(5))
    assert ((distance - expected).abs() < 1e-5).tolist() == [[False, False], [True, False]]
    assert even.item() == pytest.approx(expected)


@pytest.mark.parametrize("cls", [False, True])
def test_receptive_field_is_the_norm_of_the_jacobian(cls):
    encoder = scramble(make("moco" if cls else "mae", model={"width": 40}).encoder).eval()
    backbone, points = encoder.backbone, torch.randn(64, 3)

    def token(features, positions):
        if cls:
            features = torch.cat([backbone.cls_token[None], features])
            positions = torch.cat([backbone.cls_position[None], positions])
        return backbone.transformer(features[None], positions[None])[0, 3 + cls]

    centers, offsets = backbone.patchify(points[None])
    inputs = backbone.embedding(offsets)[0], backbone.transformer.position(centers)[0]
    expected = torch.cat(torch.autograd.functional.jacobian(token, inputs)).square().sum((0, 2)).sqrt()
    torch.testing.assert_close(receptive_field(encoder, points, 3), expected, rtol=1e-4, atol=0)
    torch.testing.assert_close(
        receptive_field(encoder, points, 3, directions=20), expected, rtol=0.25, atol=0
    )
    assert all(parameter.grad is None for parameter in encoder.parameters())
    with pytest.raises(ValueError, match="between 0 and 7, got 8"):
        receptive_field(encoder, points, 8)


def test_a_classifier_that_reads_only_the_patch_it_attends_to_is_faithful():
    """One far patch is marked by its position alone; the CLS token looks for that mark and reports it."""
    model = make("classifier", model={"depth": 1, "heads": 1}, preprocess={"normalize": "none"}).eval()
    transformer = model.encoder.backbone.transformer
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            parameter.fill_("norm" in name and name.endswith("weight"))
        mark, attention = torch.eye(16)[0] - torch.eye(16)[1], transformer.blocks[0].attn
        transformer.position[0].weight[0, 0], transformer.position[0].bias[0] = 1, -50
        transformer.position[2].weight[:, 0] = mark
        transformer.blocks[0].norm1.bias[2] = 1
        attention.qkv.weight[0, 2], attention.qkv.weight[16, 0], attention.qkv.weight[32, 0] = 20, 1, 1
        attention.proj.weight[:, 0] = mark
        model.head = torch.nn.Linear(16, 2)
        model.head.weight.copy_(torch.stack([0 * mark, mark]))
        model.head.bias.copy_(torch.tensor([1, 0]))
    raw = torch.randn(200, 64, 3)
    raw[:, 5, 0] = 100
    assert attention_maps(model.encoder, raw).per_patch()[:, 0, 1].min() > 0.99

    batches = zip(raw.split(64), torch.ones(200).long().split(64), strict=True)
    curves = faithfulness(model, batches, shares=(0, 0.125, 0.5))
    assert curves["most attended"].tolist() == [1, 0, 0]
    assert curves["least attended"].tolist() == [1, 1, 1]
    assert curves["random"].tolist() == pytest.approx([1, 0.875, 0.5], abs=0.1)
