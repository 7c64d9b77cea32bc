"""Families of random objects. Each is a way in which things are built, with proportions that vary widely.

An object stands upright along z, and most are symmetric from left to right, along x.
"""

from collections.abc import Callable

import numpy as np

from .parts import Dice, bent_path, panel, primitive, support, turning
from .solids import (
    BALL,
    COARSE,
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
    lying,
    mirrored,
    prism,
    repeated,
    ring,
    skin,
    sweep,
    tube,
    turned,
)


def assembly(dice: Dice) -> list[Solid]:
    """Primitives that are joined at random places."""
    parts = [box(dice.lengths(0.08, 1.5), solid=primitive(dice))]
    symmetry = dice.count(0, 4)
    for _ in range(dice.count(0, 5)):
        parent = parts[dice.count(0, len(parts) - 1)]
        joint = parent[dice.count(0, len(parent) - 1), : dice.count(1, 3)].mean(0)
        part = box(dice.lengths(0.04, 1.1), solid=primitive(dice))
        if dice.chance(0.2):
            part = turned(part, dice.count(X, Z), dice.normal(0, 0.6))
        part = part + joint - part[dice.count(0, len(part) - 1)].mean(0)
        if symmetry == 4 and dice.chance(0.7):
            part = around(part, dice.count(3, 5))
        elif symmetry and dice.chance(0.8):
            part = mirrored(part, X, Y) if symmetry == 3 else mirrored(part, X)
        parts.append(part)
    return parts


def slab(dice: Dice) -> list[Solid]:
    """A level slab on a support, and what may stand on it."""
    width, depth, height = dice.length(0.6, 2.8), 1.0, dice.length(0.35, 1.4)
    top = CUBE if dice.chance(0.75) else CYLINDER
    width = depth if top is CYLINDER and dice.chance(0.7) else width
    parts = [box((width, depth, dice.length(0.02, 0.16)), solid=top), *support(dice, width, depth, height)]
    if dice.chance(0.2):
        parts.append(box(dice.lengths(0.15, 0.9) * (width, 0.5, 1), (0, 0.25, 0.25), primitive(dice)))
    return parts


def seat(dice: Dice) -> list[Solid]:
    """A slab with a back, and perhaps arms: to sit on, or if it is deep to lie on."""
    padded, deep = dice.chance(0.45), dice.chance(0.2)
    width = dice.between(0.9, 1.3) if dice.chance(0.55) else dice.between(1.4, 3.5)
    depth, back = dice.between(1.1, 2) * width if deep else 1.0, dice.between(0.4, 1.4)
    cushion, thickness = dice.between(0.2, 0.5), dice.between(0.12, 0.3)
    if not padded:
        cushion, thickness = dice.length(0.03, 0.14), dice.length(0.02, 0.1)
    legs = dice.length(0.05, 0.4) if padded or deep else dice.between(0.6, 1.5)
    rest = turned(panel(dice, width, back, thickness), X, 0 if deep else -dice.between(0, 0.3))
    parts = [box((width, depth, cushion), solid=dice.block()), rest + np.array([0, depth / 2, 0])]
    parts += support(dice, width, depth, legs + cushion / 2)
    if deep:
        parts.append(panel(dice, width, back * dice.between(0.1, 0.8), thickness) - (0, depth / 2, 0))
        parts.append(
            mirrored(box((0.4 * width, 0.35, 0.15), (width / 4, depth / 2 - 0.3, cushion / 2), BALL), X)
        )
    elif dice.chance(0.8 if padded else 0.4):
        arm = panel(dice, depth, back * dice.between(0.4, 0.9), thickness)
        parts.append(mirrored(turned(arm, Z, np.pi / 2) + np.array([width / 2, 0, 0]), X))
    if padded and width > 2 and dice.chance(0.3):
        parts.append(box((1, 1, cushion), (width / 2 - 0.5, -1, 0)))
    return parts


def case(dice: Dice) -> list[Solid]:
    """Walls, with shelves, drawers or knobs."""
    width, depth, height = dice.length(0.5, 2), dice.length(0.2, 1), dice.length(0.5, 2.2)
    wall = dice.length(0.01, 0.05)
    if dice.chance(0.3):
        parts = [box((width, depth, height), solid=dice.block())]
    else:
        parts = [
            mirrored(box((wall, depth, height), (width / 2, 0, 0)), X),
            repeated(box((width, depth, wall)), Z, np.linspace(-height / 2, height / 2, dice.count(2, 7))),
        ]
        for sign, probability in ((1, 0.8), (-1, 0.45)):
            if dice.chance(probability):
                parts.append(box((width, wall, height), (0, sign * depth / 2, 0)))
        if dice.chance(0.3):
            places = np.linspace(-width / 2, width / 2, dice.count(3, 5))[1:-1]
            parts.append(repeated(box((wall, depth, height)), X, places))
    if dice.chance(0.4):
        knob = box(dice.lengths(0.03, 0.25), (width * dice.between(0, 0.3), -depth / 2, 0), primitive(dice))
        parts.append(repeated(mirrored(knob, X), Z, np.linspace(0.3, -0.3, dice.count(1, 4)) * height))
    if dice.chance(0.35):
        parts += [leg - (0, 0, height / 2) for leg in support(dice, width, depth, dice.length(0.05, 0.7))]
    if dice.chance(0.3):
        parts.append(box((width * 1.08, depth * 1.12, 2 * wall), (0, 0, height / 2)))
    if dice.chance(0.2):
        above = dice.lengths(0.15, 1) * (width, depth, 1)
        parts.append(box(above, (0, (depth - above[1]) / 2, (height + above[2]) / 2)))
    return parts


def vessel(dice: Dice) -> list[Solid]:
    """A turned body, open or with a neck, and what is fixed to it."""
    height, kind, section = dice.length(0.35, 2.6), dice.rng.random(), dice.section(0.15)
    if kind < 0.35:
        body = turning(dice, section, closed=False)
    elif kind < 0.6:
        shoulder, neck, height = dice.between(0.4, 0.8), dice.between(0.08, 0.25), dice.between(1.6, 4.5)
        slope = min(0.95, shoulder + dice.between(0.05, 0.3))
        body = sweep(
            [0, 0.5, dice.between(0.45, 0.55), neck, neck, 0], [0, 0, shoulder, slope, 1, 1], section
        )
    else:
        heights = np.linspace(0, 1, 7) ** 1.5
        bottom = dice.between(0.1, 0.5)
        radii = bottom + (0.5 - bottom) * heights ** dice.length(0.3, 1.2)
        body = sweep([0, *radii], [0, *heights], section)
        if dice.chance(0.5):
            body = np.concatenate([body, box((0.88, 0.88, 0.92), (0, 0, 0.08), body)])
    length = dice.between(1.2, 2.4) if kind > 0.6 and height < 1 and dice.chance(0.5) else 1
    parts = [box((1, length, height), solid=body)]
    if dice.chance(0.3):
        handle = lying(ring(dice.between(0.15, 0.3), 0.04), X) + np.array([0, 0.55 * length, height * 0.55])
        parts.append(mirrored(handle, Y) if dice.chance(0.3) else handle)
    if dice.chance(0.25):
        stem, foot = dice.length(0.1, 1), dice.between(0.25, 0.45)
        parts.append(sweep([0, foot, dice.length(0.03, 0.3), 0.05], [-stem, -stem, -0.85 * stem, 0]))
    if dice.chance(0.15):
        size = dice.lengths(0.7, 1.3) * (1, 0.45, 1)
        parts.append(box(size, (0, 0.5 * length + 0.15, height + 0.3 * size[2]), dice.block()))
    return parts


def stand(dice: Dice) -> list[Solid]:
    """A foot, a stem, and a head such as a shade, a screen or a sign."""
    path = bent_path(dice, 0 if dice.chance(0.7) else 0.3) * dice.length(0.25, 3)
    parts = [tube(path, dice.length(0.015, 0.08))]
    if dice.chance(0.8):
        size = dice.length(0.3, 0.8)
        parts.append(box((size, size * dice.between(0.7, 1), 0.05), solid=prism(dice.section(0.4))))
    match dice.count(0, 3):
        case 0:
            head = sweep([0.4, dice.between(0.05, 0.4)], [-0.2, dice.between(0.1, 0.5)], dice.section(0.15))
        case 1:
            screen = (dice.between(0.5, 1.6), dice.length(0.02, 0.25), dice.between(0.5, 1))
            head = turned(box(screen, (0, -0.05, screen[2] / 4)), X, dice.normal(0, 0.1))
        case 2:
            arm = tube(bent_path(dice, 0.1, (1, 0, 0.2)) * dice.length(0.2, 0.9), 0.02)
            end = box(dice.lengths(0.08, 0.35), arm[-1, 0], primitive(dice))
            head = around(np.concatenate([arm, end]), dice.count(1, 4))
        case _:
            head = box(dice.lengths(0.15, 0.9), solid=primitive(dice))
    return [*parts, head + path[-1]]


def sheet(dice: Dice) -> list[Solid]:
    """Something thin: plain, hinged, folded, ribbed or with a long neck."""
    width, height, thickness = dice.length(0.35, 2.5), 1.0, dice.length(0.01, 0.1)
    plate = box((width, thickness, height), (0, 0, 0.5))
    match dice.count(0, 5):
        case 0:
            parts = [turned(plate, X, np.pi / 2), turned(plate, X, dice.between(-0.7, 0.2))]
        case 1:
            across = np.linspace(-width / 2, width / 2, 40)
            folds = dice.length(0.01, 0.06) * np.sin(across * dice.between(10, 45) / width)
            parts = [skin(np.stack([np.stack([across, folds, across * 0 + z], 1) for z in (0, 1)]))]
            parts.append(tube([(-0.55 * width, 0, 1), (0.55 * width, 0, 1)], 0.015))
        case 2:
            parts = [repeated(panel(dice, width, height, 0.03), X, np.arange(dice.count(1, 6)) * width)]
        case 3:
            body = box((0.7, 2 * thickness, 1), solid=turning(dice, ROUND, closed=True))
            parts = [body, box((0.08, 0.04, dice.between(0.9, 1.5)), (0, 0, 1.4))]
        case _:
            knob = box(dice.lengths(0.02, 0.12), (0, -thickness / 2, 0))
            knobs = repeated(knob, X, np.linspace(0.42, -0.42, dice.count(1, 10)) * width)
            parts = [plate, repeated(knobs, Z, np.linspace(0.5, 0.9, dice.count(1, 3)))]
    if dice.chance(0.25):
        return [lying(part, dice.count(X, Y)) for part in parts]
    return parts


def steps(dice: Dice) -> list[Solid]:
    """One part again and again: upwards, in a row or in a spiral."""
    count, rise, spiral = dice.count(3, 14), dice.between(0.12, 0.3), dice.chance(0.25)
    run = dice.between(0, 0.35)
    part = box(
        (dice.length(0.6, 2), 0.3, dice.length(0.03, rise)), solid=CUBE if run > 0.1 else primitive(dice)
    )
    if spiral:
        return [turned(part + np.array([0.5, 0, i * rise]), Z, 0.45 * i) for i in range(count)]
    parts = [part + np.array([0, i * run, i * rise]) for i in range(count)]
    if dice.chance(0.5):
        start = np.array([part[..., X].max(), 0, dice.between(0, 0.9)])
        parts.append(mirrored(tube([start, start + np.array([0, run, rise]) * count], 0.03), X))
    return parts


def wheeled(dice: Dice) -> list[Solid]:
    """A long body with a cabin, on wheels."""
    length, height, wheel = dice.between(1.8, 4), dice.between(0.3, 0.7), dice.between(0.3, 0.5)
    cabin = (0.92, length * dice.between(0.3, 0.9), dice.between(0.2, 0.55))
    place = (0, (length - cabin[1]) * dice.between(-0.2, 0.5), (height + cabin[2]) / 2)
    wheels = box((0.15, wheel, wheel), (0.45, 0, -height / 2), lying(CYLINDER, X))
    return [
        box((1, length, height), solid=dice.block()),
        box(cabin, place, prism(dice.section(0.9), dice.between(0.55, 1))),
        repeated(mirrored(wheels, X), Y, np.linspace(-0.32, 0.32, 2 if dice.chance(0.8) else 3) * length),
    ]


def winged(dice: Dice) -> list[Solid]:
    """A spindle with fins."""

    def fin(span: float, chord: float, at: float) -> Solid:
        blade = box((span, chord, 0.015), (span / 2, at, 0), lying(prism(SQUARE, dice.between(0.2, 0.9)), X))
        return blade + blade[..., :1] * (0, dice.between(0, 0.9), dice.between(0, 0.12))

    radius = dice.length(0.06, 0.2)
    hull = sweep(np.array([0, 0.7, 1, 1, 0.3]) * radius, [-1, -0.85, -0.6, 0.5, 1])
    parts = [
        lying(hull, Y),
        mirrored(fin(dice.between(0.4, 1.2), dice.length(0.2, 0.8), dice.normal(0, 0.15)), X),
    ]
    parts += [
        mirrored(fin(dice.between(0.15, 0.4), 0.2, 0.8), X),
        turned(fin(0.35, 0.25, 0.8), Y, -np.pi / 2),
    ]
    if dice.chance(0.5):
        parts.append(mirrored(box((0.1, 0.25, 0.1), (0.35, -0.1, -0.07), lying(CYLINDER, Y)), X))
    return parts


def plant(dice: Dice) -> list[Solid]:
    """Stems with leaves, or a trunk with a crown, and perhaps a pot."""
    if dice.chance(0.5):
        trunk, size = dice.length(0.1, 1), dice.lengths(0.8, 1.3) * (1, 1, dice.length(0.6, 2))
        spots = dice.normal(size=(300, 1, 3))
        spots *= dice.between(0.2, 0.5, (300, 1, 1)) / np.linalg.norm(spots, axis=2, keepdims=True)
        spots[..., :2] *= 1 - dice.between(0, 1.6) * spots[..., 2:]
        spots += np.repeat(dice.normal(0, dice.between(0, 0.25), (6, 1, 3)), 50, 0)
        leaves = box(size, (0, 0, trunk + size[2] / 2), spots + dice.normal(0, 0.04, (300, 3, 3)))
        parts = [leaves, tube([(0, 0, 0), (0, 0, trunk + size[2] / 2)], dice.length(0.015, 0.07))]
    else:
        spread, width = dice.between(0.1, 0.6), dice.length(0.01, 0.09)
        blade, widths = COARSE * (1, 0.15), np.array([0.2, 0.3, 0.7, 1, 0.8, 0.1]) * width
        parts = [
            tube(bent_path(dice, spread) * dice.between(0.5, 1.3), widths, blade)
            for _ in range(dice.count(3, 10))
        ]
    if dice.chance(0.5):
        size = dice.length(0.3, 1)
        parts.append(
            box(size, (0, 0, -0.9 * size), turning(dice, dice.section(0.2), closed=dice.chance(0.5)))
        )
    return parts


def house(dice: Dice) -> list[Solid]:
    """Blocks side by side under flat, gabled or pointed roofs."""
    parts, pitch = [], 0 if dice.chance(0.3) else dice.between(0.2, 1)
    for index in range(dice.count(1, 3)):
        size = dice.lengths(0.5, 2) * (1, 1, 0.5)
        eaves = 1 if dice.chance(0.8) else 0.05
        block = sweep([0.5, 0.5, 0], [0, eaves, eaves + pitch], SQUARE)
        if dice.chance(0.65):
            at_apex, nearest_end = block[..., X] == 0, block[..., Y].sum(1, keepdims=True).clip(-0.5, 0.5)
            block[..., Y] = np.where(at_apex, nearest_end, block[..., Y])  # which stands the gables upright
            gable = [(-0.5, eaves), (0, eaves + pitch), (0.5, eaves)]
            roof = skin(np.array([[(x, y, z) for x, z in gable] for y in (-0.5, 0.5)]))
            block = np.concatenate([block, roof])
        block = turned(box(size, solid=block), Z, dice.count(0, 1) * np.pi / 2)
        parts.append(block + dice.normal(0, 0.5 if index else 0, 3) * (1, 1, 0))
    return parts


def figure(dice: Dice) -> list[Solid]:
    """A trunk with a head and two pairs of limbs, on two legs or four."""

    def limb(root: tuple[float, ...], length: float, radius: float, bend: float) -> Solid:
        path = root + bent_path(dice, bend, (0.1, 0, -1)) * length
        return tube(path, np.linspace(radius, 0.6 * radius, len(path)))

    girth, bend = dice.between(0.25, 0.45), dice.length(0.03, 0.4)
    if dice.chance(0.7):
        parts = [box((girth * 1.3, girth * 0.8, 0.8), solid=BALL), box(0.24, (0, 0, 0.52), BALL)]
        limbs = [((girth * 0.6, 0.0, 0.28), 0.65, 0.055, 2 * bend), ((0.1, 0.0, -0.25), 0.9, 0.095, bend)]
    else:
        parts = [
            box((girth, 1, girth), solid=BALL),
            box((0.2, 0.35, 0.22), (0, -0.6, dice.between(0, 0.4)), BALL),
        ]
        length = dice.between(0.3, 0.7)
        limbs = [((0.1, y, 0), length, 0.06, bend) for y in (-0.3, 0.3)]
    return [*parts, *(limb(*each) * (side, 1, 1) for each in limbs for side in (-1, 1))]


FAMILIES: dict[Callable[[Dice], list[Solid]], float] = {
    assembly: 0.22,
    slab: 0.08,
    seat: 0.13,
    case: 0.12,
    vessel: 0.12,
    stand: 0.07,
    sheet: 0.07,
    steps: 0.02,
    wheeled: 0.035,
    winged: 0.025,
    plant: 0.05,
    house: 0.04,
    figure: 0.02,
}  # each one's share of the shapes
