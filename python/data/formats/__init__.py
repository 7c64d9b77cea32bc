"""One parser per file format. Each turns a file into a `Geometry`, or raises."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..config import DataConfig
from . import arrays
from .geometry import Geometry
from .tables import read_table

PARSERS: dict[str, Callable[[Path, DataConfig], Geometry]] = {
    **dict.fromkeys(arrays.SUFFIXES, arrays.read_array),
    ".xyz": read_table,
}


def parse(path: Path, config: DataConfig) -> Geometry:
    if path.suffix.lower() not in PARSERS:
        raise ValueError(f"expected a file that ends in {', '.join(PARSERS)}")
    return PARSERS[path.suffix.lower()](path, config)


@contextmanager
def blame(path: Path | str) -> Iterator[None]:
    """Turn whatever a parser raises on a damaged file into one line that names the file.

    Trouble with the machine or the installation is not the file's fault, and passes through.
    """
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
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
