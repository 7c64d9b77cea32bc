"""Each equation of the paper against a case worked out by hand or in loops."""

import math

import pytest
import torch
import torch.nn.functional as F
from pointops.data import Batch
from pointops.models import ClipConfig, PointCMP, PointCMPConfig, PreprocessConfig, PSTNetConfig
from pointops.models.methods import hard_samples
from torch.testing import assert_close

from tests.models.support import video_encoder
from tests.models.test_pstnet import SMALL, moving


def make(**options):
    torch.manual_seed(0)
    encoder = video_encoder(PSTNetConfig(**SMALL), PreprocessConfig(64), ClipConfig())
    return PointCMP(encoder, PointCMPConfig(dim=10, depth=1, heads=2, decoder_width=8, **options))


def info_nce(query, keys, positive, temperature):
    scores = [math.exp(F.cosine_similarity(query, key, 0).item() / temperature) for key in keys]
    return -math.log(scores[positive] / sum(scores))


def test_equations_1_to_3():
    tokens = torch.tensor([[3.0, 4, 0], [0, 0, 2], [2, -2, 1]]).view(1, 3, 1, 3)
    correlations = hard_samples.correlation(tokens, torch.tensor([[1.0, 2, 2]]))
    expected = torch.tensor([[3 / 15, 8 / 15, 0], [0, 0, 2 / 3], [2 / 9, -4 / 9, 2 / 9]])
    assert_close(correlations.view(3, 3), expected)
    assert_close(correlations.sum(-1).flatten(), torch.tensor([11 / 15, 2 / 3, 0]))
    scores = torch.tensor([[0.2, 0.5, 0.0], [0.1, 0.0, 0.6], [0.3, 0.4, -0.2]]).view(1, 3, 1, 3)
    assert hard_samples.channel_ranks(scores).tolist() == [[1 + 1 + 1, 2 + 0 + 2, 0 + 2 + 0]]


def test_the_segment_with_most_dominant_tokens_is_masked_and_ties_go_to_the_earliest():
    first = [[0.99, 0, 0, 0, 0], [0.5, 0.5, 0.5, 0, 0], [0.6, 0.6, 0.6, 0.6, 0], [0.1] * 5]
    second = [[0] * 5, [0.5] * 4 + [0], [0.1] * 5, [0.9] * 4 + [0]]
    hidden = make()._choose_hidden(torch.tensor([first, second]))
    assert hidden.tolist() == [[[10, 11, 12, 13, 14]], [[5, 6, 7, 8, 9]]]
    assert make(mask="tokens", mask_ratio=0.05)._choose_hidden(torch.tensor([first])).tolist() == [[[0]]]


def test_the_released_counts():
    assert hard_samples.share_of(0.2, 256) == 52 and hard_samples.share_of(0.2, 1024) == 205
    principal = hard_samples.top_mask(torch.rand(2, 1024), 205)
    erased = hard_samples.erased_channels(principal, 205, 10)
    assert erased.sum(-1).tolist() == [[205] + [194] * 9] * 2
    assert not (erased & ~principal[:, None]).any() and len(erased[0].unique(dim=0)) == 10


@pytest.mark.parametrize("matching", ["none", "chamfer"])
def test_equations_4_to_6(matching):
    model, clips = make(matching=matching, mask_ratio=0.5, local_temperature=0.05), moving(3, 16, 64)
    with torch.no_grad():
        losses, state = model.loss([Batch(clips)]), model._predict(*model._encode(clips))
        tokens, local, position, overall = state.tokens, [], [], []
        for b, segment in state.masked.all(2).nonzero().tolist():
            predicted, true_places = state.predicted[b, segment], state.positions[b, segment]
            if matching != "none":
                distances = (true_places[:, None] - model.decoder(predicted[None])).norm(dim=-1)
                position.append(distances.amin(0).square().mean() + distances.amin(1).square().mean())
                near, which = distances.topk(3, largest=False)
                predicted = (F.normalize(1 / near, p=1)[..., None] * predicted[which]).sum(1)
            for i, query in enumerate(predicted):
                local.append(info_nce(query, tokens.flatten(0, 2), (b * 4 + segment) * 4 + i, 0.05))
        for b in range(3):
            global_token = tokens[b].mean(1).amax(0)
            ranks = sum((token * global_token).argsort().argsort() for token in tokens[b].flatten(0, 1))
            erased = tokens[b].index_fill(-1, ranks.argsort(descending=True, stable=True)[:2], 0)
            keys = [model.projection(each.amax((0, 1))) for each in (*state.predicted, erased)]
            overall.append(info_nce(model.projection(global_token), keys, b, 0.1))

    assert len(local) == 3 * 2 * 4
    expected = {"local": sum(local) / len(local), "global": sum(overall) / 3}
    if position:
        expected["position"] = float(sum(position)) / len(position)
    expected["loss"] = sum(expected.values())
    assert {name: value.item() for name, value in losses.items()} == pytest.approx(expected, rel=1e-4)


def test_the_tokens_are_the_head_applied_to_each_segments_features():
    model, clips = make(), moving(3, 16, 64)
    tokens = model._predict(*model._encode(clips)).tokens.flatten(0, 2)
    expected = model.head(model.encoder.backbone(clips.view(12, 4, 64, 3)).features.flatten(0, 2))
    assert_close(tokens, expected, atol=1e-4, rtol=1e-4)


def test_each_clip_and_segment_must_pick_out_its_other_view():
    first, second = moving(6, 16, 64).chunk(2)
    model, paper = make(view_weight=0.5).eval(), make().eval()
    with torch.no_grad():
        losses, alone = model.loss([Batch(first), Batch(second)]), paper.loss([Batch(first)])
        segments = [
            torch.cat([model.encoder.backbone(part[None]).features[0].mean(1) for part in clip.split(4)])
            for clip in (*first, *second)
        ]
        clips = model.contrast.clip_head(torch.stack([each.amax(0) for each in segments]))
        expected = 0
        for rows in (clips, model.contrast.segment_head(torch.cat(segments))):
            for i, row in enumerate(rows):
                partner = (i + len(rows) // 2) % len(rows)
                others = [other for j, other in enumerate(rows) if j not in (i, partner)]
                expected += info_nce(row, [rows[partner], *others], 0, 0.1) / len(rows)
    assert (model.views, paper.views) == (2, 1)
    assert losses["views"].item() == pytest.approx(expected, rel=1e-4)
    assert losses["loss"].item() == pytest.approx(alone["loss"].item() + 0.5 * expected, rel=1e-4)


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 0), (1, 1)])
def test_pretraining_continues_from_a_run_with_or_without_views(before, after):
    source, model = make(view_weight=before).requires_grad_(False), make(view_weight=after)
    model.start_from(source.apply(randomize))
    assert torch.equal(model.regressor.mask_token, source.regressor.mask_token)
    if before and after:
        assert_close(model.contrast.state_dict(), source.contrast.state_dict())


def test_a_masked_token_tells_the_regressor_only_its_place():
    regressor, tokens, places = make().regressor, torch.randn(2, 4, 3, 10), torch.randn(2, 4, 3, 3)
    hidden = torch.rand(2, 4, 3) < 0.3
    expected = regressor(tokens, places, hidden)
    assert_close(regressor(tokens + hidden[..., None], places, hidden), expected)
    assert not torch.allclose(regressor(tokens, places + hidden[..., None], hidden), expected)


ABLATIONS = [
    {},
    {"global_weight": 0},
    {"local_weight": 0},
    {"mask_by": "random", "hard_negatives": 0},
    {"mask": "tokens", "mask_by": "random", "mask_ratio": 0.9},
    {"mask": "tokens", "mask_ratio": 0.5},
    {"mask_ratio": 0.75},
    {"erase": "random"},
    {"matching": "none", "global_weight": 0},
    {"matching": "weights"},
    {"matching": "none", "view_weight": 1},
    {"matching": "detached", "hard_negatives": 10, "dominant": 0.2, "key_pooling": "global"},
]


@pytest.mark.parametrize("options", ABLATIONS, ids=str)
def test_every_ablation_trains_exactly_the_parameters_that_it_declares(options):
    model = make(**options)
    model.loss([Batch(moving(3, 16, 64)) for _ in range(model.views)])["loss"].backward()
    for name, parameter in model.named_parameters():
        assert (parameter.grad is not None) == parameter.requires_grad, name
        assert parameter.grad is None or parameter.grad.isfinite().all(), name
    learns = options.get("matching", "chamfer") in ("weights", "chamfer") and options.get("local_weight", 1)
    assert any(p.grad is not None and p.grad.any() for p in model.decoder.parameters()) == bool(learns)


def test_without_the_local_loss_the_global_one_trains_the_regressor():
    model = make(local_weight=0)
    model.loss([Batch(moving(3, 16, 64))])["loss"].backward()
    assert all(parameter.grad.any() for parameter in model.regressor.parameters())
    model = make(global_weight=1, local_weight=1)
    model.loss([Batch(moving(3, 16, 64))])["global"].backward()
    assert all(parameter.grad is None for parameter in model.regressor.parameters())


def test_taps_that_pretraining_never_saw_stay_silent_until_fine_tuning():
    model, clips = make(), moving(3, 16, 64)
    model.start_from(source=make().requires_grad_(False).apply(randomize))
    optimizer = torch.optim.Adam(model.parameters(), 1e-2, weight_decay=1e-4)
    for _ in range(3):
        optimizer.zero_grad()
        model.loss([Batch(clips)])["loss"].backward()
        optimizer.step()

    encoder, convs = model.encoder.eval(), model.encoder.backbone.convs
    before = encoder.encode(clips)
    for layer, tap in ((3, 0), (4, 0), (4, 2)):  # the variance that a long pretraining would leave
        convs[layer].norm.running_var.chunk(3)[tap].zero_()
    assert torch.equal(encoder.encode(clips), before)
    optimizer.zero_grad()
    encoder.train().encode(clips).sum().backward()
    assert all(part.any() for part in convs[4].mix.weight.grad.chunk(3, 1))


def randomize(module):
    for parameter in module.parameters(recurse=False):
        parameter.normal_(std=0.5)
