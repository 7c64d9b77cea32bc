"""Class names: from a file, and those of the benchmarks in label order."""

from pathlib import Path

from ..errors import blame
from ..files import normalise
from ..formats.text import read_lines

MODELNET40 = """
    airplane bathtub bed bench bookshelf bottle bowl car chair cone cup curtain desk door dresser flower_pot
    glass_box guitar keyboard lamp laptop mantel monitor night_stand person piano plant radio range_hood sink
    sofa stairs stool table tent toilet tv_stand vase wardrobe xbox
""".split()  # noqa: SIM905

SCANOBJECTNN = """
    bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet
""".split()  # noqa: SIM905

MSR_ACTION3D = """
    high_arm_wave horizontal_arm_wave hammer hand_catch forward_punch high_throw draw_x draw_tick draw_circle
    hand_clap two_hand_wave side_boxing bend forward_kick side_kick jogging tennis_swing tennis_serve
    golf_swing pick_up_and_throw
""".split()  # noqa: SIM905

# How many parts each category has. The 50 codes count through them in this order.
SHAPENET_PARTS = {
    "Airplane": 4, "Bag": 2, "Cap": 2, "Car": 4, "Chair": 4, "Earphone": 3, "Guitar": 3, "Knife": 2,
    "Lamp": 4, "Laptop": 2, "Motorbike": 6, "Mug": 2, "Pistol": 3, "Rocket": 3, "Skateboard": 3, "Table": 3,
}  # fmt: skip

SEMANTIC_KITTI = {
    0: "unlabeled", 1: "outlier", 10: "car", 11: "bicycle", 13: "bus", 15: "motorcycle", 16: "on-rails",
    18: "truck", 20: "other-vehicle", 30: "person", 31: "bicyclist", 32: "motorcyclist", 40: "road",
    44: "parking", 48: "sidewalk", 49: "other-ground", 50: "building", 51: "fence", 52: "other-structure",
    60: "lane-marking", 70: "vegetation", 71: "trunk", 72: "terrain", 80: "pole", 81: "traffic-sign",
    99: "other-object", 252: "moving-car", 253: "moving-bicyclist", 254: "moving-person",
    255: "moving-motorcyclist", 256: "moving-on-rails", 257: "moving-bus", 258: "moving-truck",
    259: "moving-other-vehicle",
}  # fmt: skip

BENCHMARKS = {"modelnet40": MODELNET40, "scanobjectnn": SCANOBJECTNN}


def read_class_names(file: Path) -> list[str]:
    """One name per line."""
    if not file.exists():
        raise FileNotFoundError(f"{file}: no such file")
    with blame(file):
        names = [normalise(line) for line in "".join(read_lines(file)).strip().splitlines()]
    if not names or not all(names) or len(set(names)) < len(names):
        raise ValueError(f"{file} must list one class per line, with no blank line between and no name twice")
    return names
