"""The order, the thinning and the depths of a video's frames."""

import h5py
import numpy as np
import pytest
import torch
from pointops.data import DataConfig, depth_to_points
from pointops.data.identity import TOLERANCE
from pointops.data.layouts.recognition import recognise
from pointops.data.sampling import spread
from pointops.data.video.depth import back_project
from pointops.data.video.reading import read_videos
from scipy.io import savemat

from tests.data.support import off, rows, save, write

CAMERA = [50.0, 60.0, 20.0, 12.0]  # of 24 rows and 40 columns


def read(path, inherited=(), **options):
    config = DataConfig(**options)
    config.inherited = inherited
    (video,) = read_videos(path, config)
    return video


def points_of(video):
    return back_project(video.points, video.camera) if video.camera else video.points


def unproject(depth):
    frames, rows, columns = np.nonzero(np.isfinite(depth) & (depth != 0))
    z = depth[frames, rows, columns].astype(float)
    return np.stack([(columns - 20) * z / 50, (rows - 12) * z / 60, z], 1)


@pytest.fixture
def depth(rng):
    return (rng.integers(500, 900, (5, 24, 40)) * (rng.random((5, 24, 40)) < 0.7)).astype(np.uint16)


def write_frames(folder, names):
    for i, name in enumerate(names):
        save(folder / f"{name}.npy", np.full((1, 3), float(i)))
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ("v1.1", "v1.2", "v1.10"),
        ("take3.9", "take3.10", "take3.11", "take4.1"),
        ("t0.05", "t0.1", "t0.15"),
        ("t_0.25", "t_0.5", "t_0.75", "t_1"),
        ("t0.10", "t0.25", "t1.00"),
        ("cloud_1600000000.123456", "cloud_1600000000.22345", "cloud_1600000001.1"),
        ("1600000000.99000000", "1600000000.199000000", "1600000001.1000"),
        ("2024.9.30", "2024.10.1", "2024.10.2"),
    ],
)
def test_dots_in_the_names_of_frames(tmp_path, names):
    assert read(write_frames(tmp_path, names)).points[:, 0].tolist() == [*range(len(names))]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("v1.2", "v1.11"), r"v1\.11\.npy comes before v1\.2\.npy if"),
        (("1.05", "1.10", "1.2"), "pad the numbers"),
        (("f1", "f01"), "the same number"),
        (("kitchen", "office"), "do not look like frames of one video"),
        (("left_1", "right_1"), "do not look like frames of one video"),
    ],
)
def test_names_that_form_no_sequence_are_refused(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        read(write_frames(tmp_path, names))


def test_folders_that_may_hold_separate_clouds_are_noted(tmp_path):
    for folder in ("scans/chair", "scans/lamp", "takes/take1", "takes/take2", "acts/wave/ann", "acts/sit/bo"):
        write_frames(tmp_path / folder, ("1", "2"))
    notes = {name: recognise(tmp_path / name, DataConfig(), True).note for name in ("scans", "takes", "acts")}
    assert "folders chair, lamp for the frames" in notes.pop("scans") and not any(notes.values())
    assert "this folder" in recognise(tmp_path / "scans/lamp", DataConfig(), True).note


def test_thinning_keeps_the_promised_rows(tmp_path, rng):
    data = rng.normal(size=(3, 100, 3))
    path = save(tmp_path / "a.npy", data)
    assert np.array_equal(
        read(path, frame_points=7).points, data[:, spread(np.arange(7), 100, 7)].reshape(-1, 3)
    )
    lots = np.random.default_rng(0)
    drawn = [frame[np.sort(lots.choice(100, 7, replace=False, shuffle=False))] for frame in data]
    assert np.array_equal(read(path, frame_points=7, frame_sampling="random").points, np.concatenate(drawn))


def test_a_sketch_survives_thinning_rounding_units_and_formats(tmp_path, depth):
    path = save(tmp_path / "depth.npy", depth)
    sketch = read(path, intrinsics=CAMERA).sketch
    metres = save(tmp_path / "metres.npy", (depth_to_points(depth, CAMERA) / 1000).round(3))
    for copy in (read(path, intrinsics=CAMERA, frame_points=9), read(metres, frame_points=50)):
        assert np.linalg.norm(copy.sketch - sketch) < TOLERANCE
    backwards = read(save(path, depth[::-1]), intrinsics=CAMERA)
    assert np.linalg.norm(backwards.sketch - sketch) > TOLERANCE


def test_the_sketch_of_meshes_does_not_depend_on_their_sampling(tmp_path, rng):
    for i in range(3):
        write(tmp_path / f"{i}.off", off(rng.normal(size=(30, 3)), np.arange(30).reshape(10, 3)))
    few, many = (read(tmp_path, frame_points=count) for count in (20, 50))
    assert (few.counts, many.counts) == ((20,) * 3, (50,) * 3)
    assert np.linalg.norm(few.sketch - many.sketch) < TOLERANCE


def write_mat73(path, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = array.T
    with open(path, "r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("writer", [write_mat73, lambda path, **arrays: savemat(path, arrays)])
def test_matlab_files(tmp_path, depth, writer):
    stack = depth.transpose(1, 2, 0)
    (tmp_path / "wave").mkdir()
    writer(path := tmp_path / "wave/a.mat", frames=stack.astype(float), camera=np.eye(3))
    writer(tmp_path / "calibration.mat", camera=np.eye(3))
    write(tmp_path / "wave/preview.png", "")
    assert [source[:3] for source in recognise(tmp_path, DataConfig(), True).sources] == [
        (str(path), None, "wave")
    ]
    video = read(path, intrinsics=CAMERA)
    assert video.points.dtype == np.uint16
    np.testing.assert_allclose(points_of(video), unproject(depth), rtol=1e-6)

    writer(path, raw=stack * 2, clean=stack)
    assert np.array_equal(read(path, intrinsics=CAMERA, array="clean").points, video.points)
    for name in (None, "other"):
        with pytest.raises(ValueError, match=r"data_options\.array .* clean \(24, 40, 5\)"):
            read(path, intrinsics=CAMERA, array=name)


def test_float_depths(tmp_path, depth):
    metres = depth / 1000
    metres[0] = metres[0].round()  # one frame of whole numbers among the others
    metres[:, 3, :3] = np.nan, np.inf, -np.inf
    video = read(save(tmp_path / "a.npy", metres), intrinsics=CAMERA)
    assert video.camera == () and video.from_depth
    np.testing.assert_allclose(video.points, unproject(metres), rtol=1e-6)
    large = read(save(tmp_path / "a.npy", depth.astype(np.int32) * 1000), intrinsics=CAMERA)
    np.testing.assert_allclose(large.points, unproject(depth) * 1000, rtol=1e-6)
    with pytest.raises(ValueError, match="depths are positive"):
        read(save(tmp_path / "a.npy", -metres), intrinsics=CAMERA)


@pytest.mark.parametrize("shape", [(24, 40, 18), (24, 40, 100), (24, 40, 5), (5, 40, 24), (5, 10, 18)])
def test_depth_axes_must_fit_the_camera(tmp_path, shape):
    with pytest.raises(ValueError, match=r"principal point .* reorder the axes"):
        read(save(tmp_path / "a.npy", np.ones(shape, np.uint16)), intrinsics=CAMERA)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_depth_in_memory_gives_what_reading_gives(tmp_path, depth, dtype):
    depth = (depth * 1.1).astype(dtype)
    options = {"depth_scale": 0.001, "depth_range": [0.6, 0.9]}
    video = read(save(tmp_path / "a.npy", depth), intrinsics=CAMERA, **options)
    padded = depth_to_points(depth, CAMERA, **options)
    assert padded.dtype == np.float32 and padded.shape == (5, max(video.counts), 3)
    assert np.array_equal(padded[np.isfinite(padded).all(2)], points_of(video))
    one = depth_to_points(torch.from_numpy(depth[0]), torch.tensor(CAMERA), **options)
    assert torch.equal(one, torch.from_numpy(padded[0, : video.counts[0]]))
    with pytest.raises(ValueError, match="fits 24 rows and 40 columns"):
        depth_to_points(depth.transpose(1, 2, 0), CAMERA)


def test_a_benchmarks_camera_outranks_an_inherited_one(tmp_path, depth):
    savemat(path := tmp_path / "a01_s01_e01_sdepth.mat", {"depth": depth.transpose(1, 2, 0)})
    options = {"intrinsics": CAMERA, "depth_scale": 0.001, "depth_range": [0.1, 0.6]}
    assert read(path, **options).camera == (*CAMERA, 0.001)
    video = read(path, tuple(options), **options)
    assert (video.camera, video.stored) == ((280, 280, 20, 12, 1), np.count_nonzero(depth))
    assert read(path.rename(tmp_path / "own.mat"), tuple(options), **options).camera == (*CAMERA, 0.001)


def test_ntu_60_among_ntu_120(tmp_path):
    for name in ("S001C001P001R001A060", "S018C001P008R001A061"):
        (tmp_path / name).mkdir()
    layout = recognise(tmp_path, DataConfig(), True)
    assert [source.label for source in layout.sources] == ["A060"] and "120 adds (1)" in layout.note


@pytest.mark.parametrize("sampling", ["spread", "random"])
def test_channels_stay_with_their_points(tmp_path, rng, sampling):
    data = rng.normal(size=(2, 3, 40, 3)).astype(np.float32)
    data[:, 0], data[:, 1, 30:] = np.nan, np.nan
    speed = 2 * data[..., 0]
    np.savez(tmp_path / "one.npz", points=data[0], speed=speed[0])
    np.savez(tmp_path / "stack.npz", points=data, speed=speed)
    for i, frame in enumerate(data[0]):
        write(tmp_path / f"frames/{i}.txt", "x y z speed\n" + rows(np.column_stack([frame, speed[0, i]])))
    config = DataConfig(channels=["speed"], frame_points=9, frame_sampling=sampling)
    videos = [
        video for name in ("one.npz", "stack.npz", "frames") for video in read_videos(tmp_path / name, config)
    ]
    assert [(video.counts, video.fields) for video in videos] == [((0, 9, 9), ("speed",))] * 4
    for video in videos:
        assert np.array_equal(video.channels["speed"], 2 * video.points[:, :1])
    write(tmp_path / "frames/3.txt", "1 2 3\n")
    with pytest.raises(ValueError, match=r"3\.txt: it has no channel 'speed'"):
        read(tmp_path / "frames", channels=["speed"])


@pytest.mark.parametrize("name", ["{}_gestures.txt", "nvgesture_{}_correct_cvpr2016_v2.lst"])
def test_a_damaged_list_of_a_benchmark_is_named(tmp_path, name):
    for split in ("train", "test"):
        write(tmp_path / name.format(split), "1 2\n")
    with pytest.raises(ValueError, match=r"train.*: expected .* in the line '1 2'"):
        recognise(tmp_path, DataConfig(), True)
