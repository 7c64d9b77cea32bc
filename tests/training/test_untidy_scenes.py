"""Segmentation of folders as users really have them."""

import re
import shutil

import numpy as np
import pytest
from pointops.cli import main
from pointops.data import DataConfig, open_clouds, read_cloud
from pointops.data.scenes import looks_like_a_scene
from pointops.models import load
from pointops.training import finetune, predict

from tests.training.support import SCENES

BRIEF = SCENES | {"epochs": 1}


def write_table(path, cloud, factor=1):
    path.parent.mkdir(exist_ok=True)
    columns = np.c_[factor * cloud.points, cloud.channels["intensity"], cloud.channels["label"]]
    np.savetxt(path, columns, "%.7g", ",", header="x,y,z,intensity,label", comments="")


@pytest.fixture(scope="module")
def tiles(shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("untidy") / "tiles"
    for number, file in enumerate(sorted(shapes.with_name("scenes").glob("train/*.ply"))[:3]):
        write_table(folder / f"{number}.csv", read_cloud(file))
    return folder


@pytest.fixture(scope="module")
def run(tiles):
    return finetune(tiles, tiles.with_name("run"), **BRIEF)


def test_a_tile_in_another_unit_is_named(tiles, tmp_path):
    mixed = shutil.copytree(tiles, tmp_path / "mixed")
    write_table(mixed / "1.csv", read_cloud(tiles / "1.csv"), factor=1000)
    with pytest.raises(ValueError, match=r"1\.csv is \d+ times as large"):
        finetune(mixed, tmp_path / "run", validation=0, **BRIEF)


@pytest.mark.parametrize(
    ("labels", "channel"), [("5", "label"), ("label", "column5"), ("scalar_label", "label")]
)
def test_labels_are_no_channel_under_another_name(tiles, labels, channel):
    with pytest.raises(ValueError, match="holds the labels"):
        open_clouds(tiles, "all", DataConfig(point_labels=labels, channels=[channel]))


def test_a_probe_refuses_channels_that_its_encoder_has_not_seen(tiles, run, tmp_path):
    with pytest.raises(ValueError, match="cannot learn to use intensity"):
        finetune(tiles, tmp_path / "run", encoder=run, linear=True, channels=["intensity"], **BRIEF)


def test_labels_from_a_text_file_serve_in_memory(tiles, run, tmp_path):
    clouds = [read_cloud(file) for file in sorted(tiles.iterdir())]
    assert load(finetune(clouds, tmp_path / "run", **BRIEF)).classes == load(run).classes


def test_a_bad_file_stops_no_other_from_being_labelled(tiles, run, tmp_path, capsys):
    new = shutil.copytree(tiles, tmp_path / "new")
    (new / "0.csv").write_text("x,y,z\n")
    write_table(new / "1.csv", read_cloud(tiles / "1.csv"), factor=1000)
    assert main(["predict", str(run), str(new), "--out", str(tmp_path / "out")]) == 1
    assert re.search(r"2 of 3 files .*copies.*\n .*0\.csv.*\n .*1\.csv.*unit", capsys.readouterr().err)
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["2.csv"]
    assert [answer["path"] for answer in predict(run, new, data_options={"skip_bad": True})] == [
        str(new / "2.csv")
    ]


def test_predictions_are_not_written_among_the_true_labels(tiles, run, tmp_path):
    new = shutil.copytree(tiles, tmp_path / "new")
    for out in (tiles / "labelled", new / "labelled"):
        with pytest.raises(FileExistsError, match="read as true"):
            predict(run, new, out=out)
        assert not out.exists()


def test_a_surveyed_plot_is_a_scene_however_tall_and_a_tree_is_not(rng):
    ground = rng.uniform(-5, 5, (6000, 3)) * [1, 1, 0.02]
    tree = np.r_[rng.normal([0, 0, 20], 2, (9000, 3)), rng.uniform(0, 1, (1000, 3)) * [0.3, 0.3, 18]]
    assert looks_like_a_scene(np.r_[ground, tree], None, surveyed=True)
    assert not looks_like_a_scene(tree, None, surveyed=True)
