"""Putting off Ctrl-C, and the signals that ask to stop or to save, until the run is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .._platform import SAVE_SIGNALS, STOP_SIGNALS


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that collects the signals. A second Ctrl-C does not wait."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    in_main_thread = threading.current_thread() is threading.main_thread()  # only it may set handlers
    numbers = (signal.SIGINT, *STOP_SIGNALS, *SAVE_SIGNALS) if in_main_thread else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
