"""What looks like a split or a group is used, or refused by name."""

import os

import pytest
from pointops.data import DataConfig
from pointops.data.layouts.folders import is_test_split
from pointops.data.layouts.recognition import recognise

from tests.data.support import write


def touch(root, *names):
    for name in names:
        write(root / name, "1 2 3\n")


def sources(root, *fields, video=False, **options):
    found = recognise(root, DataConfig(**options), video).sources
    values = [tuple(getattr(source, field) for field in fields) for source in found]
    paths = [os.path.relpath(source.path, root) for source in found]
    return dict(zip(paths, values if len(fields) > 1 else [value for (value,) in values], strict=True))


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("train_v2", "test_v2", "test"),
        ("train-set", "test-set", "test"),
        ("Training1", "Testing2", "test"),
        ("TrainData", "HeldOut", "test"),
        ("trainval", "holdout", "test"),
        ("train", "eval", "test"),
        ("train", "dev", "val"),
        ("scans_train", "scans_test", "test"),
        ("training_data/train", "training_data/test", "test"),
        ("train_test_split/train", "train_test_split/validation", "val"),
    ],
)
def test_folders_named_like_splits(tmp_path, train, other, split):
    expected = {f"{train}/cup/a.ply": ("train", "cup"), f"{train}/valve/b.ply": ("train", "valve")}
    expected |= {f"{other}/cup/c.ply": (split, "cup"), f"{other}/test_tube/d.ply": (split, "test_tube")}
    touch(tmp_path, *expected)
    assert sources(tmp_path, "split", "label") == expected
    assert not is_test_split(tmp_path / train)
    for part in ("", "cup", "cup/c.ply"):
        assert is_test_split(tmp_path / other / part) == (split == "test")


@pytest.mark.parametrize(
    "expected",
    [
        {"chair_train_01.ply": "train", "chair_test_01.ply": "test", "lamp_test_07.obj": "test"},
        {"cup/train1.txt": "train", "cup/test1.txt": "test", "cup/val1.txt": "val"},
        {"train_v2.npy": "train", "holdout_v2.npy": "test"},
        {"training/a_train.h5": "train", "training/a_test.h5": "test"},
        {"train/a.ply": "train", "eval/b.ply": "val", "test/c.ply": "test"},
        {"test.ply": None, "001.ply": None},
        {"test1.ply": None, "test2.ply": None},
        {"test_tube/test_tube_1.ply": None, "valve/latest.ply": None, "contest/constraint.ply": None},
        {"train/train/train_1.ply": "train", "train/test_tube/test_tube_1.ply": "train"},
    ],
)
def test_files_named_like_splits(tmp_path, expected):
    touch(tmp_path, *expected)
    assert sources(tmp_path, "split") == expected
    assert {name for name in expected if is_test_split(tmp_path / name)} == {
        name for name, split in expected.items() if split == "test"
    }


def test_a_folder_may_name_both_a_class_and_a_split(tmp_path):
    expected = {
        f"{name}_{split}/a.ply": (split, name) for name in ("cup", "Mug2") for split in ("train", "test")
    }
    touch(tmp_path, *expected)
    assert sources(tmp_path, "split", "label") == expected


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("train_clean/a.ply", "test_noisy/b.ply"), "test_noisy and train_clean"),
        (("train/a.ply", "test_tube/b.ply"), "test_tube and train"),
        (("day_train.ply", "night_test.ply"), r"day_train\.ply and night_test\.ply"),
        (("scans/a.ply", "scans_test/b.ply"), "scans/a.ply is in neither split"),
        (("chair_01.ply", "chair_test_01.ply"), "chair_01.ply is in neither split"),
        (("car/a.ply", "train/b.ply"), "car/a.ply is in neither split"),
        (("fold1/a.ply", "fold2/b.ply"), "fold1 and fold2"),
    ],
)
def test_doubt_is_refused_and_a_table_or_a_train_folder_ends_it(tmp_path, names, message):
    touch(root := tmp_path / "all/train/data", *names)
    with pytest.raises(ValueError, match=message):
        sources(root, "split")
    table = write(tmp_path / "t.csv", f"path,split\n{names[0]},train\n{names[1]},test\n")
    assert sources(root, "split", labels=str(table)) == dict(zip(names, ("train", "test"), strict=True))
    if "/" in names[0] and "fold" not in names[0]:
        assert sources(tmp_path / "all", "split", "label") == {
            f"train/data/{name}": ("train", name.split("/")[0]) for name in names
        }


def test_classes_that_sound_like_splits(tmp_path):
    touch(tmp_path, "train/car/a.ply", "train/train/b.ply", "lab/test_tube/c.ply", "lab/valve/d.ply")
    assert sources(tmp_path / "train", "label") == {"car/a.ply": "car", "train/b.ply": "train"}
    assert "test_tube for a class" in recognise(tmp_path / "lab", DataConfig(), False).note
    assert not is_test_split(tmp_path / "lab/test_tube")


@pytest.mark.parametrize(
    "lists",
    [
        {"train.txt": "cup/a.ply\nmug/b.ply\n", "test.txt": "cup/c.ply\n"},
        {"splits/train_list.txt": "a\r\nb\r\n", "splits/test_list.txt": "# held out\r\nc\r\n"},
        {"own_train.txt": "cup/a 0\nmug/b 1\n", "own_test.txt": "cup\\c 0\n"},
        {"train.csv": "file,label\na.ply,cup\nb.ply,mug\n", "test.csv": "file,label\nc.ply,cup\n"},
        {"test.txt": "/elsewhere/cup/c.ply\n"},
        {"holdout.lst": "c.ply"},
    ],
)
def test_lists_give_the_splits(tmp_path, lists):
    touch(tmp_path, "cup/a.ply", "mug/b.ply", "cup/c.ply")
    for name, content in lists.items():
        write(tmp_path / name, content)
    assert sources(tmp_path, "split", "label") == {
        "cup/a.ply": ("train", "cup"),
        "cup/c.ply": ("test", "cup"),
        "mug/b.ply": ("train", "mug"),
    }


def test_a_list_of_videos_is_no_frame(tmp_path):
    touch(tmp_path, "take1/0.ply", "take2/0.ply")
    write(tmp_path / "test.txt", "take2\n")
    assert sources(tmp_path, "split", video=True) == {"take1": "train", "take2": "test"}


def test_a_list_holds_out_part_of_a_train_folder(tmp_path):
    touch(tmp_path, "train/a.ply", "train/b.ply", "test/c.ply")
    write(tmp_path / "val.txt", "b\n")
    write(tmp_path / "trainval.txt", "a\nb\n")
    assert sources(tmp_path, "split") == {"train/a.ply": "train", "train/b.ply": "val", "test/c.ply": "test"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.txt": "a\nb\n", "test.txt": "b\n"}, "'b' is listed for train, but also belongs to test"),
        ({"train.txt": "a\n", "test.txt": "z\n"}, "'z' is not among"),
        ({"train.txt": "a\n"}, r"b\.ply is in neither split"),
        ({"splits.json": "{}"}, r"splits\.json seems to divide"),
        ({"test.json": "[]"}, r"test\.json seems to divide"),
        ({"metadata.csv": "path,label,partition\n"}, r"metadata\.csv seems to divide"),
    ],
)
def test_splits_that_cannot_be_used_are_refused(tmp_path, files, message):
    touch(tmp_path, "a.ply", "b.ply")
    for name, content in files.items():
        write(tmp_path / name, content)
    with pytest.raises(ValueError, match=message):
        sources(tmp_path, "split")


def tabled(root, titles, first, second):
    touch(root, "a.ply", "b.ply")
    table = write(root / "t.csv", f"path,label,{titles}\na.ply,train,{first}\nb.ply,test,{second}\n")
    return list(sources(root, "group", "split", labels=str(table)).values())


@pytest.mark.parametrize(
    "table",
    [
        ("subject_id,partition", "p,train", "q,test"),
        ("groups,splits", "p,Training", "q,holdout"),
        ("Patient ID,is_test", "p,0", "q,1"),
        ("participant,isTrain", "p,TRUE", "q,FALSE"),
        ("object,purpose", "p,train", "q,test_v2"),
        ("subject,group", "p,train", "q,test"),
        ("group,subject,split,fold,is_test", "p,1,train,1,no", "q,1,test,2,yes"),
    ],
)
def test_columns_that_look_like_groups_and_splits_are_used(tmp_path, table):
    assert tabled(tmp_path, *table) == [("p", "train"), ("q", "test")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (("fold", "1", "2"), "'fold' must hold train, val or test, got '1'"),
        (("is_valid", "1", "0"), "'is_valid' must hold"),
        (("split,partition", "train,train", "train,test"), "line 3: the columns 'split' and 'partition'"),
        (("split,is_train", "train,1", "train,0"), "line 3: the columns 'split' and 'is_train'"),
        (("subject,session", "p,1", "q,1"), "'subject' and 'session' both look like groups"),
    ],
)
def test_columns_in_doubt_are_refused(tmp_path, table, message):
    with pytest.raises(ValueError, match=message):
        tabled(tmp_path, *table)


def test_a_table_without_labels_keeps_the_classes_unless_a_column_might_hold_them(tmp_path):
    touch(tmp_path, "cup/a.ply", "mug/b.ply")
    table = write(tmp_path / "t.csv", "path,split\nb,test\n")
    assert list(sources(tmp_path, "label", "split", labels=str(table)).values()) == [
        ("cup", "train"),
        ("mug", "test"),
    ]
    with pytest.raises(ValueError, match="columns path and label"):
        sources(tmp_path, "label", labels=str(write(table, "path,species,split\nb,x,test\n")))
