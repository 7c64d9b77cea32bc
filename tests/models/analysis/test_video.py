import copy

import pytest
import torch
from pointops.models import ClipConfig, PointCMP, PointCMPConfig, PreprocessConfig, PSTNetConfig
from pointops.models.analysis import cka_to_pretrained, dominant_points, layer_features, pair_similarities
from scipy.spatial.distance import cdist

from tests.models.support import video_encoder
from tests.training.support import MICRO_VIDEO, POINTCMP


def make(**options):
    torch.manual_seed(0)
    encoder = video_encoder(PSTNetConfig(**MICRO_VIDEO["pstnet"]), PreprocessConfig(64), ClipConfig(8))
    return PointCMP(encoder, PointCMPConfig(**POINTCMP, **options)).eval()


def test_each_point_shows_the_nearest_token_of_its_own_segment():
    model, points = make(), 0.3 * torch.randn(3, 8, 64, 3)
    result, tokens = dominant_points(model, points), model.analyze(points)
    for clip in range(3):
        for frame in range(8):
            token = clip, frame // 4, cdist(points[clip, frame], tokens.positions[clip, frame // 4]).argmin(1)
            for name, values in result._asdict().items():
                assert torch.equal(values[clip, frame], getattr(tokens, name)[token])


def test_pairs_are_collected_over_batches_even_for_a_model_without_hard_negatives():
    model, raw = make(hard_negatives=0), torch.randn(5, 8, 70, 3)
    pairs = pair_similarities(model, raw.split(3))
    assert {name: len(values) for name, values in pairs.items()} == {
        "positive": 5,
        "negative": 8,
        "hard negative": 5,
    }
    whole = make().analyze(model.encoder.preprocess(raw))
    torch.testing.assert_close(pairs["positive"], whole.positive)
    torch.testing.assert_close(pairs["hard negative"], whole.hard_negative[:, 0])
    assert model.config.hard_negatives == 0
    with pytest.raises(ValueError, match="at least 2 clips"):
        pair_similarities(model, raw.split(1))


def test_pstnets_layers_end_in_its_features_and_drift_where_they_change():
    pretrained, raw = make().encoder, torch.randn(8, 8, 70, 3)
    torch.testing.assert_close(layer_features(pretrained, raw.split(5))["layer 6"], pretrained(raw))
    tuned = copy.deepcopy(pretrained)
    torch.nn.init.normal_(tuned.backbone.layers[5].offset_map)
    drift = cka_to_pretrained(tuned, pretrained, raw)
    assert [drift[f"cka_layer_{number}"] > 0.999 for number in range(1, 7)] == [True] * 5 + [False]
