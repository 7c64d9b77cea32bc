"""Generated shapes, as a collection and as the dataset `generated:COUNT`."""

import numpy as np
import pytest
from pointops.data import inspect, open_clouds
from pointops.data.synthetic import solids
from pointops.data.synthetic.families import FAMILIES
from pointops.data.synthetic.generated import GeneratedShapes
from pointops.data.synthetic.parts import Dice
from pointops.data.synthetic.scanning import visible


def test_a_shape_depends_on_its_seed_and_index_alone():
    few, many = GeneratedShapes(3), GeneratedShapes(50)
    assert [len(shape) for shape in few] == [len(many[i]) for i in range(3)]
    np.testing.assert_array_equal(few[-1], many[2])
    assert not np.array_equal(few[0], GeneratedShapes(3, seed=1)[0])


def test_shapes_are_finite_and_different_and_some_are_sparse():
    shapes = list(GeneratedShapes(300))
    assert all(np.isfinite(shape).all() and np.ptp(shape, axis=0).max() > 0.1 for shape in shapes)
    assert len({shape.tobytes() for shape in shapes}) == 300
    sizes = np.array([len(shape) for shape in shapes])
    assert sizes.max() == 1024 and 0.03 < (sizes < 512).mean() < 0.3


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_every_family_gives_finite_triangles(family):
    dice = Dice(np.random.default_rng(0))
    for _ in range(40):
        triangles = np.concatenate(family(dice))
        assert triangles.shape[1:] == (3, 3) and np.isfinite(triangles).all()


def test_points_fall_on_a_boxs_faces_by_their_area():
    size = np.array([1.0, 2, 4])
    points = solids.surface_points([solids.box(size)], 20_000, np.random.default_rng(0))
    on_face = np.isclose(np.abs(points), size / 2)
    assert on_face.any(1).all()
    np.testing.assert_allclose(on_face.mean(0), np.array([8, 4, 2]) / 14, atol=0.015)


def test_a_view_shows_a_balls_near_side():
    points = solids.surface_points([2 * solids.BALL], 8192, np.random.default_rng(0))
    direction = np.array([0.6, 0, 0.8])
    seen, facing = visible(points, direction), points @ direction
    assert seen[facing > 0.6].mean() > 0.95 and seen[facing < -0.4].mean() < 0.05


def test_the_name_is_a_dataset_like_any_other(tmp_path):
    np.save(tmp_path / "own.npy", np.random.default_rng(0).random((50, 3)))
    clouds = open_clouds(["generated:6:3", tmp_path / "own.npy"])
    assert (len(clouds), clouds.names[4], clouds.up) == (7, "generated:6:3[4]", "z")
    np.testing.assert_allclose(clouds.batch(np.array([4])).points[0], GeneratedShapes(6, 3)[4], atol=1e-6)
    assert inspect("generated:6")["samples"] == 6


@pytest.mark.parametrize("name", ["generated:", "generated:0", "generated:20k", "generated:99999999999"])
def test_a_malformed_name_is_refused(name):
    with pytest.raises(ValueError, match="expected generated:COUNT"):
        open_clouds(name)
