"""Ends a run when its time is up."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

REPEAT = 1.0  # Seconds between interruptions, since a finaliser or a failed capture can swallow one.


class _OutOfTime(BaseException):
    """Not an Exception, which would pass for a rival's failure."""


def _interrupt(*_: Any) -> None:
    raise _OutOfTime


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Leaves the block after ``seconds``, even while a rival compiles. A native call is waited for."""
    if seconds is None:
        yield
        return
    previous = signal.signal(signal.SIGALRM, _interrupt)
    with suppress(_OutOfTime):
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds, REPEAT)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
