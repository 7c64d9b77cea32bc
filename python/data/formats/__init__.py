"""One parser per file format. Each turns a file into a `Geometry`, or raises."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..config import DataConfig
from . import arrays, tables
from .geometry import Geometry
from .las import read_las
from .obj import read_obj
from .off import read_off
from .pcd import read_pcd
from .ply import read_ply
from .raw import read_raw
from .stl import read_stl

PARSERS: dict[str, Callable[[Path, DataConfig], Geometry]] = {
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


def parse(path: Path, config: DataConfig) -> Geometry:
    if path.suffix.lower() not in PARSERS:
        raise ValueError(f"expected a file that ends in {', '.join(PARSERS)}")
    if not path.is_file():
        raise ValueError("it is not a regular file")
    points, _, corners = geometry = PARSERS[path.suffix.lower()](path, config)
    if len(corners) and not 0 <= corners.min() <= corners.max() < len(points):
        raise ValueError(f"a face refers to a vertex that is not among its {len(points):,}")
    return geometry


@contextmanager
def blame(path: Path | str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into one line that names the file.

    Trouble with the machine or the installation is not the file's fault, and passes through.
    """
    try:
        yield
    except (ImportError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # the panics of parsers written in Rust are not Exceptions
        if isinstance(error, OSError) and error.errno in _MACHINE_ERRORS:
            raise
        cause = getattr(error, "strerror", None) or str(error)
        if not isinstance(error, ValueError | OSError):
            cause = f"damaged, or not in the format its name says ({type(error).__name__}: {cause})"
        raise ValueError(f"{path}: {' '.join(cause.split())[:400]}") from error


_MACHINE_ERRORS = (
    errno.EIO,
    errno.EAGAIN,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOSPC,
    errno.ESTALE,
)
