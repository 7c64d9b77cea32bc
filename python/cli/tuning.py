"""Settings of the whole process, which only the command line may change."""

import ctypes
import gc
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # of glibc's mallopt


def freeze_imports() -> None:
    """Imports make many objects and little garbage. Frozen, they are not searched again, even at exit."""
    gc.freeze()
    gc.enable()


def keep_freed_memory(large_blocks: bool = True) -> None:
    """glibc hands freed memory back to the kernel, so each step would fault it in again.

    Keeping `large_blocks`, of 32 MB or more, helps large batches but raises the peak for large scenes.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(*((_MMAP_MAX, 0) if large_blocks else (_MMAP_THRESHOLD, 2**25)))
