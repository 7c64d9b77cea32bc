"""Generated, labelled shapes, for trying things out without a download."""

from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from numpy.random import Generator

from .solids import CUBE, Solid, X, Y, Z, box, lying, mirrored, ring, surface_points, sweep, turned

POINTS = 1024  # per shape


def _table(rng: Generator, length: float | None = None) -> list[Solid]:
    length, height, leg = length or rng.uniform(1, 2), rng.uniform(0.6, 1.1), rng.uniform(0.06, 0.14)
    corner = ((length - leg) / 2, (1 - leg) / 2, -height / 2)
    return [box((length, 1, 0.08)), mirrored(box((leg, leg, height), corner), X, Y)]


def _chair(rng: Generator) -> list[Solid]:
    length, back = rng.uniform(0.9, 1.3), rng.uniform(0.5, 1.2)
    return [*_table(rng, length), box((length, 0.08, back), (0, 0.46, back / 2))]


def _cup(rng: Generator) -> list[Solid]:
    radius, height = rng.uniform(0.3, 0.5), rng.uniform(0.7, 1.2)
    body = sweep([0, radius * rng.uniform(0.7, 1), radius], [0, 0, height])
    return [body, box(1, (radius + 0.15, 0, height / 2), lying(ring(0.2, 0.04), Y))]


def _bottle(rng: Generator) -> list[Solid]:
    radius, neck, shoulder = rng.uniform(0.15, 0.35), rng.uniform(0.05, 0.1), rng.uniform(0.4, 0.7)
    return [sweep([0, radius, radius, neck, neck], [0, 0, shoulder, shoulder + 0.15, 1])]


def _lamp(rng: Generator) -> list[Solid]:
    foot, shade, rim = rng.uniform(0.15, 0.3), rng.uniform(0.2, 0.4), rng.uniform(0.55, 0.8)
    stand = sweep([0, foot, 0.03, 0.03], [0, 0, 0.06, 0.9])
    return [stand, sweep([shade, shade * rng.uniform(0.3, 0.9)], [rim, 1])]


def _airplane(rng: Generator) -> list[Solid]:
    radius, span = rng.uniform(0.08, 0.16), rng.uniform(1.2, 2.2)
    hull = sweep([0, radius, radius, 0], [-1, -0.4, 0.7, 1])
    wings = box((rng.uniform(0.2, 0.4), span, 0.03), (rng.uniform(0, 0.3), 0, 0))
    tail = [box((0.15, span / 3, 0.02), (-0.9, 0, 0)), box((0.2, 0.02, 0.3), (-0.9, 0, 0.15))]
    return [lying(hull, X), wings, *tail]


SHAPES: dict[str, Callable[[Generator], list[Solid]]] = {
    "airplane": _airplane,
    "bottle": _bottle,
    "box": lambda rng: [CUBE * rng.uniform(0.5, 1.5, 3)],
    "chair": _chair,
    "cup": _cup,
    "lamp": _lamp,
    "ring": lambda rng: [ring(1, rng.uniform(0.15, 0.5))],
    "table": _table,
}


def generate_shape(name: str, rng: Generator) -> np.ndarray:
    """(1024, 3) noisy surface points of a shape with random proportions and heading; z is up."""
    points = surface_points(SHAPES[name](rng), POINTS, rng)
    return turned(points, Z, rng.uniform(0, 2 * np.pi)) + rng.normal(0, 0.004, (POINTS, 3))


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
