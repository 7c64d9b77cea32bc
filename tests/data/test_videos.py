import shutil

import av
import numpy as np
import pytest
import torch
from PIL import Image
from pointops.data import DataConfig, inspect, open_clouds
from pointops.data.layouts.recognition import is_video_benchmark
from pointops.data.synthetic.motions import MOTIONS, write_motions
from scipy.io import loadmat, savemat

from tests.data.support import rows, save, write, write_hdf5


def videos(path, split="all", **options):
    return open_clouds([path], split, DataConfig(**options), video=True)


def frames(clouds, index=0):
    """One video's frames, without padding."""
    clip = (
        clouds.subset(np.array([index]))
        .clips(int(clouds.frames[index]))
        .batch(np.arange(1))
        .points[0]
        .numpy()
    )
    return [frame[np.isfinite(frame).all(1)] for frame in clip]


def write_png(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path)


def one_pixel(shape, row, column, depth):
    image = np.zeros(shape, np.uint16)
    image[row, column] = depth
    return image


def test_clips_are_every_window_and_a_short_video_repeats_its_last_frame(tmp_path):
    for name, length in (("long", 10), ("short", 4)):
        save(tmp_path / name / "a.npy", np.arange(length)[:, None, None] * np.ones((2, 3)))
    clips = videos(tmp_path).clips(3, frame_step=2, clip_step=2)
    (batch,) = clips.batches([(np.arange(len(clips)), None)], torch.device("cpu"))
    assert batch.points[:, :, 0, 0].tolist() == [[0, 2, 4], [2, 4, 6], [4, 6, 8], [0, 2, 3]]
    assert batch.labels.tolist() == clips.owner.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    "names", [("f2", "f9", "F10"), ("0.25", "0.5", "10.0"), ("scan.2", "scan.9", "scan.10")]
)
def test_a_folder_of_frames_in_number_order_with_any_sizes(tmp_path, rng, names):
    content = [rng.normal(size=(size, 3)) * 0.01 + 5e6 for size in (5, 0, 2)]
    for name, points in zip(names, content, strict=True):
        write(tmp_path / f"wave/take1/{name}.xyz", rows(points))
    for path in (tmp_path, tmp_path / "wave/take1"):
        for frame, expected in zip(frames(videos(path)), content, strict=True):
            np.testing.assert_allclose(frame, expected, atol=1e-8, rtol=0)
    assert videos(tmp_path).classes == ["wave"] and not is_video_benchmark(tmp_path)
    assert videos(tmp_path).clips(1).batch(np.array([1])).points.isnan().all()
    (file,) = inspect(tmp_path, video=True)["files"]
    assert (file["points"], file["frames"]) == (7, 3)


def test_arrays_are_frames_or_videos_by_their_shape(tmp_path, rng):
    data = rng.normal(size=(2, 3, 50, 3)).astype(np.float32)
    for i, frame in enumerate(data[1]):
        save(tmp_path / f"frames/{i}.npy", frame)
    save(tmp_path / "whole/a.npy", data[1])
    write_hdf5(tmp_path / "stack/a.h5", data, [1, 0])
    assert videos(tmp_path / "stack").labels.tolist() == [1, 0]
    assert (
        videos(tmp_path / "frames").identities["exact"]
        == videos(tmp_path / "whole").identities["exact"]
        == videos(tmp_path / "stack").identities["exact"][1]
    )
    for kept, frame in zip(frames(videos(tmp_path / "whole", frame_points=20)), data[1], strict=True):
        assert len(set(kept[:, 0]) & set(frame[:, 0])) == 20 and set(kept[:, 0]) & set(frame[30:, 0])


def test_depth_images_need_their_camera(tmp_path):
    image = one_pixel((20, 30), 4, 25, 2000) + one_pixel((20, 30), 0, 0, 60_000)
    write_png(tmp_path / "a/1.png", image)
    write_png(tmp_path / "a/2.png", image * 0)
    save(tmp_path / "b/b.npy", np.stack([image, image * 0]))
    with pytest.raises(ValueError, match=r"data_options\.intrinsics"):
        videos(tmp_path / "a")
    clouds = videos(tmp_path, intrinsics=[100, 50, 15, 9], depth_scale=0.001, depth_range=[0.5, 5])
    for index in range(2):
        first, second = frames(clouds, index)
        assert first == pytest.approx(np.array([[0.2, -0.2, 2]])) and not len(second)


def test_a_bad_frame_is_named(tmp_path):
    write_png(tmp_path / "1.png", np.arange(900, dtype=np.uint16).reshape(30, 30))
    write(tmp_path / "2.png", (tmp_path / "1.png").read_bytes()[:-40])
    with pytest.raises(ValueError, match=r"2\.png: .*truncated"):
        videos(tmp_path, intrinsics=[1, 1, 0, 0])


def test_msr_action3d_in_both_forms(tmp_path):
    depth = np.stack([one_pixel((240, 320), 50, 300, z) for z in (560, 280)])
    data = np.array([2, 320, 240, *depth.ravel()], "<i4").tobytes()
    binary = write(tmp_path / "Depth/a03_s05_e01_sdepth.bin", data)
    savemat(tmp_path / "Depth/a20_s06_e01_sdepth.mat", {"depth": depth.transpose(1, 2, 0)})
    assert is_video_benchmark(tmp_path) and is_video_benchmark(binary)
    for clouds, labels in ((videos(tmp_path, "train"), [2]), (videos(tmp_path, "test"), [19])):
        assert np.array(frames(clouds)).tolist() == [[[280, -140, 560]], [[140, -70, 280]]]
        assert clouds.labels.tolist() == labels
    with pytest.raises(ValueError, match="holds the videos of MSRAction-3D"):
        open_clouds([tmp_path], "train")
    with pytest.raises(ValueError, match="header claims 2 frames"):
        videos(write(binary, data[:-4]))


def test_ntu(tmp_path):
    names = {"s001": "S001C001P001R001A060", "s002": "S002C001P003R001A002"}
    for part, name in names.items():
        folder = tmp_path / f"nturgbd_depth_masked_{part}/nturgb+d_depth_masked" / name
        write_png(folder / "MDepth-00000001.png", one_pixel((424, 512), 222, 246, 2800))
    assert (videos(tmp_path, "train").labels.tolist(), videos(tmp_path, "test").labels.tolist()) == (
        [59],
        [1],
    )
    assert frames(videos(folder))[0].tolist() == [[-100, 100, 2800]]


def test_shrec17(tmp_path):
    image = np.zeros((480, 640), np.uint16)
    image[230:250, 310:330] = image[262:266, 342:346] = image[:100, :100] = 500  # hand, speck, body
    for split, subject, label in (("train", 1, 4), ("test", 2, 28)):
        folder = tmp_path / f"gesture_2/finger_2/subject_{subject}/essai_1"
        write_png(folder / "0_depth.png", image)
        write(folder / "general_informations.txt", "0 300 220 60 60\n")
        write(tmp_path / f"{split}_gestures.txt", f"2 2 {subject} 1 2 {label} 1\n")
    clouds = videos(tmp_path, "test")
    (hand,) = frames(clouds)
    assert clouds.labels.tolist() == [27] and len(hand) == 20 * 20 - 4  # the median rounds the corners
    assert hand.min(0) == pytest.approx([-10 * 500 / 463.889, -10 * 500 / 463.889, 500])
    write(folder / "general_informations.txt", "")
    with pytest.raises(ValueError, match=r"general_informations\.txt: it lists nothing"):
        videos(tmp_path, "test")


def test_nvgesture(tmp_path):
    (folder := tmp_path / "Video_data/class_03/subject13_r0").mkdir(parents=True)
    with av.open(str(folder / "sk_depth.avi"), "w") as container:
        stream = container.add_stream("ffv1", 30, width=320, height=240, pix_fmt="bgr0")
        for i in range(5):
            image = np.full((240, 320, 3), 20, np.uint8)
            image[100:110, 50:70] = image[10:15, 10:15] = 200 + i
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    for split, span in (("train", "1:4"), ("test", "3:9")):
        line = f"path:./Video_data/class_03/subject13_r0 depth:sk_depth:{span} color:sk_color:1:4 label:3\n"
        write(tmp_path / f"nvgesture_{split}_correct_cvpr2016_v2.lst", line)
    clouds = videos(tmp_path, "train")
    assert clouds.labels.tolist() == [2]
    assert [(len(hand), *hand.min(0)) for hand in frames(clouds)] == [
        (8 * 18, 51, 101, 201 + i) for i in range(3)
    ]
    with pytest.raises(ValueError, match="expected 9 frames, got 5"):
        videos(tmp_path, "test")


def test_generated_motions_move_as_they_are_named(tmp_path):
    write_motions(tmp_path / "data", train=2, test=1)
    train = videos(tmp_path / "data", "train")
    assert train.classes == sorted(MOTIONS) and len(train) == 2 * len(videos(tmp_path / "data", "test"))
    for index, label in enumerate(train.labels):
        first, *_, last = frames(train, index)
        rise, growth = (last - first)[:, 2].mean(), last.std(0).sum() / first.std(0).sum()
        moved = {"rise": rise > 0.5, "fall": rise < -0.5, "grow": growth > 1.6, "shrink": growth < 1 / 1.6}
        assert [name for name in moved if moved[name]] == [
            name for name in moved if name == train.classes[label]
        ]


def test_real_msr_action3d(data_dir, tmp_path):
    for name in ("a01_s01_e01_sdepth.mat", "a02_s06_e01_sdepth.mat"):
        shutil.copy(data_dir / "msr_action3d" / name, tmp_path)
    depth = loadmat(tmp_path / name)["depth"]
    clouds = videos(tmp_path, "test", frame_points=100_000)
    assert [len(frame) for frame in frames(clouds)] == np.count_nonzero(depth, (0, 1)).tolist()
    x, y, z = frames(clouds)[5].T
    assert np.array_equal(
        depth[np.rint(y * 280 / z + 120).astype(int), np.rint(x * 280 / z + 160).astype(int), 5], z
    )
