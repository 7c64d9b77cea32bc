"""All that differs between operating systems."""

import ctypes
import io
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

BROKEN_PIPE_STATUS = 141  # what a shell reports after SIGPIPE, which Windows lacks

if sys.platform == "win32":
    import msvcrt
    from ctypes import wintypes

    SAVE_SIGNALS: tuple[int, ...] = ()
    STOP_SIGNALS: tuple[int, ...] = (signal.SIGTERM, signal.SIGBREAK)

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2  # flags of LockFileEx
    _RENAME_SECONDS, _RENAME_PAUSE = 10, 0.05

    def openmp_function(name: str) -> int:
        """Its address in the OpenMP runtime that torch has loaded, or 0."""
        runtime = wintypes.HMODULE()
        if not _kernel32.GetModuleHandleExW(0, "libiomp5md.dll", ctypes.byref(runtime)):
            return 0
        return _address(ctypes.CDLL("libiomp5md.dll", handle=runtime.value), name)

    def after_fork(action: Callable[[], None]) -> None:
        """Windows has no fork."""

    def host_memory() -> int:
        """The bytes that this process could ever have."""
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, then the physical memory
        if not _kernel32.GlobalMemoryStatusEx(status):
            raise ctypes.WinError(ctypes.get_last_error())
        return status[1]

    def lock(descriptor: int, *, alone: bool) -> None:
        """Lock a file until it is closed. Sharing waits its turn; `alone` raises if the file is taken."""
        handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
        from_start = (ctypes.c_uint64 * 4)()  # OVERLAPPED
        if not _kernel32.LockFileEx(
            handle, _EXCLUSIVE | _FAIL_IMMEDIATELY if alone else 0, 0, 1, 0, from_start
        ):
            raise ctypes.WinError(ctypes.get_last_error())

    def rename(source: Path, target: Path) -> None:
        """`os.replace`, which Windows refuses while a reader or a virus scanner has either file open."""
        deadline = time.monotonic() + _RENAME_SECONDS
        while True:
            try:
                return os.replace(source, target)
            except PermissionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_RENAME_PAUSE)

    def print_any_character() -> None:
        """Redirected output is otherwise in the system's code page, which cannot spell every file's name."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")

else:
    import fcntl

    SAVE_SIGNALS: tuple[int, ...] = (signal.SIGUSR1,)
    STOP_SIGNALS: tuple[int, ...] = (signal.SIGTERM,)

    _CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")

    def openmp_function(name: str) -> int:
        # A look-up through torch's library searches those that it links. No public name gives its path.
        return _address(ctypes.CDLL(torch._C.__file__), name)

    def after_fork(action: Callable[[], None]) -> None:
        os.register_at_fork(after_in_child=action)

    def host_memory() -> int:
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
        return physical if limit == "max" else min(physical, int(limit))

    def lock(descriptor: int, *, alone: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)

    def rename(source: Path, target: Path) -> None:
        os.replace(source, target)

    def print_any_character() -> None:
        """The locale that spells files' names is also the output's."""


def _address(library: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(getattr(library, name, 0), ctypes.c_void_p).value or 0
