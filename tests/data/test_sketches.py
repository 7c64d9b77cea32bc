import numpy as np
from pointops.data import DataConfig
from pointops.data.formats import parse
from pointops.data.formats.reading import read_samples
from pointops.data.identity import TOLERANCE
from scipy.spatial import KDTree

from tests.data.support import off, sample, save, stl, write


def distance(first, second):
    return np.linalg.norm(first.sketch - second.sketch)


def test_a_mesh_is_recognised_however_it_is_saved_or_sampled(tmp_path, rng):
    box = np.array([[x, y, z] for x in (0, 1) for y in (0, 2) for z in (0, 3.0)])
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4]])
    triangles = rng.permutation(np.vstack([quads[:, [1, 2, 3]], quads[:, [3, 0, 1]]]))
    original = sample(path := write(tmp_path / "a.off", off(box, quads)))
    copies = [sample(path, mesh_points=count) for count in (0, 100)]
    copies.append(sample(write(tmp_path / "a.stl", stl(box * 25.4 + 100, triangles))))
    assert max(distance(original, copy) for copy in copies) < TOLERANCE / 100
    assert distance(original, sample(write(tmp_path / "b.off", off(box * [1.1, 1, 1], quads)))) > TOLERANCE


def test_a_cloud_is_recognised_rounded_or_in_another_unit(tmp_path, rng):
    points, other = rng.uniform(-1, 1, (2, 500, 3))
    original = sample(save(tmp_path / "a.npy", points))
    for copy in (points.round(2), (points * 1000 + 5e5).astype(np.float32)):
        assert distance(original, sample(save(tmp_path / "b.npy", copy))) < TOLERANCE
    assert distance(original, sample(save(tmp_path / "b.npy", other))) > TOLERANCE


def test_real_meshes_are_recognised_and_not_confused(data_dir, tmp_path, rng):
    paths = sorted((data_dir / "meshes").rglob("*.off"))
    samples = [sample(path, mesh_points=1) for path in paths]
    for path, original in zip(paths[::8], samples[::8], strict=True):
        mesh = parse(path, DataConfig())
        copy = write(tmp_path / "a.stl", stl(mesh.points, rng.permutation(mesh.corners.reshape(-1, 3))))
        assert distance(original, sample(copy, mesh_points=1)) < TOLERANCE
    pairs = KDTree([found.sketch for found in samples]).query_pairs(TOLERANCE)
    twins = [("bed_0043", "bed_0044")]  # one bed, the second with two more faces
    assert len(samples) == 80 and [(paths[i].stem, paths[j].stem) for i, j in pairs] == twins


def test_real_clouds_are_not_confused(data_dir):
    paths = sorted((data_dir / "modelnet40").glob("*.h5"))
    sketches = [found.sketch for path in paths for found in read_samples(path, DataConfig())]
    assert len(sketches) == 12_311 and not KDTree(sketches).query_pairs(TOLERANCE)
