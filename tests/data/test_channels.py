import struct

import h5py
import numpy as np
import pytest
from pointops.data import DataConfig, read_cloud
from pointops.data.errors import BadFile
from pointops.data.formats import arrays
from pointops.data.formats.point_labels import LabelFile
from pointops.data.formats.reading import array_frames, frame_sample, read_samples

from tests.data.support import (
    las_data,
    pcd_records,
    ply_records,
    record_lines,
    records,
    rows,
    sample,
    save,
    write,
)

POINTS = np.array([[0.5, 1, 2], [np.nan, 0, 0], [3, 4.25, 5], [6, 7, 8]])
KEPT = [0, 2, 3]
XYZ = dict(zip("xyz", POINTS.T, strict=True))
BYTES = np.array([[255, 0, 51], [1, 2, 3], [0, 102, 0], [10, 20, 30]], np.uint8)
PACKED = BYTES.astype(np.uint32) @ np.array([1 << 16, 1 << 8, 1], np.uint32)


def rgb(values, names=("red", "green", "blue")):
    return dict(zip(names, values.T, strict=True))


def las(path, **fields):
    las_data(np.nan_to_num(POINTS), withheld=[0, 1, 0, 0], **fields).write(path)


def hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


COLORED = {
    "bytes.ply": ply_records(records(**XYZ, **rgb(BYTES))),
    "text.ply": ply_records(records(**XYZ, **rgb(BYTES)), ""),
    "words.ply": ply_records(records(**XYZ, **rgb(BYTES.astype(np.uint16) * 257)), ">"),
    "floats.ply": ply_records(records(**XYZ, **rgb(BYTES / 255, "rgb"))),
    "float.pcd": pcd_records(records(**XYZ, rgb=PACKED.view(np.float32)), "binary"),
    "float as text.pcd": pcd_records(records(**XYZ, rgb=PACKED.view(np.float32)), "ascii"),
    "opaque.pcd": pcd_records(records(**XYZ, rgb=(PACKED | 0xFF000000).view(np.float32)), "binary"),
    "text.pcd": pcd_records(records(**XYZ, rgba=PACKED | 0xFF000000), "ascii"),
    "packed.pcd": pcd_records(records(**XYZ, rgba=PACKED), "binary_compressed"),
    "a.csv": "B;G;R;X;Y;Z\n" + rows(np.hstack([BYTES[:, ::-1], POINTS]), separator=";").replace(".", ","),
    "a.xyzrgb": rows(np.hstack([POINTS, BYTES / 255])),
    "a.pts": "4\n" + record_lines(records(**XYZ, i=np.zeros(4, int), **rgb(BYTES))),
    "a.obj": rows(np.hstack([POINTS, BYTES / 255]), "v "),
    "a.off": "CNOFF\n4 0 0\n" + rows(np.hstack([POINTS, np.ones((4, 3)), BYTES])),
    "8 bits.las": lambda path: las(path, **rgb(BYTES)),
    "16 bits.laz": lambda path: las(path, **rgb(BYTES.astype(np.uint16) * 257)),
    "a.npy": lambda path: np.save(path, records(**XYZ, **rgb(BYTES, "RGB"))),
    "a.npz": lambda path: np.savez(path, points=POINTS, colors=BYTES, pose=np.eye(3)),
    "a.h5": lambda path: hdf5(path, data=POINTS, rgb=BYTES / 255),
}


@pytest.mark.parametrize("name", COLORED)
def test_colour_is_the_same_in_any_format_and_depth(tmp_path, name):
    path, content = tmp_path / name, COLORED[name]
    content(path) if callable(content) else write(path, content)
    cloud, found = read_cloud(path), sample(path, channels=["color"])
    assert np.array_equal(cloud.points, POINTS[KEPT])
    for color in (cloud.channels["color"], found.channels["color"]):
        assert color.dtype == np.float32
        np.testing.assert_allclose(color, BYTES[KEPT] / 255, atol=1e-6)
    assert sample(path).fields == tuple(cloud.channels) and not sample(path).channels


@pytest.mark.parametrize(
    "stored",
    [
        np.array([0, 9, 51, 255], np.uint8),
        np.array([0, 9, 13107, 65535], np.uint16),
        np.array([0, 900, 0.2, 1], np.float32),  # the absent point has no say
        np.array([0, 9, 51, 255.0]),
        np.array([-2048, 9, -1229, 2047], np.int32),
    ],
)
def test_intensity_runs_from_zero_to_one(tmp_path, stored):
    path = write(tmp_path / "a.ply", ply_records(records(**XYZ, scalar_Intensity=stored)))
    np.testing.assert_allclose(read_cloud(path).channels["intensity"], [0, 0.2, 1], atol=1e-6)


def test_other_fields_keep_their_values_and_types(tmp_path):
    fields = {"Height": np.array([1.5, 0, np.nan, np.inf], np.float32), "Tree": np.array([-3, 0, 4, 5], "i2")}
    table = records(**XYZ, **fields)
    las(tmp_path / "a.laz", extra=fields, **fields)
    for path in (
        write(tmp_path / "a.ply", ply_records(table, ">")),
        write(tmp_path / "b.ply", ply_records(table, "")),
        write(tmp_path / "a.pcd", pcd_records(table, "ascii")),
        save(tmp_path / "a.npy", table),
        hdf5(tmp_path / "a.h5", points=POINTS, **fields),
        tmp_path / "a.laz",
    ):
        for name, values in fields.items():
            np.testing.assert_array_equal(read_cloud(path).channels[name.lower()], values[KEPT], strict=True)
        channels = sample(path, channels=["tree", "HEIGHT"]).channels
        assert list(channels) == ["tree", "height"] and channels["height"].tolist() == [[1.5], [0], [0]]
        with pytest.raises(BadFile, match=r"no channel 'heat', only x, y, z, .*height, tree"):
            sample(path, channels=["heat"])


def test_unnamed_columns_go_by_number_or_by_the_given_names(tmp_path):
    table = np.hstack([POINTS, BYTES])
    for path in (write(tmp_path / "a.txt", rows(table)), save(tmp_path / "a.npy", table)):
        channels = read_cloud(path).channels
        assert list(channels) == ["column4", "column5", "column6"] and channels["column5"].tolist() == [
            0,
            102,
            20,
        ]
        cloud = read_cloud(path, DataConfig(column_names=["nx", "ny", "nz", "x", "y", "z"]))
        assert np.array_equal(cloud.points, BYTES)
        np.testing.assert_array_equal(cloud.channels["normal"], POINTS)
        with pytest.raises(BadFile, match="must name x, y and z"):
            read_cloud(path, DataConfig(column_names=["r", "g", "b"]))


def test_a_column_of_text_is_no_channel_and_no_label(tmp_path):
    path = write(tmp_path / "a.csv", "x,y,z,Tree Kind\n1,2,3, oak\n4,5,6,ash\n")
    assert read_cloud(path).channels["tree_kind"].tolist() == ["oak", "ash"]
    for options in ({"channels": ["tree_kind"]}, {"point_labels": "Tree Kind"}):
        with pytest.raises(BadFile, match="line 2: 'oak' is not a number"):
            sample(path, **options)


def test_obj_normals_follow_the_faces_references(tmp_path):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvn 0 0 1\nvn 0 1 0\nf 1//2 2/1/1 3//-1\n"
    assert read_cloud(write(tmp_path / "a.obj", text)).channels["normal"].tolist() == [
        [0, 1, 0],
        [0, 0, 1],
        [0, 1, 0],
    ]


def test_points_on_a_mesh_blend_its_colours_and_take_the_nearest_label(tmp_path):
    corners = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0]], float)
    table = records(
        **rgb(corners, "xyz"), **rgb((255 * corners).astype(np.uint8)), part=np.array([5, 6, 7], "u1")
    )
    face = "element face 1\nproperty list uchar int vertex_indices\n", struct.pack("<B3i", 3, 0, 1, 2)
    path = write(tmp_path / "a.ply", ply_records(table, rest=face))
    found = sample(path, channels=["normal", "color"], point_labels="part")
    assert np.array_equal(found.points, sample(path).points)
    np.testing.assert_allclose(found.channels["color"], found.points, atol=1e-6)
    assert (found.channels["normal"] == [0, 0, -1]).all()
    assert np.array_equal(
        found.point_labels, 5 + np.linalg.norm(found.points[:, None] - corners, axis=2).argmin(1)
    )
    vertices = sample(path, channels=["normal"], point_labels="part", mesh_points=0)
    assert vertices.point_labels.tolist() == [5, 6, 7] and (vertices.channels["normal"] == [0, 0, -1]).all()
    assert frame_sample(path, DataConfig(frame_points=9, channels=["color"])).channels["color"].shape == (
        9,
        3,
    )


@pytest.mark.parametrize("name", ["a.off", "a.ply"])
def test_faces_give_their_colours_and_normals_even_if_concave(tmp_path, name):
    ell = [[2, 0, 0], [2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0], [0, 0, 1], [0, 3, 1], [2, 0, 1]]
    head = "ply\nformat ascii 1.0\nelement vertex 9\n" + "".join(f"property float {a}\n" for a in "xyz")
    head += "element face 2\nproperty list uchar int vertex_indices\n"
    head += "".join(f"property uchar {part}\n" for part in ("red", "green", "blue")) + "end_header\n"
    text = (
        (head if name == "a.ply" else "OFF\n9 2 0\n") + rows(ell) + "6 0 1 2 3 4 5 255 0 0\n3 6 7 8 0 0 255\n"
    )
    for mesh_points in (0, 200):
        found = sample(write(tmp_path / name, text), channels=["color", "normal"], mesh_points=mesh_points)
        upper = found.points[:, 2:] == 1
        assert np.array_equal(found.channels["color"], np.where(upper, [0, 0, 1], [1, 0, 0]))
        assert np.array_equal(found.channels["normal"], np.where(upper, [0, 0, -1], [0, 0, 1]))


def test_frames_of_arrays_have_channels(tmp_path, rng):
    videos, heat = rng.normal(size=(2, 3, 5, 3)), rng.random((2, 3, 5), np.float32)
    config = DataConfig(channels=["heat"])
    with arrays.open_arrays(hdf5(tmp_path / "a.h5", data=videos, heat=heat), config) as file:
        found = [[frame.channels["heat"][:, 0] for frame in video] for video in array_frames(file, config)]
    assert np.array_equal(found, heat)


@pytest.mark.parametrize("field", ["Class", "class", "4", "column4"])
def test_point_labels_by_name_or_number(tmp_path, field):
    path = write(
        tmp_path / "a.csv", "x,y,z,CLASS\n1,2,3,40\n,2,3,1\n1,2,3,\n1,2,3,-7\n1,2,3,NaN\n1,2,3,0.0\n"
    )
    np.testing.assert_array_equal(
        sample(path, point_labels=field).point_labels, np.int32([40, -1, -1, -1, 0]), strict=True
    )


@pytest.mark.parametrize("name", ["pid", "label"])
def test_point_labels_of_a_stack(tmp_path, rng, name):
    clouds, parts = rng.normal(size=(3, 5, 3)), rng.integers(50, size=(3, 5))
    clouds[1, 2] = np.nan
    path = hdf5(tmp_path / "a.h5", data=clouds, **{"label": [[7], [8], [9]], name: parts})
    expected = [parts[0].tolist(), parts[1, [0, 1, 3, 4]].tolist(), parts[2].tolist()]
    for label_file in (None, LabelFile(str(save(tmp_path / "parts.npy", parts)))):
        found = list(read_samples(path, DataConfig(point_labels=name), label_file))
        assert [item.point_labels.tolist() for item in found] == expected
        assert [item.label for item in found] == ([7, 8, 9] if name == "pid" else [-1, -1, -1])


def test_labels_from_a_file_beside_the_cloud(tmp_path):
    path = save(tmp_path / "a.npy", POINTS)
    for file, expected in (
        (write(tmp_path / "a.seg", "\ufeff1\r\n2\r\n\r\n4.0\r\n\r\n"), [11, -1, 14]),
        (write(tmp_path / "a.txt", "1\n2\n3\n-4"), [11, 13, -1]),
        (save(tmp_path / "labels.npy", np.array([[255], [2], [3], [4]], np.uint8)), [265, 13, 14]),
        (write(tmp_path / "a.label", struct.pack("<4I", 1 + (9 << 16), 2, 3, 259)), [11, 13, 269]),
    ):
        assert (
            sample(path, LabelFile(str(file), 10), point_labels=file.suffix).point_labels.tolist() == expected
        )


def test_wrong_point_labels_are_refused(tmp_path):
    path = hdf5(
        tmp_path / "a.h5", data=POINTS, short=[1, 2], half=[1, 2, 2.5, 3], words=[b"a"] * 4, wide=BYTES
    )
    for field, message in {
        "short": r"shape \(2,\), but the points have \(4,\)",
        "half": "holds 2.5",
        "words": "holds text",
        "wide": "3 values per point",
        "4": "no column 4",
        "absent": "'absent', only x, y, z, half, wide, words",
    }.items():
        with pytest.raises(BadFile, match=message):
            sample(path, point_labels=field)
    for text, message in {
        "1\n2\n3\n": "3 labels for 4 points",
        "1\ncar\n": "line 2: 'car'",
        "1e12\n" * 4: "limit",
    }.items():
        with pytest.raises(BadFile, match=rf"a\.seg: .*{message}"):
            sample(path, LabelFile(str(write(tmp_path / "a.seg", text))))


def test_real_sweeps_have_their_columns(data_dir):
    path = data_dir / "scans/nuscenes_LIDAR_TOP_1532402927647951.pcd.bin"
    table, channels = np.fromfile(path, "<f4").reshape(-1, 5), read_cloud(path).channels
    assert np.allclose(channels["intensity"], table[:, 3] / 255) and np.array_equal(
        channels["ring"], table[:, 4]
    )
    path = data_dir / "scans/kitti_000000.bin"
    assert np.array_equal(read_cloud(path).channels["intensity"], np.fromfile(path, "<f4")[3::4])
