"""One parser per file format. Each turns a file into a `Geometry`, or raises."""

from collections.abc import Callable
from pathlib import Path

from ..config import DataConfig
from . import arrays, tables
from .fields import NOTHING, Wanted
from .geometry import Geometry
from .las import read_las
from .obj import read_obj
from .off import read_off
from .pcd import read_pcd
from .ply import read_ply
from .raw import read_raw
from .stl import read_stl

PARSERS: dict[str, Callable[[Path, DataConfig, Wanted], Geometry]] = {
    **dict.fromkeys(arrays.SUFFIXES, arrays.read_array),
    **dict.fromkeys(tables.SUFFIXES, tables.read_table),
    **dict.fromkeys((".las", ".laz"), read_las),
    ".bin": read_raw,
    ".obj": read_obj,
    ".off": read_off,
    ".pcd": read_pcd,
    ".ply": read_ply,
    ".stl": read_stl,
}


def parse(path: Path, config: DataConfig, wanted: Wanted = NOTHING) -> Geometry:
    """The coordinates, the faces, the names of all fields, and the values of those that are wanted."""
    if path.suffix.lower() not in PARSERS:
        raise ValueError(f"expected a file that ends in {', '.join(PARSERS)}")
    if not path.is_file():
        raise ValueError("it is not a regular file")
    geometry = PARSERS[path.suffix.lower()](path, config, wanted)
    points, corners = geometry.points, geometry.corners
    if len(corners) and not 0 <= corners.min() <= corners.max() < len(points):
        raise ValueError(f"a face refers to a vertex that is not among its {len(points):,}")
    return geometry
