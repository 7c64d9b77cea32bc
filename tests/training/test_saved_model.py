"""The model that a run saves is the one that it trained, and it gives one answer by every route."""

import numpy as np
import pytest
import torch
from pointops.data import Batch, DataConfig, open_clouds
from pointops.data.synthetic.shapes import generate_shape
from pointops.models import Classifier, load, load_task
from pointops.models.description import read_description
from pointops.models.placement import strays
from pointops.training import embed, evaluate, finetune, predict
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

from tests.training.recipes import KINDS, train
from tests.training.support import MICRO, MICRO_VIDEO, metrics

STILL = {"augment": {"scale": 1, "shift": 0}}


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_batchnorm_statistics_fit_the_saved_weights(shapes, encoder, tmp_path, kind, stopped):
    """A few steps leave the moving averages near their initial variance of 1, hundreds of times too large."""
    still = {
        "augment": {"scale": 1, "shift": 0, "rotate": "none", "dropout": 0},
        "pstnet.norm_per_frame": False,
    }
    task = load_task(
        train(kind, shapes, tmp_path / "run", encoder, time_limit=0 if stopped else None, **still)
    )
    video = task.encoder.backbone.takes == "videos"
    description = read_description(tmp_path / "run")
    data = open_clouds(description.data, "train", description.group("data_options", DataConfig), video=video)
    inputs, seen = task.encoder.cutting.inputs(data), {}
    for name, module in task.named_modules():
        if isinstance(module, nn.BatchNorm1d) and not name.startswith("key_encoder"):
            module.register_forward_pre_hook(lambda norm, values: seen.setdefault(norm, []).append(values[0]))
    torch.manual_seed(0)
    with torch.no_grad():
        task.loss([task.prepare(inputs.batch(np.arange(len(inputs))))] * 2)
    assert len(seen) >= 2
    for norm, values in seen.items():
        assert 0.5 < torch.cat(values).var(0).sum() / norm.running_var.sum() < 2


def test_a_short_run_scores_what_it_logged(shapes, tmp_path):
    options = {"epochs": 25, "batch_size": 48, "lr": 1e-2, "head": {"dropout": 0, "pooling": "max+mean"}}
    run = finetune(shapes, tmp_path / "run", **MICRO | STILL | options)
    logged = np.mean([row["accuracy"] for row in metrics(run)[-5:]])
    assert logged > 0.6 and evaluate(run, shapes, split="train")["accuracy"] > logged - 0.15


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preprocess.sampling": "first"},
        {"preprocess.sampling": "fps"},
        {"data_options.crop_points": 300, "data_options.crops_per_cloud": 3},
    ],
    ids=str,
)
def test_predict_load_and_export_agree_at_any_size(shapes, tmp_path, rng, options):
    run = finetune(shapes, tmp_path / "run", **MICRO | {"epochs": 1} | options)
    model = load(run)
    exported = torch.export.export(
        model, (torch.randn(3, 500, 3),), dynamic_shapes=({0: Dim("B"), 1: Dim("N")},)
    ).module()
    for size in (20, 700, 70_000):
        cloud = (rng.normal(size=(size, 3)) * [1, 2, 3]).astype(np.float32)
        np.save(tmp_path / f"{size}.npy", cloud)
        logits = model(cloud[None])
        (answer,) = predict(run, tmp_path / f"{size}.npy", probabilities=True)
        assert list(answer["probabilities"]) == model.classes
        assert list(answer["probabilities"].values()) == pytest.approx(
            logits.softmax(1)[0].tolist(), abs=1e-5
        )
        assert_close(
            torch.from_numpy(embed(run, tmp_path / f"{size}.npy")["features"]), model.encoder(cloud[None])
        )
        for count in (1, 5):
            assert_close(exported(torch.from_numpy(cloud).expand(count, -1, -1)), logits.expand(count, -1))


def test_a_video_model_takes_whole_videos_and_agrees_with_predict(shapes, tmp_path, rng):
    options = {"clips": {"frames": 4, "frame_step": 2, "step": 3}, "data_options": {"frame_points": 100}}
    run = finetune(shapes.with_name("motions"), tmp_path / "run", video=True, **MICRO_VIDEO | options)
    model, videos = load(run), [rng.normal(size=(frames, 333, 3)).astype(np.float32) for frames in (14, 5)]
    windows = [[[0, 2, 4, 6], [3, 5, 7, 9], [6, 8, 10, 12]], [[0, 2, 4, 4]]]
    padded = torch.full((2, 14, 333, 3), torch.nan)
    padded[0], padded[1, :5] = map(torch.from_numpy, videos)
    together, answers = model(padded).softmax(1), predict(run, videos, probabilities=True)
    for video, frames, batched, answer in zip(videos, windows, together, answers, strict=True):
        by_hand = model.classify(model.encoder.preprocess(video[frames])).softmax(1).mean(0)
        assert_close(model(video[None]).softmax(1)[0], by_hand)
        assert_close(batched, by_hand)
        assert list(answer["probabilities"].values()) == pytest.approx(by_hand.tolist(), abs=1e-5)

    sizes = {0: Dim("B"), 2: Dim("N", min=2)}
    exported = torch.export.export(model, (torch.randn(3, 14, 150, 3),), dynamic_shapes=(sizes,)).module()
    for _ in range(2):
        assert_close(exported(padded), model(padded))


@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("distance", [5, 1e6])
def test_a_few_far_strays_change_nothing(classifier, rng, count, distance):
    model, cloud = load(classifier), generate_shape("chair", rng)
    radius = np.linalg.norm(cloud - cloud.mean(0), axis=1).max()
    directions = torch.nn.functional.normalize(torch.from_numpy(rng.normal(size=(count, 3)))).numpy()
    spoilt = np.insert(cloud, rng.integers(len(cloud), size=count), distance * radius * directions, 0)
    assert_close(model(spoilt[None]), model(cloud[None]))


def test_strays_do_not_decide_a_clips_size(shapes, tmp_path):
    model = load(train("video", shapes, tmp_path / "run", None))
    clip = torch.from_numpy(np.load(next(shapes.with_name("motions").rglob("*.npy"))))[None, :8, :64]
    spoilt = clip.clone()
    spoilt[0, 3, 5] = 1000
    clean, cleaned = (model.encoder.preprocess(each) for each in (clip, spoilt))
    assert (clean - cleaned).norm(dim=-1).median() < 0.02 and cleaned.norm(dim=-1).max() <= 1.0001


def test_no_real_shape_loses_a_point(data_dir):
    for name in ("modelnet40", "shapenetpart", "meshes"):
        clouds = open_clouds(data_dir / name, "train")
        assert not strays(clouds.batch(np.arange(len(clouds))).points).any()


@pytest.mark.parametrize("scale", [1, 1.2])
def test_votes_draw_new_points_and_change_them_as_training_did(shapes, tmp_path, monkeypatch, scale):
    preprocess = {"num_points": 64, "sampling": "first", "normalize": "none"}
    options = {"preprocess": preprocess, "augment": {"scale": scale, "shift": 0, "dropout": 0.8}, "epochs": 1}
    run, seen, classify = finetune(shapes, tmp_path / "run", **MICRO | options), [], Classifier.classify
    monkeypatch.setattr(
        Classifier, "classify", lambda self, points: seen.append(points[0]) or classify(self, points)
    )
    line = np.stack([np.ones(200), np.linspace(0, 1, 200), np.ones(200)], 1)
    evaluate(run, [(line, "cup")], votes=200)
    votes = torch.stack(seen)
    assert (votes[..., 0].min(), votes[..., 0].max()) == pytest.approx((1 / scale, scale), abs=0.02)
    assert all(len(vote.unique(dim=0)) == 64 for vote in votes)
    assert scale > 1 or len(votes[..., 1].unique()) == 75  # as Point-MAE's 1024 of 1200


def test_a_batch_moves_points_channels_and_labels_together(classifier):
    points = torch.randn(3, 200, 3)
    batch = Batch(points, {"x": points[..., :1]}, point_labels=(1000 * points[..., 0]).long())
    preprocess = type(load(classifier).encoder.preprocess)
    config = load(classifier).encoder.preprocess.config
    prepared, (origin, unit) = preprocess(config, {"x": {"mean": [0], "deviation": [1]}}).prepare(
        batch, "training"
    )
    assert_close((prepared.points * unit + origin)[..., :1], prepared.channels["x"])
    assert torch.equal((1000 * prepared.channels["x"][..., 0]).long(), prepared.point_labels)
