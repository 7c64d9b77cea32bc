"""Errors that name the file at fault."""

import dis
import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType

_MACHINE_ERRORS = (
    errno.EIO,
    errno.EAGAIN,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOSPC,
    errno.ESTALE,
)
# Modules that decode a file's bytes. On a damaged file they raise errors of any class.
_DECODERS = (
    *("laspy.", "lazrs.", "pyo3_runtime.", "h5py.", "zipfile.", "PIL.", "scipy.io.", "av.", "_csv."),
    *("numpy.lib.format.", "numpy.lib._format_impl.", "numpy.lib.npyio.", "numpy.lib._npyio_impl."),
)
_NOT_A_NUMBER = ("invalid literal for int()", "could not convert string to float")


class BadFile(ValueError):
    """A file is damaged, ambiguous or not what its name says. The message begins with its path."""


@contextmanager
def blame(path: Path | str) -> Iterator[None]:
    """Turn the refusal of a file into a `BadFile` of one line.

    A refusal is a `raise ValueError` of ours, text that is no number, a file that cannot be opened, or
    whatever a decoding library raises. Our own bugs and trouble with the machine pass through as they are.
    """
    try:
        yield
    except (ImportError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # the panics of parsers written in Rust are not Exceptions
        if not _is_refusal(error):
            raise
        cause = getattr(error, "strerror", None) or str(error)
        if not isinstance(error, ValueError | OSError):
            cause = f"damaged, or not in the format its name says ({type(error).__name__}: {cause})"
        cause = " ".join(cause.removeprefix(f"{path}: ").split())
        raise BadFile(f"{path}: {cause[:600]}") from error


def _is_refusal(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno not in _MACHINE_ERRORS
    if isinstance(error, BadFile | UnicodeError) or f"{type(error).__module__}.".startswith(_DECODERS):
        return True
    steps = list(_steps(error.__traceback__))
    modules = [f"{step.tb_frame.f_globals.get('__name__')}." for step in steps]
    last_of_ours = max(i for i, module in enumerate(modules) if module.startswith("pointops."))
    if libraries := modules[last_of_ours + 1 :]:
        return any(module.startswith(_DECODERS) for module in libraries)
    # NumPy's compiled code leaves no frame, so only the instruction tells its ValueErrors from ours.
    instruction = dis.opname[steps[-1].tb_frame.f_code.co_code[steps[-1].tb_lasti]]
    deliberate = instruction == "RAISE_VARARGS" or str(error).startswith(_NOT_A_NUMBER)
    return isinstance(error, ValueError) and deliberate


def _steps(step: TracebackType | None) -> Iterator[TracebackType]:
    while step is not None:
        yield step
        step = step.tb_next
