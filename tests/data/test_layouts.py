from pathlib import Path

import numpy as np
import pytest
from pointops.data import DataConfig, has_split, open_clouds
from pointops.data.layouts.class_names import SCANOBJECTNN, read_class_names

from tests.data.support import rows, save, write, write_hdf5


def fill(root, *names):
    for i, name in enumerate(names):
        points = np.eye(3) + i
        save(root / name, points) if name.endswith(".npy") else write(
            root / name, rows(points, separator=",")
        )


def labelled(root, split, **options):
    """Each sample's stem and class."""
    clouds = open_clouds([root], split, DataConfig(**options))
    labels = [-1] * len(clouds) if clouds.labels is None else clouds.labels
    names = [clouds.classes[label] if label >= 0 else None for label in labels]
    return {Path(path).stem: name for path, name in zip(clouds.names, names, strict=True)}


@pytest.mark.parametrize(
    "nesting", ["{split}/{label}", "{label}/{split}/deep", "unpacked/{split}ing/{label}"]
)
def test_class_folders_with_splits_in_either_nesting(tmp_path, nesting):
    files = [("train", "car", "a.xyz"), ("train", "train", "b.npy"), ("test", "train", "c.csv")]
    files += [("test", "car", "d.npy")]
    fill(tmp_path, *(f"{nesting.format(split=split, label=label)}/{name}" for split, label, name in files))
    for stray in (".DS_Store", "__MACOSX/train/car/a.xyz", "README.txt", "LICENSE.txt", "view.png"):
        write(tmp_path / stray, "not a cloud")
    assert labelled(tmp_path, "train") == {"a": "car", "b": "train"}
    assert labelled(tmp_path, "test") == {"c": "train", "d": "car"}


def test_loose_files_are_unlabelled_and_links_do_not_loop(tmp_path):
    fill(tmp_path, "cup/a.npy", "mug/b.npy", "unlabeled/c.npy", "test.txt")
    (tmp_path / "cup/up").symlink_to(tmp_path)
    assert labelled(tmp_path, "train") == {"a": "cup", "b": "mug", "c": None, "test": None}
    assert open_clouds([tmp_path], "train").labelled().labels.tolist() == [0, 1]
    assert not has_split(tmp_path, "test")


def test_splits_without_classes_as_in_cc3d(tmp_path):
    fill(tmp_path, "train/0.xyz", "train/1.xyz", "test/2.xyz")
    assert labelled(tmp_path, "train") == {"0": None, "1": None}
    with pytest.raises(ValueError, match="named as a test split"):
        open_clouds([tmp_path / "train", tmp_path / "test"], "train")


def test_arrays_named_after_splits(tmp_path, caplog):
    fill(tmp_path, "x_train.npy", "x_test.npy")
    write(tmp_path / "labels.csv", "path,label")
    assert labelled(tmp_path, "train") == {"x_train": None}
    assert "not reading labels.csv" in caplog.text


def test_modelnet_text(tmp_path):
    root = tmp_path / "modelnet40_normal_resampled"
    fill(root, "night_stand/night_stand_0001.txt", "night_stand/night_stand_0002.txt", "cup/cup_0001.txt")
    lists = {"40_train": "night_stand_0001\ncup_0001\n", "10_train": "night_stand_0001\n"}
    lists |= {
        "40_test": "night_stand_0002",
        "10_test": "night_stand_0002",
        "40_shape_names": "cup\nnight_stand",
    }
    for name, content in lists.items():
        write(root / f"modelnet{name}.txt", content)
    assert labelled(tmp_path, "train") == {"night_stand_0001": "night_stand", "cup_0001": "cup"}
    assert labelled(root, "test") == {"night_stand_0002": "night_stand"}
    assert labelled(root, "train", variant="modelnet10") == {"night_stand_0001": "night_stand"}
    (root / "cup/cup_0001.txt").unlink()
    with pytest.raises(ValueError, match=r"cup_0001\.txt: No such file"):
        open_clouds([root], "train")


def test_shapenet55(tmp_path):
    fill(tmp_path / "shapenet_pc", "026-a.npy", "030-b.npy", "030-c.npy")
    write(tmp_path / "ShapeNet-55/train.txt", "026-a.npy\n030-b.npy\n")
    write(tmp_path / "ShapeNet-55/test.txt", "030-c.npy\n")
    for root in (tmp_path, tmp_path / "shapenet_pc"):
        assert labelled(root, "train") == {"026-a": "026", "030-b": "030"}


def test_scanobjectnn_variants_are_never_mixed(tmp_path, caplog):
    files = ["main_split/{}_objectdataset", "main_split_nobg/{}_objectdataset", "split1/{}_objectdataset"]
    files += [f"{folder}_augmentedrot{end}" for folder in files[:2] for end in ("_scale75", "")]
    for label, name in enumerate(files):
        for split in ("training", "test"):
            write_hdf5(tmp_path / "h5_files" / f"{name.format(split)}.h5", np.ones((1, 4, 3)), [label])
    for variant, label in {"obj_bg": 0, "obj_only": 1, "pb_t50_rs": 3, None: 3}.items():
        clouds = open_clouds([tmp_path], "test", DataConfig(variant=variant))
        assert (clouds.labels.tolist(), clouds.classes) == ([label], SCANOBJECTNN)
    assert "taking pb_t50_rs" in caplog.text
    assert open_clouds([tmp_path / "h5_files/main_split_nobg"], "train").labels.tolist() == [1]


TABLE = "path,label,group,split\na.npy,café,p,train\nsub/b.npy,mug,q,test\nc.npy,,q,\nd.npy,mug,p,\n"


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        "\ufeffMy labels\r\n\r\n" + TABLE.replace(",", ";").replace("\n", "\r\n").replace("/", "\\"),
        TABLE.replace("path,label", "File name,Class").replace(",", "\t").encode("utf-16"),
        TABLE.replace("sub/b.npy", "b").replace("é", "e\u0301").replace(",", " , ").replace("test", "Test"),
    ],
)
def test_a_table_labels_some_files_and_keeps_groups_together(tmp_path, table):
    fill(tmp_path, "a.npy", "sub/b.npy", "c.npy", "d.npy", "e.npy")
    path = str(write(tmp_path / "mine.csv", table))
    assert labelled(tmp_path, "train", labels=path) == {"a": "café", "d": "mug", "e": None}
    assert labelled(tmp_path, "test", labels=path) == {"b": "mug", "c": None}
    assert open_clouds([tmp_path], "train", DataConfig(labels=path)).groups.tolist() == [0, 0, 1]


def test_a_table_without_splits_keeps_those_of_the_folders(tmp_path):
    fill(tmp_path / "data", "train/a.npy", "train/b.npy", "test/c.npy", "test/d.npy")
    path = str(write(tmp_path / "t.csv", "path,label,group\ndata/train/a.npy,cup,\nb.npy,,p\nc.npy,cup,p\n"))
    assert labelled(tmp_path / "data", "train", labels=path) == {"a": "cup"}


BAD_TABLES = {
    "a.npy,cup\n": "header line",
    "path,label\nz.npy,cup\n": "line 2: 'z.npy' is not among",
    "path,label\nb.npy,cup\n": "could be",
    "path,label\na.npy,cup\na.npy,mug\n": "lines 2 and 3 disagree",
    "path,label\na.npy,cup\nx/b.npy,Cup\n": "also spelled",
    "path,label\na.npy,cup,large\n": "more cells",
    "path,label,split\na.npy,cup,holdout\n": "train, val or test",
    "path,label,group,split\na.npy,cup,p,train\nx/b.npy,cup,p,test\n": "group 'p' is in train",
    "path,label\na.npy,café\n".encode("latin-1"): "UTF-8",
}


@pytest.mark.parametrize("table", BAD_TABLES, ids=list(BAD_TABLES.values()))
def test_bad_tables_are_refused(tmp_path, table):
    fill(tmp_path, "a.npy", "x/b.npy", "y/b.npy")
    with pytest.raises(ValueError, match=rf"t\.csv: .*{BAD_TABLES[table]}"):
        labelled(tmp_path, "train", labels=str(write(tmp_path / "t.csv", table)))


def test_class_lists(tmp_path):
    assert read_class_names(write(tmp_path / "a", "cup \r\ncafé\r\n\r\n".encode("utf-16"))) == ["cup", "café"]
    with pytest.raises(ValueError, match="no name twice"):
        read_class_names(write(tmp_path / "a", "cup\ncup\n"))
