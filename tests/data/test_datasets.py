import json
import os

import numpy as np
import pytest
import torch
from pointops.data import DataConfig, format_inspection, inspect, open_clouds
from pointops.data.clouds import Crops, Whole
from pointops.data.layouts.class_names import MODELNET40

from tests.data.support import save, write, write_hdf5


def test_hdf5_shards_are_joined_by_split(tmp_path, rng):
    data, labels = rng.normal(size=(9, 20, 3)).astype(np.float32), np.arange(9, dtype=np.uint8)[:, None] % 3
    for name, part in {"train0": slice(0, 4), "train1": slice(4, 6), "test0": slice(6, 9)}.items():
        write_hdf5(tmp_path / f"ply_data_{name}.h5", data[part], labels[part])
    (tmp_path / "shape_names.txt").write_text("007\nno\nnight stand\n")
    (tmp_path / "._ply_data_train0.h5").write_text("left by macOS")
    train, test = open_clouds([tmp_path], "train"), open_clouds([tmp_path], "test")
    assert train.classes == ["007", "no", "night stand"]
    assert np.array_equal(test.batch(np.arange(3)).points, data[6:])
    batches = list(
        Whole().inputs(train).batches([(np.array([5, 0]), None), (np.array([4]), None)], torch.device("cpu"))
    )
    assert np.array_equal(torch.cat([batch.points for batch in batches]), data[[5, 0, 4]])
    assert [batch.labels.tolist() for batch in batches] == [[2, 0], [1]]
    assert len(open_clouds([tmp_path], "all")) == 9


def test_ragged_files_are_padded_and_far_clouds_keep_their_precision(tmp_path, rng):
    near, far = rng.normal(size=(5, 6)).astype(np.float32), rng.normal(size=(8, 3)) * 0.01 + 5e6
    near[1, 0] = np.nan
    np.save(tmp_path / "a.npy", near)
    np.savetxt(tmp_path / "b.XYZ", far)
    batch = open_clouds([tmp_path], "train").batch(np.arange(2)).points.numpy()
    assert np.array_equal(batch[0, :4], near[[0, 2, 3, 4], :3]) and np.isnan(batch[0, 4:]).all()
    np.testing.assert_allclose(batch[1], far, atol=1e-8, rtol=0)


@pytest.mark.parametrize("place", [0, 20, 40])
def test_a_row_of_zeros_does_not_cost_georeferenced_points_their_precision(tmp_path, rng, place):
    points = np.insert(rng.normal(size=(40, 3)) + np.array([5e5, 5.4e6, 100]), place, 0, 0)
    cached = open_clouds(save(tmp_path / "a.npy", points)).batch(np.arange(1)).points[0]
    np.testing.assert_allclose(cached, points, atol=1e-6, rtol=0)


def test_classes_are_in_natural_order(tmp_path):
    for name in ("class10", "class2", "Class3"):
        save(tmp_path / name / "a.npy", np.eye(3))
    assert open_clouds(tmp_path).classes == ["class2", "Class3", "class10"]


def test_a_cloud_has_the_same_id_in_any_file(tmp_path, rng):
    data = rng.normal(size=(3, 20, 3)).astype(np.float32)
    write_hdf5(tmp_path / "a.h5", data)
    np.save(tmp_path / "b.npy", data[1])
    ids = open_clouds([tmp_path / "a.h5", tmp_path / "b.npy"], "train").identities["exact"]
    assert ids[1] == ids[3] and len(set(ids)) == 3


ONES = np.ones((2, 5, 3))
BAD = {
    "holds no file": lambda d: (d / "README").write_text("x"),
    r"walk\.mat hold depth videos, they need --video": lambda d: (d / "walk.mat").touch(),
    r"a\.h5: ": lambda d: (d / "a.h5").write_text("not HDF5"),
    r"a\.npy: ": lambda d: np.save(d / "a.npy", np.array([{}, {}, {}])),
    r"b\.npy: ": lambda d: (np.save(d / "b.npy", ONES), os.truncate(d / "b.npy", 200)),
    r"c\.npy: ": lambda d: (d / "c.npy").touch(),
    r"a\.xyz: ": lambda d: (d / "a.xyz").write_text("1 2 3\n4 5\n"),
    r"b\.xyz: ": lambda d: (d / "b.xyz").touch(),
    r"float64 \(3, 100\)": lambda d: np.save(d / "a.npy", np.ones((3, 100))),
    "cloud 0 has no finite point": lambda d: write_hdf5(d / "a.h5", ONES * np.nan),
    "'label' must": lambda d: write_hdf5(d / "a.h5", ONES, [1]),
    "the limit is 100,000 classes": lambda d: write_hdf5(d / "a.h5", ONES, [0, 2**40]),
    "no train split": lambda d: write_hdf5(d / "test.h5", ONES),
    "in neither split": lambda d: [write_hdf5(d / name, ONES) for name in ("train.h5", "latest.h5")],
    "only 1 class names": lambda d: (
        write_hdf5(d / "a.h5", ONES, [0, 1]),
        (d / "shape_names.txt").write_text("a"),
    ),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_data_is_refused_with_its_cause(tmp_path, message):
    BAD[message](tmp_path)
    with pytest.raises(ValueError, match=message):
        open_clouds([tmp_path], "train")


def test_a_test_file_is_not_trained_on_even_when_a_shell_pattern_names_it(tmp_path):
    for name in ("data_train0.h5", "data_test0.h5"):
        write_hdf5(tmp_path / name, ONES)
    with pytest.raises(ValueError, match=r"data_test0\.h5 is named as a test split"):
        open_clouds(sorted(tmp_path.iterdir()), "train")
    assert len(open_clouds([tmp_path / "data_test0.h5"], "test")) == 2


def test_real_modelnet40(data_dir):
    train, test = (open_clouds([data_dir / "modelnet40"], split) for split in ("train", "test"))
    assert (len(train), len(test), train.classes) == (9843, 2468, MODELNET40)
    assert np.bincount(test.labels)[:2].tolist() == [100, 50]


def test_a_large_cloud_is_drawn_from_all_its_points(tmp_path):
    path = save(tmp_path / "a.npy", np.arange(3000.0).reshape(-1, 3))
    config = DataConfig(max_points=200)
    clouds, first = Whole().inputs(open_clouds([path], "train", config)), np.array([0])
    draws = [clouds.batch(first, seed).points[0, :, 0] for seed in range(60)]
    assert all(len(draw.unique()) == 200 for draw in draws) and len(torch.cat(draws).unique()) == 1000
    assert torch.equal(next(clouds.batches([(first, 7)], torch.device("cpu"))).points[0, :, 0], draws[7])


def test_crops_are_local_and_depend_on_seed_and_sample_alone(tmp_path):
    line = np.arange(1000.0)[:, None] * [1, 0, 0] + 4e6
    save(tmp_path / "a.npy", line)
    save(tmp_path / "b.npy", line[:5])
    clouds = Crops(21, 3).inputs(open_clouds([tmp_path], "train"))
    assert clouds.owner.tolist() == [0, 0, 0, 1, 1, 1]
    for seed in (None, 1):
        batch = clouds.batch(np.arange(4), seed).points[..., 0]
        assert batch[:3].diff().eq(1).all() and len(batch[:3, 0].unique()) == 3
        assert batch[3].isfinite().sum() == 5
        assert torch.equal(clouds.batch(np.array([2, 0]), seed).points[..., 0], batch[[2, 0]])
    assert not torch.equal(clouds.batch(np.arange(3), 1).points, clouds.batch(np.arange(3), 2).points)


def test_bad_files_are_all_listed_or_skipped_aloud(tmp_path, caplog):
    save(tmp_path / "cup/good.npy", ONES[0])
    save(tmp_path / "cup/half.npy", ONES * [[[1]], [[np.nan]]])
    write(tmp_path / "mug/empty.ply", "")
    write(tmp_path / "mug/scan.e57", "x")
    (tmp_path / "mug/gone.xyz").symlink_to(tmp_path / "nowhere")
    with pytest.raises(ValueError, match=r"4 of 5 files.*skip_bad") as error:
        open_clouds([tmp_path], "train")
    clouds = open_clouds([tmp_path], "train", DataConfig(skip_bad=True))
    assert clouds.batch(np.arange(len(clouds))).points.tolist() == ONES[:1].tolist()
    for name in ("half.npy", "empty.ply", "scan.e57", "gone.xyz"):
        assert name in str(error.value) and name in caplog.text


def test_inspect_counts_and_lists_problems(tmp_path, rng):
    for name in ("train/cup/a.npy", "test/cup/a.npy"):
        save(tmp_path / name, np.array([[1, 2, 3], [np.nan, 0, 0], [4, 5, 6]]))
    write(tmp_path / "train/mug/b.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n")
    write(tmp_path / "train/mug/c.off", "OFF\n3 1 0\n0 0 0\n")
    write(tmp_path / "README.txt", "Cups and mugs")
    result = json.loads(json.dumps(inspect(tmp_path)))
    assert result["classes"] == {"cup": {"test": 1, "train": 1}, "mug": {"train": 1}}
    assert [(file["points"], file["faces"]) for file in result["files"]] == [
        (2, 0),
        (2, 0),
        (3, 1),
        (None, None),
    ]
    assert (result["duplicates_across_splits"], result["ignored"]) == (1, [str(tmp_path / "README.txt")])
    assert "c.off: the header claims 3 vertices, but 1 follow" in format_inspection(result)


@pytest.mark.parametrize("options", [{"max_points": 0}, {"intrinsics": [1, 2]}, {"depth_range": [2, 1]}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DataConfig(**options)


def test_real_meshes(data_dir):
    train = open_clouds([data_dir / "meshes"], "train")
    assert train.classes == ["bed", "chair", "monitor", "table", "toilet"]
    assert np.bincount(train.labels).tolist() == [12] * 5
    assert train.batch(np.arange(60)).points.isfinite().all(-1).sum(1).tolist() == [8192] * 60
