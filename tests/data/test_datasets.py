import os

import h5py
import numpy as np
import pytest
import torch
from pointops.data import open_clouds
from pointops.data.cache import cache_folder
from pointops.data.class_names import MODELNET40
from pointops.data.readers import read_clouds
from pointops.data.splits import stratified


def write_hdf5(path, data, label=None):
    with h5py.File(path, "w") as file:
        file["data"] = data
        if label is not None:
            file["label"] = label


def test_hdf5_shards_are_joined_by_split(tmp_path, rng):
    data, labels = rng.normal(size=(9, 20, 3)).astype(np.float32), np.arange(9, dtype=np.uint8)[:, None] % 3
    for name, part in {"train0": slice(0, 4), "train1": slice(4, 6), "test0": slice(6, 9)}.items():
        write_hdf5(tmp_path / f"ply_data_{name}.h5", data[part], labels[part])
    (tmp_path / "shape_names.txt").write_text("007\nno\nnight stand\n")
    (tmp_path / "._ply_data_train0.h5").write_text("left by macOS")
    train, test = open_clouds([tmp_path], "train"), open_clouds([tmp_path], "test")
    assert train.classes == ["007", "no", "night stand"]
    assert np.array_equal(test.batch(np.arange(3)), data[6:])
    batches = list(train.batches([np.array([5, 0]), np.array([4])], torch.device("cpu")))
    assert np.array_equal(torch.cat([points for points, _ in batches]), data[[5, 0, 4]])
    assert [labels.tolist() for _, labels in batches] == [[2, 0], [1]]
    assert len(open_clouds([tmp_path], "all")) == 9


def test_ragged_files_are_padded_and_far_clouds_keep_their_precision(tmp_path, rng):
    near, far = rng.normal(size=(5, 6)).astype(np.float32), rng.normal(size=(8, 3)) * 0.01 + 5e6
    near[1, 0] = np.nan
    np.save(tmp_path / "a.npy", near)
    np.savetxt(tmp_path / "b.XYZ", far)
    batch = open_clouds([tmp_path], "train").batch(np.arange(2)).numpy()
    assert np.array_equal(batch[0, :4], near[[0, 2, 3, 4], :3]) and np.isnan(batch[0, 4:]).all()
    np.testing.assert_allclose(batch[1], far, atol=1e-8, rtol=0)


def test_a_cloud_has_the_same_id_in_any_file(tmp_path, rng):
    data = rng.normal(size=(3, 20, 3)).astype(np.float32)
    write_hdf5(tmp_path / "a.h5", data)
    np.save(tmp_path / "b.npy", data[1])
    ids = open_clouds([tmp_path / "a.h5", tmp_path / "b.npy"], "train").ids
    assert ids[1] == ids[3] and len(set(ids)) == 3


def test_the_cache_is_reused_until_a_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("POINTOPS_CACHE", str(tmp_path / "cache"))
    for version in (1, 2):
        np.save(tmp_path / "a.npy", np.full((4, 3), version))
        os.utime(tmp_path / "a.npy", (version, version))
        for _ in range(2):
            assert open_clouds([tmp_path / "a.npy"], "train").batch(np.arange(1)).eq(version).all()
            assert len(list(cache_folder().glob("*.npz"))) == version


def test_a_large_cloud_is_thinned_from_all_its_points(tmp_path):
    np.save(tmp_path / "a.npy", np.arange(300_000.0).reshape(-1, 3))
    (cloud,) = read_clouds(tmp_path / "a.npy")
    assert len(np.unique(cloud.points[:, 0])) == 65_536 and cloud.points.max() > 299_000


ONES = np.ones((2, 5, 3))
BAD = {
    "holds no file": lambda d: (d / "README").write_text("x"),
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


def test_a_header_that_claims_a_huge_cloud_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (1, 10**11, 3), "f4", chunks=(1, 1000, 3))
    with pytest.raises(ValueError, match="the header claims"):
        open_clouds([tmp_path], "train")


def test_stratified_takes_a_share_of_each_class():
    labels = np.repeat([0, 1, 2], [100, 20, 1])
    assert np.bincount(labels[stratified(labels, 0.1, 0)]).tolist() == [10, 2, 1]
    assert np.bincount(labels[stratified(labels, 0.1, 0, leave=1)]).tolist() == [10, 2]
    assert (stratified(labels, 0.1, 0) != stratified(labels, 0.1, 1)).any()
    odd = np.arange(121) % 2 == 1
    assert not (stratified(labels, 0.4, 0, avoid=odd) & odd).any()


def test_real_modelnet40(data_dir):
    train, test = (open_clouds([data_dir / "modelnet40"], split) for split in ("train", "test"))
    assert (len(train), len(test), train.classes) == (9843, 2468, MODELNET40)
    assert np.bincount(test.labels)[:2].tolist() == [100, 50]
