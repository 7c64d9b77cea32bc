from pathlib import Path

import numpy as np
import pytest
from pointops.data import DataConfig, has_split, open_clouds
from pointops.data.files import natural_key
from pointops.data.layouts.class_names import MODELNET40, SCANOBJECTNN, read_class_names
from pointops.data.layouts.recognition import recognise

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
    "path,label,group\na.npy,cup,7\nx/b.npy,cup,07.0\n": "group '07.0' is also spelled '7'",
    "path,label\na.npy,cup,large\n": "more cells",
    "path,label,split\na.npy,cup,later\n": "train, val or test",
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


def layout_of(path, **options):
    return recognise(path, DataConfig(**options), False)


def test_names_sort_by_their_numbers():
    names = ["2", "10", "class2", "class10", "class10b", "cup"]
    assert sorted(set(names), key=natural_key) == names


def test_runs_and_features_inside_the_data_are_not_clouds(tmp_path):
    fill(tmp_path, "runs/first/metrics.csv", "runs/.second.partial/metrics.csv", "set/ShapeNet-55/unused.npy")
    for name in ("config.yaml", "model.safetensors"):
        write(tmp_path / "runs/first" / name, "")
    np.savez(tmp_path / "out.npz", features=np.ones((2, 8)), names=["a", "b"])
    assert [Path(source.path).name for source in layout_of(tmp_path).sources] == ["unused.npy"]
    assert layout_of(tmp_path).ignored == [str(tmp_path / "out.npz"), str(tmp_path / "runs/first")]
    with pytest.raises(ValueError, match="is a run"):
        layout_of(tmp_path / "runs/first")
    fill(tmp_path, "set/shapenet_pc/026-a.npy")
    for split in ("train", "test"):
        write(tmp_path / f"set/ShapeNet-55/{split}.txt", "026-a.npy")
    assert (layout_of(tmp_path).name, layout_of(tmp_path).up) == ("ShapeNet55", "y")


def test_cc3d_has_no_classes(tmp_path):
    names = ["test/batch_01/a1/a1.stl", "train/batch_01/b2/b2.stl", "train/batch_02/c3/c3.stl"]
    fill(tmp_path, *names)
    assert [source[1:3] for source in layout_of(tmp_path).sources] == [("test", None), *[("train", None)] * 2]
    assert layout_of(tmp_path / "test").sources[0].label is None


@pytest.mark.parametrize(
    ("points", "thin_axis", "up"),
    [(2048, 1, "y"), (2048, 2, "z"), (64, 1, "y"), (2048, None, "y"), (64, None, None)],
)
def test_modelnets_up_axis_is_seen_in_its_airplanes(tmp_path, rng, points, thin_axis, up):
    shapes = rng.normal(size=(16, points, 3)) * [0.2 if axis == thin_axis else 1 for axis in range(3)]
    write_hdf5(tmp_path / "ply_data_train0.h5", shapes, np.full((16, 1), 8 if thin_axis is None else 0))
    assert layout_of(tmp_path).up is None
    write(tmp_path / "shape_names.txt", "\n".join(MODELNET40))
    assert layout_of(tmp_path).up == layout_of(tmp_path / "ply_data_train0.h5").up == up


def test_only_modelnets_own_meshes_are_known_to_be_z_up(tmp_path):
    fill(tmp_path, "night_stand/train/night_stand_0001.off", "bed/test/bed_0516.off")
    assert layout_of(tmp_path).up == "z"
    table = write(tmp_path / "t.csv", "path,label\nbed_0516,soft\n")
    assert layout_of(tmp_path, labels=str(table)).up == "z"
    table.unlink()
    fill(tmp_path, "bed/test/mine.off")
    assert layout_of(tmp_path).up is None
