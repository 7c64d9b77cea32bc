import io
import struct

import laspy
import lazrs
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList
from pointops.data import DataConfig, read_cloud, read_points
from pointops.data.errors import BadFile
from pointops.data.formats import parse
from pointops.data.formats.fields import EVERYTHING
from pointops.data.formats.writing import copy_paths, write_labelled

from tests.data.support import (
    CLOUD_WRITERS,
    las_data,
    pcd_records,
    ply_records,
    records,
    sample,
    write,
    write_hdf5,
)
from tests.data.test_channels import COLORED, XYZ
from tests.data.test_formats import FACES, MESH_WRITERS, VERTICES
from tests.data.test_tables import SAME


def counting(found):
    return np.arange(len(found.points)) % 30 + 1


def labelled(path, label=counting, field="label", **options):
    config, target = DataConfig(**options), path.parent / "out" / path.name
    (copy,) = write_labelled(path, target, config, field, label)
    assert [copy] == copy_paths(path, target, config) == list(target.parent.iterdir())
    return copy


def check_copy(path, copy):
    before, after = read_cloud(path), read_cloud(copy)
    np.testing.assert_array_equal(after.points, before.points, strict=True)
    assert np.array_equal(after.channels.pop("label"), counting(before))
    assert set(after.channels) == set(before.channels)
    for name, values in before.channels.items():
        np.testing.assert_array_equal(after.channels[name], values)


FILES = CLOUD_WRITERS | {f"colored {name}": content for name, content in COLORED.items()}
FILES |= {f"{name}.csv": content for name, content in SAME.items()}


@pytest.mark.parametrize("name", FILES)
def test_a_copy_holds_all_that_the_file_did_and_the_labels(tmp_path, rng, name):
    path, content = tmp_path / name, FILES[name]
    if name in CLOUD_WRITERS:
        content(path, rng.normal(size=(50, 3)))
    else:
        content(path) if callable(content) else write(path, content)
    check_copy(path, copy := labelled(path))
    converted = path.suffix in (".off", ".obj", ".npy", ".npz", ".h5")
    assert copy.name == (f"{path.stem}.ply" if converted else name)


@pytest.mark.parametrize("name", MESH_WRITERS)
def test_a_mesh_keeps_its_faces(tmp_path, name):
    faces = FACES if name.lower().endswith("stl") else [[0, 1, 4, 3], *FACES]
    path = write(tmp_path / name, MESH_WRITERS[name](VERTICES, faces))
    copy = labelled(path, channels=["normal"])
    assert np.array_equal(sample(copy).points, sample(path).points)
    assert read_cloud(copy).channels["label"].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_mesh_keeps_the_colours_of_its_faces(tmp_path):
    path = write(
        tmp_path / "a.off", "OFF\n4 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 1 2 1 0 0\n4 0 1 3 2 0 .2 0\n"
    )
    colors = [sample(file, channels=["color"]).channels["color"] for file in (path, labelled(path))]
    np.testing.assert_allclose(*colors)


@pytest.mark.parametrize("name", ["text.ply", "binary.ply", "a.pcd", "a.csv", "a.npy"])
def test_absent_points_keep_their_place_and_old_labels_their_values(tmp_path, name):
    table, path = records(**XYZ, Label=np.array([9, 8, 7, 6], np.uint8)), tmp_path / name
    text = "x,y,z,Label\n1,1,1,9\n,1,1,8\n1,1,1,7\n1,1,1,6\n"
    contents = {"text.ply": ply_records(table, ""), "binary.ply": ply_records(table), "a.csv": text}
    contents["a.pcd"] = pcd_records(table, "binary")
    np.save(path, table) if name == "a.npy" else write(path, contents[name])
    copy = labelled(path, point_labels="missing")

    old, new = parse(copy, DataConfig(), EVERYTHING).values.values()
    assert old.ravel().tolist() == [9, 8, 7, 6] and new.ravel().tolist() == [1, -1, 2, 3]
    assert list(read_cloud(copy).channels) == ["original_label", "label"]


def test_a_table_keeps_its_lines_and_gains_a_header_if_it_needs_one(tmp_path):
    text = "My scan\r\nId;X (m);Y (m);Z (m)\r\n\r\n007;1,50;2;3 # first\r\n"
    expected = "My scan\r\nId;X (m);Y (m);Z (m);label\r\n\r\n007;1,50;2;3;1 # first\r\n"
    assert labelled(write(tmp_path / "a/a.csv", text)).read_bytes() == expected.encode()
    copy = labelled(write(tmp_path / "c/a.xyz", "# my first scan\n1 2 3\n"))
    assert copy.read_text() == "# my first scan\n//X Y Z label\n1 2 3 1\n"
    copy = labelled(write(tmp_path / "b/a.xyz", "7 1.50 2 3\n"), xyz_columns=[2, 3, 4])
    assert copy.read_text() == "//column1 X Y Z label\n7 1.50 2 3 1\n"


def test_a_stack_becomes_a_folder(tmp_path, rng):
    write_hdf5(path := tmp_path / "a.h5", clouds := rng.normal(size=(11, 4, 3)), np.arange(11) + 20)
    copies = write_labelled(path, tmp_path / "out/a.h5", DataConfig(), "pid", lambda s: np.full(4, s.label))
    assert copies == [tmp_path / f"out/a/{i:02}.ply" for i in range(11)]
    for i, cloud in enumerate(map(read_cloud, copies)):
        assert np.array_equal(cloud.points, clouds[i]) and (cloud.channels["label"] == 20 + i).all()


def test_nothing_is_overwritten_or_left_half_written(tmp_path):
    path = write(tmp_path / "a.xyz", "1 2 3\n")
    with pytest.raises(FileExistsError):
        write_labelled(path, path, DataConfig(), "label", counting)
    with pytest.raises(ValueError, match="expected 1 labels") as caught:
        labelled(path, lambda found: np.zeros(5))
    assert not isinstance(caught.value, BadFile)
    assert path.read_text() == "1 2 3\n" and not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize(
    ("point_format", "field", "code", "written"),
    [
        (3, "Classification", 31, "classification"),
        (3, "classification", 32, "label"),
        (7, "classification", 200, "classification"),
        (7, "tree", 200, "tree"),
        (7, "tree", 300, "label"),
        (7, "part", 3, "part"),
    ],
)
def test_las_changes_in_nothing_but_its_labels(
    tmp_path, rng, monkeypatch, name, point_format, field, code, written
):
    monkeypatch.setattr("pointops.data.formats.las_copy.BLOCK_BYTES", 500)
    fields = {key: rng.integers(2, size=60) for key in ("withheld", "synthetic", "classification")}
    fields |= {"gps_time": rng.random(60), "tree": rng.integers(9, size=60, dtype=np.uint8)}
    data = las_data(rng.normal(5e5, 9, (60, 3)), point_format, ["tree"], **fields)
    data.vlrs.append(laspy.VLR("LASF_Projection", 2112, "WKT", b'PROJCS["somewhere"]\0'))
    data.evlrs = VLRList([laspy.VLR("someone", 7, "after the points", b"kept")]) if point_format > 5 else None
    data.write(path := tmp_path / name)
    copy = labelled(path, lambda found: np.full(len(found.points), code), field)
    before, after = laspy.read(path), laspy.read(copy)
    assert (
        copy.read_bytes()[:94] == path.read_bytes()[:94]
        and copy.read_bytes()[107:227] == path.read_bytes()[107:227]
    )
    assert after.header.are_points_compressed == (name == "a.laz")
    assert after.vlrs.get("WktCoordinateSystemVlr")[0].string == 'PROJCS["somewhere"]'
    assert point_format < 6 or after.evlrs[0].record_data == b"kept"
    names = list(before.point_format.dimension_names)
    assert all(np.array_equal(before[other], after[other]) for other in names if other != written)
    assert np.array_equal(after[written], np.where(fields["withheld"], fields.get(written, -1), code))


def write_copc(path, points, counts):
    """A root and one child, which is on a page of its own."""
    data = las_data(points, 6)
    compression = lazrs.LazVlr.new_for_compression(6, 0, True)
    data.vlrs[:] = [
        laspy.VLR("copc", 1, "", bytes(160)),
        laspy.VLR("other", 22204, "", compression.record_data()),
    ]
    data.write(plain := io.BytesIO())
    start = struct.unpack_from("<I", plain.getvalue(), 96)[0]
    out = io.BytesIO()
    out.write(plain.getvalue()[:start].replace(b"other".ljust(16, b"\0"), b"laszip encoded\0\0"))
    compressor = lazrs.LasZipCompressor(out, compression)
    compressor.compress_chunks([part.tobytes() for part in np.split(data.points.array, counts[:1])])
    compressor.done()
    out.seek(start)
    (_, first), (_, second), *_ = lazrs.read_chunk_table(out, compression)
    end, node = out.seek(0, 2), struct.Struct("<4iQii").pack
    out.write(struct.pack("<2x16sHQ32x", b"copc", 1000, 96))
    out.write(node(0, 0, 0, 0, start + 8, first, counts[0]) + node(1, 0, 0, 0, end + 124, 32, -1))
    out.write(node(1, 0, 0, 0, start + 8 + first, second, counts[1]))
    content = bytearray(out.getvalue())
    content[104] |= 0x80
    struct.pack_into("<QI", content, 235, end, 1)
    struct.pack_into("<5d2Q", content, 375 + 54, 0, 0, 0, 10, 1, end + 60, 64)
    return write(path, bytes(content))


@pytest.mark.parametrize("field", ["classification", "part"])
def test_copc_stays_copc(tmp_path, rng, field):
    path = write_copc(tmp_path / "a.copc.laz", rng.normal(size=(90, 3)), [20, 70])
    copy = labelled(path, field=field)
    with laspy.CopcReader.open(copy) as reader:
        assert len(reader.query(level=0)) == 20
        found = reader.query()
    assert np.array_equal(np.stack([found.x, found.y, found.z], 1), read_points(path))
    assert np.array_equal(found[field], np.arange(90) % 30 + 1)
    assert np.array_equal(read_points(copy), read_points(path))


def test_a_real_tile_given_its_own_labels_is_the_same_tile(data_dir, tmp_path):
    path = write(tmp_path / "a.laz", next((data_dir / "lidar_hd/test").glob("*.laz")).read_bytes())
    own = sample(path, point_labels="classification").point_labels
    copy = labelled(path, lambda found: own, "classification")
    assert laspy.read(copy).points.array.tobytes() == laspy.read(path).points.array.tobytes()
