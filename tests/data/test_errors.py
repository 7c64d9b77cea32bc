import errno

import numpy as np
import pytest
from pointops.data import read_cloud, read_points
from pointops.data.errors import BadFile, blame
from pointops.data.formats import meshes
from pointops.data.video.depth import read_png

from tests.data.support import CLOUD_WRITERS, obj, off, pcd, ply, sample, stl, write

POINTS = np.array([[0, 0, 0], [1, 0, 0], [0, 77.5, 0], [0, 0, 1]])
FACES = [[0, 1, 3], [3, 2, 1]]
TEXTS = {
    "a.ply": ply(POINTS, FACES, ""),
    "a.off": off(POINTS, FACES),
    "a.obj": obj(POINTS, FACES),
    "a.pcd": pcd(POINTS, "ascii"),
    "a.stl": stl(POINTS, FACES, text=True),
}
FAULTS = [(name, b"77.5", b"7x.5", "'7x.5' is not a number") for name in TEXTS]
FAULTS += [(name, b"77.5 ", b"", r"it has \d values, but \d are expected") for name in TEXTS]
FAULTS += [(name, b"3 3 2 1", b"3 3 2", "a list has fewer values") for name in ("a.ply", "a.off")]
FAULTS += [(name, b"3 3 2 1", b"3 3 2.5 1", "'2.5' is not a whole number") for name in ("a.ply", "a.off")]
FAULTS += [("a.obj", b" 3//1", b" x//1", "'x' is not a whole number")]


@pytest.mark.parametrize("block_lines", [2, 1000])
@pytest.mark.parametrize(("name", "right", "wrong", "cause"), FAULTS)
def test_a_message_names_the_files_own_line(tmp_path, monkeypatch, name, right, wrong, cause, block_lines):
    for module in ("text", "obj"):
        monkeypatch.setattr(f"pointops.data.formats.{module}.BLOCK_LINES", block_lines)
    data = TEXTS[name].replace(b"\n", b"\r\n\r\n")
    line = data[: data.index(right)].count(b"\n") + 1
    with pytest.raises(BadFile, match=f"{name}: line {line}: {cause}"):
        read_points(write(tmp_path / name, data.replace(right, wrong)))


@pytest.mark.parametrize("name", CLOUD_WRITERS)
def test_damage_anywhere_gives_one_line_or_goes_unseen(tmp_path, rng, name):
    CLOUD_WRITERS[name](path := tmp_path / name, rng.normal(size=(8, 3)))
    data, refused = path.read_bytes(), 0
    for _ in range(40):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] ^= 1 << rng.integers(8)
        for content in (damaged, data[: rng.integers(len(data))]):
            try:
                read_cloud(write(path, bytes(content)))
            except BadFile as error:
                assert str(error).count(str(path)) == 1 and "\n" not in str(error)
                refused += 1
    assert refused


@pytest.mark.parametrize(("normals", "kind"), [(np.ones(2), IndexError), (np.full((2, 3), None), TypeError)])
def test_a_bug_of_ours_is_not_blamed_on_the_file(tmp_path, monkeypatch, normals, kind):
    monkeypatch.setattr(meshes, "_normals", lambda *_: normals)
    with pytest.raises(kind) as caught, blame("outer"):
        sample(write(tmp_path / "a.off", TEXTS["a.off"]))
    assert not isinstance(caught.value, BadFile)


def test_numpys_own_value_error_in_our_code_passes_through():
    with pytest.raises(ValueError, match=r"^operands could not be broadcast"), blame("a"):
        meshes._blend(np.ones((3, 2)), np.ones(5), np.ones(5))


def test_whose_fault_it_is(tmp_path):
    with pytest.raises(BadFile, match=r"a\.png: "), blame("a.png"):
        read_png(write(tmp_path / "a.png", b"\x89PNG\r\n\x1a\n" + bytes(30)))
    with pytest.raises(BadFile, match="gone: No such file"), blame("gone"):
        (tmp_path / "gone").stat()
    with pytest.raises(OSError, match="full"), blame("a"):
        raise OSError(errno.ENOSPC, "full")
