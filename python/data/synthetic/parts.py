"""Random parts that several families of objects share."""

import numpy as np
from numpy.random import Generator

from .solids import (
    BALL,
    CUBE,
    CYLINDER,
    ROUND,
    SQUARE,
    Solid,
    X,
    Y,
    Z,
    around,
    box,
    dome,
    lying,
    mirrored,
    outline,
    prism,
    repeated,
    ring,
    sweep,
    tube,
)


class Dice:
    """Random choices, under short names."""

    def __init__(self, rng: Generator) -> None:
        self.rng, self.between, self.normal = rng, rng.uniform, rng.normal

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def count(self, least: int, most: int) -> int:
        return int(self.rng.integers(least, most + 1))

    def length(self, least: float, most: float) -> float:
        """Even on a logarithmic scale."""
        return least * (most / least) ** self.rng.random()

    def lengths(self, least: float, most: float) -> np.ndarray:
        return least * (most / least) ** self.rng.random(3)

    def section(self, square: float) -> np.ndarray:
        """A square with this probability, and otherwise mostly a circle."""
        if self.chance(square):
            return SQUARE if self.chance(0.8) else outline(16, self.between(3, 8))
        return ROUND if self.chance(0.85) else outline(self.count(3, 8))

    def block(self) -> Solid:
        """A cube, or now and then one with soft edges."""
        if self.chance(0.75):
            return CUBE
        return sweep([0, 0.42, 0.5, 0.5, 0.42, 0], [-0.5, -0.5, -0.3, 0.3, 0.5, 0.5], outline(12, 5))


def primitive(dice: Dice) -> Solid:
    """About one across."""
    if dice.chance(0.4):
        return dice.block()
    match dice.count(0, 5):
        case 0:
            solid = CYLINDER
        case 1:
            solid = prism(dice.section(0.4), dice.between(0, 1))
        case 2:
            solid = BALL if dice.chance(0.6) else dome(dice.between(0.3, 0.8))
        case 3:
            solid = ring(0.5, dice.length(0.02, 0.2))
        case 4:
            solid = turning(dice, dice.section(0.2), closed=dice.chance(0.5)) - (0, 0, 0.5)
        case _:
            solid = tube(bent_path(dice, 0.5), dice.length(0.02, 0.15))
    return lying(solid, dice.count(X, Z))


def turning(dice: Dice, section: np.ndarray, closed: bool) -> Solid:
    """A smooth random profile from z = 0 to 1."""
    heights, knots = np.linspace(0, 1, 10), dice.count(2, 5)
    radii = np.interp(heights, np.linspace(0, 1, knots), dice.between(0.08, 0.55, knots))
    radii[1:-1] = (radii[:-2] + 2 * radii[1:-1] + radii[2:]) / 4
    return sweep([0, *radii, 0 if closed else radii[-1]], [0, *heights, 1], section)


def bent_path(dice: Dice, bend: float, heading: tuple[float, ...] = (0, 0, 1)) -> np.ndarray:
    """(6, 3), from the origin and about one long."""
    along = np.linspace(0, 1, 6)[:, None]
    return along * heading + along**2 * dice.normal(0, bend, 3)


def support(dice: Dice, width: float, depth: float, height: float) -> list[Solid]:
    """What carries a slab at z = 0: legs, side panels, a pedestal or a solid base."""
    thickness, inset = dice.length(0.02, 0.1) * min(width, depth, 1), dice.between(0.75, 0.97)
    corner = np.array([width * inset / 2, depth * inset / 2, 0])
    kind = dice.rng.random()
    if kind < 0.55:
        foot = corner * dice.length(0.95, 1.25) - (0, 0, height)
        parts = [mirrored(tube([corner, foot], thickness * 0.6, SQUARE), X, Y)]
        if dice.chance(0.35):
            rail = corner - (0, 0, height * dice.between(0.4, 1))
            parts += [mirrored(tube([rail, rail * (1, -1, 1)], thickness / 2), X)]
            parts += [mirrored(tube([rail, rail * (-1, 1, 1)], thickness / 2), Y)]
        if dice.chance(0.15):
            parts.append(box((width * inset, depth * inset, thickness / 2), (0, 0, -0.7 * height)))
        return parts
    if kind < 0.75:
        sides = [dice.length(0.03, 0.3) * width for _ in range(2)]
        sides[1] = sides[0] if dice.chance(0.6) else sides[1]
        parts = [
            box((side, depth, height), (sign * (width - side) / 2, 0, -height / 2))
            for sign, side in zip((-1, 1), sides, strict=True)
        ]
        if dice.chance(0.4):
            parts.append(box((width, thickness / 2, height * 0.6), (0, depth / 2, -0.35 * height)))
        return parts
    if kind < 0.9:
        reach = min(width, depth) * dice.between(0.3, 0.6)
        foot = around(tube([(0, 0, 0.05), (reach, 0, 0)], 0.025), dice.count(3, 5))
        if dice.chance(0.5):
            foot = sweep([0, reach, 0], [0, 0, dice.length(0.02, 0.15)], dice.section(0.2))
        return [tube([(0, 0, 0), (0, 0, -height)], thickness), foot - (0, 0, height)]
    return [
        box(
            (width * inset, depth * inset, height),
            (0, 0, -height / 2),
            turning(dice, ROUND, True) - (0, 0, 0.5),
        )
    ]


def panel(dice: Dice, width: float, height: float, thickness: float) -> Solid:
    """Upright in the plane of x and z, from z = 0: solid, or of slats."""
    if thickness > 0.08 or dice.chance(0.6):
        return box((width, thickness, height), (0, 0, height / 2), dice.block())
    posts, rails = (dice.count(3, 9), 1) if dice.chance(0.5) else (2, dice.count(1, 4))
    post = box((0.035, thickness, height), (0, 0, height / 2))
    rail = box((width, thickness, height * dice.between(0.1, 0.5) / rails))
    return np.concatenate(
        [
            repeated(post, X, np.linspace(-width / 2, width / 2, posts)),
            repeated(rail, Z, np.linspace(height, 0, rails, endpoint=False)),
        ]
    )
