"""Generated outdoor scenes with colour, intensity and a label for every point."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

SIDE = 30.0  # metres
UNLABELLED, UNLABELLED_SHARE = 0, 0.03
VERTEX = np.dtype(
    [
        *((axis, "<f4") for axis in "xyz"),
        *((channel, "u1") for channel in ("red", "green", "blue")),
        ("intensity", "<f4"),
        ("label", "u1"),
    ]
)


class Kind(NamedTuple):
    code: int
    share: float  # of a scene's points
    color: tuple[int, int, int]
    intensity: float


# Colours and intensities overlap, so that they help but do not give the class away.
KINDS = {
    "ground": Kind(2, 0.45, (120, 125, 85), 0.35),
    "tree": Kind(5, 0.24, (85, 125, 70), 0.25),
    "building": Kind(6, 0.27, (150, 125, 110), 0.5),
    "pole": Kind(15, 0.04, (130, 130, 135), 0.6),
}


def _building(rng: Generator, count: int) -> np.ndarray:
    """Four walls under a gabled roof."""
    half, height, pitch = rng.uniform(2, 3.3, 2), rng.uniform(3, 7), rng.uniform(0, 0.7)
    plan = rng.uniform(-1, 1, (count, 2))
    walls = np.flatnonzero(rng.random(count) < 0.65)
    plan[walls, rng.integers(2, size=len(walls))] = rng.choice([-1, 1], len(walls))
    plan *= half
    z = height + pitch * (half[0] - np.abs(plan[:, 0]))
    z[walls] *= rng.random(len(walls))
    turned = (plan[:, 0] + 1j * plan[:, 1]) * np.exp(1j * rng.uniform(0, np.pi))
    return np.stack([turned.real, turned.imag, z], 1)


def _column(rng: Generator, count: int, radius: float, height: float) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), rng.uniform(0, height, count)], 1)


def _tree(rng: Generator, count: int) -> np.ndarray:
    radius, trunk = rng.uniform(1.2, 2.4), rng.uniform(1.5, 3)
    crown = rng.normal(size=(count - count // 8, 3))
    crown *= radius * rng.uniform(0.6, 1, (len(crown), 1)) / np.linalg.norm(crown, axis=1, keepdims=True)
    crown[:, 2] = (crown[:, 2] + 0.8 * radius) * rng.uniform(0.9, 1.4) + trunk
    return np.concatenate([crown, _column(rng, count // 8, 0.2, trunk)])


def _pole(rng: Generator, count: int) -> np.ndarray:
    return _column(rng, count, 0.08, rng.uniform(4, 8))


def _terrain(rng: Generator) -> Callable[[np.ndarray], np.ndarray]:
    """The ground's height at places (..., 2)."""
    waves, phases = rng.normal(0, 0.18, (2, 4)), rng.uniform(0, 2 * np.pi, 4)
    return lambda places: 0.35 * np.sin(places @ waves + phases).sum(-1)


def generate_scene(rng: Generator, points: int = 20_000) -> np.ndarray:
    """`points` rows of `VERTEX`, in metres with z up. Each of nine plots holds one object."""
    terrain = _terrain(rng)
    objects = ["building", "building", "tree", "tree", "tree", "pole", "pole"]
    objects += rng.choice(["building", "tree", "pole"], 2).tolist()
    parts = []
    for plot, name in zip(rng.permutation(9), objects, strict=True):
        count = int(points * KINDS[name].share / objects.count(name))
        shape = {"building": _building, "tree": _tree, "pole": _pole}[name](rng, count)
        leeway = SIDE / 6 - np.abs(shape[:, :2]).max(initial=0)
        shape[:, :2] += (np.array(divmod(plot, 3)) + 0.5) * SIDE / 3 + rng.uniform(-leeway, leeway, 2)
        shape[:, 2] += terrain(shape[:, :2])
        parts.append(_paint(rng, shape, KINDS[name]))
    places = rng.uniform(0, SIDE, (points - sum(map(len, parts)), 2))
    parts.append(_paint(rng, np.column_stack([places, terrain(places)]), KINDS["ground"]))
    scene = np.concatenate(parts)[rng.permutation(points)]
    scene["label"][rng.random(points) < UNLABELLED_SHARE] = UNLABELLED
    return scene


def _paint(rng: Generator, points: np.ndarray, kind: Kind) -> np.ndarray:
    rows = np.empty(len(points), VERTEX)
    rows["x"], rows["y"], rows["z"] = (points + rng.normal(0, 0.02, points.shape)).T
    colors = kind.color + rng.normal(0, 12, 3) + rng.normal(0, 18, points.shape)
    rows["red"], rows["green"], rows["blue"] = colors.clip(0, 255).T
    rows["intensity"] = rng.normal(kind.intensity, 0.12, len(points)).clip(0, 1)
    rows["label"] = kind.code
    return rows


def write_scenes(folder: Path, train: int, test: int, seed: int = 0, points: int = 20_000) -> None:
    """Write a new dataset of PLY files, with so many scenes in each split."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {points}\n"
    for name in VERTEX.names or ():
        header += f"property {'float' if VERTEX[name].kind == 'f' else 'uchar'} {name}\n"
    for split, count in (("train", train), ("test", test)):
        (folder / split).mkdir()
        for number in range(count):
            content = f"{header}end_header\n".encode() + generate_scene(rng, points).tobytes()
            (folder / split / f"scene_{number:04}.ply").write_bytes(content)
