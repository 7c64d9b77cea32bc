"""Data in memory, loaded modules, and models that the caller trains."""

import h5py
import numpy as np
import pytest
import torch
from pointops.data import DataConfig, open_clouds
from pointops.models import Classifier, load, load_task, save
from pointops.report import explain
from pointops.training import embed, evaluate, finetune, predict, pretrain, resume
from scipy.spatial.distance import cdist
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from tests.data.support import save as save_array
from tests.training.recipes import train
from tests.training.support import MICRO, MICRO_VIDEO, changed, weights


@pytest.fixture(scope="module")
def arrays(shapes):
    with h5py.File(shapes / "shapes_train.h5") as file:
        return file["data"][:], file["label"][:], (shapes / "shape_names.txt").read_text().split()


@pytest.mark.parametrize(
    "form", [np.asarray, list, torch.from_numpy, lambda x: TensorDataset(torch.from_numpy(x))]
)
def test_pretraining_on_a_collection_is_pretraining_on_its_file(arrays, encoder, tmp_path, form):
    assert not changed(weights(pretrain(form(arrays[0]), tmp_path / "run", **MICRO)), weights(encoder))


@pytest.mark.parametrize("form", ["names", "dataset", "opened"])
def test_every_command_takes_pairs(arrays, shapes, encoder, classifier, tmp_path, form):
    points, labels, names = arrays
    data = [(cloud, names[label]) for cloud, label in zip(points, labels, strict=True)]
    if form == "dataset":
        data = TensorDataset(torch.from_numpy(points), torch.from_numpy(labels))
        data.classes = names
    elif form == "opened":
        data = open_clouds(shapes, "train")
    run = finetune(data, tmp_path / "run", encoder=load(encoder), validation=0, time_limit=0, **MICRO)
    with pytest.raises(ValueError, match="data in memory"):
        resume(run)
    assert not changed(weights(resume(run, data=data, time_limit=None)), weights(classifier))
    assert evaluate(run, data) == evaluate(classifier, shapes, split="train")
    assert [row["label"] for row in predict(run, data)] == [names[i] for i in load(run)(points).argmax(1)]
    assert_close(torch.from_numpy(embed(run, data)["features"]), load(run).encoder(points))
    assert form != "names" or "Confusion" in explain(run, data, tmp_path / "page.html", limit=8).read_text()


def test_videos_in_memory(shapes, tmp_path):
    files = sorted(shapes.with_name("motions").glob("train/*/*.npy"))
    pairs = [(np.load(file), file.parent.name) for file in files]
    run = finetune(pairs, tmp_path / "run", video=True, unfreeze_epoch=1, validation=0, **MICRO_VIDEO)
    assert not changed(weights(run), weights(train("video", shapes, tmp_path / "files", None)))
    assert predict(run, [list(pairs[0][0])])[0]["label"] == predict(run, files[0])[0]["label"]


BAD = {
    "data is empty": [],
    r"data\[1\]: it has no finite point": [np.ones((5, 3)), np.full((5, 3), np.nan)],
    r"data\[0\]: expected numbers of shape \(points, 3\)": np.ones((5, 3)),
    r"list\(zip\(clouds, labels\)\)": (np.ones((4, 5, 3)), np.arange(4)),
    "for each of 5 points": [(np.ones((5, 3)), np.arange(4))],
    "whole numbers": [(np.ones((5, 3)), 0.5)],
    "sized, indexable": iter([np.ones((5, 3))]),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_collections_are_refused_with_their_cause(tmp_path, message):
    with pytest.raises((ValueError, TypeError), match=message):
        finetune(BAD[message], tmp_path / "run", **MICRO)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("workers", [0, 1])
def test_ragged_clouds_feed_a_data_loader(tmp_path, rng, encoder, workers):
    clouds = [rng.normal(size=(size, 4)).astype(np.float32) for size in (70, 90, 80)]
    for number, cloud in enumerate(clouds):
        save_array(tmp_path / "ab"[number // 2] / f"{number}.npy", cloud)
    ((points, labels),) = DataLoader(open_clouds(tmp_path), batch_size=3, num_workers=workers)
    assert labels.tolist() == [0, 0, 1]
    assert_close(load(encoder)(points), load(encoder)([cloud[:, :3] for cloud in clouds]))
    assert np.array_equal(open_clouds(tmp_path, config=DataConfig(channels=["column4"]))[-1][0], clouds[2])


def test_tokens_and_point_features_lie_in_the_inputs_own_coordinates(encoder, rng):
    model, cloud = load(encoder), rng.normal(size=(300, 3)) * 20 + [6e5, 5e6, 100]
    cloud[7] = np.nan
    positions, features, cls = model.tokens(cloud[None])
    assert cls is None and cdist(positions[0], np.delete(cloud, 7, 0)).min(1).max() < 1e-4
    assert_close(torch.cat([features.amax(1), features.mean(1)], 1), model(cloud[None]))

    rows, distances = model.point_features(cloud[None])[0], cdist(cloud, positions[0])
    nearest = distances[0].argsort()[:3]
    shares = torch.tensor(1 / distances[0, nearest].clip(1e-9)).float()
    assert rows.shape == (300, 16) and not rows[7].any()
    assert_close(rows[0], shares @ features[0, nearest] / shares.sum(), atol=1e-3, rtol=0)
    rows.sum().backward()
    assert model.backbone.embedding.lift.weight.grad.any()


def test_a_video_encoder_gives_tokens_and_point_features_for_one_clip(shapes, tmp_path):
    model, clips = load(train("pointcmp", shapes, tmp_path / "run", None)), torch.randn(2, 8, 64, 3) + 50
    positions, features, _ = model.tokens(clips)
    assert torch.cdist(positions[0, 1].double(), clips[0, 4].double()).amin(1).max() < 1e-3
    anchor = (clips[0, 4] - positions[0, 1, 0]).norm(dim=1).argmin()
    assert_close(model.point_features(clips)[0, 4, anchor], features[0, 1, 0], atol=1e-3, rtol=1e-2)
    with pytest.raises(ValueError, match="clips of 8 frames"):
        model.tokens(clips[:, :5])


@pytest.mark.parametrize("part", ["encoder", "classifier", "own head", "method"])
def test_what_the_caller_trained_is_saved_as_a_run(shapes, encoder, classifier, tmp_path, arrays, part):
    model = {
        "encoder": lambda: load(classifier).encoder,
        "classifier": lambda: load(classifier),
        "own head": lambda: Classifier(load(encoder), nn.Linear(32, 8), arrays[2]),
        "method": lambda: load_task(encoder),
    }[part]()
    call = model.encoder if part == "method" else model
    optimizer, points = torch.optim.SGD(model.parameters(), 0.1), arrays[0][:8]
    call.train()(points).square().mean().backward()
    optimizer.step()
    run = save(model, tmp_path / "run")
    assert_close(load(run)(points), call.eval()(points))
    probe = finetune(shapes, tmp_path / "probe", encoder=run, knn=1, label_fraction=0.5)
    assert sum(evaluate(probe, shapes, split="train")["overlap"].values()) == 48
    with pytest.raises(FileExistsError):
        save(model, run)


def test_a_model_that_a_run_could_not_give_back_is_refused(classifier, tmp_path):
    with pytest.raises(TypeError, match="pass the encoder inside it"):
        save(nn.Sequential(load(classifier).encoder), tmp_path / "run")
    model = load(classifier)
    model.head[2] = nn.Tanh()
    with pytest.raises(ValueError, match=r"differs .* at head\.2"):
        save(model, tmp_path / "run")
    assert not any(tmp_path.iterdir())
