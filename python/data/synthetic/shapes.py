"""Generated, labelled shapes, for trying things out without a download."""

from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from numpy.random import Generator

Part = tuple[np.ndarray, float]  # POOL points spread evenly over a surface, and its area
POOL = 1024  # points per shape


def _box(rng: Generator, size: tuple[float, ...], at: tuple[float, ...] = (0, 0, 0)) -> Part:
    areas = np.prod(size) / np.array(size)
    points = rng.uniform(-0.5, 0.5, (POOL, 3))
    points[np.arange(POOL), rng.choice(3, POOL, p=areas / areas.sum())] = rng.choice([-0.5, 0.5], POOL)
    return points * size + at, 2 * areas.sum()


def _lathe(rng: Generator, radii: np.ndarray | list[float], heights: np.ndarray | list[float]) -> Part:
    """A polyline turned about the z axis."""
    along = np.linspace(0, len(radii) - 1, 2000)
    radius, height = (np.interp(along, range(len(radii)), values) for values in (radii, heights))
    areas = 2 * np.pi * radius[1:] * np.hypot(np.diff(radius), np.diff(height))
    ring, angle = rng.choice(len(areas), POOL, p=areas / areas.sum()), rng.uniform(0, 2 * np.pi, POOL)
    return np.stack(
        [radius[ring] * np.cos(angle), radius[ring] * np.sin(angle), height[ring]], 1
    ), areas.sum()


def _ring(rng: Generator, radius: float, thickness: float) -> Part:
    angle = np.linspace(0, 2 * np.pi, 32)
    return _lathe(rng, radius + thickness * np.cos(angle), thickness * np.sin(angle))


def _table(rng: Generator, length: float | None = None) -> list[Part]:
    length, height, leg = length or rng.uniform(1, 2), rng.uniform(0.6, 1.1), rng.uniform(0.06, 0.14)
    corners = [(x * (length - leg) / 2, y * (1 - leg) / 2, -height / 2) for x in (-1, 1) for y in (-1, 1)]
    return [_box(rng, (length, 1, 0.08)), *(_box(rng, (leg, leg, height), at) for at in corners)]


def _chair(rng: Generator) -> list[Part]:
    length, back = rng.uniform(0.9, 1.3), rng.uniform(0.5, 1.2)
    return [*_table(rng, length), _box(rng, (length, 0.08, back), (0, 0.46, back / 2))]


def _cup(rng: Generator) -> list[Part]:
    radius, height = rng.uniform(0.3, 0.5), rng.uniform(0.7, 1.2)
    handle, area = _ring(rng, 0.2, 0.04)
    body = _lathe(rng, [0, radius * rng.uniform(0.7, 1), radius], [0, 0, height])
    return [body, (handle[:, [0, 2, 1]] + (radius + 0.15, 0, height / 2), area)]


def _bottle(rng: Generator) -> list[Part]:
    radius, neck, shoulder = rng.uniform(0.15, 0.35), rng.uniform(0.05, 0.1), rng.uniform(0.4, 0.7)
    return [_lathe(rng, [0, radius, radius, neck, neck], [0, 0, shoulder, shoulder + 0.15, 1])]


def _lamp(rng: Generator) -> list[Part]:
    foot, shade, rim = rng.uniform(0.15, 0.3), rng.uniform(0.2, 0.4), rng.uniform(0.55, 0.8)
    stand = _lathe(rng, [0, foot, 0.03, 0.03], [0, 0, 0.06, 0.9])
    return [stand, _lathe(rng, [shade, shade * rng.uniform(0.3, 0.9)], [rim, 1])]


def _airplane(rng: Generator) -> list[Part]:
    radius, span = rng.uniform(0.08, 0.16), rng.uniform(1.2, 2.2)
    hull, area = _lathe(rng, [0, radius, radius, 0], [-1, -0.4, 0.7, 1])
    wings = _box(rng, (rng.uniform(0.2, 0.4), span, 0.03), (rng.uniform(0, 0.3), 0, 0))
    tail = [_box(rng, (0.15, span / 3, 0.02), (-0.9, 0, 0)), _box(rng, (0.2, 0.02, 0.3), (-0.9, 0, 0.15))]
    return [(hull[:, ::-1], area), wings, *tail]


SHAPES: dict[str, Callable[[Generator], list[Part]]] = {
    "airplane": _airplane,
    "bottle": _bottle,
    "box": lambda rng: [_box(rng, tuple(rng.uniform(0.5, 1.5, 3)))],
    "chair": _chair,
    "cup": _cup,
    "lamp": _lamp,
    "ring": lambda rng: [_ring(rng, 1, rng.uniform(0.15, 0.5))],
    "table": _table,
}


def generate_shape(name: str, rng: Generator) -> np.ndarray:
    """(1024, 3) noisy surface points of a shape with random proportions and heading; z is up."""
    surfaces, areas = zip(*SHAPES[name](rng), strict=True)
    part = rng.choice(len(areas), POOL, p=np.array(areas) / sum(areas))
    points = np.stack(surfaces)[part, np.arange(POOL)]
    turned = (points[:, 0] + 1j * points[:, 1]) * np.exp(1j * rng.uniform(0, 2 * np.pi))
    return np.stack([turned.real, turned.imag, points[:, 2]], 1) + rng.normal(0, 0.004, (POOL, 3))


def write_shapes(folder: Path, train: int, test: int, seed: int = 0) -> None:
    """Write a new dataset in ModelNet40's HDF5 layout, with so many shapes per class in each split."""
    folder.mkdir(parents=True)
    rng, names = np.random.default_rng(seed), list(SHAPES)
    (folder / "shape_names.txt").write_text("\n".join(names) + "\n")
    for split, count in (("train", train), ("test", test)):
        labels = np.tile(np.arange(len(names)), count)
        with h5py.File(folder / f"shapes_{split}.h5", "w") as file:
            file["data"] = np.array([generate_shape(names[label], rng) for label in labels], np.float32)
            file["label"] = labels
