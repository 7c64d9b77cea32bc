"""Generated videos whose classes differ only by their motion."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from .shapes import SHAPES, generate_shape

FRAMES, POINTS = 16, 256
Motion = Callable[[np.ndarray, float], np.ndarray]  # points (N, 3) and a signed amount -> moved points


def _turn(points: np.ndarray, angle: float, axes: list[int]) -> np.ndarray:
    turned = points.copy()
    turned[:, axes] = points[:, axes] @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]
    return turned


def _reverse(motion: Motion) -> Motion:
    return lambda points, amount: motion(points, -amount)


_FORWARD: dict[tuple[str, str], Motion] = {
    ("rise", "fall"): lambda points, amount: points + np.array([0, 0, amount]),
    ("grow", "shrink"): lambda points, amount: points * np.exp(0.7 * amount),
    ("tip_forward", "tip_back"): lambda points, amount: _turn(points, 1.5 * amount, [0, 2]),
}
# Each class has a twin that shows the same frames backwards, so no single frame gives the class away.
MOTIONS: dict[str, Motion] = {
    name: motion
    for names, forward in _FORWARD.items()
    for name, motion in zip(names, (forward, _reverse(forward)), strict=True)
}


def generate_motion(name: str, rng: np.random.Generator) -> np.ndarray:
    """(FRAMES, POINTS, 3): a random shape at a random speed, sampled afresh in each frame; z is up."""
    shape = generate_shape(str(rng.choice(list(SHAPES))), rng)
    shape -= shape.mean(0)
    shape *= rng.uniform(0.7, 1.1) / np.linalg.norm(shape, axis=1).max()
    amounts = np.linspace(-1, 1, FRAMES) * rng.uniform(0.5, 0.9) + rng.uniform(-0.2, 0.2)
    frames = [MOTIONS[name](rng.choice(shape, POINTS, replace=False), amount) for amount in amounts]
    return np.array(frames, np.float32)


def write_motions(folder: Path, train: int, test: int, seed: int = 0) -> None:
    """Write a new dataset of class folders, with so many videos per class in each split."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    for split, count in (("train", train), ("test", test)):
        for name in MOTIONS:
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                np.save(folder / split / name / f"{number:04}.npy", generate_motion(name, rng))
