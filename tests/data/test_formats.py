import pickle
import struct

import h5py
import numpy as np
import pytest
from pointops.data import DataConfig, read_cloud, read_points
from pointops.data.errors import BadFile

from tests.data.support import (
    CLOUD_WRITERS,
    inherited,
    las_data,
    obj,
    off,
    pcd,
    ply,
    rows,
    sample,
    save,
    stl,
    write,
)


def unit(points):
    points = np.asarray(points, np.float64) - np.asarray(points, np.float64).mean(0)
    return points / np.linalg.norm(points, axis=1).max()


@pytest.mark.parametrize("name", CLOUD_WRITERS)
def test_one_cloud_in_any_format_unit_and_place(tmp_path, rng, name):
    points = rng.normal(size=(50, 3))
    for scale, offset in ((1, 0), (1000, 0), (0.1, np.array([6e5, 5e6, 200]))):
        CLOUD_WRITERS[name](tmp_path / name, points * scale + offset)
        np.testing.assert_allclose(
            read_points(tmp_path / name), points * scale + offset, 0, 1e-8 * scale + 1e-9
        )
        for other in (sample(tmp_path / name), read_cloud(tmp_path / name)):
            assert np.array_equal(other.points, read_points(tmp_path / name))


@pytest.mark.parametrize("name", [name for name in CLOUD_WRITERS if name[-3:] not in ("obj", "xyz")])
def test_a_truncated_file_never_reads_as_fewer_points(tmp_path, rng, name):
    CLOUD_WRITERS[name](path := tmp_path / name, rng.normal(size=(50, 3)))
    data = path.read_bytes()
    for size in np.linspace(0, len(data) - 45, 25, dtype=int):
        with pytest.raises(ValueError, match=name):
            read_points(write(path, data[:size]))


@pytest.mark.parametrize(
    "name", ["text.ply", "big.ply", "a.off", "a.obj", "text.pcd", "a.las", "a.npy", "a.h5"]
)
def test_a_file_under_another_suffix_is_refused(tmp_path, rng, name):
    CLOUD_WRITERS[name](tmp_path / name, rng.normal(size=(50, 3)))
    for suffix in {".ply", ".off", ".obj", ".stl", ".pcd", ".las", ".xyz", ".npy", ".npz", ".h5", ".bin"}:
        if not name.endswith(suffix):
            with pytest.raises(ValueError, match="wrong" + suffix):
                read_points(write(tmp_path / f"wrong{suffix}", (tmp_path / name).read_bytes()))


@pytest.mark.parametrize("name", ["text.ply", "big.ply", "a.off", "text.pcd", "binary.pcd", "packed.pcd"])
@pytest.mark.parametrize("claim", [b"40", b"60", b"199999999", b"9" * 15])
def test_a_header_with_a_wrong_count_is_refused(tmp_path, rng, name, claim):
    CLOUD_WRITERS[name](path := tmp_path / name, rng.normal(size=(50, 3)))
    data = path.read_bytes()
    for before in (b"vertex ", b"OFF\n", b"WIDTH ", b"POINTS "):
        data = data.replace(before + b"50", before + claim)
    with pytest.raises(ValueError, match="header"):
        read_points(write(path, data))


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("field", [96, 100, 107])  # where the points start, records, points
def test_a_las_header_that_claims_too_much_is_refused(tmp_path, rng, name, field):
    CLOUD_WRITERS[name](path := tmp_path / name, rng.normal(size=(50, 3)))
    data = bytearray(path.read_bytes())
    data[field : field + 4] = (150_000_000).to_bytes(4, "little")
    with pytest.raises(ValueError, match="the header claims 150,000,000"):
        read_points(write(path, data))


def test_hdf5_that_was_not_written_whole_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", (1, 10**11, 3), "f4", chunks=(1, 1000, 3))[0, :10] = 1
    with pytest.raises(ValueError, match="not all of it was written"):
        read_points(tmp_path / "a.h5")


def test_pickles_are_never_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.save(tmp_path / "a.npy", np.array([Marker()]))
    np.savez(tmp_path / "b.npz", point_clouds=np.array([Marker()]))
    write(tmp_path / "c.npy", pickle.dumps(Marker()))
    for name in ("a.npy", "b.npz", "c.npy"):
        with pytest.raises(BadFile, match=name):
            read_cloud(tmp_path / name)
    np.savez(tmp_path / "d.npz", points=np.ones((1, 3)), beside=np.array([Marker()]))
    assert read_cloud(tmp_path / "d.npz").channels == {} and not (tmp_path / "ran").exists()


def test_precision_is_the_files_own_and_absent_points_are_dropped(tmp_path):
    points = np.array([[1, 2, 3], [np.nan, 0, 0], [4, np.inf, 6], [7, 8, 9]])
    for dtype, expected in (("<f4", np.float32), (">f4", np.float32), ("<f8", np.float64)):
        result = read_points(save(tmp_path / "a.npy", points.astype(dtype)))
        assert result.dtype == expected and result.tolist() == [[1, 2, 3], [7, 8, 9]]
    assert len(read_points(write(tmp_path / "a.pcd", pcd(points, "ascii")))) == 2


def test_arrays_by_name_and_column(tmp_path):
    np.savez(tmp_path / "a.npz", first=np.ones((2, 3)), second=np.arange(8).reshape(2, 4))
    with pytest.raises(ValueError, match=r"data_options\.array"):
        read_points(tmp_path / "a.npz")
    config = DataConfig(array="second", xyz_columns=[4, 2, 3])
    assert read_points(tmp_path / "a.npz", config).tolist() == [[3, 1, 2], [7, 5, 6]]
    fields = np.array([(1, 2, 3, 4)], [("i", "u1"), ("Z", "f4"), ("X", "f4"), ("Y", "f4")])
    assert read_points(save(tmp_path / "b.npy", fields)).tolist() == [[3, 4, 2]]


@pytest.mark.parametrize("width", [3, 4, 5, 6, 8])
def test_raw_files_are_read_only_when_their_width_is_known(tmp_path, rng, width):
    table = np.hstack([rng.normal(0, 20, (120, 3)), rng.random((120, width - 3))]).astype(np.float32)
    path = write(tmp_path / ("a.pcd.bin" if width == 5 else "a.bin"), table.tobytes())
    assert np.array_equal(read_points(path, DataConfig(bin_columns=width)), table[:, :3])
    if width in (4, 5):
        assert np.array_equal(read_points(path), table[:, :3])
        write(path, table.tobytes()[:-4])
    with pytest.raises(ValueError, match="bin_columns"):
        read_points(path)


# Two triangles, of areas 1 at z = 0 and 3 at z = 1.
VERTICES = np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0], [0, 0, 1], [2, 0, 1], [0, 3, 1]], float)
FACES = [[0, 1, 2], [3, 4, 5]]
POLYGON_WRITERS = {
    "text.ply": lambda *mesh: ply(*mesh, order=""),
    "big.ply": lambda *mesh: ply(*mesh, order=">"),
    "fused.off": lambda *mesh: off(*mesh, gap=""),
    "a.obj": obj,
}
MESH_WRITERS = {**POLYGON_WRITERS, "a.STL": stl, "text.stl": lambda *mesh: stl(*mesh, text=True)}


@pytest.mark.parametrize("name", MESH_WRITERS)
def test_meshes_are_sampled_by_area_alike_in_any_format(tmp_path, name):
    data = MESH_WRITERS[name](VERTICES, FACES)
    cloud = sample(write(tmp_path / name, data))
    upper = cloud.points[cloud.points[:, 2] == 1]
    assert len(upper) / len(cloud.points) == pytest.approx(0.75, abs=0.02)
    assert upper.mean(0) == pytest.approx([2 / 3, 1, 1], abs=0.03)
    assert (upper[:, 0] / 2 + upper[:, 1] / 3 <= 1).all()
    assert np.array_equal(read_points(tmp_path / name), VERTICES)
    moved = sample(write(tmp_path / "moved.off", off(VERTICES * 1000 + 5e6, FACES)))
    np.testing.assert_allclose(unit(moved.points), unit(cloud.points), atol=1e-9)
    with pytest.raises(ValueError, match=name):
        read_points(write(tmp_path / name, data[: -20 if name == "text.stl" else -6]))


@pytest.mark.parametrize("name", POLYGON_WRITERS)
def test_a_concave_polygon_is_not_filled_in(tmp_path, name):
    ell = [[2, 0, 0], [2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0]]
    data = POLYGON_WRITERS[name](np.vstack([ell, VERTICES[3:]]), [[6, 7, 8], range(6)])
    cloud = sample(write(tmp_path / name, data))
    lower = cloud.points[cloud.points[:, 2] == 0]
    assert len(lower) / len(cloud.points) == pytest.approx(0.5, abs=0.02) and lower[:, :2].min(1).max() <= 1


@pytest.mark.parametrize("block_lines", [1, 5, 100])
def test_obj_corners_may_count_backwards_but_not_beyond_the_vertices(tmp_path, monkeypatch, block_lines):
    monkeypatch.setattr("pointops.data.formats.obj.BLOCK_LINES", block_lines)
    text = "v 9 9 9\nv 0 0 0\nv\t1 0 0\nv 0 1 0\nf\t-3/1 -2/1 \\\n -1/1\nv 5 5 5\n"
    assert sample(write(tmp_path / "a.obj", text)).points.sum(1).max() <= 1
    for face, message in {"1 2 6": "not among its 5", "1 2 3 0 1 2 3": "vertex 0", "1 2": "fewer"}.items():
        with pytest.raises(ValueError, match=message):
            read_points(write(tmp_path / "a.obj", f"{text}f {face}\n"))


@pytest.mark.parametrize("name", ["a.obj", "big.ply"])
def test_a_cloud_beside_a_mesh_is_not_dropped(tmp_path, rng, name):
    points = np.vstack([VERTICES, rng.normal(size=(40, 3))])
    path = write(tmp_path / name, POLYGON_WRITERS[name](points, FACES))
    with pytest.raises(BadFile, match=r"40 of its 46 vertices are on no face.*mesh_points"):
        sample(path)
    assert np.array_equal(sample(path, mesh_points=0).points, points)


@pytest.mark.parametrize("binary", [False, True])
def test_ply_with_lists_on_vertices_and_strips(tmp_path, binary):
    corners = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 0], [0, 2, 0], [1, 2, 0]]
    head = f"ply\nformat {'binary_big_endian' if binary else 'ascii'} 1.0\nelement vertex 6\n"
    head += "property float x\nproperty list uchar int views\nproperty float y\nproperty float z\n"
    head += "element tristrips 1\nproperty list int int vertex_indices\nend_header\n"
    lines = [(f">fB{i % 3}iff", [x, i % 3, *range(i % 3), y, z]) for i, (x, y, z) in enumerate(corners)]
    lines.append((">9i", [8, 0, 1, 2, 3, -1, 2, 3, 4]))
    body = [struct.pack(layout, *row) if binary else rows([row]).encode() for layout, row in lines]
    path = write(tmp_path / "a.ply", head.encode() + b"".join(body))
    assert read_points(path).tolist() == corners
    found = sample(path, channels=["normal"])
    assert found.faces == 3 and (found.channels["normal"] == [0, 0, 1]).all()
    assert (found.points[:, 1] < 1).mean() == pytest.approx(2 / 3, abs=0.02)


@pytest.mark.parametrize("spelling", ["-nan(ind)", "1.#QNAN", "-1.#IND00", "NaN"])
def test_absent_values_as_windows_spells_them(tmp_path, spelling):
    head = "ply\nformat ascii 1.0\nelement vertex 3\n" + "".join(f"property float {n}\n" for n in "xyzq")
    body = f"1 2 3 {spelling}\n4 5 {spelling} 0\n7 8 9 1\n"
    for name, start in (
        ("a.ply", f"{head}end_header\n"),
        ("a.pcd", "FIELDS x y z q\nPOINTS 3\nDATA ascii\n"),
        ("a.txt", "x y z q\n"),
    ):
        cloud = read_cloud(write(tmp_path / name, start + body))
        assert cloud.points.tolist() == [[1, 2, 3], [7, 8, 9]]
        np.testing.assert_array_equal(cloud.channels["q"], [np.nan, 1])


def test_pcd_padding_may_have_no_values(tmp_path):
    head = b"FIELDS x _ y z _\nSIZE 4 1 4 4 1\nTYPE F U F F U\nCOUNT 1 0 1 1 2\nPOINTS 1\nDATA binary\n"
    cloud = read_cloud(write(tmp_path / "a.pcd", head + struct.pack("<3f2x", 1, 2, 3)))
    assert cloud.points.tolist() == [[1, 2, 3]] and cloud.channels == {}


@pytest.mark.parametrize("name", ["binary.pcd", "little.PLY", "a.las", "a.npy", "a.npz", "a.h5", "a.pts"])
def test_another_format_is_not_read_as_raw_floats(tmp_path, rng, name):
    CLOUD_WRITERS[name](tmp_path / name, rng.normal(size=(50, 3)))
    data = (tmp_path / name).read_bytes()
    with pytest.raises(BadFile, match="not rows of float32"):
        read_points(write(tmp_path / "a.pcd.bin", data + bytes(-len(data) % 20)))


@pytest.mark.parametrize(("name", "point_format"), [("a.las", 1), ("a.laz", 3), ("a.laz", 6)])
def test_withheld_points_are_absent(tmp_path, name, point_format):
    points = np.arange(12.0).reshape(4, 3)
    las_data(points, point_format, withheld=[0, 1, 0, 0], classification=[1, 2, 3, 4]).write(tmp_path / name)
    assert np.array_equal(read_points(tmp_path / name), points[[0, 2, 3]])
    assert sample(tmp_path / name, point_labels="classification").point_labels.tolist() == [1, 3, 4]


def test_hdf5_data_in_other_files_is_refused_by_name(tmp_path):
    with h5py.File(source := tmp_path / "source.h5", "w") as file:
        file["data"] = np.ones((4, 3))
    with h5py.File(tmp_path / "virtual dataset.h5", "w") as file:
        layout = h5py.VirtualLayout((4, 3), "f8")
        layout[:] = h5py.VirtualSource(source, "data", (4, 3))
        file.create_virtual_dataset("data", layout)
    with h5py.File(tmp_path / "external link.h5", "w") as file:
        file["data"], file["other"] = h5py.ExternalLink(source, "data"), np.zeros((4, 3))
    with h5py.File(tmp_path / "external storage.h5", "w") as file:
        file.create_dataset("data", (4, 3), "f8", external=[(write(tmp_path / "raw", bytes(96)), 0, 96)])
    for kind in ("virtual dataset", "external link", "external storage"):
        with pytest.raises(BadFile, match=f"'data' is .*{kind}"):
            sample(tmp_path / f"{kind}.h5")
    with h5py.File(tmp_path / "labels.h5", "w") as file:
        file["data"], file["label"] = np.ones((2, 4, 3)), h5py.ExternalLink(source, "data")
    with pytest.raises(BadFile, match="'label' is an external link"):
        sample(tmp_path / "labels.h5")


def test_what_a_file_says_outranks_the_options_of_an_earlier_run(tmp_path, rng):
    table = np.hstack([rng.normal(0, 20, (120, 3)), rng.random((120, 2))]).astype(np.float32)
    options = {"xyz_columns": [2, 3, 4], "bin_columns": 6, "array": "scan", "decimal": "comma"}
    np.savez(tmp_path / "a.npz", points=table[:, :3], colors=table[:, 2:])
    speaking = [
        write(tmp_path / "named.txt", "x y z a b\n" + rows(table)),
        write(tmp_path / "three.txt", rows(table[:, :3])),
        write(tmp_path / "a.xyzn", rows(table[:, [0, 1, 2, 3, 4, 4]])),
        write(tmp_path / "a.pcd.bin", table.tobytes()),
        write(tmp_path / "kitti.bin", table[:, :4].tobytes()),
        tmp_path / "a.npz",
    ]
    np.savez(tmp_path / "b.npz", scan=table, other=table + 1)
    silent = [
        write(tmp_path / "unnamed.txt", rows(table)),
        write(tmp_path / "other names.csv", "a,b,c,d,e\n" + rows(table, separator=",")),
        write(tmp_path / "six.bin", table[:, [0, 1, 2, 3, 4, 4]].tobytes()),
        tmp_path / "b.npz",
    ]
    for more in ({}, {"xyz_columns": None, "column_names": ["t", "x", "y", "z", "a", "label"]}):
        for paths, columns in ((speaking, slice(3)), (silent, slice(1, 4))):
            for path in paths:
                assert np.array_equal(read_points(path, inherited(**options | more)), table[:, columns]), path
    assert np.array_equal(read_points(speaking[0], DataConfig(xyz_columns=[2, 3, 4])), table[:, 1:4])
    for text in ("1,234;2,345;3,456\n", "1.234;2.345;3.456\n"):
        assert read_points(write(tmp_path / "a.csv", text), inherited(**options)).tolist() == [
            [1.234, 2.345, 3.456]
        ]


REAL = {
    "formats/platonic_shelf.ply": 50,
    "formats/platonic_shelf_ascii.ply": 50,
    "formats/cube_blender_uv.ply": 24,
    "formats/fuze.ply": 502,
    "formats/fuze.obj": 502,
    "formats/points_emptyface.ply": 1024,
    "formats/text_extradim.ply": 1,
    "formats/bunny.pcd": 397,
    "formats/milk_color.pcd": 13_704,
    "formats/autzen-utm.pcd": 1065,
    "formats/ascii_organized.pcd": 8,
    "formats/modelnet40_fused_bathtub_0002.off": 700,
    "formats/comments.off": 8,
    "formats/diamond_color.off": 6,
    "formats/points_agisoft.xyz": 100,
    "formats/test.pts": 19,
    "formats/utm17_1.txt": 10,
    "formats/simple.las": 1065,
    "formats/simple.laz": 1065,
    "formats/lamp.npy": 1024,
    "formats/teapot.stl": 3 * 894,
    "formats/angle_block.STL": 3 * 704,
    "scans/kitti_000000.bin": 115_384,
    "scans/nuscenes_LIDAR_TOP_1532402927647951.pcd.bin": 34_688,
    "scans/room_scan1.pcd": 112_586,
    "scans/table_scene_mug_stereo_textured.pcd": 307_200 - 97_920,
    "scans/stanford-bunny.obj": 35_947,
}


def test_real_files(data_dir):
    points = {name: read_points(data_dir / name) for name in REAL}
    assert {name: len(cloud) for name, cloud in points.items()} == REAL
    twins = [
        ("simple.las", "simple.laz"),
        ("fuze.ply", "fuze.obj"),
        ("platonic_shelf.ply", "platonic_shelf_ascii.ply"),
    ]
    for first, second in twins:
        np.testing.assert_allclose(points[f"formats/{first}"], points[f"formats/{second}"], atol=1e-5, rtol=0)
