"""A label for every point, from files to labelled files."""

import json

import laspy
import numpy as np
import pytest
import torch
from pointops.cli import main
from pointops.data import read_cloud
from pointops.data.scenes import Columns, SceneConfig, looks_like_a_scene
from pointops.data.synthetic.shapes import generate_shape
from pointops.models import Batch, load
from pointops.models.description import read_description
from pointops.training import embed, evaluate, finetune, predict, pretrain, resume
from scipy.spatial.distance import cdist
from sklearn.metrics import accuracy_score, jaccard_score
from torch.export import Dim
from torch.testing import assert_close

from tests.training.support import MICRO, SCENES, changed, contents, metrics, weights

PARTS = {"cup": [3, 4], "lamp": [10, 20, 30]}
SEGMENT = MICRO | {"segment": {"hidden": 16, "context": 128, "queries": 64}}


@pytest.fixture(scope="module")
def scenes(shapes):
    return shapes.with_name("scenes")


@pytest.fixture(scope="module")
def segmenter(scenes):
    options = SCENES | {"epochs": 8, "lr": 1e-2, "channels": ["color", "intensity"]}
    return finetune(scenes, scenes.with_name("segmenter"), **options)


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """Shapes whose parts are bands of height, with a file of labels beside each."""
    folder, rng = tmp_path_factory.mktemp("objects"), np.random.default_rng(0)
    for number in range(24):
        name = list(PARTS)[number % 2]
        cloud, place = (
            generate_shape(name, rng)[: 150 + number],
            folder / ("train" if number < 16 else "test") / name,
        )
        place.mkdir(parents=True, exist_ok=True)
        bands = (len(PARTS[name]) * cloud[:, 2].argsort().argsort()) // len(cloud)
        np.savetxt(place / f"{number}.xyz", cloud)
        np.savetxt(place / f"{number}.seg", np.array(PARTS[name])[bands], "%d")
    return folder


@pytest.fixture(scope="module")
def part_segmenter(objects, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "parts"
    return finetune(objects, out, point_labels=".seg", **SEGMENT | {"epochs": 30, "lr": 1e-2})


def test_scenes_are_learned_and_scored_as_scikit_learn_scores_the_predictions(scenes, segmenter):
    files, model = sorted(scenes.glob("test/*.ply")), load(segmenter)
    true = np.concatenate([read_cloud(file).channels["label"] for file in files])
    predicted = np.concatenate([answer["labels"] for answer in predict(segmenter, scenes / "test")])
    assert np.array_equal(predicted, torch.cat([model.label([read_cloud(file)])[0] for file in files]))
    true, predicted, scores = true[true != 0], predicted[true != 0], evaluate(segmenter, scenes)
    assert model.classes == [str(code) for code in np.unique(true)] == list(scores["per_class"])
    assert (scores["count"], scores["points"]) == (len(files), len(true))
    assert scores["accuracy"] == accuracy_score(true, predicted) > 0.8
    assert [entry["iou"] for entry in scores["per_class"].values()] == pytest.approx(
        jaccard_score(true, predicted, average=None)
    )
    assert scores["miou"] == pytest.approx(jaccard_score(true, predicted, average="macro"))
    assert "instance_miou" not in scores and evaluate(segmenter, files[0])["interval"] is None
    assert evaluate(segmenter, scenes, votes=2)["accuracy"] > 0.8


def test_a_scenes_labels_depend_on_neither_position_nor_absent_points(scenes, segmenter):
    model, cloud = load(segmenter), read_cloud(min(scenes.glob("test/*.ply")))
    raw = np.column_stack(
        [cloud.points.astype(np.float64), cloud.channels["color"], cloud.channels["intensity"]]
    )
    labels = model.label(raw[None])[0]
    moved = np.insert(raw + np.array([6e5, 5e6, 300, 0, 0, 0, 0]), [0, 99], np.nan, 0)
    other = model.label(moved[None])[0].numpy()
    assert (
        other[[0, 100]].tolist() == [-1, -1] and (np.delete(other, [0, 100]) == labels.numpy()).mean() > 0.999
    )
    assert torch.equal(model.codes[model(raw[None])[0].argmax(1)], labels)
    assert model.encoder.point_features(raw[None]).shape == (1, len(raw), 16)
    with pytest.raises(ValueError, match="unit of length"):
        model.label(raw[None] * [1000, 1000, 1000, 1, 1, 1, 1])


def test_columns_answer_for_each_point_once_and_hold_all_within_their_radius(rng):
    points = torch.from_numpy(np.vstack([rng.normal(0, 10, (3000, 3)), [[1e7, -1e7, 0]]]))
    scene, calls = Batch(points[None], {"row": torch.arange(3001.0)[None, :, None]}), []

    def rows(columns, queries):
        calls.extend(zip(columns.points, queries.points, strict=True))
        return queries.channels["row"]

    assert torch.equal(Columns(SceneConfig(True, 4.0)).map_points(rows, scene), scene.channels["row"])
    assert sum(int(queries[:, 0].isfinite().sum()) for _, queries in calls) == 3001
    corner = points[:, :2].amin(0)
    for column, queries in calls:
        middle = corner + (((queries[0, :2] - corner) / 4).floor() + 0.5) * 4
        inside = points[cdist(points[:, :2], middle[None])[:, 0] <= 4]
        assert torch.equal(column[column[:, 0].isfinite()], inside)


def test_the_data_decides_between_objects_and_scenes(scenes, segmenter, part_segmenter, rng):
    assert [read_description(run).options["scenes"]["cut"] for run in (segmenter, part_segmenter)] == [
        True,
        False,
    ]
    for name in ("airplane", "chair", "table"):
        dense = np.concatenate(
            [
                generate_shape(name, np.random.default_rng(0)) + rng.normal(0, 0.003, (1024, 3))
                for _ in range(30)
            ]
        )
        assert not looks_like_a_scene(dense, (dense[:, 0] > 0).astype(int))
    assert looks_like_a_scene(read_cloud(min(scenes.glob("test/*.ply"))).points, None)


def test_real_scenes_and_objects_are_told_apart(data_dir):
    names = [
        "lidar_hd/train/77050_627755.laz",
        "scans/room_scan1.pcd",
        "scans/kitti_000000.bin",
        "scans/stanford-bunny.obj",
    ]
    assert [looks_like_a_scene(read_cloud(data_dir / name).points, None) for name in names] == [
        True,
        True,
        True,
        False,
    ]


def test_a_las_file_comes_back_with_only_its_classes_changed(scenes, tmp_path, capsys):
    for file in scenes.glob("*/*.ply"):
        cloud, header = read_cloud(file), laspy.LasHeader(point_format=6)
        header.offsets, header.scales = [6e5, 5e6, 0], [0.001] * 3
        las = laspy.LasData(header)
        las.x, las.y, las.z = (cloud.points + header.offsets).T
        las.classification, las.gps_time = cloud.channels["label"], np.arange(len(cloud.points))
        (tmp_path / "data" / file.parent.name).mkdir(parents=True, exist_ok=True)
        las.write(source := tmp_path / "data" / file.parent.name / f"{file.stem}.laz")
    run = finetune(
        tmp_path / "data", tmp_path / "run", **SCENES | {"point_labels": "classification", "epochs": 1}
    )
    before = contents(tmp_path / "data")
    assert main(["predict", str(run), str(tmp_path / "data"), "--out", str(tmp_path / "out")]) == 0
    old, new = laspy.read(source), laspy.read(tmp_path / "out" / source.parent.name / source.name)
    assert np.array_equal(new.classification, predict(run, source)[0]["labels"])
    assert all(
        np.array_equal(old[name], new[name])
        for name in old.point_format.dimension_names
        if name != "classification"
    )
    labelled = np.array(old.classification) != 0
    assert evaluate(run, source)["accuracy"] == np.mean(
        np.array(old.classification == new.classification)[labelled]
    )
    for out in ("out", "data"):
        with pytest.raises(FileExistsError):
            predict(run, tmp_path / "data", out=tmp_path / out)
    assert contents(tmp_path / "data") == before
    capsys.readouterr()
    assert main(["evaluate", str(run), str(tmp_path / "data")]) == 0 and "mIoU" in capsys.readouterr().out


def test_ignored_and_unlabelled_points_take_no_part(tmp_path, rng):
    clouds, labels = rng.normal(size=(8, 100, 3)), rng.choice([5, 9, 255], (8, 100))
    runs = [
        finetune(list(zip(clouds, codes, strict=True)), tmp_path / name, ignore_labels=[255, 77], **SEGMENT)
        for name, codes in {
            "a": labels,
            "b": np.where(labels == 255, 77, labels),
            "c": np.where(labels == 255, -1, labels),
        }.items()
    ]
    assert load(runs[0]).classes == ["5", "9"] and not changed(weights(runs[0]), weights(runs[1])) | changed(
        weights(runs[0]), weights(runs[2])
    )
    scores = evaluate(runs[0], [(clouds[0], np.where(labels[0] == 9, 1000, labels[0]))])
    assert scores["points"] == (labels[0] != 255).sum() and scores["per_class"]["1000"]["iou"] == 0


def test_instance_miou_follows_the_fields_rules(objects, part_segmenter):
    model, shapes = load(part_segmenter), []
    for answer in predict(part_segmenter, objects / "test"):
        true, parts = np.loadtxt(answer["path"].replace(".xyz", ".seg")), PARTS[answer["path"].split("/")[-2]]
        assert set(answer["labels"]) <= set(parts)
        shapes.append(jaccard_score(true, answer["labels"], labels=parts, average="macro", zero_division=1))
    scores = evaluate(part_segmenter, objects)
    assert scores["instance_miou"] == pytest.approx(np.mean(shapes)) and np.mean(shapes) > 0.6
    assert np.array_equal(model.label([np.loadtxt(answer["path"])], ["lamp"])[0], answer["labels"])
    assert json.loads(json.dumps(scores)) == scores


def test_an_object_segmenter_exports_with_any_sizes(part_segmenter):
    model = load(part_segmenter)
    exported = torch.export.export(
        model, (torch.randn(3, 500, 3),), dynamic_shapes=({0: Dim("B"), 1: Dim("N", min=2)},)
    ).module()
    for shape in ((1, 40, 3), (4, 9000, 3)):
        assert_close(exported(raw := torch.randn(shape)), model(raw), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("probe", [{"linear": True}, {"knn": 5}])
def test_probes_and_their_control_on_an_encoder_of_scenes(scenes, tmp_path, monkeypatch, probe):
    monkeypatch.setattr("pointops.models.tasks.segmentation.LinearSegmenter.points", 2000)
    encoder = pretrain(scenes, tmp_path / "encoder", scenes=SCENES["scenes"], **MICRO)
    assert read_description(encoder).options["scenes"]["cut"] and embed(encoder, scenes / "test")[
        "features"
    ].shape == (2, 32)
    run = finetune(
        scenes,
        tmp_path / "run",
        encoder=encoder,
        point_labels="label",
        ignore_labels=[0],
        control=True,
        **probe,
    )
    comparison = json.loads((run / "comparison.json").read_text())
    assert comparison["pretrained"] == evaluate(run, scenes) and comparison["control"]["accuracy"] > 0.5
    assert all("running" in name for name in changed(weights(encoder), weights(run)))


def test_point_maes_head_takes_categories(objects, tmp_path):
    run = finetune(
        objects,
        tmp_path / "run",
        preset="pointmae-shapenetpart",
        point_labels=".seg",
        validation=0.25,
        **SEGMENT,
    )
    assert (
        0
        < metrics(run)[-1]["validation_instance_miou"]
        == evaluate(run, objects, split="validation")["instance_miou"]
    )
    with pytest.raises(ValueError, match="category, one of cup, lamp"):
        load(run)(torch.randn(1, 100, 3))


def test_changed_labels_are_noticed_on_resuming(tmp_path, rng):
    pairs = [(cloud, (cloud[:, 0] > 0).astype(int)) for cloud in rng.normal(size=(8, 100, 3))]
    run = finetune(pairs, tmp_path / "run", time_limit=0, **SEGMENT)
    with pytest.raises(ValueError, match="no longer the data"):
        resume(run, data=[(cloud, 1 - labels) for cloud, labels in pairs])


def test_a_run_counts_what_it_ignores_and_a_classifier_has_no_points_to_ignore(
    shapes, scenes, tmp_path, capsys
):
    finetune(scenes, tmp_path / "run", **SCENES | {"ignore_labels": [0, 9], "time_limit": 0})
    unlabelled = sum((read_cloud(file).channels["label"] == 0).sum() for file in scenes.glob("train/*"))
    assert f"label 0 ({unlabelled:,} points), label 9 (0 points)" in capsys.readouterr().err
    with pytest.raises(ValueError, match="needs --point_labels"):
        finetune(shapes, tmp_path / "classifier", ignore_labels=[0], **MICRO)


def test_inspect_names_a_field_that_may_hold_labels(scenes, capsys):
    assert main(["inspect", str(scenes)]) == 0
    assert "add --point_labels label" in capsys.readouterr().out
