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
