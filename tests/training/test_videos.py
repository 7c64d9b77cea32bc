"""The commands on videos."""

import shutil

import numpy as np
import pytest
import torch
from pointops.models import load
from pointops.models.description import read_description
from pointops.training import embed, evaluate, finetune, predict, pretrain
from torch.testing import assert_close

from tests.training.recipes import train
from tests.training.support import MICRO, MICRO_VIDEO, changed, weights

BRIEF = {"epochs": 1, "precision": "fp32", "accelerator": "cpu", "preprocess": {"num_points": 64}}


@pytest.fixture(scope="module")
def motions(shapes):
    return shapes.with_name("motions")


@pytest.fixture(scope="module")
def pointcmp(shapes, tmp_path_factory):
    return train("pointcmp", shapes, tmp_path_factory.mktemp("runs") / "pointcmp", None)


@pytest.fixture(scope="module")
def tuned(motions, pointcmp):
    return finetune(motions, pointcmp.with_name("tuned"), encoder=pointcmp, **BRIEF)


def rescaled(motions, folder, factor):
    shutil.copytree(motions, folder)
    for file in folder.rglob("*.npy"):
        np.save(file, np.load(file) * factor)
    return folder


def test_a_video_is_scored_by_the_mean_probability_of_its_clips(motions, tuned):
    files, model = sorted(motions.glob("test/*/*.npy")), load(tuned)
    with torch.no_grad():
        clips = [torch.from_numpy(np.load(file)).unflatten(0, (2, 8)) for file in files]
        means = torch.stack([model(pair).softmax(1).mean(0) for pair in clips])
        features = torch.stack([model.encoder(pair).mean(0) for pair in clips])
    labels = [model.classes[i] for i in means.argmax(1)]

    predictions = predict(tuned, files)
    assert [(each["path"], each["label"]) for each in predictions] == list(
        zip(map(str, files), labels, strict=True)
    )
    assert [each["probability"] for each in predictions] == pytest.approx(means.amax(1).tolist(), abs=0.01)
    scores = evaluate(tuned, motions)
    assert scores["count"] == 12
    assert scores["accuracy"] == np.mean(
        [label == file.parent.name for label, file in zip(labels, files, strict=True)]
    )
    embedded = embed(tuned, motions, split="test")
    order = np.argsort(embedded["names"])
    assert_close(torch.from_numpy(embedded["features"][order]), features, rtol=0.05, atol=0.02)


def test_a_video_shorter_than_a_clip_and_a_folder_of_frames_are_predicted(motions, tuned, tmp_path):
    video = np.load(next(motions.glob("test/*/*.npy")))
    np.save(tmp_path / "short.npy", video[:3])
    (tmp_path / "frames").mkdir()
    for number, frame in enumerate(video[:3], 9):
        np.save(tmp_path / "frames" / f"{number}.npy", frame)
    first, second = predict(tuned, [tmp_path / "short.npy", tmp_path / "frames"])
    assert (first["label"], first["probability"]) == (
        second["label"],
        pytest.approx(second["probability"], abs=0.01),
    )


@pytest.mark.parametrize("probe", [{"linear": True}, {"knn": 3}])
def test_a_probe_changes_no_weight_of_the_backbone(motions, pointcmp, tmp_path, probe):
    run = finetune(motions, tmp_path / "run", encoder=pointcmp, **probe, **BRIEF)
    assert all(
        ".norm.running_" in name or "tracked" in name for name in changed(weights(pointcmp), weights(run))
    )
    assert evaluate(run, motions, split="train")["accuracy"] > 1 / 6


def test_a_video_model_gives_the_same_answers_in_any_unit(motions, tuned, tmp_path):
    larger = rescaled(motions, tmp_path / "larger", 1000)
    first, second = (embed(tuned, data)["features"] for data in (motions, larger))
    np.testing.assert_allclose(first, second, rtol=1e-3, atol=1e-3)
    assert evaluate(tuned, larger, split="train")["overlap"]["trained"] == 24


def test_a_run_that_keeps_size_refuses_another_unit_and_takes_its_factor(motions, tmp_path):
    options = MICRO_VIDEO | {"preprocess.normalize": "dataset"}
    run, larger = (
        finetune(motions, tmp_path / "run", video=True, **options),
        rescaled(motions, tmp_path / "mm", 1024),
    )
    for command in (evaluate, predict, embed):
        with pytest.raises(ValueError, match=r"unit of length.*--data_options\.scale"):
            command(run, larger)
    with pytest.raises(ValueError, match="unit of length"):
        evaluate(run, larger, data_options={"scale": 1024})
    with pytest.raises(ValueError, match="unit of length"):
        load(run)(np.load(next(larger.rglob("*.npy")))[None])
    assert evaluate(run, larger, data_options={"scale": 1 / 1024}) == evaluate(run, motions)
    with pytest.raises(ValueError, match=r"preprocess\.scale is 300"):
        finetune(motions, tmp_path / "paper", preset="pointcmp-msr")


def test_an_encoder_that_keeps_size_gets_a_new_scale_on_other_videos(motions, tmp_path, rng):
    first = finetune(
        motions, tmp_path / "first", video=True, **MICRO_VIDEO | {"preprocess.normalize": "dataset"}
    )
    others = [(1000 * rng.normal(size=(8, 64, 3)), number % 2) for number in range(4)]
    runs = [
        finetune(data, tmp_path / name, encoder=first, **BRIEF)
        for name, data in (("a", motions), ("b", others))
    ]
    own, same, other = (read_description(run).options["preprocess"]["scale"] for run in (first, *runs))
    assert same == own and 3000 < other < 4500


def test_a_fraction_of_the_labels_counts_videos_not_clips(motions, pointcmp, tmp_path):
    run = finetune(
        motions, tmp_path / "run", encoder=pointcmp, label_fraction=0.5, head={"kind": "mlp"}, **BRIEF
    )
    assert read_description(run).samples == 12 * 2
    assert evaluate(run, motions, split="train")["overlap"]["trained"] == 12


def test_a_radius_that_finds_nothing_shows_at_the_start(motions, tmp_path, capsys):
    options = MICRO_VIDEO | {"pstnet": MICRO_VIDEO["pstnet"] | {"radius": 1e-4}, "epochs": 1}
    finetune(motions, tmp_path / "run", video=True, **options)
    said = capsys.readouterr().err
    assert "by layer: 1.0 " in said and "nearly empty" in said


def test_messages_speak_of_clips_and_videos(motions, pointcmp, tmp_path, capsys):
    run = finetune(motions, tmp_path / "run", encoder=pointcmp, validation=0.25, control=True, **BRIEF)
    evaluate(run, motions, split="train")
    said = capsys.readouterr().err.replace(str(tmp_path), "")
    assert "cloud" not in said
    for words in ("clips/s", "of the 6 validation videos", "on 6 validation videos", "of these 24 videos"):
        assert words in said


def test_clouds_and_videos_do_not_mix(motions, encoder, tmp_path):
    with pytest.raises(ValueError, match="it takes clouds, not videos"):
        finetune(motions, tmp_path / "run", encoder=encoder, video=True)
    with pytest.raises(ValueError, match="choose from: pointcmp"):
        pretrain(motions, tmp_path / "run", method="mae", video=True, **MICRO)
    assert not (tmp_path / "run").exists()
