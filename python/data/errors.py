"""Errors that name the file at fault."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MACHINE_ERRORS = (
    errno.EIO,
    errno.EAGAIN,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOSPC,
    errno.ESTALE,
)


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
