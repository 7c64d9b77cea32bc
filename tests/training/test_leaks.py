"""No copy of a training sample is scored unnoticed, and every split keeps to its purpose."""

import h5py
import numpy as np
import pytest
from pointops.data import inspect
from pointops.data.synthetic.shapes import generate_shape
from pointops.models import load
from pointops.training import embed, evaluate, finetune, pretrain
from pointops.training.run import Run

from tests.data.support import off, save, stl, write, write_hdf5
from tests.training.support import MICRO, MICRO_VIDEO, metrics

TETRAHEDRON = [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]


def write_split(folder, count, rng):
    for name in ("box", "cup"):
        for number in range(count):
            save(folder / name / f"{number}.npy", generate_shape(name, rng)[:200])


def test_a_val_folder_is_the_validation_split_and_is_scored_without_a_test_split(tmp_path, rng):
    data = tmp_path / "data"
    write_split(data / "train", 5, rng)
    write_split(data / "val", 2, rng)
    encoder = pretrain(data, tmp_path / "encoder", **MICRO)
    run = finetune(data, tmp_path / "run", encoder=encoder, **MICRO)
    assert (len(Run(encoder).samples.seen), len(Run(run).samples.train)) == (10, 10)
    scores = evaluate(run, data)
    assert (scores["count"], scores["overlap"]) == (4, {"trained": 0, "pretrained": 0})
    assert scores["accuracy"] == metrics(run)[-1]["validation_accuracy"]
    write_split(data / "test", 3, rng)
    assert evaluate(run, data)["count"] == 6 and evaluate(run, data, split="validation") == scores
    assert len(Run(finetune(data, tmp_path / "both", train_on_val=True, **MICRO)).samples.train) == 14


@pytest.mark.parametrize(
    "change",
    [lambda x: x.round(2), lambda x: x * 25.4 + 100, lambda x: x[:, ::-1]],
    ids=["rounded", "unit", "order"],
)
def test_a_changed_copy_of_the_training_data_is_recognised(shapes, classifier, tmp_path, change):
    for split, overlap in (("train", 48), ("test", 0)):
        with h5py.File(shapes / f"shapes_{split}.h5") as file:
            write_hdf5(tmp_path / split / "copy.h5", change(file["data"][:]), file["label"][:])
        write(tmp_path / split / "shape_names.txt", (shapes / "shape_names.txt").read_text())
        (tmp_path / split).rename(tmp_path / str(overlap))
        assert evaluate(classifier, tmp_path / str(overlap))["overlap"]["trained"] == overlap


def test_a_mesh_is_recognised_in_another_format_and_with_other_points(tmp_path, rng):
    for number in range(12):
        vertices, folder = rng.normal(size=(4, 3)), tmp_path / "data" / "ab"[number % 2]
        write(folder / f"{number}.off", off(vertices, TETRAHEDRON))
        write(folder / f"{number}.stl", stl(vertices, TETRAHEDRON[::-1]))
    assert inspect(tmp_path / "data")["duplicates"] == 12
    run = finetune(
        tmp_path / "data", tmp_path / "run", validation=0.34, data_options={"mesh_points": 200}, **MICRO
    )
    names = embed(run, tmp_path / "data")["names"]
    held_out = [name[:-4] for name in names[Run(run).samples.validation]]
    assert len(held_out) == 2 * len(set(held_out)) == 8
    other = {"data_options": {"mesh_points": 300}}
    assert evaluate(run, tmp_path / "data", **other)["count"] == 8
    assert evaluate(run, tmp_path / "data", split="all", **other)["overlap"]["trained"] == 16


def test_a_video_is_recognised_with_other_frame_points(shapes, tmp_path):
    motions = shapes.with_name("motions")
    run = finetune(motions, tmp_path / "run", video=True, data_options={"frame_points": 100}, **MICRO_VIDEO)
    for split, overlap in (("train", 24), ("test", 0)):
        scores = evaluate(run, motions, split=split, data_options={"frame_points": 64})
        assert scores["overlap"]["trained"] == overlap


def test_the_crops_of_a_file_count_as_one_sample(shapes, tmp_path):
    crops = {"crop_points": 300, "crops_per_cloud": 4}
    run = finetune(shapes, tmp_path / "run", data_options=crops, **MICRO | {"epochs": 1})
    assert (Run(run).description.samples, evaluate(run, shapes)["count"]) == (4 * 48, 40)


def test_stored_columns_apply_only_where_a_new_file_says_nothing(tmp_path, rng):
    clouds = [generate_shape(name, rng)[:100] for name in ("box", "cup") * 3]
    for number, cloud in enumerate(clouds):
        (tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        np.savetxt(tmp_path / "data" / "ab"[number % 2] / f"{number}.txt", np.c_[rng.random(100), cloud])
    run = finetune(tmp_path / "data", tmp_path / "run", data_options={"xyz_columns": [2, 3, 4]}, **MICRO)
    np.savetxt(tmp_path / "alike.txt", np.c_[rng.random(100), clouds[0]])
    np.savetxt(tmp_path / "named.txt", np.c_[clouds[0], rng.random(100)], header="x y z i", comments="")
    np.savetxt(tmp_path / "plain.txt", clouds[0])
    features = embed(run, [tmp_path / f"{name}.txt" for name in ("alike", "named", "plain")])["features"]
    np.testing.assert_allclose(features, load(run).encoder(clouds[:1] * 3).detach(), atol=1e-4)


def test_data_is_turned_to_the_up_axis_that_the_run_was_trained_with(shapes, tmp_path):
    run = finetune(shapes, tmp_path / "run", data_options={"up": "z"}, augment={"rotate": "up"}, **MICRO)
    assert Run(run).description.options["augment"]["rotate"] == "z"
    with h5py.File(shapes / "shapes_test.h5") as file:
        x, y, z = np.moveaxis(file["data"][:], -1, 0)
    lying = embed(run, np.stack([x, z, -y], -1), data_options={"up": "y"})
    np.testing.assert_allclose(lying["features"], embed(run, shapes, split="test")["features"], atol=1e-5)


def test_different_scans_from_one_fixed_sensor_are_no_copies(tmp_path, rng):
    columns, rows = np.meshgrid(np.linspace(-0.5, 0.5, 320), np.linspace(-0.4, 0.4, 240))
    for number in range(12):
        x, y = rng.uniform(-0.2, 0.2, 2)
        depth = np.where(np.hypot(columns - x, rows - y) < 0.1, rng.uniform(0.5, 0.9), 1.0)
        save(tmp_path / f"{number}.npy", np.stack([columns * depth, rows * depth, depth], -1).reshape(-1, 3))
    assert inspect(tmp_path)["duplicates"] == 0
