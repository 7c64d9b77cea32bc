"""Label files beside clouds, the benchmarks that have them, and generated scenes."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from pointops.data import DataConfig, read_points
from pointops.data.layouts.recognition import recognise
from pointops.data.synthetic.scenes import write_scenes

from tests.data.support import write
from tests.data.test_split_names import sources, touch


def layout_of(path, **options):
    return recognise(path, DataConfig(**options), False)


@pytest.mark.parametrize(
    ("cloud", "labels"),
    [
        ("{split}/{kind}/a.ply", "{split}/{kind}/a.seg"),
        ("{split}/{kind}/a.ply", "{split}/{kind}/a.txt"),
        ("{split}/{kind}/a.ply", "{split}/{kind}/labels/a.labels"),
        ("{split}/{kind}/points/a.txt", "{split}/{kind}/labels/a.txt"),
        ("{split}/points/{kind}/a.npy", "{split}/gt/{kind}/a.npy"),
        ("clouds/{kind}/{split}/a.ply", "truth/{kind}/{split}/a.label"),
    ],
)
def test_label_files_are_neither_clouds_nor_classes(tmp_path, cloud, labels):
    expected = {}
    for split in ("train", "test"):
        for kind in ("cup", "mug"):
            names = [name.format(split=split, kind=kind) for name in (cloud, labels)]
            touch(tmp_path, *names)
            expected[names[0]] = (split, kind, (str(tmp_path / names[1]), 0))
    end = Path(labels).suffix
    assert sources(tmp_path, "split", "label", "label_file", point_labels=end) == expected
    assert layout_of(tmp_path, point_labels=end).ignored == []


def test_points_beside_labels_given_whole_or_in_part(tmp_path):
    touch(tmp_path, "points/a.ply", "labels/a.seg", "predictions/a.seg")
    for path in (tmp_path, tmp_path / "points", tmp_path / "points/a.ply"):
        (source,) = layout_of(path, point_labels=".seg").sources
        assert (source.label, source.label_file.path) == (None, str(tmp_path / "labels/a.seg"))


def test_only_some_clouds_may_lack_labels(tmp_path):
    touch(tmp_path, "train/a.ply", "train/a.seg", "test/a.ply", "unlabelled/c.ply")
    files = sources(tmp_path, "label_file", point_labels=".seg")
    assert [name for name, file in files.items() if not file] == ["test/a.ply", "unlabelled/c.ply"]
    touch(tmp_path, "train/b.ply")
    with pytest.raises(ValueError, match=r"train/b\.ply has no labels: expected b\.seg"):
        layout_of(tmp_path, point_labels=".seg")
    assert sources(tmp_path, "label_file", point_labels=".seg", skip_bad=True) == files
    config = DataConfig(point_labels=".seg")
    config.inherited = ("point_labels",)
    assert recognise(tmp_path / "train/b.ply", config, False).sources[0].label_file is None


def test_one_label_file_does_not_serve_two_clouds(tmp_path):
    touch(tmp_path, "cup/1.ply", "mug/1.ply", "labels/1.seg")
    with pytest.raises(ValueError, match=r"could label .*cup/1\.ply or .*mug/1\.ply"):
        layout_of(tmp_path, point_labels=".seg")


CATEGORIES = "Airplane\t02691156\nBag\t02773838\nChair\t03001627\n"


def test_shapenetpart_hdf5(tmp_path):
    touch(tmp_path / "hdf5_data", "ply_data_train0.h5", "ply_data_val0.h5", "ply_data_test1.h5")
    write(tmp_path / "hdf5_data/all_object_categories.txt", CATEGORIES)
    write(tmp_path / "hdf5_data/train_hdf5_file_list.txt", "ply_data_train0.h5\n")
    layout = layout_of(tmp_path)
    assert [source.split for source in layout.sources] == ["test", "train", "val"]
    assert (layout.classes, layout.options) == (["Airplane", "Bag", "Chair"], {"point_labels": "pid"})
    assert (layout.up, layout.point_classes[12], list(layout.point_classes)) == ("y", "Chair_1", [*range(50)])


@pytest.mark.parametrize("original", [True, False])
def test_shapenetpart_text(tmp_path, original):
    write(tmp_path / "synsetoffset2category.txt", CATEGORIES)
    shapes = {"train": "02691156/a", "val": "03001627/b", "test": "03001627/c"}
    for split, shape in shapes.items():
        listed = [f"shape_data/{shape}", "shape_data/02773838/not_downloaded"]
        write(tmp_path / f"train_test_split/shuffled_{split}_file_list.json", json.dumps(listed))
        touch(tmp_path, shape.replace("/", "/points/") + ".pts" if original else f"{shape}.txt")
    layout = layout_of(tmp_path)
    assert [source[1:3] for source in layout.sources] == [
        ("train", "Airplane"),
        ("val", "Chair"),
        ("test", "Chair"),
    ]
    assert all(Path(source.path).exists() for source in layout.sources)
    if original:
        assert [source.label_file.offset + 1 for source in layout.sources] == [0, 12, 12]
        assert layout.sources[2].label_file.path == str(tmp_path / "03001627/points_label/c.seg")
    else:
        assert layout.options["column_names"][6] == layout.options["point_labels"]


def test_real_shapenetpart_has_the_same_codes_in_both_forms(data_dir):
    text, packed = (layout_of(data_dir / name) for name in ("shapenetpart_text", "shapenetpart"))
    files = [source.label_file for source in text.sources]
    codes = {code for file in files for code in np.loadtxt(file.path, int) + file.offset}
    with h5py.File(packed.by_split()["train"][0].path) as file:
        earphones = file["label"][:, 0] == packed.classes.index("Earphone")
        assert codes == set(np.unique(file["pid"][earphones]))


def test_semantic_kitti(tmp_path):
    for number in ("00", "08", "10", "11"):
        sequence = tmp_path / "dataset/sequences" / number
        touch(sequence, "velodyne/000000.bin", "calib.txt", "poses.txt", "voxels/000000.bin")
        if number != "11":
            touch(sequence, "labels/000000.label")
    for root in (tmp_path, tmp_path / "dataset/sequences"):
        layout = layout_of(root)
        assert [(source.split, source.group, bool(source.label_file)) for source in layout.sources] == [
            ("train", "00", True),
            ("val", None, True),
            ("train", "10", True),
            ("test", None, False),
        ]
    assert (layout.up, layout.scenes, layout.point_classes[40]) == ("z", True, "road")
    assert (layout.options["point_labels"], layout.options["ignore_labels"]) == (".label", [0, 1])
    assert layout_of(root / "08").sources == [layout.sources[1]]
    touch(root, "00/velodyne/000001.bin")
    with pytest.raises(ValueError, match=r"000001\.bin has no labels"):
        layout_of(tmp_path)


def test_generated_scenes(tmp_path):
    for name in ("a", "b"):
        write_scenes(tmp_path / name, train=2, test=1, points=5000)
    found = layout_of(tmp_path / "a").sources
    assert [source.split for source in found] == ["test", "train", "train"]
    content = Path(found[0].path).read_bytes()
    assert content == (tmp_path / "b/test/scene_0000.ply").read_bytes()
    labels = np.frombuffer(content.partition(b"end_header\n")[2], "u1").reshape(5000, -1)[:, -1]
    points = read_points(found[0].path)
    assert set(labels) == {0, 2, 5, 6, 15} and np.ptp(points[:, :2], axis=0) == pytest.approx(30, abs=0.5)
    assert points[labels == 2, 2].max() < 1.5 < points[labels == 5, 2].mean()
